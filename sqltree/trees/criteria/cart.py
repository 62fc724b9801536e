"""CART: two-way splits by Gini impurity, entropy, squared error or Poisson deviance."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from sqltree.sqlkit.build import Expr, all_of, sql
from sqltree.trees.criteria.base import Criterion, Problem, class_rounding, first_best
from sqltree.trees.criteria.formula import Formula, Step
from sqltree.trees.criteria.impurity import (
    entropy,
    entropy_fall,
    entropy_steps,
    errors,
    gini,
    gini_sql,
)
from sqltree.trees.criteria.luck import with_luck
from sqltree.trees.criteria.search import Search
from sqltree.trees.monotone import right_way_up
from sqltree.trees.nodes import GrowingNode, SplitCandidate

FEW_VALUES = 16  # a categorical column with more is charged for its luck


class Impurity(Criterion):
    def __init__(
        self, problem: Problem, *, measure: str, prune: bool, cp: float = 0, on_error: bool = False
    ) -> None:
        super().__init__(problem, prune=prune)
        self.measure, self.cp = measure, cp
        self.grouped = problem.categorical()
        self.has_classes = problem.target.task == "classification"
        self.may_be_exact = measure == "mse"
        self.on_error = on_error and self.has_classes

    @cached_property
    def formula(self) -> Formula:
        problem = self.problem
        of_node, of_branch, fall, noise = self._measure()
        many = problem.with_more_values(FEW_VALUES)
        summed = "fall" if many else "improvement"
        formula = Formula(
            constants={"variance": problem.variance} if many and not self.has_classes else {},
            node=[of_node],
            branch=[of_branch],
            sums=Step("falls", "the impurity that a split removes", {summed: fall}),
            split=[Step("improvements", "", {"improvement": sql("fall - luck")})] if many else [],
            objective="improvement" if problem.validated else summed,
            gain="improvement",
            scores=("improvement",),
        )
        return with_luck(formula, problem, many, "fall", noise) if many else formula

    def _measure(self) -> tuple[Step, Step, Expr, Expr]:
        """The node's step, a branch's, its part of the fall, and what one value gains on noise."""
        target = self.problem.target
        if self.measure == "entropy":
            return *entropy_steps(target), entropy_fall(), sql("1")
        if self.measure == "gini":
            free = target.n_keys - 1
            return (
                Step("node_ginis", "", {"node_gini": gini_sql(target, "node_")}),
                Step("ginis", "each branch's impurity", {"gini": gini_sql(target)}),
                sql("weight * (node_gini - gini)"),
                sql("node_gini / $free" if free > 1 else "node_gini", free=free),
            )
        of_node = Step("node_means", "", {"node_mean": sql("node_total / node_weight")})
        if self.measure == "poisson":
            return (
                of_node,
                Step("means", "", {"mean": sql("total / weight")}),
                sql(
                    """CASE WHEN mean > 1e-12 * node_mean
                    THEN 2 * total * LN(mean / node_mean) ELSE 0 END"""
                ),
                sql("variance"),
            )
        return (
            of_node,
            Step(
                "deviations", "of a branch's mean", {"deviation": sql("total / weight - node_mean")}
            ),
            sql("weight * deviation * deviation"),
            sql("variance"),
        )

    @property
    def search(self) -> Search:
        problem = self.problem
        tests = [right_way_up(problem.target, problem.directions)]
        if self.measure == "poisson" and not problem.validated:  # an unshrunk rate must not be 0
            tests.append(sql("LEAST(left_total, node_total - left_total) > 1e-12 * node_total"))
        given = [test for test in tests if test]
        return replace(super().search, allowed=all_of(given) if given else None)

    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        rounding = self._rounding(node)
        best = first_best(candidates, [each.gain for each in candidates], rounding)
        if best.gain <= rounding and (self.on_error or not self.has_classes):
            node.reason = "no split improves on it"
            return []
        node.reason = "highest improvement"
        return [best]

    def _rounding(self, node: GrowingNode) -> float:
        """The most that a split of a constant target can seem to gain."""
        if self.has_classes:
            return class_rounding(node)
        [total] = node.sums
        if self.measure == "poisson":
            return 1e-12 * abs(total)
        inherited = 1e-24 * self.problem.squared_error if self.problem.large else 0.0
        return (1e-11 * total) ** 2 / node.weight + inherited

    def impurity(self, node: GrowingNode) -> float:
        """For a numeric target, less what no split changes."""
        if self.has_classes:
            return node.weight * (entropy if self.measure == "entropy" else gini)(node.sums)
        [total] = node.sums
        if self.measure == "poisson":
            return -2 * total * math.log(total / node.weight) if total > 0 else 0.0
        distance = total / node.weight - self.problem.totals.means()[0]
        return -node.weight * distance**2

    def _class_risk(self, weights: Sequence[float]) -> float:
        if self.on_error:
            return sum(weights) - max(weights)
        return sum(weights) * (entropy if self.measure == "entropy" else gini)(weights)

    @cached_property
    def root_risk(self) -> float:
        problem = self.problem
        return self._class_risk(problem.totals.sums) if self.has_classes else problem.squared_error

    def removed(self, node: GrowingNode) -> float:
        return errors(node) - sum(map(errors, node.children)) if self.on_error else node.gain

    def hopeless(self, node: GrowingNode) -> bool:
        if not (self.prunes and self.has_classes and self.cp):
            return False
        return self._class_risk(node.sums) <= self.cp * self.root_risk

    def price(self, node: GrowingNode, split: SplitCandidate) -> float:
        return self.cp * self.root_risk
