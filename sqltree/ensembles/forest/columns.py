"""Trying only some columns, drawn at random, at each node of a forest."""

from collections.abc import Sequence
from random import Random

from sqltree.engines.base import Engine
from sqltree.ensembles.forest import sampled_counts
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.draws import stream
from sqltree.trees.criteria.base import Problem
from sqltree.trees.criteria.cart import FEW_VALUES, Impurity
from sqltree.trees.growth import counts
from sqltree.trees.growth.histograms import Histograms
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import GrowingNode, SplitCandidate


class ColumnDraws:
    """Each tree has a generator of its own, so that the trees beside it change nothing."""

    def __init__(
        self, trees: Sequence[int], n_features: int, per_node: int, seed: int, first: Sequence[int]
    ) -> None:
        self.features, self.per_node, self.first = range(n_features), per_node, first
        self.generators = {tree: Random(stream(seed, "columns", tree)) for tree in trees}
        self.drawn: dict[GrowingNode, list[int]] = {}

    def draw(self, node: GrowingNode) -> list[int]:
        drawn = self.drawn[node] = self.generators[node.tree].sample(self.features, self.per_node)
        if node.depth < len(self.first) and self.first[node.depth] not in drawn:
            drawn[0] = self.first[node.depth]
        return drawn

    def contenders(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> list[SplitCandidate]:
        """The drawn columns' candidates, in the order drawn, so that ties favour no column. If all
        of those are constant in the node, one other column's."""
        by_feature = {candidate.feature: candidate for candidate in candidates}
        drawn = [by_feature[feature] for feature in self.drawn.pop(node) if feature in by_feature]
        return drawn or [self.generators[node.tree].choice(candidates)]


class SampledImpurity(Impurity):
    def __init__(self, problem: Problem, measure: str, draws: ColumnDraws) -> None:
        super().__init__(problem, measure=measure, prune=False)
        self.draws, self._lucky = draws, set(problem.with_more_values(FEW_VALUES))

    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        node.candidates = ()  # a forest explains no split, and they would fill memory
        # No pruning will take back a split that owes all its gain to a column's many values.
        rounding = self._rounding(node)
        useful = [c for c in candidates if c.gain > rounding or c.feature not in self._lucky]
        return super().choose(node, self.draws.contenders(node, useful)) if useful else ()


class SampledWorkspace(Workspace):
    """Counts the drawn columns, and the rest only at nodes where those are all constant."""

    def __init__(
        self, engine: Engine, rows: Rows, roots: Sequence[GrowingNode], draws: ColumnDraws
    ) -> None:
        self.samples_features = draws.per_node < len(rows.layout.fields)
        super().__init__(engine, rows, roots)
        self.draws = draws

    def _count(self, level: Sequence[GrowingNode], into: Histograms) -> None:
        engine, rows, per_node = self.engine, self.placed.rows, self.draws.per_node
        drawn = {self.placed.numbers[node]: self.draws.draw(node) for node in level}
        if not self.samples_features:  # which is far faster without a join to the draws
            return super()._count(level, into)
        counted = counts.by_join(rows, self._nodes, engine.constants, drawn)
        query = counts.cells(rows, counted, packed=False)
        purpose = f"Depth {level[0].depth}: count the drawn columns at {len(level):,} node(s)"
        into.store(query, purpose)
        query = sampled_counts.stuck_nodes(rows, into.table, per_node)
        stuck = sorted(node for (node,) in engine.fetch(query, "Find nodes that need more columns"))
        if stuck:
            query = sampled_counts.with_every_column(rows, into.table, stuck, engine.constants)
            into.store(query, f"Count every column at {len(stuck):,} node(s)")
