from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqltree.learners.tree import TreeLearner
from sqltree.options import SWITCH, option

if TYPE_CHECKING:
    from sqltree.trees.criteria.base import Criterion, Problem


@dataclass(frozen=True, kw_only=True, repr=False)
class ID3(TreeLearner):
    """Quinlan's ID3: information gain, and a branch for each value."""

    algorithm = "id3"

    prune: bool = option(True, SWITCH, "Remove the subtrees that do not pay for their branches.")

    def _is_validated(self) -> bool:
        return self.prune

    def _criterion(self, problem: Problem) -> Criterion:
        from sqltree.trees.criteria.id3 import InformationGain

        return InformationGain(problem, prune=self.prune)
