"""The level-wise grower: count, score, split and partition, for all of a level's nodes at once.

It grows several trees as easily as one: each root's rows are simply at another node.
"""

import gc
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from sqltree.engines.log import Log
from sqltree.errors import require
from sqltree.model.limits import MAX_DEPTH, MAX_NODES
from sqltree.prepare.target import SLACK
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.growth.budget import Budget
from sqltree.trees.growth.first_splits import FirstSplit, split_off_listed
from sqltree.trees.growth.histograms import Histograms
from sqltree.trees.growth.screening import Screen
from sqltree.trees.growth.splitting import work_out
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import Contender, GrowingNode, Split, SplitCandidate


@dataclass(frozen=True)
class Growth:
    """What limits and steers growth, whatever the criterion."""

    max_depth: int | None
    min_split: float
    first_splits: Sequence[FirstSplit] = ()  # one for each of the first depths
    explained_trees: int = 0  # the first so many trees keep each split's runner-up
    on_level: Callable[[int], object] = lambda depth: None
    max_leaves: int | None = None  # of each tree; the splits of greatest gain are kept
    least_gain: float = -math.inf  # a split that gains less is unlikely to be among them
    # Asked when the splits so far are settled: what held-out rows now ask of a branch in each tree.
    prices: Callable[[], Mapping[int, float]] = dict
    screen: Screen | None = None

    def first_split(self, node: GrowingNode) -> FirstSplit | None:
        for first in self.first_splits[node.depth :][:1]:
            if first.for_class is None or node.sums[first.for_class] > SLACK:
                return first
        return None


class Level(NamedTuple):
    """What the log's reader must know of a level, to follow its decisions."""

    numbers: dict[GrowingNode, int]  # each node's `node` in the statements
    last_statement: int


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Nodes form no cycles, yet searching them for some would double the time spent in Python."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@no_garbage_collection()
def grow(
    workspace: Workspace, criterion: Criterion, growth: Growth, roots: Sequence[GrowingNode]
) -> list[Level]:
    """Grow the roots whose rows are in the workspace."""
    level = [root for root in roots if _may_split(root, criterion, growth)]
    splits: list[Split] = []
    levels: list[Level] = []
    n_nodes, budget = len(roots), Budget(roots, growth.max_leaves, growth.least_gain)
    while level:
        depth = level[0].depth
        growth.on_level(depth)
        histograms = workspace.histograms(level)
        histograms.score(level, criterion)
        level = _promising(_look_ahead(splits, level, criterion), splits, growth)
        listed = {n: first for n in level if (first := growth.first_split(n)) and first.listed}
        splits = split_off_listed(listed, histograms, criterion)
        unsplit = [node for node in level if not node.children]
        chosen = [(n, each) for n in unsplit for each in _choose(n, criterion, growth, budget)]
        splits = budget.spend(splits + _split(level, chosen, histograms, criterion, growth))
        numbers = {node: histograms.numbers[node] for node in level}
        levels.append(Level(numbers, len(workspace.engine.log.queries) - 1))

        n_nodes += sum(len(node.children) for node in level)
        require(
            n_nodes <= MAX_NODES and depth < MAX_DEPTH,
            f"The model has outgrown the limits of {MAX_NODES:,} nodes and {MAX_DEPTH:,} "
            "levels. Set max_depth, or raise min_samples_leaf.",
        )
        skipped = growth.screen.after(level) if growth.screen else frozenset()
        children = (child for split in splits for child in split.children)
        level = [child for child in children if _may_split(child, criterion, growth)]
        if level:
            workspace.partition(splits, level, last=depth + 2 == growth.max_depth, skipped=skipped)
    _look_ahead(splits, [], criterion)
    budget.settle()
    return levels


def advancing(log: Log, max_depth: int | None, until: float) -> Callable[[int], None]:
    """An `on_level` that moves the job's progress towards `until`."""

    def advance(depth: int) -> None:
        levels_left = min((max_depth or MAX_DEPTH) - depth + 1, 8)
        log.progress += (until - log.progress) / levels_left

    return advance


def _promising(
    level: Sequence[GrowingNode], above: Sequence[Split], growth: Growth
) -> list[GrowingNode]:
    """Less the nodes where two splits in a row fall short of the price: pruning would take them."""
    parents = {child: split.node for split in above for child in split.children}
    prices, promising = growth.prices(), []
    for node in level:
        gains = (parents[node].gain, *(c.gain for c in node.candidates)) if node in parents else ()
        if gains and max(gains) < prices.get(node.tree, -math.inf) and not growth.first_split(node):
            node.reason = "further splits here had stopped improving on held-out rows"
        else:
            promising.append(node)
    return promising


def _may_split(node: GrowingNode, criterion: Criterion, growth: Growth) -> bool:
    """If not, the node says why."""
    problem = criterion.problem
    least = max(growth.min_split, 2 * problem.min_leaf)
    if node.weight <= 0:
        node.reason = "no training row arrives"
    elif problem.target.is_pure(node.totals):
        node.reason = "all its rows are of one class"
    elif not problem.features:
        node.reason = "there is no usable column"
    elif growth.max_depth is not None and node.depth >= growth.max_depth:
        node.reason = f"it is at max_depth = {growth.max_depth}"
    elif node.weight < least - SLACK:
        node.reason = f"it is smaller than the {least:,g} rows that a split needs"
    elif not growth.first_split(node) and criterion.of(node).hopeless(node):
        node.reason = "pruned: too little is left to gain to pay for a split"
    else:
        return True
    return False


def _choose(
    node: GrowingNode, criterion: Criterion, growth: Growth, budget: Budget
) -> Sequence[SplitCandidate]:
    """None for a leaf, one to split, or several to look ahead on."""
    if (first := growth.first_split(node)) and not first.listed:
        wanted = [c for c in node.candidates if c.feature == first.feature]
        if wanted:
            node.forced, node.reason = True, first.reason
            return wanted
    if not node.candidates:
        node.reason = criterion.no_candidates
        return ()
    chosen = criterion.of(node).choose(node, node.candidates)
    if chosen and all(budget.refuses(node, each.gain) for each in chosen):
        node.reason = budget.reason
        return ()
    # At the last level there are no further splits to look ahead to.
    return chosen[:1] if node.depth + 1 == growth.max_depth else chosen


def _split(
    level: Sequence[GrowingNode],
    chosen: Sequence[tuple[GrowingNode, SplitCandidate]],
    histograms: Histograms,
    criterion: Criterion,
    growth: Growth,
) -> list[Split]:
    """Split each node by its favourite. The result also has the splits to look ahead on."""
    rivals = _runners_up(chosen, criterion, growth)
    splits = []
    found = work_out(histograms, criterion, [*chosen, *rivals])
    for node, candidate, rule, children in found:
        if node.tree < growth.explained_trees:
            node.contenders.append(Contender(candidate, rule, len(children)))
    for split in found[: len(chosen)]:
        if len(split.children) > 1:
            splits.append(split)
            if not split.node.children:
                split.adopt()
        elif not split.node.children:
            split.node.reason = "the best column's values cannot fill two branches"
    for node in level:
        # The tree keeps every candidate's scores, but the losers' groups would only fill memory.
        if node.candidates and node.candidates[0].groups:
            node.candidates = [each._replace(groups=None) for each in node.candidates]
    return splits


def _runners_up(
    chosen: Sequence[tuple[GrowingNode, SplitCandidate]], criterion: Criterion, growth: Growth
) -> list[tuple[GrowingNode, SplitCandidate]]:
    """The best loser at each node of the tree that `explain` will be asked about."""
    tried = Counter(node for node, _ in chosen)
    return [
        (node, max(others, key=criterion.rank))
        for node, winner in chosen
        if node.tree < growth.explained_trees and tried[node] == 1
        if (others := [each for each in node.candidates if each.feature != winner.feature])
    ]


def _look_ahead(
    splits: Sequence[Split], level: Sequence[GrowingNode], criterion: Criterion
) -> list[GrowingNode]:
    """Now that their children are scored, give each node that tried several splits its best.

    Returns the level without the losers' children.
    """
    tried: dict[GrowingNode, list[Split]] = {}
    for split in splits:
        tried.setdefault(split.node, []).append(split)
    for node, own in tried.items():
        if len(own) > 1:
            criterion.of(node).look_ahead(node, own).adopt()
    kept = {child for node in tried for child in node.children}
    return [node for node in level if node in kept or not splits]
