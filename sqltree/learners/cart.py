from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from sqltree.errors import SqltreeError, require
from sqltree.learners.tree import GrowingLearner, TreeLearner
from sqltree.options import SWITCH, between, one_of, option, whole

if TYPE_CHECKING:
    from sqltree.model.tree import Tree
    from sqltree.prepare.target import Task
    from sqltree.trees.criteria.base import Problem
    from sqltree.trees.criteria.cart import Impurity
    from sqltree.trees.dataset import Dataset
    from sqltree.trees.growth.grower import Growth
    from sqltree.trees.nodes import GrowingNode


@dataclass(frozen=True, kw_only=True, repr=False)
class ImpurityLearner(GrowingLearner):
    """The options that CART shares with forests."""

    task: Literal["classification", "regression"] | None = option(
        None,
        one_of("classification", "regression").or_(None),
        "By default text, booleans and two-valued numbers are classes; other numbers are not.",
    )
    criterion: Literal["gini", "entropy", "mse"] | None = option(
        None,
        one_of("gini", "entropy", "mse").or_(None),
        "The impurity: by default gini for classes, and mse for regression.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task and self.task != self._implied_task():
            wanted = "'mse'" if self.task == "regression" else "'gini' or 'entropy'"
            raise SqltreeError(f"For {self.task}, criterion must be {wanted}.")

    def _implied_task(self) -> Task | None:
        if self.criterion is None:
            return self.task
        return "regression" if self.criterion == "mse" else "classification"

    def _measure(self, problem: Problem) -> str:
        return self.criterion or ("gini" if problem.target.task == "classification" else "mse")


@dataclass(frozen=True, kw_only=True, repr=False)
class CART(ImpurityLearner, TreeLearner):
    """Breiman's CART: two-way splits, for classes or amounts, pruned by cost-complexity."""

    algorithm = "cart"
    single_leaf_advice = "Try a smaller cp."

    prune: bool = option(True, SWITCH, "Prune by cost-complexity.")
    cp: float | Literal["cv"] | None = option(
        None,
        between(0, 1).or_("cv", None),
        "The share of the root's risk that a split must remove. By default it falls with size. "
        "cv: choose it by cross-validation.",
    )
    cp_folds: int | None = option(
        None,
        whole(2, 100).or_(None),
        "The folds for cp='cv': by default 10, and 5 from 10,000 rows.",
    )
    prune_on: Literal["impurity", "error"] = option(
        "impurity", one_of("impurity", "error"), "The risk that pruning weighs; rpart's is error."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.prune or self.cp != "cv", "cp='cv' chooses how far to prune: set prune=True.")
        require(self.cp_folds is None or self.cp == "cv", "cp_folds goes with cp='cv'.")

    def _default_leaf(self, data: Dataset) -> int:
        return data.default_leaf(1, gradual=self.prune)

    def _target_rules(self) -> dict[str, Any]:
        return {"task": self._implied_task()}

    def _criterion(self, problem: Problem) -> Impurity:
        from sqltree.trees.criteria.cart import Impurity

        return Impurity(
            problem,
            measure=self._measure(problem),
            prune=self.prune,
            cp=_default_cp(problem) if self.cp is None else 0.0 if self.cp == "cv" else self.cp,
            on_error=self.prune_on == "error",
        )

    def _finish(
        self, data: Dataset, criterion: Impurity, growth: Growth, root: GrowingNode
    ) -> tuple[Tree, dict[str, Any]]:
        from msgspec.structs import replace

        from sqltree.trees.pruning.by_price import prune_by_price
        from sqltree.trees.pruning.complexity import cp_table
        from sqltree.trees.pruning.cross_validation import best_cp, with_cv_errors

        prune_by_price(root, criterion)
        steps, folds = cp_table(root, criterion), None
        if self.cp == "cv" and len(steps) > 1:
            # Growth reads every row once for each fold but one.
            by_size = 5 if criterion.problem.large else 10
            folds = min(self.cp_folds or by_size, round(root.rows))
            steps = with_cv_errors(data, criterion, growth, steps, folds)
            criterion.cp = best_cp(steps)
        tree, _ = super()._finish(data, criterion, growth, root)
        resolved = {
            "task": data.target.task,
            "criterion": criterion.measure,
            "cp": criterion.cp,
            "cp_folds": folds,
        }
        return replace(tree, complexity=tuple(steps)), resolved


def _default_cp(problem: Problem) -> float:
    """About what the best of many splits gains on pure noise."""
    from sqltree.trees.criteria.impurity import gini

    # With a rare class the root has little risk, but noise is as large where that class gathers.
    has_classes, weight = problem.target.task == "classification", problem.totals.weight
    rarity = max(0.5 / (gini(problem.totals.sums) or 0.5), 1) if has_classes else 1
    return min(math.log(weight + 1) / weight * math.sqrt(rarity), 0.03)
