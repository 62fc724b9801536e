from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqltree.learners.tree import TreeLearner
from sqltree.options import SWITCH, between, option, whole

if TYPE_CHECKING:
    from sqltree.trees.criteria.base import Criterion, Problem


@dataclass(frozen=True, kw_only=True, repr=False)
class GrainTree(TreeLearner):
    """The grain-ratio tree, which looks ahead when columns are nearly tied."""

    algorithm = "grain"

    prune: bool = option(True, SWITCH, "Remove the subtrees that do not pay for their branches.")
    strict: bool = option(False, SWITCH, "Use the paper's rule alone: power, and look-ahead.")
    tolerance: float = option(
        0.05, between(0, 1), "Powers within this fraction of a node's rows are nearly tied."
    )
    lookahead: int = option(3, whole(0), "Look ahead on up to this many tied columns.")

    def _is_validated(self) -> bool:
        return self.prune and not self.strict

    def _criterion(self, problem: Problem) -> Criterion:
        from sqltree.trees.criteria.grain import GrainRatio

        return GrainRatio(
            problem,
            prune=self.prune,
            strict=self.strict,
            tolerance=self.tolerance,
            lookahead=self.lookahead,
        )
