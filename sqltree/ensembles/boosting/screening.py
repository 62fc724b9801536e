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

    @property
    def every(self) -> tuple[int, ...]:
        return tuple(range(self.n_features))

    def features(self, number: int) -> tuple[int, ...]:
        """For that round, counted from 1."""
        if self.screens and self._proven and number % FULL_EVERY != 1:
            return tuple(sorted(self._proven))
        return self.every

    def record(self, root: GrowingNode) -> None:
        self._proven |= {n.rule.feature for n in root.descend() if n.rule and merit(n) > PROOF}
