from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from sqltree.errors import SqltreeError, require
from sqltree.learners.monotone import MonotoneLearner
from sqltree.learners.tree import GrowingLearner, Pruned, TreeLearner
from sqltree.options import SWITCH, between, one_of, option, task_option, whole

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.prepare.profile import Request
    from sqltree.prepare.target import Task
    from sqltree.sqlkit.relations import Source
    from sqltree.trees.criteria.base import Problem
    from sqltree.trees.criteria.cart import Impurity
    from sqltree.trees.dataset import Dataset, Encoded, Judge
    from sqltree.trees.growth.grower import Growth


@dataclass(frozen=True, kw_only=True, repr=False)
class ImpurityLearner(MonotoneLearner, GrowingLearner):
    """The options that CART shares with forests."""

    task: Literal["classification", "regression"] | None = task_option()
    criterion: Literal["gini", "entropy", "mse", "poisson"] | None = option(
        None,
        one_of("gini", "entropy", "mse", "poisson").or_(None),
        "The impurity: by default gini for classes, and mse for regression. poisson is for counts.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task and self.task != self._implied_task():
            wanted = "'mse' or 'poisson'" if self.task == "regression" else "'gini' or 'entropy'"
            raise SqltreeError(f"For {self.task}, criterion must be {wanted}.")

    def _implied_task(self) -> Task | None:
        if self.criterion is None:
            return self.task
        return "regression" if self.criterion in ("mse", "poisson") else "classification"

    def _prepare(
        self, engine: Engine, source: Source, request: Request, judged_by: Judge | None
    ) -> Encoded:
        from sqltree.trees.dataset import prepare

        table = prepare(
            engine, source, request, task=self._implied_task(), max_bins=self.max_bins,
            class_weight=self.class_weight, judged_by=judged_by,
            of_counts=self.criterion == "poisson",
        )  # fmt: skip
        return replace(table, directions=self._directions(source, table.encoding.profile))

    def _measure(self, problem: Problem) -> str:
        return self.criterion or ("gini" if problem.target.task == "classification" else "mse")


@dataclass(frozen=True, kw_only=True, repr=False)
class CART(ImpurityLearner, TreeLearner):
    """Breiman's CART: two-way splits, for classes or numbers, pruned by cost-complexity."""

    algorithm = "cart"

    prune: bool = option(True, SWITCH, "Prune by cost-complexity.")
    cp: float | Literal["cv"] | None = option(
        None,
        between(0, 1).or_("cv", None),
        "The share of the root's risk that a split must remove. By default it is chosen on "
        "held-out rows. cv: choose it by rpart's cross-validation.",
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

    def check(self, request: Request) -> None:
        require(
            self.cp != "cv" or not request.by,
            "cp='cv' cannot go with by. Leave cp out: held-out rows then size each group's tree.",
        )

    def _is_validated(self) -> bool:
        return self.prune and self.cp is None

    def _criterion(self, problem: Problem) -> Impurity:
        from sqltree.trees.criteria.cart import Impurity

        return Impurity(
            problem,
            measure=self._measure(problem),
            prune=self.prune,
            cp=self._cp(problem),
            on_error=self.prune_on == "error",
        )

    def _prune_one(self, data: Dataset, criterion: Impurity, growth: Growth) -> Pruned:
        from sqltree.trees.pruning.by_price import prune_by_price
        from sqltree.trees.pruning.complexity import cp_table
        from sqltree.trees.pruning.cross_validation import best_cp, with_cv_errors

        prune_by_price(data.root, criterion)
        steps, folds = cp_table(data.root, criterion), None
        if self.cp == "cv" and len(steps) > 1:
            # Growth reads every row once for each fold but one.
            by_size = 5 if criterion.problem.large else 10
            folds = min(self.cp_folds or by_size, round(data.root.rows))
            steps = with_cv_errors(data, criterion, growth, steps, folds)
            criterion.cp = best_cp(steps)
            prune_by_price(data.root, criterion)
        return Pruned(_resolved(criterion) | {"cp_folds": folds}, steps)

    def _pruned_at(self, data: Dataset, criterion: Impurity, price: float) -> Pruned:
        from sqltree.trees.pruning.complexity import cp_table

        criterion.cp = min(price / (criterion.root_risk or 1), 1.0)
        return Pruned(_resolved(criterion), cp_table(data.root, criterion))

    def _cp(self, problem: Problem) -> float:
        """The price of a split while the tree grows. None is known yet if rows will choose it."""
        if self.cp == "cv" or problem.validated:
            return 0.0
        return _small_table_cp(problem) if self.cp is None else self.cp


def _resolved(criterion: Impurity) -> dict[str, Any]:
    task = criterion.problem.target.task
    return {"task": task, "criterion": criterion.measure, "cp": criterion.cp}


def _small_table_cp(problem: Problem) -> float:
    """With too few rows to hold any out: about what the best of many splits gains on pure noise."""
    from sqltree.trees.criteria.impurity import gini

    # With a rare class the root has little risk, but noise is as large where that class gathers.
    has_classes, weight = problem.target.task == "classification", problem.totals.weight
    rarity = max(0.5 / (gini(problem.totals.sums) or 0.5), 1) if has_classes else 1
    return min(math.log(weight + 1) / weight * math.sqrt(rarity), 0.03)
