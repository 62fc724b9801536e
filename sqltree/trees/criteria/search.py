"""The query that finds every feature's best split at every node of a level.

Two-way splits come from running sums along an *ordering* of a feature's codes. A many-way split has
a branch for each code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqltree.prepare.target import SLACK, Target
from sqltree.sqlkit.build import (
    Expr,
    all_of,
    case,
    described,
    named,
    of_greatest,
    ref,
    sql,
    total,
    union_all,
    with_steps,
)
from sqltree.sqlkit.relations import Constants, subquery
from sqltree.trees.criteria import class_sums
from sqltree.trees.criteria.formula import Formula, Step, chained, last
from sqltree.trees.nodes import NO_CUT

# Orderings. A negative one is a bit mask that names a subset of the codes outright.
MISSING_FIRST = 0
MISSING_LAST = 1
BY_COMMONEST_CLASS = 2
BY_RATE = 3  # plus the index of the sum whose rate it is

_SPLIT = ("node", "feature", "ordering", "code", "place", "n_cuts")


@dataclass(frozen=True, kw_only=True)
class Search:
    """Which splits to try."""

    orderings: Mapping[int, Sequence[int]]  # for each feature that splits in two
    many_way: Sequence[int] = ()  # the features that split by value
    merges: bool = True  # whether a many-way split's light branches will join others
    known_only: bool = False  # whether missing values stay out of every branch and of `node_…`
    allowed: Expr | None = None  # what else a two-way split must satisfy
    valid: Expr | None = None  # what a feature's best split must satisfy

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [(f, ordering) for f, own in self.orderings.items() for ordering in own]


def sort_key(target: Target, orderings: Sequence[int], cell: Sequence[str] = ()) -> list[Expr]:
    """What each of these orderings sorts a cell by, ahead of its code, if by anything.

    For sparse classes, the columns `cell` say which rows make up one cell.
    """
    arms: list[tuple[Expr, Expr]] = []
    if MISSING_LAST in orderings:
        arms.append((sql("ordering = $o AND code = 0", o=MISSING_LAST), sql("1")))
    if any(ordering < 0 for ordering in orderings):
        arms.append((sql("ordering < 0"), sql("(-ordering >> code) & 1")))
    sums = [ref(label) for label in target.sum_names]
    if BY_COMMONEST_CLASS in orderings:
        first = class_sums.commonest(cell) if target.sparse else of_greatest(sums, range(len(sums)))
        arms.append((sql("ordering = $o", o=BY_COMMONEST_CLASS), first))
    rates = [
        (sql("ordering = $o", o=BY_RATE + index), sql("$x / weight", x=x))
        for index, x in enumerate(sums)
        if BY_RATE + index in orderings
    ]
    if target.sparse and max(orderings, default=0) >= BY_RATE:  # one window serves every class
        rate = class_sums.rate(sql("ordering - $o", o=BY_RATE), cell)
        rates.append((sql("ordering >= $o", o=BY_RATE), rate))
    for test, rate in rates:
        # With more than two classes the order of equal rates matters, so rounding must not set it.
        arms.append((test, sql("CAST($rate AS FLOAT)", rate=rate) if target.n_keys > 2 else rate))
    return [case(arms, 0)] if arms else []


def node_totals(
    target: Target,
    cells: Expr,
    keys: Sequence[str],
    constants: Mapping[str, float | Expr],
    *,
    known: Expr | None,
) -> Expr:
    """The columns that a formula's `node` steps start from. With `known`, of those cells alone."""
    template = "SUM(CASE WHEN $known THEN $x ELSE 0 END)" if known else "SUM($x)"
    sums = [
        named(sql(template, x=ref(x), known=known or 0), f"node_{x}")
        for x in ("weight", *target.sum_names)
    ]
    if known:
        sums.append(sql("SUM(weight) AS weight_with_missing"))
    select = sql(
        "SELECT $keys, $n AS n_values, $sums, $constants FROM $cells GROUP BY $keys",
        n=sql("COUNT(DISTINCT code)" if target.sparse else "COUNT(*)"),
        keys=[ref(key) for key in keys],
        sums=sums,
        constants=[named(number, label) for label, number in constants.items()],
        cells=cells,
    )
    return described(select, "each node as a whole, and the constants")


def best_splits(
    target: Target,
    histograms: Expr,
    search: Search,
    formula: Formula,
    min_leaf: float,
    constants: Constants,
    own_constants: Expr | None,
) -> Expr:
    """Rows in the shape of SplitCandidate, each after its node."""
    numbers = {"min_leaf": min_leaf, "rounding": min(SLACK, min_leaf / 2), **formula.constants}
    cells = histograms
    if own_constants:
        joined = sql("SELECT * FROM $a JOIN $b USING (node)", a=histograms, b=own_constants)
        cells = subquery(joined, "cells")
    keys = ["node", "feature"]
    steps = {"node_totals": node_totals(target, cells, keys, numbers, known=_known(search))}
    if target.sparse:
        known = subquery(_where(sql("SELECT * FROM $h", h=histograms), _known(search)), "known")
        steps |= class_sums.node_steps(_sums(target, formula), known)
    steps |= formula.node_steps(last(steps, ""))
    nodes = exp.table_(last(steps, ""))
    outputs = list(dict.fromkeys([formula.gain, *formula.scores]))
    if search.orderings:
        steps |= _best_cuts(target, histograms, nodes, search, formula, constants)
    if search.many_way or not set(outputs) <= formula.needs([formula.objective]):
        steps |= _branches(target, histograms, nodes, search, formula)
        steps |= formula.many_way_steps("branches_of_nodes", _SPLIT, _two_branches(search))
        branches = ref("branches")
    else:  # finding the best cut has computed all that is asked
        branches = sql("2 AS branches")
    query = sql(
        "SELECT $split, $branches, $outputs FROM $scored",
        split=[ref(label) for label in _SPLIT],
        branches=branches,
        outputs=[ref(label) for label in outputs],
        scored=exp.table_(last(steps, "")),
    )
    return with_steps(_where(query, search.valid), **steps)


def _sums(target: Target, formula: Formula) -> list[str]:
    """The totals of a branch that the formula can read, beside its weight."""
    return [*(filter(formula.reads, class_sums.TERMS) if target.sparse else target.sum_names)]


def _where(select: Expr, *tests: Expr | None) -> Expr:
    if given := [test.copy() for test in tests if test]:
        select.set("where", exp.Where(this=all_of(given)))
    return select


def _known(search: Search) -> Expr | None:
    return sql("code > 0") if search.known_only else None


def _listed(pairs: Sequence[tuple[int, int]], constants: Constants) -> Expr:
    return constants("orderings", feature=[f for f, _ in pairs], ordering=[o for _, o in pairs])


def _sorted_cells(target: Target, histograms: Expr, search: Search, constants: Constants) -> Expr:
    """Sparse histograms in each order. Those by class are apart, as they alone cost a sort."""
    selects = []
    for by_class in False, True:
        if pairs := [p for p in search.pairs if (p[1] >= BY_COMMONEST_CLASS) == by_class]:
            cell = ["node", "feature", "ordering", "code"]
            select = sql(
                """SELECT node, feature, ordering, code, $key AS sort_key, target, weight
                FROM $histograms JOIN $orderings USING (feature)""",
                key=next(iter(sort_key(target, [ordering for _, ordering in pairs], cell)), 0),
                histograms=histograms,
                orderings=_listed(pairs, constants),
            )
            selects.append(_where(select, _known(search)))
    return union_all(selects)


def _running_sums(
    target: Target, histograms: Expr, search: Search, constants: Constants
) -> dict[str, Expr]:
    # Running sums are the dearest step, and the classes' weights add up to the weight.
    by_class = target.task == "classification"
    summed = target.sum_names if by_class else ("weight", *target.sum_names)
    running = sql(
        """
        SELECT node, feature, ordering, code, ROW_NUMBER() OVER so_far AS place, $sums
        FROM $histograms JOIN $orderings USING (feature)
        WINDOW so_far AS (PARTITION BY node, feature, ordering ORDER BY $key, code
            ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
        """,
        sums=[named(sql("SUM($x) OVER so_far", x=ref(x)), f"left_{x}") for x in summed],
        histograms=histograms,
        orderings=_listed(search.pairs, constants),
        key=sort_key(target, sorted({ordering for _, ordering in search.pairs})),
    )
    about = "the rows up to each code, in each order that is tried"
    steps = {"running_sums": described(_where(running, _known(search)), about)}
    if by_class:
        weight = total(ref(f"left_{x}") for x in summed)
        steps |= chained([Step("left_sides", "", {"left_weight": weight})], "running_sums")
    return steps


def _best_cuts(
    target: Target,
    histograms: Expr,
    nodes: Expr,
    search: Search,
    formula: Formula,
    constants: Constants,
) -> dict[str, Expr]:
    if target.sparse:
        cells = _sorted_cells(target, histograms, search, constants)
        steps = class_sums.running_steps(_sums(target, formula), cells)
    else:
        steps = _running_sums(target, histograms, search, constants)
    additive, totals = ("weight", *target.sum_names), ("weight", *_sums(target, formula))
    cuts = sql(
        "SELECT *, $right FROM $left JOIN $nodes USING (node, feature)",
        right=[sql(f"node_{x} - left_{x} AS right_{x}") for x in additive],
        left=exp.table_(last(steps, "")),
        nodes=nodes,
    )
    large_enough = sql("LEAST(left_weight, node_weight - left_weight) >= min_leaf - rounding")
    steps["cuts"] = described(
        _where(cuts, sql("place < n_values"), large_enough, search.allowed),
        "every two-way split whose sides are large enough",
    )
    steps |= formula.two_way_steps("cuts", totals)
    scored, score = exp.table_(last(steps, "")), ref(formula.objective)
    steps["top_scores"] = sql(
        """SELECT node, feature, MAX($score) AS best, COUNT(*) AS n_cuts
        FROM $scored GROUP BY node, feature""",
        score=score,
        scored=scored,
    )
    tied = sql(
        """
        SELECT *, ROW_NUMBER() OVER (PARTITION BY node, feature ORDER BY ordering, place)
            AS preference
        FROM $scored JOIN top_scores USING (node, feature) WHERE best - $score <= $rounding
        """,
        scored=scored,
        score=score,
        rounding=sql(
            "1e-9 * ABS(best) + 1e-13 * node_weight"
            if target.task == "classification"
            else "1e-9 * ABS(best)"
        ),
    )
    steps["tied_cuts"] = described(tied, "scores that differ only by rounding are tied")
    steps["best_cuts"] = sql("SELECT * FROM tied_cuts WHERE preference = 1")
    return steps


def _branches(
    target: Target, histograms: Expr, nodes: Expr, search: Search, formula: Formula
) -> dict[str, Expr]:
    totals = ("weight", *_sums(target, formula))
    selects = []
    if search.orderings:
        sides = [
            sql(f"CASE side WHEN 'left' THEN left_{x} ELSE right_{x} END AS {x}") for x in totals
        ]
        selects.append(
            sql(
                """SELECT $split, $sides
                FROM best_cuts CROSS JOIN (VALUES ('left'), ('right')) AS sides (side)""",
                split=[ref(label) for label in _SPLIT],
                sides=sides,
            )
        )
    if search.many_way:
        if target.sparse:
            histograms = class_sums.cells(totals[1:], histograms)
        by_value = sql(
            """SELECT node, feature, 0 AS ordering, $no_cut AS code, 0 AS place, 0 AS n_cuts,
            $totals FROM $histograms""",
            no_cut=NO_CUT,
            totals=[ref(label) for label in totals],
            histograms=histograms,
        )
        chosen = sql("feature IN ($all)", all=search.many_way) if search.orderings else None
        selects.append(_where(by_value, chosen, _known(search)))
    about = " and ".join(
        words
        for words, tried in (
            ("the two sides of each best cut", search.orderings),
            ("a branch for each value of a categorical column", search.many_way),
        )
        if tried
    )
    return {
        "branches": described(union_all(selects), about),
        "branches_of_nodes": sql(
            "SELECT * FROM branches JOIN $nodes USING (node, feature)", nodes=nodes
        ),
    }


def _two_branches(search: Search) -> Expr | None:
    """Whether a many-way split can fill two branches."""
    if not search.many_way:
        return None
    if search.merges:
        return sql("COUNT(*) >= 2 AND node_weight - MAX(weight) >= min_leaf - rounding")
    return sql("COUNT(CASE WHEN weight >= min_leaf - rounding THEN 1 END) >= 2")
