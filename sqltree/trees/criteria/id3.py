"""ID3: information gain, with one branch for each value."""

import math
from collections.abc import Sequence
from functools import cached_property

from sqltree.sqlkit.build import ref, sql
from sqltree.trees.criteria.base import Criterion, first_best
from sqltree.trees.criteria.impurity import entropy, information_gain
from sqltree.trees.criteria.search import Search
from sqltree.trees.nodes import Option, Sprout

NO_GAIN = 1e-9


class InformationGain(Criterion):
    @cached_property
    def search(self) -> Search:
        return Search(
            orderings=self.problem.cut_orderings(),
            many_way=self.problem.categorical(),
            objective=information_gain,
            measures={"bits": information_gain},
            gain=ref("bits"),
            scores={"information_gain": sql("bits / all_weight")},
            min_leaf=self.problem.min_leaf,
        )

    def choose(self, node: Sprout, options: Sequence[Option]) -> Sequence[Option]:
        # On a large table a many-valued column always gains most, by chance alone.
        charge = self._charge(node) if self.prunes and self.problem.large else 0.0
        best = first_best(options, [o.gain - charge * (o.branches - 1) for o in options])
        if best.scores[0] < NO_GAIN:
            node.reason = "no column gains any information"
            return []
        node.reason = "highest information gain" + (", less its charge" if charge else "")
        return [best]

    def _charge(self, node: Sprout) -> float:
        """The bits that it takes to describe one more branch's class shares."""
        free_shares = max(2 ** entropy(node.amounts) - 1, 1)
        return free_shares * self.problem.branch_charge / math.log(2)

    def impurity(self, node: Sprout) -> float:
        return node.weight * entropy(node.amounts)

    def hopeless(self, node: Sprout) -> bool:
        return self.prunes and self.impurity(node) <= self._charge(node)

    def price(self, node: Sprout, split: Option) -> float:
        return self._charge(node) * (split.branches - 1)
