"""Many columns read as one: a row for each value, with the number of its feature.

DuckDB takes milliseconds to plan each column's own expressions, which on a wide table of few rows
is most of the work. Stacked, a column costs only its name, and its bins are rows of a table.
"""

import math
from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqltree.engines.base import Engine
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.prepare.binning import Bins
from sqltree.sqlkit.build import Expr, column, item, long_list, named, own, ref, sql, with_steps
from sqltree.sqlkit.relations import subquery
from sqltree.sqlkit.values import as_double

FEW_COLUMNS = 50
MOST_ROWS = 10_000  # on more, arithmetic finds bins sooner than a join, for all its planning


def is_worth_stacking(engine: Engine, n_columns: int) -> bool:
    return engine.dialect == "duckdb" and n_columns > FEW_COLUMNS


def unnested(**lists: Sequence[Expr]) -> list[Expr]:
    """Items of a SELECT that give a row for each place in these lists."""
    arrays = {label: exp.Array(expressions=[*map(own, each)]) for label, each in lists.items()}
    return [named(sql("UNNEST($items)", items=each), label) for label, each in arrays.items()]


def stacked(rows: Expr, features: Sequence[int], values: Expr, carried: Sequence[Expr]) -> Expr:
    """(feature, v, carried…), where `values` is a list with an item for each feature."""
    query = sql(
        "SELECT UNNEST($features) AS feature, UNNEST($values) AS v, $carried FROM $rows",
        features=long_list(features, "INT"),
        values=values,
        carried=carried,
        rows=rows,
    )
    return subquery(query, "stacked")


def to_stack(
    engine: Engine, features: Sequence[Column], bins: Mapping[int, Bins], n_rows: float
) -> dict[int, Bins]:
    """The bins that `coded` should find."""
    if n_rows > MOST_ROWS:
        return {}
    fit = {i: each for i, each in bins.items() if _doubles_suffice(features[i], each.edges)}
    return fit if is_worth_stacking(engine, len(fit)) else {}


def _doubles_suffice(of: Column, edges: Sequence[str]) -> bool:
    """Whether a value is on the same side of each edge when both are doubles."""
    if of.kind not in NUMBERS or of.type == "DECIMAL" or of.places > 14:
        return False
    ends = [*edges[:1], *edges[-1:]]
    return of.kind is Kind.FLOAT or all(abs(float(end)) < 10 ** (14 - of.places) for end in ends)


def doubles(columns: Sequence[Column]) -> Expr:
    return exp.Array(expressions=[as_double(of) for of in columns])


def coded(
    engine: Engine, rows: Expr, bins: Mapping[int, Bins], values: Expr, carried: Sequence[str]
) -> Expr:
    """(feature, code, carried…), where `values` is a list of doubles in the order of `bins`."""
    edges = engine.constants(
        "edges",
        feature=[i for i, each in bins.items() for _ in range(len(each.edges) + 1)],
        edge=[edge for each in bins.values() for edge in (-math.inf, *map(float, each.edges))],
        code=[code for each in bins.values() for code in range(1, len(each.edges) + 2)],
    )
    return sql(
        """SELECT stacked.feature, CASE WHEN NOT ISNAN(v) THEN code ELSE 0 END AS code, $carried
        FROM $stacked ASOF LEFT JOIN $edges ON stacked.feature = edges.feature AND v >= edge""",
        carried=[ref(label) for label in carried],
        stacked=stacked(rows, list(bins), values, [ref(label) for label in carried]),
        edges=edges,
    )


def with_codes(
    engine: Engine,
    rows: Expr,
    features: Sequence[Column],
    bins: Mapping[int, Bins],
    others: Sequence[str],
    prefix: str,
) -> tuple[Expr, dict[int, Expr]]:
    """The rows with the `others` of their columns, and each binned feature's code in them."""
    row, values, codes = (f"{prefix}{label}" for label in ("row", "values", "codes"))
    narrow = sql(
        "SELECT $others, $values FROM $rows",
        others=[column(label) for label in others],
        values=named(doubles([features[i] for i in bins]), values),
        rows=rows,
    )
    numbered = exp.table_("sqltree_numbered")
    query = sql(
        """SELECT * FROM $numbered NATURAL JOIN (
            SELECT $row, $codes FROM sqltree_coded GROUP BY $row
        ) AS listed""",
        numbered=numbered,
        row=ref(row),
        codes=named(sql("LIST(code ORDER BY feature)"), codes),
    )
    number = named(sql("ROW_NUMBER() OVER ()"), row)
    query = with_steps(
        query,
        sqltree_numbered=sql(
            "SELECT *, $number FROM ($rows) AS narrow", number=number, rows=narrow
        ),
        sqltree_coded=coded(engine, numbered, bins, ref(values), [row]),
    )
    query.args["with_"].expressions[0].set("materialized", True)  # both readers see one numbering
    places = enumerate(sorted(bins), 1)
    return subquery(query, "coded"), {i: item(ref(codes), own(place)) for place, i in places}
