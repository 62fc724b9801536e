"""What the learners of single trees share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from sqltree.learners.base import Learner
from sqltree.options import CLASS_WEIGHTS, NAMES, SIZE, between, option, whole

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.model.fitted import Fitted
    from sqltree.model.tree import ComplexityStep
    from sqltree.prepare.profile import Request
    from sqltree.sqlkit.relations import Source
    from sqltree.trees.criteria.base import Criterion, Problem
    from sqltree.trees.dataset import Dataset, Judge
    from sqltree.trees.growth.grower import Growth

MAX_LEAVES = 2_000


class Pruned(NamedTuple):
    options: dict[str, Any]  # those that were settled on the way
    complexity: Sequence[ComplexityStep] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class GrowingLearner(Learner):
    """The options of everything that grows trees."""

    max_depth: int | None = option(
        None, whole(1).or_(None), "Splits on the longest path; a stump is 1."
    )
    min_samples_leaf: float | None = option(
        None,
        SIZE.or_(None),
        "The minimum leaf size, in rows or as a fraction of the table.",
    )
    min_samples_split: float | None = option(
        None,
        SIZE.or_(None),
        "The smallest node that may split. By default, twice the minimum leaf.",
    )
    max_leaves: int | None = option(
        None,
        whole(2).or_(None),
        f"The most leaves; the splits of greatest gain are kept. By default {MAX_LEAVES:,}.",
    )
    shrinkage: float | None = option(
        None,
        between(0, 1e9).or_(None),
        "Draw each node's estimate towards its parent's, as if by this many rows. By default it "
        "is chosen on held-out rows.",
    )
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = option(
        None,
        CLASS_WEIGHTS.or_("balanced", None),
        "A factor for each class. The table's total weight stays the same.",
    )

    def _prepare(
        self, engine: Engine, source: Source, request: Request, judged_by: Judge | None
    ) -> Dataset:
        from sqltree.trees.dataset import prepare

        return prepare(
            engine, source, request, only_classes=type(self).__name__, max_bins=self.max_bins,
            class_weight=self.class_weight, judged_by=judged_by,
        )  # fmt: skip


@dataclass(frozen=True, kw_only=True, repr=False)
class TreeLearner(GrowingLearner):
    single_leaf_advice: ClassVar[str] = (
        "To see the best splits anyway, set prune=False and a small max_depth."
    )

    first_splits: Sequence[str] = option(
        (), NAMES, "Columns to split on at the first depths, whatever they score."
    )

    def train(self, engine: Engine, source: Source, request: Request) -> Fitted:
        from sqltree.trees.freezing import freeze, write_cuts
        from sqltree.trees.growth.grower import grow
        from sqltree.trees.monotone import hold_monotone
        from sqltree.trees.narration import narrate
        from sqltree.trees.notes import tree_notes
        from sqltree.trees.sizing.shrinkage import shrink
        from sqltree.trees.sizing.sized import grow_and_size

        steered = [source.column(name).name for name in self.first_splits]
        judged_by: Judge | None = "held-out rows" if self._is_validated() else None
        data = self._prepare(engine, source, request, judged_by)
        min_leaf = data.size(self.min_samples_leaf, self._default_leaf(data))
        growth = self._growth(data, min_leaf, steered)
        criterion = self._criterion(data.problem(min_leaf))
        if data.trials:
            levels, choice, choices = grow_and_size(data, criterion, growth, self.shrinkage)
            shrinkage, pruned = choice.shrinkage, self._pruned_at(data, criterion, choice.price)
        else:
            levels = grow(data.workspace, criterion, growth, [data.root])
            shrinkage, choices = self.shrinkage or 0.0, []
            shrink(data.target, [data.root], shrinkage)
            pruned = self._prune(data, criterion, growth)
        shrink(data.target, [data.root], shrinkage)  # again, as rows may have moved or joined
        hold_monotone(data.target, data.root, data.directions)
        write_cuts(data, [data.root])
        tree = freeze(data, data.root, criterion, pruned.complexity)
        narrate(engine.log, levels, data, tree)
        resolved = {
            "min_samples_leaf": min_leaf,
            "min_samples_split": growth.min_split,
            "max_leaves": growth.max_leaves,
            "shrinkage": shrinkage,
        }
        return self._fitted(
            engine,
            data.encoding,
            data.features,
            tree,
            resolved=resolved | pruned.options,
            notes=tree_notes(data, tree, self.single_leaf_advice),
            choices=choices,
            class_factors=data.class_factors,
        )

    def _growth(self, data: Dataset, min_leaf: float, steered: Sequence[str]) -> Growth:
        from sqltree.trees.growth.grower import Growth, advancing

        log = data.engine.log
        advance = advancing(log, self.max_depth, until=0.95)

        def on_level(depth: int) -> None:
            log.stage = f"depth {depth + 1}"
            advance(depth)

        # Under the textbook's rules, a small table or a given leaf size is bound enough.
        is_bound = data.trials or (data.problem(min_leaf).large and not self.min_samples_leaf)
        return Growth(
            max_depth=self.max_depth,
            min_split=data.size(self.min_samples_split, 2 * min_leaf),
            first_splits=[data.feature_index(name) for name in steered],
            explained_tree=data.root.tree,
            on_level=on_level,
            max_leaves=self.max_leaves or (MAX_LEAVES if is_bound else None),
        )

    def _is_validated(self) -> bool:
        """Whether these options leave the tree's size or shrinkage to held-out rows."""
        return False

    def _default_leaf(self, data: Dataset) -> int:
        return 1 if data.trials else data.default_leaf(1)

    @abstractmethod
    def _criterion(self, problem: Problem) -> Criterion: ...

    def _prune(self, data: Dataset, criterion: Any, growth: Growth) -> Pruned:
        """Prune the data's root by the textbook's rules."""
        from sqltree.trees.pruning.by_price import prune_by_price

        prune_by_price(data.root, criterion)
        return Pruned({})

    def _pruned_at(self, data: Dataset, criterion: Any, price: float) -> Pruned:
        """What to record of a tree that held-out rows have pruned, at this price for a branch."""
        return Pruned({})
