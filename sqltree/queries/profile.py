"""Queries that describe a source before it is encoded."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqltree.model.columns import Column, Kind
from sqltree.queries.build import Expr, all_of, column, named, sql, union_all
from sqltree.queries.values import as_double, is_known, is_missing, value


def usable(target: Column, weight: Column | None) -> Expr:
    """Whether a row takes part in training."""
    tests = [is_known(target)]
    if weight:
        tests += [is_known(weight), sql("$w > 0", w=as_double(weight))]
    return all_of(tests)


def row_totals(rows: Expr, target: Column, weight: Column | None) -> Expr:
    infinite = sql("$y = CAST('Infinity' AS DOUBLE)", y=exp.Abs(this=as_double(target)))
    return sql(
        """
        SELECT COUNT(*) AS rows_read,
            COUNT(CASE WHEN $no_target THEN 1 END) AS without_target,
            COUNT(CASE WHEN $usable THEN 1 END) AS rows_used,
            COUNT(CASE WHEN $infinite THEN 1 END) AS infinite_targets,
            $weights
        FROM $rows
        """,
        rows=rows,
        no_target=is_missing(target),
        usable=usable(target, weight),
        infinite=infinite if target.kind is Kind.FLOAT else exp.false(),
        weights=[
            sql("MIN($w) AS least_weight", w=value(weight)),
            sql(
                "SUM(CASE WHEN $usable THEN $w END) AS weight_used",
                usable=usable(target, weight),
                w=as_double(weight),
            ),
        ]
        if weight
        else [],
    )


def sample(rows: Expr, columns: Sequence[Column], one_in: int) -> Expr:
    """Rows picked by a hash of their values, so that their order does not matter."""
    names = [column(c.name) for c in columns]
    return sql(
        "SELECT $names FROM $rows WHERE (HASH(HASH($names)) & $mask) = 0",
        names=names,
        rows=rows,
        mask=(1 << one_in.bit_length() - 1) - 1,
    )


def overview(rows: Expr, columns: Sequence[Column], counted: Sequence[Column]) -> Expr:
    """One row: every column's known values, then the distinct values and ends of `counted`."""
    items = [sql("COUNT($x)", x=value(c)) for c in columns]
    for c in counted:
        ends = value(c) if c.kind is Kind.INTEGER else 0
        items += [sql("COUNT(DISTINCT $x)", x=value(c))]
        items += [sql("MIN($x)", x=ends), sql("MAX($x)", x=ends)]
    labelled = [named(item, f"fact_{index}") for index, item in enumerate(items)]
    return sql("SELECT $items FROM $rows", items=labelled, rows=rows)


def _value_counts(rows: Expr, of: Column) -> Expr:
    return sql(
        "SELECT $x AS v, COUNT(*) AS n FROM $rows WHERE $known GROUP BY 1",
        x=value(of),
        rows=rows,
        known=is_known(of),
    )


def common_values(rows: Expr, columns: Mapping[int, Column], limit: int) -> Expr:
    """(column, value, rows, distinct values) for each column's commonest values."""
    return union_all(
        sql(
            """
            (SELECT $index AS feature, CAST(v AS TEXT) AS label, n, COUNT(*) OVER () AS n_values
            FROM ($counts) AS value_counts ORDER BY n DESC, v LIMIT $limit)
            """,
            index=index,
            counts=_value_counts(rows, of),
            limit=limit,
        )
        for index, of in columns.items()
    )


def quantiles(rows: Expr, columns: Mapping[int, Column], tiles: int, cap: int) -> Expr:
    """(column, tile, top value, mass, distinct values) for tiles of about equal mass.

    No value has more mass than `cap` rows, so a spike leaves tiles for the other values. A column
    with few values gets a tile for each.
    """
    return union_all(
        sql(
            """
            SELECT $index AS feature, tile, CAST(MAX(v) AS TEXT) AS top, SUM(mass) AS mass,
                COUNT(*) AS n_values
            FROM (
                SELECT v, mass,
                    CASE WHEN COUNT(*) OVER () <= $tiles THEN ROW_NUMBER() OVER ascending
                    ELSE FLOOR((SUM(mass) OVER ascending - mass) * $tiles / SUM(mass) OVER ()) END
                    AS tile
                FROM (SELECT v, LEAST(n, $cap) AS mass FROM ($counts) AS value_counts) AS capped
                WINDOW ascending AS (ORDER BY v ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
            ) AS tiled
            GROUP BY tile
            """,
            index=index,
            counts=_value_counts(rows, of),
            tiles=tiles,
            cap=cap,
        )
        for index, of in columns.items()
    )


def middle(rows: Expr, of: Column) -> Expr:
    """The median, as one of the column's own values."""
    return sql(
        """
        SELECT MAX(v)
        FROM (SELECT $x AS v, NTILE(2) OVER (ORDER BY $x) AS half FROM $rows) AS halves
        WHERE half = 1
        """,
        x=as_double(of),
        rows=rows,
    )
