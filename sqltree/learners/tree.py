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
    from sqltree.model.grouped import Group
    from sqltree.model.tree import ComplexityStep, Tree
    from sqltree.prepare.profile import Request
    from sqltree.sqlkit.relations import Source
    from sqltree.trees.criteria.base import Criterion, Problem
    from sqltree.trees.dataset import Dataset, Encoded, Judge
    from sqltree.trees.growth.first_splits import FirstSplit
    from sqltree.trees.growth.grower import Growth

MAX_LEAVES = 2_000
MAX_GROUPED_LEAVES = 100_000  # which the trees of all the groups share
OF_ALL_ROWS = (
    "Each group's tree was sized on its own rows. What follows describes the tree of all rows."
)


class Pruned(NamedTuple):
    options: dict[str, Any]  # those that were settled on the way
    complexity: Sequence[ComplexityStep] = ()
    shrinkage: float = 0.0  # if held-out rows chose it
    choices: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class GrowingLearner(Learner):
    """The options of everything that grows trees."""

    auto_bins: ClassVar[int | None] = None  # if the table's size is not to set them

    max_depth: int | None = option(
        None, whole(1).or_(None), "The maximum depth. One split is depth 1."
    )
    min_samples_leaf: float | None = option(
        None,
        SIZE.or_(None),
        "The minimum leaf size, in rows or as a fraction of the table.",
    )
    min_samples_split: float | None = option(
        None,
        SIZE.or_(None),
        "The smallest node that may split. By default, twice the minimum leaf size.",
    )
    max_leaves: int | None = option(
        None,
        whole(2).or_(None),
        "The maximum number of leaves; the splits of greatest gain are kept. By default "
        f"{MAX_LEAVES:,}, and half that in a forest.",
    )
    shrinkage: float | None = option(
        None,
        between(0, 1e9).or_(None),
        "Pull each node's estimate towards its parent's, as if by this many rows. By default it "
        "is chosen on held-out rows.",
    )
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = option(
        None,
        CLASS_WEIGHTS.or_("balanced", None),
        "A factor for each class. The table's total weight stays the same.",
    )

    def _prepare(
        self, engine: Engine, source: Source, request: Request, judged_by: Judge | None
    ) -> Encoded:
        from sqltree.trees.dataset import prepare

        return prepare(
            engine, source, request, only_classes=type(self).__name__, max_bins=self.max_bins,
            auto_bins=self.auto_bins, class_weight=self.class_weight, judged_by=judged_by,
        )  # fmt: skip


@dataclass(frozen=True, kw_only=True, repr=False)
class TreeLearner(GrowingLearner):
    takes_groups = True
    lists_values: ClassVar[bool] = False  # see decisive_splits
    single_leaf_advice: ClassVar[str] = (
        "To see the best splits anyway, set prune=False and a small max_depth."
    )

    first_splits: Sequence[str] = option(
        (), NAMES, "Columns to split on at the first depths, whatever they score."
    )

    def train(self, engine: Engine, source: Source, request: Request) -> Fitted:
        from sqltree.model.grouped import Grouped
        from sqltree.trees.dataset import plant_one
        from sqltree.trees.decisive import decisive_splits
        from sqltree.trees.groups import group_notes, grouping_columns, plant_groups
        from sqltree.trees.growth.first_splits import FirstSplit
        from sqltree.trees.notes import tree_notes

        named = [source.column(name).name for name in self.first_splits]
        judged_by: Judge | None = "held-out rows" if self._is_validated() else None
        table = self._prepare(engine, source, request, judged_by)
        data = plant_one(table)
        steered = [FirstSplit(data.feature_index(name)) for name in named]
        if not steered and self._may_leave_the_textbook(data):
            steered = decisive_splits(data, self.max_depth, lists_values=self.lists_values)
        [overall] = self._grow(data, [data], steered, until=0.5 if request.by else 0.95)
        body: Tree | Grouped = overall.tree
        features, notes = data.features, tree_notes(data, overall.tree, self.single_leaf_advice)
        choices = list(overall.choices)
        if request.by:
            choices[:0] = [OF_ALL_ROWS] if choices else []
            features += grouping_columns(table)
            groups = plant_groups(table, shrinks=self.shrinkage != 0)
            grown = self._grow(data, groups, steered, until=0.95) if groups else []
            body = Grouped(tuple(range(len(data.features), len(features))), (*grown,), overall.tree)
            notes = group_notes(data, body)
        return self._fitted(
            engine,
            data.encoding,
            features,
            body,
            resolved=overall.options,
            notes=notes,
            choices=choices,
            class_factors=data.class_factors,
        )

    def _grow(
        self,
        table: Dataset,
        datasets: Sequence[Dataset],
        steered: Sequence[FirstSplit],
        until: float,
    ) -> list[Group]:
        """Grow and prune a tree for each dataset, all in the same statements."""
        from sqltree.model.grouped import Group
        from sqltree.trees.freezing import freeze, write_cuts
        from sqltree.trees.growth.grower import grow
        from sqltree.trees.monotone import hold_monotone
        from sqltree.trees.narration import narrate
        from sqltree.trees.sizing.shrinkage import shrink
        from sqltree.trees.sizing.sized import grow_and_size

        first, roots = datasets[0], [data.root for data in datasets]
        min_leaf = table.size(self.min_samples_leaf, min(map(self._default_leaf, datasets)))
        growth = self._growth(table, datasets, min_leaf, steered, until)
        criteria = [self._criterion(data.problem(min_leaf)) for data in datasets]
        criteria[0].of_groups = criteria
        if first.trials:
            levels, sized = grow_and_size(datasets, criteria[0], growth, self.shrinkage)
            pruned = [
                self._pruned_at(data, criterion, each.choice.price)._replace(
                    shrinkage=each.choice.shrinkage, choices=each.sentences
                )
                for data, criterion, each in zip(datasets, criteria, sized, strict=True)
            ]
        else:
            levels = grow(first.workspace, criteria[0], growth, roots)
            shrink(first.target, roots, self.shrinkage or 0.0)
            pruned = self._prune(datasets, criteria[0], growth)
        write_cuts(first, roots)
        limits = {
            "min_samples_leaf": min_leaf,
            "min_samples_split": growth.min_split,
            "max_leaves": growth.max_leaves,
        }
        grown = []
        for data, criterion, each in zip(datasets, criteria, pruned, strict=True):
            shrinkage = each.shrinkage or self.shrinkage or 0.0
            shrink(data.target, [data.root], shrinkage)  # again, as rows may have moved or joined
            hold_monotone(data.target, data.root, data.directions)
            tree = freeze(data, data.root, criterion, each.complexity)
            options = limits | {"shrinkage": shrinkage} | each.options
            grown.append(Group(tree, options, tuple(each.choices)))
        narrate(first.engine.log, levels, datasets, [each.tree for each in grown])
        return grown

    def _growth(
        self,
        table: Dataset,
        datasets: Sequence[Dataset],
        min_leaf: float,
        steered: Sequence[FirstSplit],
        until: float,
    ) -> Growth:
        from sqltree.trees.growth.grower import Growth, advancing

        log, first = table.engine.log, datasets[0]
        advance = advancing(log, self.max_depth, until)

        def on_level(depth: int) -> None:
            log.stage = f"depth {depth + 1}" + (" of each group" if first.within else "")
            advance(depth)

        # Under the textbook's rules, a small table or a given leaf size is bound enough.
        is_bound = first.trials or (first.large and not self.min_samples_leaf)
        most_leaves = min(MAX_LEAVES, MAX_GROUPED_LEAVES // len(datasets))
        return Growth(
            max_depth=self.max_depth,
            min_split=table.size(self.min_samples_split, 2 * min_leaf),
            first_splits=steered,
            explained_trees=len(datasets),
            on_level=on_level,
            max_leaves=self.max_leaves or (most_leaves if is_bound else None),
        )

    def _is_validated(self) -> bool:
        """Whether these options leave the tree's size or shrinkage to held-out rows."""
        return False

    def _may_leave_the_textbook(self, data: Dataset) -> bool:
        """Whether the tree may depart from the textbook's."""
        return data.trials is not None

    def _default_leaf(self, data: Dataset) -> int:
        return 1 if data.trials else data.default_leaf(1)

    @abstractmethod
    def _criterion(self, problem: Problem) -> Criterion: ...

    def _prune(
        self, datasets: Sequence[Dataset], criterion: Criterion, growth: Growth
    ) -> list[Pruned]:
        """Prune the datasets' roots by the textbook's rules."""
        return [self._prune_one(data, criterion.of(data.root), growth) for data in datasets]

    def _prune_one(self, data: Dataset, criterion: Any, growth: Growth) -> Pruned:
        from sqltree.trees.pruning.by_price import prune_by_price

        prune_by_price(data.root, criterion)
        return Pruned({})

    def _pruned_at(self, data: Dataset, criterion: Any, price: float) -> Pruned:
        """What to record of a tree that held-out rows have pruned, at this price for a branch."""
        return Pruned({})
