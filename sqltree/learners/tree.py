"""What the learners of single trees share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from sqltree.learners.base import Learner
from sqltree.options import CLASS_WEIGHTS, NAMES, SIZE, option, whole

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.model.fitted import Fitted
    from sqltree.model.tree import Tree
    from sqltree.prepare.profile import Request
    from sqltree.sqlkit.relations import Source
    from sqltree.trees.criteria.base import Criterion, Problem
    from sqltree.trees.dataset import Dataset
    from sqltree.trees.growth.grower import Growth
    from sqltree.trees.nodes import GrowingNode


@dataclass(frozen=True, kw_only=True, repr=False)
class GrowingLearner(Learner):
    """The options of everything that grows trees."""

    max_depth: int | None = option(
        None, whole(1).or_(None), "Splits on the longest path; a stump is 1."
    )
    min_samples_leaf: float | None = option(
        None,
        SIZE.or_(None),
        "The least leaf, in rows or as a fraction. From 10,000 rows the default is 0.05%.",
    )
    min_samples_split: float | None = option(
        None, SIZE.or_(None), "The least node that may split. The default is twice the least leaf."
    )
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = option(
        None,
        CLASS_WEIGHTS.or_("balanced", None),
        "A factor for each class. The table's total weight stays the same.",
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class TreeLearner(GrowingLearner):
    single_leaf_advice: ClassVar[str] = "Try prune=False with a small max_depth."

    first_splits: Sequence[str] = option(
        (), NAMES, "Columns to split on at the first depths, whatever they score."
    )

    def train(self, engine: Engine, source: Source, request: Request) -> Fitted:
        from sqltree.trees.dataset import prepare
        from sqltree.trees.growth.grower import Growth, advancing, grow
        from sqltree.trees.narration import narrate
        from sqltree.trees.notes import tree_notes

        steered = [source.column(name).name for name in self.first_splits]
        data = prepare(
            engine, source, request, max_bins=self.max_bins, class_weight=self.class_weight,
            **self._target_rules(),
        )  # fmt: skip
        min_leaf = data.size(self.min_samples_leaf, self._default_leaf(data))
        min_split = data.size(self.min_samples_split, 2 * min_leaf)
        advance = advancing(engine.log, self.max_depth, until=0.95)

        def on_level(depth: int) -> None:
            engine.log.stage = f"depth {depth + 1}"
            advance(depth)

        first_splits = [data.feature_index(name) for name in steered]
        growth = Growth(self.max_depth, min_split, first_splits, data.root.tree, on_level)
        criterion = self._criterion(data.problem(min_leaf))
        levels = grow(data.workspace, criterion, growth, [data.root])
        tree, resolved = self._finish(data, criterion, growth, data.root)
        narrate(engine.log, levels, data, tree)
        return self._fitted(
            engine,
            data.encoding,
            data.features,
            tree,
            resolved={"min_samples_leaf": min_leaf, "min_samples_split": min_split, **resolved},
            notes=tree_notes(data, tree, self.single_leaf_advice),
            class_factors=data.class_factors,
        )

    def _default_leaf(self, data: Dataset) -> int:
        return data.default_leaf(1)

    def _target_rules(self) -> dict[str, Any]:
        return {"only_classes": type(self).__name__}

    @abstractmethod
    def _criterion(self, problem: Problem) -> Criterion: ...

    def _finish(
        self, data: Dataset, criterion: Any, growth: Growth, root: GrowingNode
    ) -> tuple[Tree, dict[str, Any]]:
        """Prune and freeze the grown tree. Also gives the options that were settled on the way."""
        from sqltree.trees.freezing import freeze, write_cuts
        from sqltree.trees.pruning.by_price import prune_by_price

        prune_by_price(root, criterion)
        write_cuts(data, [root])
        return freeze(data, root, criterion), {}
