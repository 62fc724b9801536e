"""ID3: information gain, with one branch for each value."""

import math
from collections.abc import Sequence
from functools import cached_property

from sqltree.sqlkit.build import sql
from sqltree.trees.criteria.base import Criterion, class_rounding, first_best
from sqltree.trees.criteria.formula import Formula, Step
from sqltree.trees.criteria.impurity import entropy, entropy_fall, entropy_steps
from sqltree.trees.criteria.luck import with_luck
from sqltree.trees.nodes import GrowingNode, SplitCandidate

NO_GAIN = 1e-9


class InformationGain(Criterion):
    @cached_property
    def formula(self) -> Formula:
        of_node, of_branch = entropy_steps(self.problem.target)
        summed = "fall" if self.grouped else "bits"
        charged = [Step("net_falls", "", {"bits": sql("fall - luck")})] if self.grouped else []
        formula = Formula(
            node=[of_node],
            branch=[of_branch],
            sums=Step("falls", "the entropy that a split removes", {summed: entropy_fall()}),
            split=[
                *charged,
                Step("gains", "for each row", {"information_gain": sql("bits / node_weight")}),
            ],
            objective="bits",
            gain="bits",
            scores=("information_gain",),
        )
        if self.grouped:
            return with_luck(formula, self.problem, self.grouped, "fall", sql("1"))
        return formula

    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        # Among many rows, the column of most values always gains most, by chance alone.
        charge = self._charge(node) if self.problem.validated else 0.0
        net = [each.gain - charge * (each.branches - 1) for each in candidates]
        best = first_best(candidates, net, class_rounding(node))
        if self.score(best, "information_gain") < NO_GAIN:
            node.reason = "no column gains any information"
            return []
        node.reason = "highest information gain" + (", less its charge" if charge else "")
        return [best]

    def _charge(self, node: GrowingNode) -> float:
        """The bits that it takes to describe one more branch's class shares."""
        free_shares = max(2 ** entropy(node.sums) - 1, 1)
        return free_shares * self.problem.branch_charge / math.log(2)

    def impurity(self, node: GrowingNode) -> float:
        return node.weight * entropy(node.sums)

    def hopeless(self, node: GrowingNode) -> bool:
        return (
            self.prunes and not self.problem.validated and self.impurity(node) <= self._charge(node)
        )

    def price(self, node: GrowingNode, split: SplitCandidate) -> float:
        return self._charge(node) * (split.branches - 1)
