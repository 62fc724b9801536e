"""Queries that describe a source before it is encoded."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace
from sqlglot import exp

from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.prepare import stacking, weights
from sqltree.sqlkit.build import Expr, column, named, own, ref, sql, union_all, with_steps
from sqltree.sqlkit.values import as_double, as_text, is_known, is_missing, usable, value

DRAWS = 1 << 40


def row_totals(rows: Expr, target: Column, weight: Column | None) -> Expr:
    """(rows read, without a target, used), then a number's weighted sum, least and greatest, and
    then facts of any weights."""
    facts = []
    if target.kind in NUMBERS:
        y = sql("CASE WHEN $usable THEN $y END", usable=usable(target, weight), y=as_double(target))
        # The bounds keep the sum from overflowing. A larger value is refused later.
        weighted = "AND $w <= 1e30 THEN $w * $y" if weight else "THEN $y"
        total = sql(
            f"SUM(CASE WHEN $usable AND ABS($y) <= 1e100 {weighted} END) AS target_total",
            usable=usable(target, weight),
            y=as_double(target),
            w=as_double(weight) if weight else 1.0,
        )
        facts = [total, sql("MIN($y) AS least_target", y=y), sql("MAX($y) AS greatest_target", y=y)]
    return sql(
        """
        SELECT COUNT(*) AS rows_read,
            COUNT(CASE WHEN $no_target THEN 1 END) AS without_target,
            COUNT(CASE WHEN $usable THEN 1 END) AS rows_used,
            $facts, $weights
        FROM $rows
        """,
        rows=rows,
        no_target=is_missing(target),
        usable=usable(target, weight),
        facts=facts,
        weights=weights.aggregates(weight, usable(target, weight)) if weight else [],
    )


def weights_by(rows: Expr, index: int, label: Expr, weight: Column) -> Expr:
    """(index, label, weight) for each value of `label`."""
    return sql(
        "SELECT $index AS listed, $label AS label, SUM($weight) AS n FROM $rows GROUP BY 2",
        index=index,
        label=label,
        weight=as_double(weight),
        rows=rows,
    )


def too_large(rows: Expr, target: Column) -> Expr:
    return sql(
        "SELECT COUNT(*) AS n FROM $rows WHERE ABS($y) > 1e100", rows=rows, y=as_double(target)
    )


def draw(columns: Sequence[Column]) -> Expr:
    """A number below DRAWS from a hash of a row's values, so that row order does not matter."""
    names = [column(c.name) for c in columns]
    return sql("HASH(HASH($names)) & $mask", names=names, mask=DRAWS - 1)


def sample(rows: Expr, columns: Sequence[Column], hashed: Sequence[Column], share: float) -> Expr:
    return sql(
        "SELECT $names FROM $rows WHERE $draw < $kept",
        names=[column(c.name) for c in columns],
        rows=rows,
        draw=draw(hashed),
        kept=round(share * DRAWS),
    )


def listed(alias: str, **columns: Sequence[int]) -> Expr:
    """A few whole numbers as a table, fit for FROM."""
    return exp.values(list(zip(*columns.values(), strict=True)), alias, list(columns))


def overview(rows: Expr, columns: Sequence[Column]) -> Expr:
    """One row: each column's known values and, after that for whole numbers, their two ends."""
    items = []
    for index, of in enumerate(columns):
        items.append(named(sql("COUNT($x)", x=value(of)), f"known_{index}"))
        if of.kind is Kind.INTEGER:
            items.append(named(sql("MIN($x)", x=value(of)), f"least_{index}"))
            items.append(named(sql("MAX($x)", x=value(of)), f"greatest_{index}"))
    return sql("SELECT $items FROM $rows", items=items, rows=rows)


def _count(weights: Expr | None) -> Expr:
    # In single precision, a sum does not depend on the order of its terms.
    return sql("CAST(SUM($w) AS FLOAT)", w=weights) if weights else sql("COUNT(*)")


def _value_counts(rows: Expr, of: Column, weight: Column | None = None) -> Expr:
    """(v, n)."""
    return sql(
        "SELECT $x AS v, $count AS n FROM $rows WHERE $known GROUP BY 1",
        count=_count(as_double(weight) if weight else None),
        x=value(of),
        rows=rows,
        known=is_known(of),
    )


def _shared_counts(
    rows: Expr, columns: Mapping[int, Column], weight: Column | None, *, unnested: bool
) -> Expr:
    """(feature, v, n) for columns of one type, in one scan."""
    weights = [named(as_double(weight), "w")] if weight else []
    count = _count(ref("w") if weight else None)
    if unnested:
        names = exp.Array(expressions=[column(of.name) for of in columns.values()])
        of = replace(columns[min(columns)], name="v")
        return sql(
            "SELECT feature, $x AS v, $count AS n FROM $rows WHERE $known GROUP BY 1, 2",
            x=value(of),
            count=count,
            rows=stacking.stacked(rows, list(columns), names, weights),
            known=is_known(of),
        )
    values = [named(value(of), f"x_{index}") for index, of in columns.items()]
    arms = [exp.If(this=own(index), true=ref(f"x_{index}")) for index in columns]
    return sql(
        """SELECT * FROM (
            SELECT feature, $x AS v, $count AS n
            FROM (SELECT $values, $weights FROM $rows) AS wide CROSS JOIN $features GROUP BY 1, 2
        ) AS stacked WHERE v IS NOT NULL""",
        x=exp.Case(this=ref("feature"), ifs=arms),
        count=count,
        values=values,
        weights=weights,
        rows=rows,
        features=listed("features", feature=list(columns)),
    )


def _order(of: Column) -> Expr:
    return as_text(ref("v"), of) if of.kind is Kind.TEXT else ref("v")


def common_values(rows: Expr, columns: Mapping[int, Column], limit: int) -> Expr:
    """(column, value, rows, distinct values) for each column's commonest values."""
    return union_all(
        sql(
            """
            (SELECT $index AS listed, $label AS label, n, COUNT(*) OVER () AS n_values
            FROM ($counts) AS value_counts ORDER BY n DESC, $order LIMIT $limit)
            """,
            index=index,
            counts=_value_counts(rows, of),
            limit=limit,
            label=as_text(ref("v"), of),
            order=_order(of),
        )
        for index, of in columns.items()
    )


def dictionary(rows: Expr, of: Column, frequency: Expr, fewest: int, limit: int) -> Expr:
    """A `code` for each value `v` that stands for enough rows, and how many rows `n` have it."""
    return sql(
        """
        SELECT v, n, CAST(ROW_NUMBER() OVER (ORDER BY $order) AS INT) AS code
        FROM (
            SELECT v, n FROM (
                SELECT $x AS v, COUNT(*) AS n, SUM($frequency) AS frequency
                FROM $rows WHERE $known GROUP BY 1
            ) AS value_counts
            WHERE frequency >= $fewest ORDER BY frequency DESC, $order LIMIT $limit
        ) AS kept
        """,
        x=value(of),
        frequency=frequency,
        rows=rows,
        known=is_known(of),
        order=_order(of),
        fewest=fewest,
        limit=limit,
    )


def dictionary_labels(table: Expr, of: Column) -> Expr:
    label = as_text(ref("v"), of)
    return sql("SELECT $label AS label, n FROM $table ORDER BY code", label=label, table=table)


def quantiles(
    rows: Expr,
    groups: Sequence[Mapping[int, Column]],
    weight: Column | None,
    tiles: int,
    cap: float,
    *,
    unnested: bool = False,
) -> Expr:
    """(column, tile, top value, mass, weight) for tiles of about equal mass.

    No value has more mass than `cap` rows, so a spike leaves tiles for the other values. A column
    with few values gets a tile for each. A group's columns are of one type, and share a scan.
    """
    steps, selects = {}, []
    for group in groups:
        first, shared = min(group), len(group) > 1
        counted, tiled = f"value_counts_{first}", f"tiled_{first}"
        steps[counted] = (
            _shared_counts(rows, group, weight, unnested=unnested)
            if shared
            else _value_counts(rows, group[first], weight)
        )
        each = "PARTITION BY feature" if shared else ""
        steps[tiled] = sql(
            f"""
            SELECT *, $mass AS mass,
                CASE WHEN COUNT(*) OVER whole <= $tiles THEN ROW_NUMBER() OVER ascending
                ELSE FLOOR((SUM($mass) OVER ascending - $mass) * $tiles / SUM($mass) OVER whole)
                END AS tile
            FROM $counted
            WINDOW whole AS ({each}),
                ascending AS ({each} ORDER BY v ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
            """,
            mass=sql("LEAST(CAST(n AS DOUBLE), $cap)", cap=cap),
            counted=exp.table_(counted),
            tiles=tiles,
        )
        select = sql(
            """SELECT $number AS listed, tile, $top AS top, SUM(mass) AS mass, SUM(n) AS weight
            FROM $tiled GROUP BY $keys""",
            number=ref("feature") if shared else first,
            top=as_text(sql("MAX(v)"), group[first]),
            tiled=exp.table_(tiled),
            keys=[*[ref("feature")] * shared, ref("tile")],
        )
        selects.append(select)
    return with_steps(union_all(selects), **steps)


def middle(rows: Expr, of: Column) -> Expr:
    """The median, as one of the column's own values."""
    return sql(
        """
        SELECT MAX(v) AS median
        FROM (SELECT $x AS v, NTILE(2) OVER (ORDER BY $x) AS half FROM $rows) AS halves
        WHERE half = 1
        """,
        x=as_double(of),
        rows=rows,
    )
