"""Growing a forest: one encoding, and many trees in each statement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from sqltree.ensembles.forest.bootstrap import Bootstrap
from sqltree.ensembles.forest.columns import ColumnDraws, SampledImpurity, SampledWorkspace
from sqltree.ensembles.forest.judging import best_shrinkage, measure_gains
from sqltree.ensembles.forest.out_of_bag import Votes
from sqltree.errors import require
from sqltree.model.ensemble import Ensemble
from sqltree.model.limits import MAX_NODES
from sqltree.model.reference import Distribution
from sqltree.model.tree import Tree
from sqltree.prepare.target import Totals
from sqltree.trees.criteria.base import LARGE_WEIGHT
from sqltree.trees.dataset import Dataset
from sqltree.trees.freezing import freeze, write_cuts
from sqltree.trees.growth import counts
from sqltree.trees.growth.first_splits import FirstSplit
from sqltree.trees.growth.grower import Growth, advancing, grow, no_garbage_collection
from sqltree.trees.monotone import hold_monotone
from sqltree.trees.nodes import GrowingNode
from sqltree.trees.sizing.shrinkage import shrink

# What the trees that grow together may hold: rows × columns in the engine, and nodes in Python.
BATCH_VALUES = 10_000_000
BATCH_NODES = 120_000
PILOT_TREES = 32  # the first ones, whose rows out of bag choose the shrinkage
LARGEST_MIN_SPLIT = 0.05  # of a tree's rows, however large the shrinkage
LAST_PROGRESS = 0.98
SCOUT_DEPTH, SCOUT_LEAF = 4, 5  # enough to follow a leak, and too little to learn rows by heart
SCOUT_DRAWS = 30_000


@dataclass(frozen=True)
class Plan:
    """A forest's options, with every default settled."""

    n_trees: int
    draws: float  # the mean weight of a tree's rows
    columns_per_node: int
    measure: str
    min_leaf: float
    min_split: float
    max_depth: int | None
    max_leaves: int | None
    shrinkage: float | None  # None, to choose it
    first_splits: Sequence[FirstSplit]  # that every tree starts with
    may_raise_min_split: bool  # to suit the shrinkage that is chosen
    seed: int
    out_of_bag: bool
    least_gain: float = -math.inf  # of a split that is worth growing


def as_sampled(data: Dataset, draws: float) -> Dataset:
    """The totals that a tree can expect, so that the rules for sizes follow its sample."""
    rate = draws / data.totals.weight
    totals = Totals(draws, draws, data.totals.scaled(rate).sums)
    squared_error = rate * data.squared_error
    return replace(data, totals=totals, squared_error=squared_error, large=draws >= LARGE_WEIGHT)


class Grown(NamedTuple):
    forest: Ensemble
    shrinkage: float
    min_split: float  # of the trees after the pilots
    scout: Tree  # a small tree that tried every column, in which a leak would show
    predictions: Distribution | None


def grow_forest(data: Dataset, plan: Plan) -> Grown:
    engine, log = data.engine, data.engine.log
    purpose = "Number the rows in order of their values"
    numbered = replace(data.rows, table=engine.store("numbered", data.rows.numbered(), purpose))
    copies = data.encoding.profile.weights_are_copies
    bootstrap = Bootstrap(numbered, plan.draws / data.totals.weight, plan.seed, copies)
    votes = Votes(data, bootstrap)
    scout = _scout(data, plan, bootstrap)
    pilots, start = range(min(PILOT_TREES, plan.n_trees)), log.progress

    def grow_batch(batch: range, plan: Plan) -> list[GrowingNode]:
        until = start + (LAST_PROGRESS - start) * batch.stop / plan.n_trees
        log.stage = f"tree {batch.stop:,} of {plan.n_trees:,}"
        label = f"trees {batch.start + 1:,} to {batch.stop:,}"
        roots = _grow(data, plan, bootstrap, batch, until, label)
        log.progress = until
        return roots

    with no_garbage_collection():
        roots: list[GrowingNode] = []
        for batch in _batches(data, plan, pilots, _most_nodes(data, plan)):
            roots += grow_batch(batch, plan)
            # The other trees may be far smaller.
            _require_room(
                plan, (), roots, pilots.stop if plan.may_raise_min_split else plan.n_trees
            )
        least_gain = _least_gain(roots, plan)
        shrinkage = _finish(data, votes, roots, plan.shrinkage, plan.n_trees)
        trees = [_freeze(data, root) for root in roots]
    plan = _after_pilots(plan, least_gain, shrinkage)
    splittable = max(sum(node.weight >= plan.min_split for node in r.descend()) for r in roots)
    for batch in _batches(data, plan, range(pilots.stop, plan.n_trees), splittable + 1):
        with no_garbage_collection():
            roots = grow_batch(batch, plan)
            _require_room(plan, trees, roots, plan.n_trees)
            _finish(data, votes, roots, shrinkage, plan.n_trees)
            trees += [_freeze(data, root) for root in roots]
    forest = Ensemble(tuple(trees), votes.score() if plan.out_of_bag else None)
    return Grown(forest, shrinkage, plan.min_split, _freeze(data, scout), votes.distribution())


def _require_room(
    plan: Plan, frozen: Sequence[Tree], roots: Sequence[GrowingNode], n_trees: int
) -> None:
    """Refuse early, if `n_trees` would have too many nodes when the rest are like these roots."""
    each = fmean(2 * root.n_leaves() - 1 for root in roots)
    require(
        sum(len(tree.nodes) for tree in frozen) + each * (n_trees - len(frozen)) <= MAX_NODES,
        f"{plan.n_trees:,} such trees would outgrow the limit of {MAX_NODES:,} nodes. "
        "Lower n_estimators, set max_depth, or raise min_samples_leaf.",
    )


def _least_gain(pilots: Sequence[GrowingNode], plan: Plan) -> float:
    """That of the weakest split that `max_leaves` had room for."""
    if any(root.n_leaves() != plan.max_leaves for root in pilots):
        return -math.inf
    gains = (node.gain for root in pilots for node in root.descend() if node.children)
    return float(f"{min(gains):.6g}")  # so that the last bits of a parallel sum cannot matter


def _after_pilots(plan: Plan, least_gain: float, shrinkage: float) -> Plan:
    """Spare the other trees the splits that would be cut back, or mostly shrunk away."""
    faint = min(shrinkage / 2, LARGEST_MIN_SPLIT * plan.draws) if plan.may_raise_min_split else 0
    return replace(plan, least_gain=least_gain, min_split=max(plan.min_split, faint))


def _finish(
    data: Dataset, votes: Votes, roots: Sequence[GrowingNode], shrinkage: float | None, n_trees: int
) -> float:
    """Give the trees their estimates and gains, and count their votes. Returns the shrinkage."""
    roots = [root for root in roots if root.weight]
    if not roots:
        return shrinkage or 0.0
    for root in roots if shrinkage != 0 else ():
        # Every tree starts from the table's own rates, or a few would add their samples' noise.
        root.prior = data.totals.scaled(1e9)
    reached = votes.send_down(roots)
    if shrinkage is None:
        shrinkage = best_shrinkage(
            data.engine, votes.bootstrap.rows, reached.table, roots, reached.numbers,
            reached.totals, n_trees, data.problem(1).variance,
        )  # fmt: skip
    shrink(data.target, roots, shrinkage)
    for root in roots:
        hold_monotone(data.target, root, data.directions)
    measure_gains(roots, reached.totals)
    votes.add(reached)
    return shrinkage


def _scout(data: Dataset, plan: Plan, bootstrap: Bootstrap) -> GrowingNode:
    share = min(SCOUT_DRAWS / plan.draws, 1)
    small = replace(
        plan,
        draws=share * plan.draws,
        columns_per_node=len(data.features),
        max_depth=SCOUT_DEPTH,
        first_splits=(),
        min_leaf=max(share * plan.min_leaf, SCOUT_LEAF),
        min_split=share * plan.min_split,
    )
    fewer = replace(bootstrap, rate=share * bootstrap.rate)
    return _grow(
        data, small, fewer, range(1), data.engine.log.progress, "a tree to look for leaks"
    )[0]


def _freeze(data: Dataset, root: GrowingNode) -> Tree:
    # A tree that drew no row, as may happen on a tiny table, knows only the table's totals.
    return freeze(data, root if root.weight else GrowingNode(data.totals))


def _most_nodes(data: Dataset, plan: Plan) -> float:
    """About how many of a tree's nodes could be large enough to split."""
    rows = min(plan.draws / plan.min_leaf, data.encoding.profile.rows_used)
    return min(rows, 2.0 ** min(plan.max_depth or 40, 40), 2 * (plan.max_leaves or rows))


def _batches(data: Dataset, plan: Plan, trees: range, nodes_each: float) -> list[range]:
    """As few as fit, of about equal size."""
    rows = min(plan.draws, data.encoding.profile.rows_used)
    values = rows * max(plan.columns_per_node, len(data.rows.layout.words), 1)
    most = max(int(min(BATCH_VALUES / values, BATCH_NODES / nodes_each)), 1)
    n = math.ceil(len(trees) / most)
    return [trees[len(trees) * i // n : len(trees) * (i + 1) // n] for i in range(n)]


def _grow(
    data: Dataset, plan: Plan, bootstrap: Bootstrap, trees: range, progress_until: float, label: str
) -> list[GrowingNode]:
    engine = data.engine
    query = bootstrap.drawn(trees, engine.constants)
    rows = bootstrap.drawn_rows(engine.store("rows", query, f"Draw the rows of {label}"))
    totals = counts.node_totals(engine, rows, f"Total the rows of {label}")
    roots = [
        GrowingNode(totals.get(number, rows.target.nothing()), tree=tree)
        for number, tree in enumerate(trees)
    ]
    first = [each.feature for each in plan.first_splits]
    draws = ColumnDraws(trees, len(data.features), plan.columns_per_node, plan.seed, first)
    problem = replace(
        as_sampled(data, plan.draws).problem(plan.min_leaf), luck_factor=1 + bootstrap.rate
    )
    grow(
        SampledWorkspace(engine, rows, roots, draws),
        SampledImpurity(problem, plan.measure, draws),
        Growth(
            plan.max_depth,
            plan.min_split,
            plan.first_splits,
            on_level=advancing(engine.log, plan.max_depth, progress_until),
            max_leaves=plan.max_leaves,
            least_gain=plan.least_gain,
        ),
        roots,
    )
    _narrow_gaps(roots)
    write_cuts(data, roots)
    return roots


def _narrow_gaps(roots: Sequence[GrowingNode]) -> None:
    """Put each cut between two neighbouring codes. Then the rows that a tree did not draw go the
    same way by their codes, out of bag, as by their values in the finished model."""
    for node in (node for root in roots for node in root.descend()):
        if node.rule and node.rule.gaps:
            node.rule.gaps = ((node.rule.cut, node.rule.cut + 1),)
