from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sqltree.learners.base import MAX_BINS
from sqltree.learners.tree import Pruned, TreeLearner
from sqltree.options import Values, between, is_number, option

if TYPE_CHECKING:
    from sqltree.trees.criteria.base import Problem
    from sqltree.trees.criteria.chaid import ChiSquare
    from sqltree.trees.dataset import Dataset
    from sqltree.trees.growth.grower import Growth

AUTO_BINS = 10
LARGE_MERGE_SHARE = 0.05
LEVEL = Values("a number above 0 and up to 1", "X", lambda v: is_number(v) and 0 < v <= 1)


@dataclass(frozen=True, kw_only=True, repr=False)
class CHAID(TreeLearner):
    """Kass's CHAID: many-way splits by chi-square tests, with values that are alike merged."""

    algorithm = "chaid"
    lists_values = True
    auto_bins = AUTO_BINS
    single_leaf_advice = "To see the best splits anyway, set alpha_split=1 and a small max_depth."

    max_bins: int | Literal["auto"] | None = option(
        "auto", MAX_BINS, f"Ordered groups for each numeric column. auto: {AUTO_BINS}."
    )
    alpha_merge: float = option(0.05, LEVEL, "Two groups merge if their p-value is above this.")
    alpha_split: float = option(0.05, LEVEL, "A node splits if its adjusted p is within this.")
    merge_share: float | None = option(
        None,
        between(0, 1).or_(None),
        "Two groups also merge if that loses under this share of what the column gains. "
        f"By default 0, and {LARGE_MERGE_SHARE} from 10,000 rows.",
    )

    def _default_leaf(self, data: Dataset) -> int:
        return data.default_leaf(min(max(int(data.totals.weight // 200), 1), 5))

    def _criterion(self, problem: Problem) -> ChiSquare:
        from sqltree.trees.criteria.chaid import ChiSquare

        # With many rows every difference is significant, and a branch for each would leave too
        # few rows for the other columns.
        by_size = LARGE_MERGE_SHARE if problem.large else 0.0
        return ChiSquare(
            problem,
            alpha_merge=self.alpha_merge,
            alpha_split=self.alpha_split,
            merge_share=by_size if self.merge_share is None else self.merge_share,
        )

    def _is_validated(self) -> bool:
        return self.shrinkage is None

    def _prune_one(self, data: Dataset, criterion: ChiSquare, growth: Growth) -> Pruned:
        return self._pruned_at(data, criterion, 0.0)

    def _pruned_at(self, data: Dataset, criterion: ChiSquare, price: float) -> Pruned:
        return Pruned({"merge_share": criterion.merging.share})
