"""C4.5's choice of a split: gain ratio, with missing values shared out, as in Weka's J48."""

import math
from collections.abc import Sequence
from functools import cached_property

from sqltree.prepare.target import SLACK
from sqltree.sqlkit.build import sql
from sqltree.trees.criteria.base import Criterion, Problem
from sqltree.trees.criteria.formula import Formula, Step
from sqltree.trees.criteria.impurity import entropy, entropy_fall, entropy_steps, gini
from sqltree.trees.criteria.merging import merge_values
from sqltree.trees.criteria.search import MISSING_FIRST, Search
from sqltree.trees.nodes import GrowingNode, SplitCandidate

MANY_VALUED = 0.3  # values for each row of the table


class GainRatio(Criterion):
    shares_missing = True
    no_candidates = (
        "no split both gains more than its charge and has branches that are large enough"
    )

    def __init__(self, problem: Problem, *, prune: bool, needs_gain: bool = True) -> None:
        super().__init__(problem, prune=prune)
        self._needs_gain = needs_gain  # of a column, for it to be a candidate at all
        self._merges = problem.large and problem.min_leaf > 2
        self.keeps_empty_branches = not self._merges
        many = {
            index
            for index in problem.categorical()
            if problem.features[index].top_code > MANY_VALUED * problem.totals.weight - SLACK
        }
        self._unaveraged = many if len(many) < len(problem.features) else set()

    @cached_property
    def formula(self) -> Formula:
        problem = self.problem
        of_node, of_branch = entropy_steps(problem.target)
        constants: dict[str, float] = {"n_classes": problem.target.n_keys}
        limits = {
            "min_side": sql("LEAST(1e-1 * node_weight / n_classes, 25)"),
            "missing_share": sql("1 - node_weight / weight_with_missing"),
        }
        # A numeric column pays for the number of cuts that it could choose from.
        charge = sql("LN(GREATEST(n_cuts, 1)) / LN(2)")
        if self._merges:  # and on a large table a nominal one pays for its values
            constants["bits_per_branch"] = problem.branch_charge / math.log(2)
            charge = sql(
                "CASE WHEN n_cuts = 0 THEN (branches - 1) * bits_per_branch ELSE $cuts END",
                cuts=charge,
            )
        sums = {
            "bits": entropy_fall(),
            "branch_information": sql(
                "weight / weight_with_missing * LN(weight_with_missing / weight) / LN(2)"
            ),
        }
        gains = {
            "information_gain": sql("(bits - $charge) / weight_with_missing", charge=charge),
            "split_information": sql(
                """branch_information + CASE WHEN missing_share * weight_with_missing > 1e-6
                THEN missing_share * LN(1 / missing_share) / LN(2) ELSE 0 END"""
            ),
        }
        ratio = {"gain_ratio": sql("information_gain / split_information")}
        return Formula(
            constants=constants,
            node=[Step(of_node.name, "of the rows with a value", {**of_node.columns, **limits})],
            branch=[of_branch],
            sums=Step("falls", "the entropy that a split removes", sums),
            split=[
                Step("gains", "missing values count as one more branch", gains),
                Step("gain_ratios", "", ratio),
            ],
            objective="bits",
            gain="bits",
            scores=("gain_ratio", "information_gain"),
        )

    @property
    def search(self) -> Search:
        gains = "information_gain > 1e-6"
        valid = sql(gains if self._merges else f"n_cuts = 0 OR {gains}")
        return Search(
            orderings={feature: [MISSING_FIRST] for feature in self.problem.cut_orderings()},
            many_way=self.problem.categorical(),
            merges=self._merges,
            known_only=True,
            allowed=sql("LEAST(left_weight, node_weight - left_weight) >= min_side - rounding"),
            valid=valid if self._needs_gain else None,
        )

    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        averaged = [each for each in candidates if each.feature not in self._unaveraged]
        gains = [self.score(each, "information_gain") for each in averaged]
        best, best_ratio = [], 0.0
        for each in candidates if gains else ():
            enough = self.score(each, "information_gain") >= sum(gains) / len(gains) - 1e-3
            if enough and self.score(each, "gain_ratio") > best_ratio + SLACK:
                best, best_ratio = [each], self.score(each, "gain_ratio")
        node.reason = (
            "highest gain ratio among the columns of at least average gain"
            if best
            else "no column has both a gain ratio above 0 and at least average gain"
        )
        return best

    def group_values(
        self, node: GrowingNode, weights: Sequence[Sequence[float]]
    ) -> list[list[int]]:
        if not self._merges:
            return [[index] for index in range(len(weights))]
        price = self.problem.branch_charge * gini(node.sums)
        return merge_values(weights, self.problem.min_leaf - SLACK, price)

    def impurity(self, node: GrowingNode) -> float:
        return node.weight * entropy(node.sums)
