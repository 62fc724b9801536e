"""What a leaf's step is, and what it gains: Newton's method on the sums of its rows."""

from typing import NamedTuple

import numpy as np

from sqltree.ensembles.boosting.histograms import Real, Whole


class Newton(NamedTuple):
    """Each array has a row for each leaf, and a column for each score."""

    units: Real  # of the sums
    n_scores: int
    smoothing: Real  # added to the hessian, as if from rows that need no step
    low: Real  # the bounds of the step
    high: Real

    def at(self, rows: Whole) -> "Newton":
        # `take` is several times as fast as an index.
        smoothing, low, high = (x.take(rows, axis=0) for x in (self.smoothing, self.low, self.high))
        return self._replace(smoothing=smoothing, low=low, high=high)

    def step_and_gain(self, sums: Whole) -> tuple[Real, Real]:
        """The gain is twice the fall in the loss that the gradients and hessians foresee."""
        gradient, hessian = derivatives(sums, self.units, self.n_scores)
        hessian = hessian + self.smoothing
        step = np.clip(-gradient / hessian, self.low, self.high)
        return step, -(step * (2 * gradient + hessian * step)).sum(axis=1)

    def unbounded_gain(self, sums: Whole) -> Real:
        gradient, hessian = derivatives(sums, self.units, self.n_scores)
        gain: Real = (gradient * gradient / (hessian + self.smoothing)).sum(axis=1)
        return gain

    def squares(self, sums: Whole) -> Real:
        """The sum of the rows' squared gradients. It is never 0."""
        squares: Real = np.maximum(sums[:, -1], 1) * self.units[-1]
        return squares

    def noise(self, sums: Whole) -> Real:
        """What a split of these rows at random would gain on average. It is never 0."""
        _, hessian = derivatives(sums, self.units, self.n_scores)
        noise: Real = self.squares(sums) / hessian.sum(axis=1)
        return noise


def derivatives(sums: Whole, units: Real, n_scores: int) -> tuple[Real, Real]:
    """The gradients and the hessians, which are never 0."""
    hessians = slice(1 + n_scores, -1) if len(units) > 2 + n_scores else slice(0, 1)
    gradients = slice(1, 1 + n_scores)
    return sums[:, gradients] * units[gradients], np.maximum(sums[:, hessians], 1) * units[hessians]
