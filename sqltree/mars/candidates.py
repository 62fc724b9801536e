"""What each new factor would gain if it multiplied one term, its *parent*.

The gain of a candidate c is (c · residual)² over the square of c's part outside the terms' span.
Both follow from c's projections on the basis's directions, and those are cumulative sums over
cells. A new direction lowers each by one product, so earlier sums are never needed again.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.mars.design import Array, Design
from sqltree.mars.sums import Factors
from sqltree.model.splines import Among, Factor, Hinge

# With less than this share of its square outside the span, a candidate's gain is rounding.
NEGLIGIBLE = 1e-8
TIE = 1e-9
KNOT_FREEDOM = 2  # beyond a straight line's: a second slope, and the knot's place
RUN_CHANCE = 0.05  # Friedman's α: of a run of errors, all of one sign, that would attract a knot
_MISSING, _LINEAR = 0, 1  # the first two places in a row of the grid; the rest are knots


class Candidate(NamedTuple):
    score: float  # the fall in squared error, less the price of any freedom
    parent: Factors
    factors: tuple[Factor, ...]  # each makes a term
    freedom: float = 0.0


def first_best(scores: Array) -> int:
    """Parallel sums vary in their last bits, which must not decide a tie."""
    best = scores.max()
    return int(np.argmax(scores.ravel() >= best - TIE * abs(best)))


class Parent:
    """Sums are by cell and then, where there are several, by direction and by power of x."""

    def __init__(
        self, design: Design, factors: Factors, active: Array, squares: Array, target: Array
    ) -> None:
        """The sums are of the weight where the parent is not 0, its square, and it × the target."""
        self.factors = factors
        used = {factor.feature for factor in factors}
        self._searches: list[_Hinges | _Groups] = [
            _Hinges(design, factors, active, squares, target)
        ]
        self._searches += [
            _Groups(design, feature, active, squares, target)
            for feature in design.levels
            if feature not in used
        ]

    def project(self, sums: Array, target: Array) -> None:
        """Take in new directions: the parent's sums with each, and the target's projections."""
        for each in self._searches:
            each.project(sums, target)

    def candidates(self, price: float) -> Iterator[Candidate]:
        """The best among the ordered features, and the best of each categorical one.

        `price` is what a degree of freedom costs, in squared error.
        """
        for each in self._searches:
            if found := each.best(self.factors, price):
                yield found


class _Hinges:
    """The pair of hinges at each knot of the grid, or the line or the test for a missing value."""

    def __init__(
        self, design: Design, parent: Factors, active: Array, squares: Array, target: Array
    ) -> None:
        self.design = design
        typical = np.array([axis.typical for axis in design.table.axes.values()])
        self.knots = design.knots - typical[:, None]
        self.allowed = self._allowed(parent, self._grid(active)[..., 0])
        self.residual = self._pairs(target[:, None])[..., 0]  # this and the rest: above, below
        sides, t = self._sides(squares), self.knots
        size = sides[..., 2] + t * t * sides[..., 0]
        self.outside = size - 2 * t * sides[..., 1]
        self.outside[0, :, _MISSING] = size[0, :, _MISSING] = self._grid(squares)[:, _MISSING, 0]
        self.outside[1, :, _MISSING] = 0
        self.least = NEGLIGIBLE * size
        self.overlap = np.zeros(t.shape)  # the product of the two hinges' outside parts

    def _grid(self, sums: Array) -> Array:
        return sums[: self.knots.size].reshape(*self.knots.shape, *sums.shape[1:])

    def _sides(self, sums: Array) -> Array:
        """The sums above and below each knot. Missing values lie at the typical value, 0."""
        cells = self._grid(sums)
        sides = np.zeros((2, *cells.shape))
        sides[0, :, 1:] = np.cumsum(cells[:, :0:-1], axis=1)[:, ::-1]
        sides[1, :, 2:] = np.cumsum(cells[:, 1:-1], axis=1)
        knots = self.knots.reshape(*self.knots.shape, *[1] * (sums.ndim - 1))
        sides[0] += (knots <= 0) * cells[:, :1]
        sides[1] += (knots > 0) * cells[:, :1]
        return sides

    def _pairs(self, sums: Array) -> Array:
        """Each candidate's product with whatever the sums are of."""
        sides = self._sides(sums)
        pairs: Array = sides[..., 1] - self.knots[..., None] * sides[..., 0]
        pairs[1] *= -1
        pairs[0, :, _MISSING] = self._grid(sums)[:, _MISSING, :, 0]
        pairs[1, :, _MISSING] = 0
        return pairs

    def _allowed(self, parent: Factors, weight: Array) -> NDArray[np.bool_]:
        """Knots keep Friedman's least spans from the ends and from each other."""
        known = weight.copy()
        known[:, _MISSING] = 0
        total = known.sum(axis=1, keepdims=True)
        below = np.cumsum(known, axis=1) - known
        above = total - below - known * (self.design.spreads == 0)
        tries = max(len(self.design.features), 1)
        end_span = np.floor(3 + math.log2(tries / RUN_CHANCE))
        if parent:
            end_span *= 2  # a product of hinges on a few rows in a corner extrapolates wildly
        else:
            end_span = np.clip(total // 2 - 1, 1, end_span)
        between = np.log2(tries * np.maximum(total, 1) / -math.log1p(-RUN_CHANCE)) // 2.5
        spans = np.where(np.isnan(self.design.spreads), -1, (below - end_span) // between)
        reached = np.maximum.accumulate(np.maximum(spans, -1), axis=1)
        allowed: NDArray[np.bool_] = np.diff(reached, prepend=-1) > 0
        allowed &= above >= end_span
        allowed[:, [_MISSING, _LINEAR]] = True
        allowed[np.isin(self.design.ordered, [factor.feature for factor in parent])] = False
        return allowed

    def project(self, sums: Array, target: Array) -> None:
        pairs = self._pairs(sums)
        self.residual -= pairs @ target
        self.outside -= (pairs * pairs).sum(axis=-1)
        self.overlap -= (pairs[0] * pairs[1]).sum(axis=-1)

    def best(self, parent: Factors, price: float) -> Candidate | None:
        # The hinge above goes in first, and the one below adds what is left.
        above = self.outside[0] > self.least[0]
        share = _ratio(self.overlap, self.outside[0], above)
        outside = self.outside[1] - share * self.overlap
        below = outside > self.least[1] + share * share * self.least[0]
        gains = _ratio(self.residual[0] ** 2, self.outside[0], above)
        gains += _ratio((self.residual[1] - share * self.residual[0]) ** 2, outside, below)
        gains[:, _LINEAR + 1 :] -= KNOT_FREEDOM * price
        gains[~(self.allowed & (above | below))] = -np.inf
        if not np.isfinite(gains).any():
            return None
        at = divmod(first_best(gains), gains.shape[1])
        feature, knot = self.design.ordered[at[0]], float(self.design.knots[at])
        factors: list[Factor] = [Hinge(feature, knot, "above")] * int(above[at])
        factors += [Hinge(feature, knot, "below")] * int(below[at])
        if at[1] == _MISSING:
            factors = [Among(feature, missing=True)]
        elif at[1] == _LINEAR:
            factors = [Hinge(feature, knot, "both")]
        return Candidate(float(gains[at]), parent, tuple(factors))


class _Groups:
    """Each value of a categorical feature alone, and the groups of highest or lowest residual."""

    def __init__(
        self, design: Design, feature: int, active: Array, squares: Array, target: Array
    ) -> None:
        self.feature, self.values = feature, design.levels[feature].values
        first = design.table.first_cells[feature]
        own = slice(first, first + len(self.values) + 1)
        self.codes = np.flatnonzero(squares[own, 0])
        self.cells = first + self.codes
        self.weight, self.squares = active[self.cells, 0], squares[self.cells, 0]
        self.residual = target[self.cells, 0]
        self.inside = np.zeros((len(self.cells), 0))
        # A group is the lighter side of a division, so unseen values go with the majority. Pooled
        # values cannot be listed, so then either side may have to be.
        pooled = bool(active[own.stop, 0])
        self.heaviest = np.inf if pooled else self.weight.sum() / 2 * (1 + TIE)
        # The best of n divisions of pure noise gains up to about 2 ln n times its variance, as
        # that many degrees of freedom would.
        sizes = np.arange(1, len(self.cells) + 1)
        ways = np.cumsum(np.log((len(self.cells) + pooled + 1 - sizes) / sizes))
        self.freedom = 2 * np.maximum(ways - math.log(2), 0)

    def project(self, sums: Array, target: Array) -> None:
        inside = sums[self.cells, :, 0]
        self.residual = self.residual - inside @ target
        self.inside = np.hstack([self.inside, inside])

    def best(self, parent: Factors, price: float) -> Candidate | None:
        count = len(self.cells)
        if not count:
            return None
        order = np.argsort(self.residual / self.squares, kind="stable")

        def grouped(values: Array) -> Array:
            ends = np.cumsum(values[order], axis=0), np.cumsum(values[order[::-1]], axis=0)
            return np.concatenate([values, *ends])

        squares, inside = grouped(self.squares), grouped(self.inside)
        outside = squares - (inside * inside).sum(axis=1)
        allowed = (outside > NEGLIGIBLE * squares) & (grouped(self.weight) <= self.heaviest)
        if not allowed.any():
            return None
        freedom = np.concatenate([np.full(count, self.freedom[0]), self.freedom, self.freedom])
        gains = _ratio(grouped(self.residual) ** 2, outside, allowed)
        scores = np.where(allowed, gains - price * freedom, -np.inf)
        best = first_best(scores)
        kind, last = divmod(best, count)
        members = ([last], order[: last + 1], order[::-1][: last + 1])[kind]
        codes = sorted(self.codes[members])
        values = tuple(self.values[code - 1] for code in codes if code)
        factor = Among(self.feature, values, missing=bool(codes[0] == 0))
        return Candidate(float(scores[best]), parent, (factor,), float(freedom[best]))


def _ratio(top: Array, bottom: Array, where: NDArray[np.bool_]) -> Array:
    """0 where it is not wanted."""
    return np.divide(top, bottom, out=np.zeros(top.shape), where=where)
