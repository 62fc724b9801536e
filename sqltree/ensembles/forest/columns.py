"""Trying only some columns, drawn at random, at each node of a forest."""

from collections.abc import Sequence
from random import Random

from sqltree.engines.base import Engine
from sqltree.ensembles.forest import sampled_counts
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.draws import stream
from sqltree.trees.criteria.base import FeatureShape, Problem
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.growth.counts import Drawn, NodeRange
from sqltree.trees.growth.workspace import Lineage, Workspace
from sqltree.trees.nodes import Option, Sprout


class ColumnDraws:
    """Each tree has a generator of its own, so that the trees beside it change nothing."""

    def __init__(self, trees: Sequence[int], n_features: int, per_node: int, seed: int) -> None:
        self.features, self.per_node = range(n_features), per_node
        self.generators = {tree: Random(stream(seed, "columns", tree)) for tree in trees}
        self.drawn: dict[Sprout, list[int]] = {}

    def draw(self, node: Sprout) -> list[int]:
        self.drawn[node] = self.generators[node.tree].sample(self.features, self.per_node)
        return self.drawn[node]

    def contenders(self, node: Sprout, options: Sequence[Option]) -> list[Option]:
        """The drawn columns' options, in the order drawn, so that ties favour no column. If all
        of those are constant in the node, one other column's."""
        by_feature = {option.feature: option for option in options}
        drawn = [by_feature[feature] for feature in self.drawn.pop(node) if feature in by_feature]
        return drawn or [self.generators[node.tree].choice(options)]


class SampledImpurity(Impurity):
    def __init__(self, problem: Problem, measure: str, draws: ColumnDraws) -> None:
        super().__init__(problem, measure=measure, prune=False)
        self.draws = draws

    def choose(self, node: Sprout, options: Sequence[Option]) -> Sequence[Option]:
        node.options = ()  # a forest explains no split, and they would fill memory
        return super().choose(node, self.draws.contenders(node, options))


class SampledWorkspace(Workspace):
    """Counts the drawn columns, and the rest only at nodes where those are all constant."""

    def __init__(
        self, engine: Engine, rows: Rows, shapes: Sequence[FeatureShape], per_node: int
    ) -> None:
        super().__init__(engine, rows, shapes)
        self.per_node = per_node

    def _scorer_for(self, n_nodes: int) -> Engine:
        return self.engine  # finding the stuck nodes takes both rows and counts

    def count(
        self,
        nodes: NodeRange,
        purpose: str,
        lineage: Sequence[Lineage] = (),
        drawn: Drawn | None = None,
    ) -> None:
        if self.per_node == len(self.shapes):  # which is far faster without a join to the draws
            return super().count(nodes, purpose, lineage)
        super().count(nodes, purpose, lineage, drawn)
        engine, rows = self.engine, self.rows
        query = sampled_counts.stuck_nodes(rows, self.counts, self.per_node)
        stuck = sorted(node for (node,) in engine.fetch(query, "Find nodes that need more columns"))
        if stuck:
            query = sampled_counts.with_every_column(rows, self.counts, stuck, engine.constants)
            engine.store("counts", query, f"Count every column at {len(stuck):,} node(s)")
