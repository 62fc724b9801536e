"""CART: two-way splits by Gini impurity, entropy or squared error."""

from collections.abc import Sequence
from functools import cached_property

from sqltree.sqlkit.build import Expr, sql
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
from sqltree.trees.criteria.search import BY_COMMONEST_CLASS, BY_RATE, Search
from sqltree.trees.nodes import GrowingNode, SplitCandidate

ALL_SUBSETS_UP_TO = 8  # values, on a small table of three or more classes
RATE_ORDERINGS = 8  # the commonest classes by whose rates other categories are sorted
FEW_VALUES = 16  # a categorical column with more is charged for its luck


class Impurity(Criterion):
    def __init__(
        self, problem: Problem, *, measure: str, prune: bool, cp: float = 0, on_error: bool = False
    ) -> None:
        super().__init__(problem, prune=prune)
        self.measure, self.cp = measure, cp
        self.has_classes = problem.target.task == "classification"
        self.on_error = on_error and self.has_classes

    @cached_property
    def formula(self) -> Formula:
        problem = self.problem
        of_node, of_branch, fall, noise = self._measure()
        many = [i for i in problem.categorical() if problem.features[i].top_code > FEW_VALUES]
        summed = "fall" if many else "improvement"
        # On pure noise, parting a column's values gains up to a row's impurity for each value.
        # Without a charge for that luck, such columns crowd out real signal.
        luck = sql(
            "CASE WHEN feature IN ($many) THEN LEAST((n_values - 1) * $noise, fall) ELSE 0 END",
            many=many,
            noise=noise,
        )
        charged = [
            Step("luck", "what so many values would gain on pure noise", {"luck": luck}),
            Step("improvements", "", {"improvement": sql("fall - luck")}),
        ]
        variance = {"variance": problem.squared_error / problem.totals.weight}
        return Formula(
            constants=variance if many and not self.has_classes else {},
            node=[of_node],
            branch=[of_branch],
            sums=Step("falls", "the impurity that a split removes", {summed: fall}),
            split=charged if many else [],
            objective=summed,
            gain="improvement",
            scores=("improvement",),
        )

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
        return (
            Step("node_means", "", {"node_mean": sql("node_total / node_weight")}),
            Step(
                "deviations", "of a branch's mean", {"deviation": sql("total / weight - node_mean")}
            ),
            sql("weight * deviation * deviation"),
            sql("variance"),
        )

    @property
    def search(self) -> Search:
        orderings = self.problem.cut_orderings()
        orderings |= {index: self._subset_orderings(index) for index in self.problem.categorical()}
        return Search(orderings=orderings)

    def _subset_orderings(self, index: int) -> list[int]:
        """Sorting by one rate finds the best subset for two classes, and in regression."""
        totals, feature = self.problem.totals.sums, self.problem.features[index]
        if len(totals) <= 2:
            return [BY_RATE + len(totals) - 1]
        n_values = feature.top_code + feature.has_missing
        if n_values <= (4 if self.problem.large else ALL_SUBSETS_UP_TO):
            shift = int(not feature.has_missing)
            return [-(mask << shift) for mask in range(1, 1 << max(n_values - 1, 1))]
        commonest = sorted(range(len(totals)), key=lambda k: -totals[k])
        if len(totals) > RATE_ORDERINGS:
            commonest = commonest[:2] if self.problem.large else commonest[:RATE_ORDERINGS]
        return [BY_COMMONEST_CLASS, *(BY_RATE + k for k in commonest)]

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
        inherited = 1e-24 * self.problem.squared_error if self.problem.large else 0.0
        return (1e-11 * total) ** 2 / node.weight + inherited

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
        if not (self.prunes and self.has_classes):
            return False
        return self._class_risk(node.sums) <= self.cp * self.root_risk

    def price(self, node: GrowingNode, split: SplitCandidate) -> float:
        return self.cp * self.root_risk
