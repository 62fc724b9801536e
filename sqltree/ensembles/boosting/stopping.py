"""How many rounds to keep, by the loss on the held rows."""

import math
from dataclasses import dataclass, field

from sqltree.ensembles.boosting.batch import Progress

LEAST_PATIENCE = 10  # rounds
LEAST_FALL = 5e-4  # of the loss, in that many rounds
LEAST_FALL_OF_FIRST = 1e-4  # so that a loss that tends to 0 comes to an end too
DOUBT = 1.0  # standard errors


@dataclass
class Stopping:
    learning_rate: float
    losses: list[float] = field(default_factory=list)  # at the start, and after each round
    _bounds: list[float] = field(default_factory=list)

    def record(self, progress: Progress) -> None:
        """A fall counts only past its own error, so that luck on few held rows keeps no tree."""
        self.losses.append(progress.held_loss)
        self._bounds.append(progress.held_loss + DOUBT * progress.error)

    @property
    def best_round(self) -> int:
        if min(self._bounds) >= self.losses[0]:
            return 0
        return self._bounds.index(min(self._bounds))

    @property
    def patience(self) -> int:
        return max(LEAST_PATIENCE, math.ceil(1 / self.learning_rate))

    @property
    def has_stalled(self) -> bool:
        if len(self.losses) <= self.patience:
            return False
        before, since = min(self.losses[: -self.patience]), min(self.losses[-self.patience :])
        return before - since <= max(LEAST_FALL * before, LEAST_FALL_OF_FIRST * self.losses[0])
