"""C4.5: gain ratio, shared missing values and error-based pruning, as in Weka's J48."""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist

from sqltree.sqlkit.build import Expr, ref, sql
from sqltree.trees.criteria import search as scores
from sqltree.trees.criteria.base import Criterion, Problem
from sqltree.trees.criteria.impurity import entropy, errors, gini, information_gain
from sqltree.trees.criteria.merging import merge_values
from sqltree.trees.criteria.search import SLACK, Search, Tally
from sqltree.trees.nodes import Option, Sprout

RATIO, GAIN = 0, 1  # places in Option.scores
MANY_VALUED = 0.3  # values for each row of the table


def split_information(grain: Tally, node: Tally) -> Expr:
    return sql("-$weight * LN($weight / node_weight) / LN(2)", weight=grain.weight)


class GainRatio(Criterion):
    shares_missing = True

    def __init__(self, problem: Problem, *, prune: bool, confidence: float) -> None:
        super().__init__(problem, prune=prune)
        self.confidence = confidence
        self._z = NormalDist().inv_cdf(1 - confidence)
        self._merges = problem.large and problem.min_leaf > 2
        many = {
            index
            for index in problem.categorical()
            if problem.features[index].top_code > MANY_VALUED * problem.weight - SLACK
        }
        self._unaveraged = many if len(many) < len(problem.features) else set()

    @cached_property
    def search(self) -> Search:
        problem = self.problem
        # A numeric column pays for the number of cuts that it could choose from.
        gain = sql("(bits - LN(GREATEST(n_cuts, 1)) / LN(2)) / node_weight")
        if self._merges:  # and on a large table a nominal one pays for its values
            gain = sql(
                "$gain - CAST(n_cuts = 0 AS INT) * (branches - 1) * $charge / node_weight",
                gain=gain,
                charge=problem.branch_charge / math.log(2),
            )
        unknown = Tally(sql("node_weight - all_weight"), ())
        information = sql(
            "split_bits + CASE WHEN $weight > 1e-6 THEN $bits ELSE 0 END",
            weight=unknown.weight,
            bits=split_information(unknown, unknown),
        )
        return Search(
            orderings={feature: [scores.MISSING_FIRST] for feature in problem.cut_orderings()},
            many_way=problem.categorical(),
            objective=information_gain,
            measures={"bits": information_gain, "split_bits": split_information},
            gain=ref("bits"),
            scores={
                "gain_ratio": sql("$gain * node_weight / $bits", gain=gain, bits=information),
                "information_gain": gain,
            },
            min_leaf=problem.min_leaf,
            merges=self._merges,
            known_only=True,
            min_side=sql(
                "GREATEST($least, LEAST(1e-1 * all_weight / $n_classes, 25))",
                least=problem.min_leaf,
                n_classes=len(problem.class_totals),
            ),
            valid=sql("$gain > 1e-6" if self._merges else "n_cuts = 0 OR $gain > 1e-6", gain=gain),
        )

    def choose(self, node: Sprout, options: Sequence[Option]) -> Sequence[Option]:
        gains = [o.scores[GAIN] for o in options if o.feature not in self._unaveraged]
        best, best_ratio = [], 0.0
        for option in options if gains else ():
            enough = option.scores[GAIN] >= sum(gains) / len(gains) - 1e-3
            if enough and option.scores[RATIO] > best_ratio + SLACK:
                best, best_ratio = [option], option.scores[RATIO]
        node.reason = (
            "highest gain ratio among the columns of at least average gain"
            if best
            else "no column has both a gain ratio above 0 and at least average gain"
        )
        return best

    def group_values(self, node: Sprout, amounts: Sequence[Sequence[float]]) -> list[list[int]]:
        if not self._merges:
            return [[index] for index in range(len(amounts))]
        price = self.problem.branch_charge * gini(node.amounts)
        return merge_values(amounts, self.problem.min_leaf - SLACK, price)

    def impurity(self, node: Sprout) -> float:
        return node.weight * entropy(node.amounts)

    def estimated_errors(self, node: Sprout) -> float:
        """The errors that a node would make as a leaf: the upper end of a confidence interval."""
        if node.weight < SLACK:
            return 0.0
        return errors(node) + self._allowance(node.weight, errors(node))

    def _allowance(self, weight: float, wrong: float) -> float:
        if wrong < 1:
            none = weight * (1 - math.pow(self.confidence, 1 / weight))
            return none + wrong * (self._allowance(weight, 1) - none)
        if wrong + 0.5 >= weight:
            return max(weight - wrong, 0)
        p, z = (wrong + 0.5) / weight, self._z
        spread = z * math.sqrt(p / weight - p * p / weight + z * z / (4 * weight * weight))
        return weight * (p + z * z / (2 * weight) + spread) / (1 + z * z / weight) - wrong

    def prune(self, root: Sprout) -> None:
        """Collapse the splits that correct no error. training.raising does the rest."""
        below: dict[Sprout, float] = {}
        for node in root.ascend():
            below[node] = sum(below[c] for c in node.children) if node.children else errors(node)
        for node in root.descend():
            if node.children and not node.forced and below[node] >= errors(node) - 1e-3:
                node.make_leaf("collapsed: its splits corrected no training error")
