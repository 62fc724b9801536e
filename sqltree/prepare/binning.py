"""Choosing round cuts that give an ordered column bins of similar weight.

Comparing each value with 60 cuts is slow, so the range is covered by a few *stretches*. In each,
the cuts are evenly spaced, and arithmetic finds the bin. A stretch is halved until no bin is too
heavy, which follows skew, spikes and outliers.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from typing import NamedTuple

import numpy as np

from sqltree.model.columns import DAY_SECONDS, NUMBERS, Column, Kind, canonical, to_python
from sqltree.prepare.codes import Ramp, Stretch

HEAVIEST_BIN = 3  # times the mean
FEWEST_RAMP_BINS = 16  # fewer bins than this are cut at quantiles, each by a comparison
_CLOCK_STEPS = (
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    900,
    1800,
    3600,
    7200,
    10_800,
    21_600,
    43_200,
)
_EPOCH = datetime(1970, 1, 1)

Step = tuple[float, float]  # a number and its divisor: 0.05 is not a double, but 5 and 100 are


class Bins(NamedTuple):
    edges: list[str]  # code c holds the values from edges[c - 2] to just below edges[c - 1]
    stretches: list[Stretch]
    exact: bool = False  # whether each value has a bin of its own
    extra_cuts: tuple[str, ...] = ()  # the edges that the stretches do not give

    def with_cuts(self, cuts: Mapping[str, int]) -> "Bins":
        """With more edges, each inside the bin of that code. Those of a bin are in order."""
        edges = list(self.edges)
        for cut, code in sorted(cuts.items(), key=lambda pair: pair[1])[::-1]:
            edges.insert(code - 1, cut)
        return self._replace(edges=edges, extra_cuts=tuple(cuts))


class _Scale:
    """A column's values as doubles, where doubles keep them all apart."""

    def __init__(self, column: Column) -> None:
        self.kind = column.kind
        places = column.places
        self.finest = {Kind.FLOAT: -22, Kind.DECIMAL: -places}.get(self.kind, 0)
        self.limit = {Kind.FLOAT: 1e300, Kind.DATE: 2e11}.get(self.kind, 4e9)
        if self.kind in (Kind.INTEGER, Kind.DECIMAL):
            self.limit = 10.0 ** (14 - places)
        if self.kind is Kind.INTERVAL or column.type.endswith("_NS") or column.type == "DECIMAL":
            self.limit = 0

    def position(self, text: str) -> float:
        """NaN for a value that arithmetic cannot be trusted with."""
        value = to_python(text, self.kind)
        if isinstance(value, str):
            return math.nan
        if self.kind not in NUMBERS:
            moment = datetime.fromisoformat(
                f"1970-01-01 {text}" if isinstance(value, time) else text
            )
            value = (moment.replace(tzinfo=None) - _EPOCH).total_seconds()
        return float(value) if abs(value) < self.limit else math.nan

    def positions(self, texts: Sequence[str]) -> np.ndarray:
        if self.kind is not Kind.FLOAT:
            return np.array([self.position(text) for text in texts])
        values = np.array(texts, dtype=float)
        return np.where(abs(values) < self.limit, values, math.nan)

    def text(self, position: float) -> str:
        if self.kind in NUMBERS:
            digits = str(int(position)) if self.kind is Kind.INTEGER else repr(position)
            return canonical(str(Decimal(digits)), self.kind)
        moment = _EPOCH + timedelta(seconds=position)
        forms = {
            Kind.DATE: moment.date(),
            Kind.TIME: moment.time(),
            Kind.TIMESTAMPTZ: moment.replace(tzinfo=UTC),
        }
        return str(forms.get(self.kind, moment))

    def steps(self, least: float) -> Iterator[Step]:
        """Round steps from `least` upwards."""
        unit = 1 if self.kind in NUMBERS else DAY_SECONDS
        if self.kind not in (*NUMBERS, Kind.DATE):
            yield from ((float(step), 1.0) for step in _CLOCK_STEPS if step >= least)
        first = max(math.floor(math.log10(max(least / unit, 1e-30))) - 1, self.finest)
        for power in count(first):
            for digits in (1, 2, 2.5, 5) if power > self.finest else (1, 2, 5):
                step = float(digits * unit * 10 ** max(power, 0)), float(10 ** max(-power, 0))
                if step[0] / step[1] >= least:
                    yield step

    def roundest(self, low: float, high: float) -> float:
        """The roundest value above `low` and up to `high`."""
        best = high
        for step in self.steps((high - low) / 20):
            if abs(high) * step[1] / step[0] < 2**48:
                cut = _cut(_multiple_below(high, step), step)
                if cut > low:
                    best = cut
            if step[0] / step[1] > max(abs(low), abs(high)):
                return best
        raise AssertionError("steps never end")


def _cut(multiple: float, step: Step) -> float:
    """The same arithmetic as in queries.encode."""
    return multiple * step[0] / step[1] + 0.0


def _multiple_below(position: float, step: Step) -> int:
    nearest = math.floor(position * (step[1] / step[0]) + 0.5)
    return nearest - (position < _cut(nearest, step))


def _divides_cleanly(step: Step, multiples: range) -> bool:
    """Division never reverses an order, so it is enough to try each cut and the double below it."""
    size = step[0] / step[1]
    cuts = ((k, _cut(k, step)) for k in multiples)
    return all(math.nextafter(cut, -math.inf) / size < k <= cut / size for k, cut in cuts)


def choose_bins(
    column: Column,
    points: Sequence[str],
    masses: Sequence[float],
    max_bins: int,
    *,
    all_values: bool,
) -> Bins:
    """Bins from ascending quantiles. Given all the values, and few enough, each gets a bin."""
    each_its_own = all_values and len(points) <= max_bins
    mass = np.ones(len(points)) if each_its_own else np.array(masses, dtype=float)
    return _Cover(column, points, mass, max_bins, each_its_own).bins()


def cut_between(column: Column, below: str, above: str) -> str:
    """A round value above one value and up to another, and clear of both where there is room."""
    scale = _Scale(column)
    low, high = scale.position(below), scale.position(above)
    if not low < high:
        return above
    margin = (high - low) / 4
    for start, end in (low + margin, high - margin), (low, high):
        if start < end and start < (cut := scale.roundest(start, end)) < end:
            return scale.text(cut)
    return above


class _Cover:
    def __init__(
        self, column: Column, points: Sequence[str], mass: np.ndarray, budget: int, exact: bool
    ) -> None:
        self.scale = _Scale(column)
        self.points, self.budget = points, budget
        self.at = self.scale.positions(points)
        self.mass = mass / (mass.sum() or 1)
        self.before = np.concatenate([[0], np.cumsum(self.mass)])
        self.heaviest = 0 if exact else HEAVIEST_BIN / budget
        self.exact = exact
        self.edges: list[str] = []
        self.stretches: list[Stretch] = []

    def bins(self) -> Bins:
        size = len(self.points)
        if size < 4 or self.budget < FEWEST_RAMP_BINS:
            self._cover(0, size, "", math.nan, math.nan, self.budget)
            return Bins(self.edges, self.stretches, self.exact)
        # The two open ends get a bin each, so that outliers do not stretch a ramp.
        tail = 0 if self.exact else 0.5 / self.budget
        first = max(int(np.searchsorted(self.before, tail)) - 1, 1)
        end = min(int(np.searchsorted(self.before, 1 - tail)), size - 1)
        low, low_text, first = self._edge((first - 1) // 2, first)
        high, high_text, end = self._edge(end - 1, (end + size) // 2)
        self._add(Stretch("", 0, self.before[first]))
        self._cover(first, end, low_text, low, high, self.budget - 2)
        self._add(Stretch(high_text, 0, 1 - self.before[end]))
        return Bins(self.edges, self.stretches, self.exact)

    def _edge(self, below: int, above: int) -> tuple[float, str, int]:
        """A round cut between two points: its position, its text and the first point past it."""
        if np.isnan(self.at[below : above + 1]).any() or self.at[below] >= self.at[above]:
            return self.at[above], self.points[above], above
        cut = self.scale.roundest(float(self.at[below]), float(self.at[above]))
        index = below + int(np.searchsorted(self.at[below : above + 1], cut))
        return cut, self.points[index] if cut == self.at[index] else self.scale.text(cut), index

    def _add(self, stretch: Stretch, inner_cuts: Sequence[float] = ()) -> None:
        self.edges += [stretch.start] * bool(self.stretches)
        self.stretches.append(stretch._replace(first_code=len(self.edges) + 1))
        self.edges += map(self.scale.text, inner_cuts)

    def _cover(self, first: int, end: int, start: str, low: float, high: float, budget: int) -> int:
        """Bin the points first…end - 1, which lie in [low, high). Returns the bins used."""
        mass = self.before[end] - self.before[first]
        if budget == 1 or end - first <= 1:
            self._add(Stretch(start, 0, mass))
            return 1
        if self.budget >= FEWEST_RAMP_BINS and (found := self._ramp(first, end, low, high, budget)):
            self._add(Stretch(start, 0, mass, found[0]), found[1])
            return len(found[1]) + 1
        wanted = self.before[first] + mass * (budget // 2) / budget
        middle = first + 1 + int(np.abs(self.before[first + 1 : end] - wanted).argmin())
        slack = (end - first) // (4 * min(budget, 6))
        cut, text, middle = self._edge(max(middle - 1 - slack, first), min(middle + slack, end - 1))
        share = round(budget * (self.before[middle] - self.before[first]) / mass)
        used = self._cover(first, middle, start, low, cut, min(max(share, 1), budget - 1))
        return used + self._cover(middle, end, text, cut, high, budget - used)

    def _ramp(
        self, first: int, end: int, low: float, high: float, budget: int
    ) -> tuple[Ramp, list[float]] | None:
        """The finest evenly spaced cuts within the budget, if they leave no bin too heavy."""
        if not low < high:
            return None
        low, high = float(low), float(high)
        for step in self.scale.steps((high - low) / budget):
            if max(abs(low), abs(high)) * step[1] / step[0] > 2**48:
                return None
            base = _multiple_below(low, step)
            cuts = [_cut(k, step) for k in range(base + 1, _multiple_below(high, step) + 1)]
            cuts = [cut for cut in cuts if cut < high]
            if len(cuts) < budget:
                break
        bins = np.searchsorted(cuts, self.at[first:end], side="right")
        mixed = np.bincount(bins) > 1
        if not cuts or (np.bincount(bins, self.mass[first:end])[mixed] > self.heaviest).any():
            return None
        return Ramp(*step, base, _divides_cleanly(step, range(base, base + len(cuts) + 2))), cuts
