"""What each threshold on a class's probability would catch and cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal
from typing import NamedTuple

from sqltree.errors import require
from sqltree.options import Values, is_number

SHOWN = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, *(k / 10 for k in range(2, 10)), 0.95)
_COST = Values("a number above 0", "X", lambda cost: is_number(cost) and cost > 0)


class CutPoint(NamedTuple):
    score: float
    below: float | None  # the next lower score, if there is one
    flagged: float  # the weight of the rows that score this or more
    hits: float  # those of them in the class of interest


@dataclass(frozen=True)
class Curve:
    points: Sequence[CutPoint]  # the highest score first
    shown: Sequence[float]  # the thresholds at which the points are complete
    positives: float
    weight: float

    def records(self) -> list[dict[str, float]]:
        """A record for each threshold shown, but for those that flag all rows or none."""
        found = [self.at(threshold) for threshold in self.shown]
        top, bottom = self.points[0].score, self.points[-1]
        least = bottom.score if bottom.below is None else -math.inf
        return [each for each in found if least < each["threshold"] <= top] or found

    def at(self, threshold: float) -> dict[str, float]:
        passing = [point for point in self.points if point.score >= threshold]
        flagged, hits = passing[-1][2:] if passing else (0.0, 0.0)
        return {
            "threshold": threshold,
            "flagged": flagged / self.weight,
            "precision": hits / flagged if flagged else 0.0,
            "recall": hits / self.positives if self.positives else 0.0,
            "hits": hits,
            "misses": max(self.positives - hits, 0.0),
            "false_alarms": max(flagged - hits, 0.0),
        }

    def best(self, miss: float, false_alarm: float) -> float:
        """The threshold of least cost. Of equals, the one that flags the fewest rows."""
        _COST.check("miss", miss)
        _COST.check("false_alarm", false_alarm)
        require(self.positives > 0, "These rows have none of the class of interest to catch.")
        top = self.points[0].score
        nobody = [CutPoint(1.0, top, 0.0, 0.0)] if top < 1 else []
        best = min(
            [*nobody, *self.points],
            key=lambda point: false_alarm * (point.flagged - point.hits) - miss * point.hits,
        )
        return 0.0 if best.below is None else _roundest(best.below, best.score)

    def costs(self, miss: float, false_alarm: float) -> list[dict[str, float]]:
        """`records` and the best threshold's, each with its cost."""
        best = self.best(miss, false_alarm)
        by_threshold = {each["threshold"]: each for each in [*self.records(), self.at(best)]}
        return [
            each | {"cost": miss * each["misses"] + false_alarm * each["false_alarms"]}
            for _, each in sorted(by_threshold.items())
        ]


def _roundest(low: float, high: float) -> float:
    """A short number between two scores, clear of both so that rounding cannot move a row."""
    for places in range(1, 17):
        unit = Decimal(10) ** -places
        below = Decimal((low + high) / 2).quantize(unit, ROUND_FLOOR)
        for candidate in float(below), float(below + unit):
            if min(candidate - low, high - candidate) > (high - low) / 100:
                return candidate
    return high
