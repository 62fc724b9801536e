"""Which columns a tree reads. On a large table, those that have shown nothing are read seldom."""

from dataclasses import dataclass, field

from sqltree.ensembles.boosting.splits import merit
from sqltree.trees.nodes import GrowingNode

FULL_EVERY = 5  # rounds
PROOF = 20.0  # a merit that chance all but never gives


@dataclass
class Screen:
    n_features: int
    screens: bool
    _proven: set[int] = field(default_factory=set)

    def choices(self, number: int) -> list[tuple[int, ...]]:
        """The features to try in that round, counted from 1, until some give a split."""
        every = tuple(range(self.n_features))
        if self.screens and 0 < len(self._proven) < self.n_features and number % FULL_EVERY != 1:
            return [tuple(sorted(self._proven)), every]
        return [every]

    def record(self, root: GrowingNode) -> None:
        self._proven |= {n.rule.feature for n in root.descend() if n.rule and merit(n) > PROOF}
