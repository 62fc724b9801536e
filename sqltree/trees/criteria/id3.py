"""ID3: information gain, with one branch for each value."""

import math
from collections.abc import Sequence
from functools import cached_property

from sqltree.sqlkit.build import sql
from sqltree.trees.criteria.base import Criterion, class_rounding, first_best
from sqltree.trees.criteria.formula import Formula, Step
from sqltree.trees.criteria.impurity import entropy, entropy_fall, entropy_steps
from sqltree.trees.nodes import GrowingNode, SplitCandidate

NO_GAIN = 1e-9


class InformationGain(Criterion):
    @cached_property
    def formula(self) -> Formula:
        of_node, of_branch = entropy_steps(self.problem.target)
        return Formula(
            node=[of_node],
            branch=[of_branch],
            sums=Step("falls", "the entropy that a split removes", {"bits": entropy_fall()}),
            split=[Step("gains", "for each row", {"information_gain": sql("bits / node_weight")})],
            objective="bits",
            gain="bits",
            scores=("information_gain",),
        )

    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        # On a large table a many-valued column always gains most, by chance alone.
        charge = self._charge(node) if self.prunes and self.problem.large else 0.0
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
        return self.prunes and self.impurity(node) <= self._charge(node)

    def price(self, node: GrowingNode, split: SplitCandidate) -> float:
        return self._charge(node) * (split.branches - 1)
