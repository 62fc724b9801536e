"""The query that scores every feature's best split at every node of a level.

A criterion says how to *measure* one grain against its whole node. A split's score is the sum of
its grains' measures. Two-way splits come from running sums along an *ordering* of a feature's
codes; a many-way split has a grain for each code.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import (
    Expr,
    case,
    named,
    of_greatest,
    ref,
    sql,
    total,
    union_all,
    with_steps,
)
from sqltree.sqlkit.relations import Constants
from sqltree.trees.growth.routing import NO_CUT, grain

# Orderings. A negative one is a bit mask that names a subset of the codes outright.
MISSING_FIRST = 0
MISSING_LAST = 1
BY_COMMONEST_CLASS = 2
BY_RATE = 3  # plus the index of the amount whose rate it is
SLACK = 1e-6  # in comparing weights, which may be sums of fractions


class Tally(NamedTuple):
    """The statistics of some rows, as SQL."""

    weight: Expr
    amounts: Sequence[Expr]


Measure = Callable[[Tally, Tally], Expr]  # of a grain, and of the whole node


@dataclass(frozen=True)
class Search:
    """Which splits to try, and how to score them."""

    orderings: Mapping[int, Sequence[int]]  # for each feature that splits in two
    many_way: Sequence[int]  # the features that split by value
    objective: Measure  # picks among a feature's two-way splits
    measures: Mapping[str, Measure]
    # The outputs. They read the measures, `branches`, `n_values`, `node_weight`, `all_…` (the
    # node's statistics) and the number `n_cuts` of two-way splits allowed.
    gain: Expr
    scores: Mapping[str, Expr]
    min_leaf: float
    merges: bool = True  # whether a many-way split's light grains will join others
    known_only: bool = False  # whether missing values stay out of every grain and of `all_…`
    min_side: Expr | None = None  # for two-way splits, in place of min_leaf
    valid: Expr = field(default_factory=exp.true)


def tally(rows: Rows, template: str) -> Tally:
    """The statistics whose columns the template names, such as "all_{}"."""
    return Tally(
        sql(template.format("weight")), [sql(template.format(label)) for label in rows.amounts]
    )


def _each(rows: Rows, template: str) -> list[Expr]:
    return [sql(template.format(label)) for label in ("weight", *rows.amounts)]


def sort_key(rows: Rows, orderings: Sequence[int]) -> list[Expr]:
    """What each of these orderings sorts a cell by, ahead of its code, if by anything."""
    arms: list[tuple[Expr, Expr]] = []
    if MISSING_LAST in orderings:
        arms.append((sql("ordering = $o AND code = 0", o=MISSING_LAST), sql("1")))
    if any(ordering < 0 for ordering in orderings):
        arms.append((sql("ordering < 0"), sql("(-ordering >> code) & 1")))
    if BY_COMMONEST_CLASS in orderings:
        amounts = [ref(label) for label in rows.amounts]
        commonest = of_greatest(amounts, range(len(amounts)))
        arms.append((sql("ordering = $o", o=BY_COMMONEST_CLASS), commonest))
    for index, label in enumerate(rows.amounts):
        if BY_RATE + index in orderings:
            rate = sql("$amount / weight", amount=ref(label))
            arms.append((sql("ordering = $o", o=BY_RATE + index), rate))
    return [case(arms, 0)] if arms else []


def _totals(rows: Rows, counts: Expr, search: Search) -> Expr:
    known = "CASE WHEN code > 0 THEN {0} ELSE 0 END" if search.known_only else "{0}"
    return sql(
        """SELECT node, feature, COUNT(*) AS n_values, SUM(weight) AS node_weight, $sums
        FROM $counts GROUP BY node, feature""",
        sums=_each(rows, f"SUM({known}) AS all_{{0}}"),
        counts=counts,
    )


def _two_way(rows: Rows, counts: Expr, search: Search, constants: Constants) -> dict[str, Expr]:
    pairs = [(f, ordering) for f, orderings in search.orderings.items() for ordering in orderings]
    whole = tally(rows, "all_{}")
    sides = tally(rows, "left_{}"), tally(rows, "all_{0} - left_{0}")
    # Running sums are the dearest step, and the classes' weights add up to the weight.
    summed = rows.amounts if rows.class_weights else ("weight", *rows.amounts)
    weight = [named(total(sides[0].amounts), "left_weight")] if rows.class_weights else []
    running = sql(
        """
        SELECT *, $weight FROM (
            SELECT node, feature, ordering, code, ROW_NUMBER() OVER so_far AS place, $sums
            FROM $counts JOIN $orderings USING (feature) WHERE code >= $first_code
            WINDOW so_far AS (PARTITION BY node, feature, ordering ORDER BY $key, code
                ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
        ) AS sums
        """,
        weight=weight,
        sums=[named(sql("SUM($x) OVER so_far", x=ref(x)), f"left_{x}") for x in summed],
        counts=counts,
        orderings=constants(
            "orderings", feature=[f for f, _ in pairs], ordering=[o for _, o in pairs]
        ),
        first_code=int(search.known_only),
        key=sort_key(rows, sorted({ordering for _, ordering in pairs})),
    )
    cuts = sql(
        """
        SELECT *, $objective AS objective FROM running JOIN totals USING (node, feature)
        WHERE place < n_values AND left_weight >= $least AND all_weight - left_weight >= $least
        """,
        objective=total(search.objective(side, whole) for side in sides),
        least=sql("$side - $slack", side=search.min_side, slack=SLACK)
        if search.min_side
        else max(search.min_leaf - SLACK, 1e-9),
    )
    # Sums that differ only by the order of their terms are tied, and the first cut wins.
    best_cuts = sql(
        """
        SELECT node, feature, ordering, code, place, n_cuts, n_values, node_weight, $totals,
            2 AS branches, $measures
        FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY node, feature ORDER BY ordering, place)
                AS preference
            FROM cuts JOIN (
                SELECT node, feature, MAX(objective) AS best, COUNT(*) AS n_cuts
                FROM cuts GROUP BY node, feature
            ) AS tops USING (node, feature)
            WHERE objective >= best - 1e-9 * ABS(best) - $rounding
        ) AS tied
        WHERE preference = 1
        """,
        totals=_each(rows, "all_{}"),
        measures=[
            named(
                ref("objective")
                if measure is search.objective
                else total(measure(side, whole) for side in sides),
                label,
            )
            for label, measure in search.measures.items()
        ],
        rounding=sql("1e-13 * all_weight") if rows.class_weights else 0,
    )
    return {"running": running, "cuts": cuts, "best_cuts": best_cuts}


def _many_way(rows: Rows, counts: Expr, search: Search) -> dict[str, Expr]:
    grains = sql(
        """SELECT * FROM $counts JOIN totals USING (node, feature)
        WHERE feature IN ($features) AND code >= $first_code""",
        counts=counts,
        features=search.many_way,
        first_code=int(search.known_only),
    )
    part, whole = tally(rows, "{}"), tally(rows, "all_{}")
    splits = sql(
        """
        SELECT node, feature, 0 AS ordering, -1 AS code, 0 AS place, 0 AS n_cuts, n_values,
            node_weight, $totals, COUNT(*) AS branches, $measures
        FROM grains
        GROUP BY node, feature, n_values, node_weight, $totals HAVING $two_branches
        """,
        totals=_each(rows, "all_{}"),
        measures=[
            named(sql("SUM($measure)", measure=measure(part, whole)), label)
            for label, measure in search.measures.items()
        ],
        two_branches=sql(
            "COUNT(*) >= 2 AND all_weight - MAX(weight) >= $least"
            if search.merges
            else "COUNT(CASE WHEN weight >= $least THEN 1 END) >= 2",
            least=search.min_leaf - SLACK,
        ),
    )
    return {"grains": grains, "by_value": splits}


def best_splits(rows: Rows, counts: Expr, search: Search, constants: Constants) -> Expr:
    """(node, feature, ordering, code, place, branches, gain, scores…). A two-way split's first
    grain ends with `code`, at `place` in its ordering; a many-way split's code is -1."""
    steps = {"totals": _totals(rows, counts, search)}
    steps |= _two_way(rows, counts, search, constants) if search.orderings else {}
    steps |= _many_way(rows, counts, search) if search.many_way else {}
    steps["splits"] = union_all(
        sql("SELECT * FROM $splits", splits=exp.table_(step))
        for step in ("best_cuts", "by_value")
        if step in steps
    )
    query = sql(
        """SELECT node, feature, ordering, code, place, branches, $gain AS impurity_gain, $scores
        FROM splits WHERE $valid""",
        gain=search.gain,
        scores=[named(score, label) for label, score in search.scores.items()],
        valid=search.valid,
    )
    return with_steps(query, **steps)


class Chosen(NamedTuple):
    node: int
    feature: int
    cut: int
    ordering: int


def chosen_grains(rows: Rows, counts: Expr, chosen: Sequence[Chosen], constants: Constants) -> Expr:
    """(split, grain, sort key, least code, greatest code, statistics…) of the chosen splits."""
    cuts, orderings = [c.cut for c in chosen], [c.ordering for c in chosen]
    subsets = sorted({c.ordering for c in chosen if c.cut == NO_CUT and c.ordering})
    return sql(
        """
        SELECT f.split, $grain AS grain, MIN($key) AS sort_key, MIN(code) AS low, MAX(code) AS high,
            $sums
        FROM $counts AS c JOIN $chosen ON f.node = c.node AND f.feature = c.feature
        GROUP BY 1, 2
        """,
        grain=grain(ref("code"), cuts),
        key=sort_key(rows, subsets) or [0],
        sums=[named(sql("SUM($x)", x=ref(label)), label) for label in rows.statistics],
        counts=counts,
        chosen=constants(
            "f",
            split=range(len(chosen)),
            node=[c.node for c in chosen],
            feature=[c.feature for c in chosen],
            cut=cuts,
            ordering=orderings,
        ),
    )
