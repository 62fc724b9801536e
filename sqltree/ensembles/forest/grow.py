"""Growing a forest: one encoding, and many trees in each statement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
BATCH_VALUES = 8_000_000
BATCH_NODES = 100_000
PILOT_TREES = 32  # the first ones, whose rows out of bag choose the shrinkage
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
    seed: int
    out_of_bag: bool


def as_sampled(data: Dataset, draws: float) -> Dataset:
    """The totals that a tree can expect, so that the rules for sizes follow its sample."""
    rate = draws / data.totals.weight
    totals = Totals(draws, draws, data.totals.scaled(rate).sums)
    squared_error = rate * data.squared_error
    return replace(data, totals=totals, squared_error=squared_error, large=draws >= LARGE_WEIGHT)


class Grown(NamedTuple):
    forest: Ensemble
    shrinkage: float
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
    trees: list[Tree] = []
    waiting: list[GrowingNode] = []  # for the shrinkage to be chosen
    shrinkage, start = plan.shrinkage, log.progress
    for batch in _batches(data, plan):
        until = start + (LAST_PROGRESS - start) * batch.stop / plan.n_trees
        log.stage = f"tree {batch.stop:,} of {plan.n_trees:,}"
        with no_garbage_collection():
            label = f"trees {batch.start + 1:,} to {batch.stop:,}"
            waiting += _grow(data, plan, bootstrap, batch, until, label)
            n_nodes = sum(len(t.nodes) for t in trees) + sum(2 * r.n_leaves() - 1 for r in waiting)
            require(
                n_nodes * plan.n_trees <= MAX_NODES * batch.stop,
                f"{plan.n_trees:,} such trees would outgrow the limit of {MAX_NODES:,} nodes. "
                "Lower n_estimators, set max_depth, or raise min_samples_leaf.",
            )
            if shrinkage is not None or batch.stop >= min(PILOT_TREES, plan.n_trees):
                shrinkage = _finish(data, votes, waiting, shrinkage, plan.n_trees)
                trees += [_freeze(data, root) for root in waiting]
                waiting = []
        log.progress = until
    forest = Ensemble(tuple(trees), votes.score() if plan.out_of_bag else None)
    return Grown(forest, shrinkage or 0.0, _freeze(data, scout), votes.distribution())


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
        pilots = [root for root in roots if root.tree < PILOT_TREES]
        shrinkage = best_shrinkage(
            data.engine, votes.bootstrap.rows, reached.table, pilots, reached.numbers,
            reached.totals, n_trees,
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


def _batches(data: Dataset, plan: Plan) -> list[range]:
    rows = min(plan.draws, data.encoding.profile.rows_used)
    values = rows * max(plan.columns_per_node, len(data.rows.layout.words), 1)
    nodes = min(rows, plan.draws / plan.min_leaf, 2 ** min(plan.max_depth or 40, 40))
    nodes = min(nodes, 2 * (plan.max_leaves or nodes))
    most = max(int(min(BATCH_VALUES / values, BATCH_NODES / nodes)), 1)
    size = math.ceil(plan.n_trees / math.ceil(plan.n_trees / most))
    return [range(first, min(first + size, plan.n_trees)) for first in range(0, plan.n_trees, size)]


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
