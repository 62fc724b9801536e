from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqltree.learners.tree import Pruned, TreeLearner
from sqltree.options import SWITCH, between, option

if TYPE_CHECKING:
    from sqltree.trees.criteria.base import Criterion, Problem
    from sqltree.trees.criteria.c45 import GainRatio
    from sqltree.trees.dataset import Dataset
    from sqltree.trees.growth.grower import Growth


@dataclass(frozen=True, kw_only=True, repr=False)
class C45(TreeLearner):
    """Quinlan's C4.5: gain ratio and error-based pruning, as in Weka's J48."""

    algorithm = "c45"
    lists_values = True
    single_leaf_advice = (
        "C4.5 keeps only splits that correct errors, which a rare class seldom allows. "
        "CART also finds splits that change only a rate, or that help only together."
    )

    prune: bool = option(True, SWITCH, "Prune by estimated errors.")
    confidence: float = option(
        0.25, between(0, 0.5, ends=False), "J48's -C. A smaller value prunes more."
    )
    subtree_raising: bool | None = option(
        None,
        SWITCH.or_(None),
        "Let pruning put a child in its parent's place. By default, on under 10,000 rows.",
    )

    def _may_leave_the_textbook(self, data: Dataset) -> bool:
        return data.large and self.prune

    def _default_leaf(self, data: Dataset) -> int:
        return data.default_leaf(2)

    def _criterion(self, problem: Problem) -> GainRatio:
        from sqltree.trees.criteria.c45 import GainRatio

        return GainRatio(problem, prune=self.prune)

    def _prune(
        self, datasets: Sequence[Dataset], criterion: Criterion, growth: Growth
    ) -> list[Pruned]:
        from sqltree.trees.freezing import write_cuts
        from sqltree.trees.pruning.error_based import collapse, prune_by_errors

        raising = self.subtree_raising
        raising = not criterion.problem.large if raising is None else raising
        for data in datasets:
            collapse(data.root)
        write_cuts(datasets[0], [data.root for data in datasets], on_a_value=True)
        if self.prune:
            prune_by_errors(datasets, self.confidence, raising=raising)
        return [Pruned({"subtree_raising": raising})] * len(datasets)
