"""CART: two-way splits by Gini impurity, entropy or squared error, and cost-complexity pruning."""

from collections.abc import Sequence
from functools import cached_property

from sqltree.sqlkit.build import Expr, own, ref, sql, total
from sqltree.trees.criteria import search as scores
from sqltree.trees.criteria.base import Criterion, Problem, first_best
from sqltree.trees.criteria.impurity import entropy, errors, gini, information_gain, squares_gain
from sqltree.trees.criteria.search import Search
from sqltree.trees.nodes import Option, Sprout

ALL_SUBSETS_UP_TO = 8  # values, on a small table of three or more classes
RATE_ORDERINGS = 8  # the commonest classes by whose rates other categories are sorted
FEW_VALUES = 16  # a categorical column with more is charged for its luck


class Impurity(Criterion):
    def __init__(
        self, problem: Problem, *, measure: str, prune: bool, cp: float = 0, on_error: bool = False
    ) -> None:
        super().__init__(problem, prune=prune)
        self.measure, self.cp, self.on_error = measure, cp, on_error

    @cached_property
    def search(self) -> Search:
        orderings = self.problem.cut_orderings()
        orderings |= {index: self._subset_orderings(index) for index in self.problem.categorical()}
        measure = information_gain if self.measure == "entropy" else squares_gain
        return Search(
            orderings=orderings,
            many_way=(),
            objective=measure,
            measures={"fall": measure},
            gain=sql("fall - $luck", luck=self._luck()),
            scores={"improvement": sql("fall - $luck", luck=self._luck())},
            min_leaf=self.problem.min_leaf,
        )

    def _subset_orderings(self, index: int) -> list[int]:
        """Sorting by one rate finds the best subset for two classes, and in regression."""
        totals, feature = self.problem.class_totals, self.problem.features[index]
        if len(totals) <= 2:
            return [scores.BY_RATE + max(len(totals) - 1, 0)]
        n_values = feature.top_code + feature.has_missing
        if n_values <= (4 if self.problem.large else ALL_SUBSETS_UP_TO):
            shift = int(not feature.has_missing)
            return [-(mask << shift) for mask in range(1, 1 << max(n_values - 1, 1))]
        commonest = sorted(range(len(totals)), key=lambda k: -totals[k])
        if len(totals) > RATE_ORDERINGS:
            commonest = commonest[:2] if self.problem.large else commonest[:RATE_ORDERINGS]
        return [scores.BY_COMMONEST_CLASS, *(scores.BY_RATE + k for k in commonest)]

    def _luck(self) -> Expr:
        """The most that parting a column's values gains on pure noise, on average: a row's
        impurity for each value. Without this charge, such columns crowd out real signal."""
        problem = self.problem
        many = [i for i in problem.categorical() if problem.features[i].top_code > FEW_VALUES]
        if not many:
            return own(0)
        classes = [ref(f"all_class_{k}") for k in range(len(problem.class_totals))]
        if self.measure == "mse":
            noise = own(problem.squared_error / problem.weight)
        elif self.measure == "entropy":
            noise = own(1.0)
        else:
            shares = (sql("POWER($c / all_weight, 2)", c=c) for c in classes)
            noise = sql(
                "(1 - $purity) / $free", purity=total(shares), free=max(len(classes) - 1, 1)
            )
        return sql(
            "CASE WHEN feature IN ($many) THEN LEAST((n_values - 1) * $noise, fall) ELSE 0 END",
            many=many,
            noise=noise,
        )

    def choose(self, node: Sprout, options: Sequence[Option]) -> Sequence[Option]:
        best = first_best(options, [option.gain for option in options])
        if best.gain <= self._rounding(node) and (self.measure == "mse" or self.on_error):
            node.reason = "no split improves on it"
            return []
        node.reason = "highest improvement"
        return [best]

    def _rounding(self, node: Sprout) -> float:
        """The most that a split of a constant target can seem to gain."""
        if self.measure != "mse":
            return 1e-20 * node.weight
        inherited = 1e-24 * self.problem.squared_error * self.problem.large
        return (1e-11 * node.amounts[0]) ** 2 / node.weight + inherited

    def _class_risk(self, amounts: Sequence[float]) -> float:
        if self.on_error:
            return sum(amounts) - max(amounts)
        return sum(amounts) * (entropy if self.measure == "entropy" else gini)(amounts)

    @cached_property
    def root_risk(self) -> float:
        totals = self.problem.class_totals
        return self._class_risk(totals) if totals else self.problem.squared_error

    def removed(self, node: Sprout) -> float:
        if self.on_error and self.measure != "mse":
            return errors(node) - sum(map(errors, node.children))
        return node.gain

    def hopeless(self, node: Sprout) -> bool:
        if not self.prunes or self.measure == "mse":
            return False
        return self._class_risk(node.amounts) <= self.cp * self.root_risk

    def price(self, node: Sprout, split: Option) -> float:
        return self.cp * self.root_risk
