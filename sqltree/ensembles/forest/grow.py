"""Growing a forest: one encoding, and many trees in each statement."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sqltree.ensembles.forest.bootstrap import Bootstrap
from sqltree.ensembles.forest.columns import ColumnDraws, SampledImpurity, SampledWorkspace
from sqltree.ensembles.forest.out_of_bag import Votes
from sqltree.errors import require
from sqltree.model.ensemble import Ensemble
from sqltree.model.limits import MAX_NODES
from sqltree.model.reference import Distribution
from sqltree.model.tree import Tree
from sqltree.prepare.target import Totals
from sqltree.trees.dataset import Dataset
from sqltree.trees.freezing import freeze, write_cuts
from sqltree.trees.growth import counts
from sqltree.trees.growth.grower import Growth, advancing, grow
from sqltree.trees.nodes import GrowingNode

# What the trees that grow together may hold: rows × columns in the engine, and nodes in Python.
BATCH_VALUES = 8_000_000
BATCH_NODES = 100_000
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
    seed: int
    out_of_bag: bool


def as_sampled(data: Dataset, draws: float) -> Dataset:
    """The totals that a tree can expect, so that the rules for sizes follow its sample."""
    rate = draws / data.totals.weight
    totals = Totals(draws, draws, data.totals.scaled(rate).sums)
    return replace(data, totals=totals, squared_error=rate * data.squared_error)


def grow_forest(data: Dataset, plan: Plan) -> tuple[Ensemble, Tree, Distribution | None]:
    """The forest, and a small tree that tried every column, in which a leak would show."""
    engine = data.engine
    numbered = engine.store(
        "numbered", data.rows.numbered(), "Number the rows in order of their values"
    )
    bootstrap = Bootstrap(
        replace(data.rows, table=numbered), plan.draws / data.totals.weight, plan.seed
    )
    votes = Votes(engine, bootstrap, data.encoding.profile.rows_used) if plan.out_of_bag else None
    scout = _scout(data, plan, bootstrap)
    trees: list[Tree] = []
    start = engine.log.progress
    for batch in _batches(data, plan):
        until = start + (LAST_PROGRESS - start) * batch.stop / plan.n_trees
        label = f"trees {batch.start + 1:,} to {batch.stop:,}"
        engine.log.stage = f"tree {batch.stop:,} of {plan.n_trees:,}"
        with _no_garbage_collection():
            roots = _grow(data, plan, bootstrap, batch, until, label)
            trees += [_freeze(data, root) for root in roots]
        require(
            sum(len(tree.nodes) for tree in trees) * plan.n_trees <= MAX_NODES * len(trees),
            f"{plan.n_trees:,} such trees would outgrow the limit of {MAX_NODES:,} nodes. "
            "Lower n_estimators, set max_depth, or raise min_samples_leaf.",
        )
        if votes and (grown := [root for root in roots if root.weight]):
            votes.add(grown)
        engine.log.progress = until
    forest = Ensemble(tuple(trees), votes.score() if votes else None)
    return forest, _freeze(data, scout), votes.distribution() if votes else None


def _scout(data: Dataset, plan: Plan, bootstrap: Bootstrap) -> GrowingNode:
    share = min(SCOUT_DRAWS / plan.draws, 1)
    small = replace(
        plan,
        draws=share * plan.draws,
        columns_per_node=len(data.features),
        max_depth=SCOUT_DEPTH,
        min_leaf=max(share * plan.min_leaf, SCOUT_LEAF),
        min_split=share * plan.min_split,
    )
    fewer = replace(bootstrap, rate=share * bootstrap.rate)
    return _grow(
        data, small, fewer, range(1), data.engine.log.progress, "a tree to look for leaks"
    )[0]


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Nodes form no cycles, yet searching them for some would double the time spent in Python."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _freeze(data: Dataset, root: GrowingNode) -> Tree:
    # A tree that drew no row, as may happen on a tiny table, knows only the table's totals.
    return freeze(data, root if root.weight else GrowingNode(data.totals))


def _batches(data: Dataset, plan: Plan) -> list[range]:
    rows = min(plan.draws, data.encoding.profile.rows_used)
    values = rows * max(plan.columns_per_node, len(data.rows.layout.words), 1)
    nodes = min(rows, plan.draws / plan.min_leaf, 2 ** min(plan.max_depth or 40, 40))
    most = max(int(min(BATCH_VALUES / values, BATCH_NODES / nodes)), 1)
    size = math.ceil(plan.n_trees / math.ceil(plan.n_trees / most))
    return [range(first, min(first + size, plan.n_trees)) for first in range(0, plan.n_trees, size)]


def _grow(
    data: Dataset, plan: Plan, bootstrap: Bootstrap, trees: range, progress_until: float, label: str
) -> list[GrowingNode]:
    engine = data.engine
    query = bootstrap.drawn(trees, engine.constants)
    rows = bootstrap.drawn_rows(engine.store("rows", query, f"Draw the rows of {label}"))
    found = engine.fetch(counts.node_totals(rows), f"Total the rows of {label}")
    totals = {number: Totals.read(own) for number, *own in found}
    roots = [
        GrowingNode(totals.get(number, rows.target.nothing()), tree=tree)
        for number, tree in enumerate(trees)
    ]
    draws = ColumnDraws(trees, len(data.features), plan.columns_per_node, plan.seed)
    problem = as_sampled(data, plan.draws).problem(plan.min_leaf)
    grow(
        SampledWorkspace(engine, rows, roots, draws),
        SampledImpurity(problem, plan.measure, draws),
        Growth(
            plan.max_depth,
            plan.min_split,
            on_level=advancing(engine.log, plan.max_depth, progress_until),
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
