"""The sums that MARS learns from.

A *term* is a product of factors; term 0, with none, is the intercept. A *cell* is one code of one
feature: a bin, a category, or the missing values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from sqlglot import exp

from sqltree.model.columns import Column
from sqltree.model.splines import HUGE, Among, Axis, Factor, Hinge
from sqltree.prepare.codes import kept_value
from sqltree.prepare.layout import Rows
from sqltree.prepare.stacking import unnested
from sqltree.sqlkit import hinges
from sqltree.sqlkit.build import (
    Expr,
    binary,
    column,
    double,
    named,
    own,
    pick,
    product,
    ref,
    sql,
    total,
    union_all,
    with_steps,
)

Factors = tuple[Factor, ...]
Step = Mapping[str, Expr]  # further columns, each computed from the earlier ones
Product = tuple[str, ...]  # columns to multiply, and then to sum with each row's weight

TARGET = "target"
LONGEST_LIST = 200  # of columns; DuckDB takes longer over each item of a longer one


@dataclass(frozen=True)
class Table:
    """The encoded rows, which keep each ordered feature's value beside its code."""

    rows: Rows
    features: Sequence[Column]
    first_cells: Sequence[int]  # the number of each feature's cell for code 0
    blocks: Mapping[range, Expr]  # runs of features, each also as a table; none to unnest them
    axes: Mapping[int, Axis]
    codes: Mapping[int, Mapping[str, int]]  # for each categorical feature
    gappy: frozenset[int] = frozenset()  # the ordered features with missing or infinite values
    stored_cells: Expr | None = None  # a table of `cells_to_store`

    def place(self, feature: int) -> Expr:
        kept, axis = _kept(self.features, feature), self.axes[feature]
        if feature in self.gappy:
            return hinges.finite_place(kept, axis.origin, axis.low, axis.typical, axis.high)
        return hinges.place(kept, axis.origin)

    def factor(self, factor: Factor) -> Expr:
        if isinstance(factor, Hinge):
            return hinges.hinge(factor, self.place(factor.feature))
        return hinges.indicator(self._is_among(factor))

    def _is_among(self, factor: Among) -> Expr:
        codes = [0] * factor.missing + [self.codes[factor.feature][v] for v in factor.values]
        return sql("$code IN ($codes)", code=self.rows.layout.code(factor.feature), codes=codes)

    def cells(self, rows: Expr, carried: Sequence[str]) -> Expr:
        """Each row once for each feature, with that feature's `cell` and `x`."""
        labels, chosen = [ref(label) for label in carried], ref("sqltree_feature")
        if self.stored_cells:
            return sql(
                "SELECT cell, x, $labels FROM $stored JOIN $rows USING (sqltree_row)",
                labels=labels,
                stored=self.stored_cells,
                rows=rows,
            )
        if not self.blocks:
            return self._unnested(range(len(self.features)), rows, labels)
        return union_all(
            sql(
                "SELECT $cell AS cell, $x AS x, $labels FROM $rows CROSS JOIN $features",
                cell=pick(chosen, [self._cell(i) for i in some], some.start),
                x=pick(chosen, [self._offset(i) for i in some], some.start),
                labels=labels,
                rows=rows,
                features=listed,
            )
            for some, listed in self.blocks.items()
        )

    def cells_to_store(self) -> Expr:
        """(cell, x, sqltree_row)."""
        return union_all(
            self._unnested(some, self.rows.table, [named(ref("rowid"), "sqltree_row")])
            for some in runs(len(self.features), LONGEST_LIST)
        )

    def _unnested(self, features: range, rows: Expr, carried: Sequence[Expr]) -> Expr:
        lists = unnested(cell=[*map(self._cell, features)], x=[*map(self._offset, features)])
        return sql("SELECT $lists, $carried FROM $rows", lists=lists, carried=carried, rows=rows)

    def _cell(self, feature: int) -> Expr:
        return total([self.rows.layout.code(feature), self.first_cells[feature]])

    def _offset(self, feature: int) -> Expr:
        if feature not in self.axes:
            return double(0.0)
        return hinges.minus(self.place(feature), self.axes[feature].typical)

    @property
    def weight(self) -> Product:
        return ("weight",) if self.rows.weighted else ()


def runs(n_features: int, size: int) -> list[range]:
    return [range(n_features)[start : start + size] for start in range(0, n_features, size)]


def _kept(features: Sequence[Column], feature: int) -> Column:
    return replace(features[feature], name=kept_value(feature))


def term(index: int) -> Product:
    return (f"sqltree_term_{index}",) if index else ()


def combination(coefficients: Sequence[float]) -> Expr:
    """A weighted sum of the first terms."""
    return total(product([float(c), *map(ref, term(k))]) for k, c in enumerate(coefficients))


def is_active(index: int) -> Expr:
    """1 in the rows where a term is not 0."""
    return hinges.indicator(binary(exp.NEQ, _multiplied(term(index)), 0))


def ends(rows: Rows, wanted: Sequence[int]) -> Expr:
    """(feature, least, greatest), as exact text."""
    return union_all(
        sql(
            """SELECT $feature AS feature, CAST(MIN($x) AS TEXT) AS least_value,
            CAST(MAX($x) AS TEXT) AS greatest_value FROM $rows""",
            feature=feature,
            x=column(kept_value(feature)),
            rows=rows.table,
        )
        for feature in wanted
    )


def census(
    rows: Rows, features: Sequence[Column], origins: Mapping[int, str], *, stacked: bool
) -> Expr:
    """(feature, code, rows, weight, rows with a finite place, least and greatest such place)."""
    code = rows.layout.code

    def place(i: int) -> Expr:
        if features[i].categorical:
            return double(0.0)
        return hinges.place(_kept(features, i), origins.get(i, ""))

    scans = (
        [
            unnested(feature=[*map(own, some)], code=[*map(code, some)], place=[*map(place, some)])
            for some in runs(len(features), LONGEST_LIST)
        ]
        if stacked
        else [
            [named(i, "feature"), named(code(i), "code"), named(place(i), "place")]
            for i in range(len(features))
        ]
    )
    return union_all(
        sql(
            """
            SELECT feature, code, COUNT(*) AS n_rows, SUM(weight) AS weight,
                COUNT($x) AS n_finite, MIN($x) AS low, MAX($x) AS high
            FROM (SELECT $items, $weight AS weight FROM $rows) AS places
            GROUP BY feature, code
            """,
            x=sql("CASE WHEN ABS(place) < $huge THEN place END", huge=HUGE),
            items=items,
            weight=ref("weight") if rows.weighted else 1.0,
            rows=rows.table,
        )
        for items in scans
    )


def totals(
    table: Table, terms: Sequence[Factors], steps: Sequence[Step], products: Sequence[Product]
) -> Expr:
    """One row: the weighted sum of each product."""
    earlier = _steps(table, terms, steps)
    sums = [_sum(table.weight + each, f"sum_{i}") for i, each in enumerate(products)]
    query = sql("SELECT $sums FROM $rows", sums=sums, rows=_last(earlier))
    query = with_steps(query, **earlier)
    if steps:  # or engines copy every step's expressions into every sum, and plan for minutes
        query.args["with_"].expressions[-1].set("materialized", True)
    return query


def cell_totals(
    table: Table,
    terms: Sequence[Factors],
    step: Step,
    products: Sequence[tuple[Product, int]],
) -> Expr:
    """For each cell, its number and then the weighted sums of each product times 1, x, x², …, up
    to the power given. x is the cell's feature less its typical value, or 0 for a category."""
    # Each product is computed once for a row, before the join repeats the row for every feature.
    labels = [f"sqltree_product_{i}" for i in range(len(products))]
    values = [_multiplied(table.weight + each) for each, _ in products]
    earlier = _steps(table, terms, [step, dict(zip(labels, values, strict=True))])
    earlier["cells"] = table.cells(_last(earlier), labels)
    sums = [
        _sum((label, *["x"] * power), f"sum_{i}" + "_x" * power)
        for i, (label, (_, most)) in enumerate(zip(labels, products, strict=True))
        for power in range(most + 1)
    ]
    return with_steps(sql("SELECT cell, $sums FROM cells GROUP BY cell", sums=sums), **earlier)


def logistic_steps(coefficients: Sequence[float]) -> list[Step]:
    """Each row's `sqltree_loss`, `sqltree_error` and `sqltree_variance`, under these log-odds."""
    z, y = ref("sqltree_log_odds"), ref(TARGET)
    small = sql("EXP(-ABS($z))", z=hinges.bounded(z))
    return [
        {"sqltree_log_odds": combination(coefficients)},
        {"sqltree_small": small},
        {
            "sqltree_loss": sql("(ABS($z) + $z) / 2 - $y * $z + LN(1 + sqltree_small)", z=z, y=y),
            "sqltree_error": sql(
                "$y - CASE WHEN $z > 0 THEN 1e0 ELSE sqltree_small END / (1 + sqltree_small)",
                y=y,
                z=z,
            ),
            "sqltree_variance": sql("sqltree_small / ((1 + sqltree_small) * (1 + sqltree_small))"),
        },
    ]


def noise_steps(
    coefficients: Sequence[float], directions: Sequence[Sequence[float]], relative_weights: bool
) -> list[Step]:
    """Each row's `sqltree_noise`: the square of its error in a fit without it.

    A frequency is so many separate rows, but a row of relative weight is left out whole.
    """
    along = {f"sqltree_along_{k}": combination(each[: k + 1]) for k, each in enumerate(directions)}
    weight = [ref("weight")] if relative_weights else []
    leverage = product([*weight, total(product([ref(label), ref(label)]) for label in along)])
    error = sql(
        "($y - $fitted) / GREATEST(1 - $leverage, 1e-3)",
        y=ref(TARGET),
        fitted=combination(coefficients),
        leverage=leverage,
    )
    square = product([*weight, ref("sqltree_error"), ref("sqltree_error")])
    return [along, {"sqltree_error": error}, {"sqltree_noise": square}]


def _steps(table: Table, terms: Sequence[Factors], steps: Sequence[Step]) -> dict[str, Expr]:
    values = {term(k)[0]: product(map(table.factor, terms[k])) for k in range(1, len(terms))}
    if table.stored_cells:
        values["sqltree_row"] = ref("rowid")
    rows, found = table.rows.table, {}
    for index, step in enumerate([values, *steps]):
        added = [named(value.copy(), label) for label, value in step.items()]
        label = f"step_{index}" if index else "terms"
        found[label] = sql("SELECT *, $added FROM $rows", added=added, rows=rows)
        rows = _last(found)
    return found


def _last(steps: Mapping[str, Expr]) -> Expr:
    return exp.Table(this=exp.Identifier(this=list(steps)[-1]))


def _multiplied(columns: Product) -> Expr:
    return product(map(ref, columns)) if columns else double(1.0)


def _sum(columns: Product, label: str) -> Expr:
    return named(exp.Sum(this=_multiplied(columns)), label)
