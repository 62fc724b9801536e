"""A logistic fit on the chosen terms, by Newton's method: iteratively reweighted least squares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sqltree.mars.basis import Basis
from sqltree.mars.design import Array
from sqltree.mars.sums import Factors, logistic_steps, term
from sqltree.model.splines import MOST_LOG_ODDS
from sqltree.sqlkit.build import product, ref

# Each term's effect on the log-odds has a Cauchy prior of this scale (Gelman, Jakulin, Pittau and
# Su, 2008). It tempers an effect that rests on a handful of rows, and barely touches any other.
PRIOR_SCALE = 2.5
CONVERGED = 1e-9  # of the loss, which is all that one more step would gain
MOST_PASSES = 60
RIDGE_ROUNDS = 10


class Logistic(NamedTuple):
    coefficients: Array
    log_loss: float
    converged: bool = True


def fit_logistic(basis: Basis, kept: Sequence[int]) -> Logistic:
    """Steps are taken along orthonormal directions, so the terms' scales do not matter."""
    terms, r = [basis.terms[k] for k in kept], basis.solve(kept)[2]
    directions = np.linalg.inv(r)
    least = math.exp(-MOST_LOG_ODDS)
    rate = min(max(float(basis.target[0] / basis.r[0, 0]), least), 1 - least)
    log_odds = math.log(rate / (1 - rate))
    if len(kept) == 1:
        return Logistic(np.array([log_odds]), -math.log1p(-rate) - rate * log_odds)

    effects = _sizes(basis, terms, r)[:, None] * directions / PRIOR_SCALE
    best, best_cost, best_loss = r[:, 0] * log_odds, math.inf, math.inf
    step, converged = np.zeros(len(kept)), False
    for number in range(1, MOST_PASSES + 1):
        trial = best + step
        loss, slope, curvature = _measure(basis, terms, directions @ trial, number)
        basis.design.engine.log.progress += (1 - basis.design.engine.log.progress) / 4
        cost = loss + float(np.log1p((effects @ trial) ** 2).sum())
        if cost > best_cost * (1 + CONVERGED):
            step /= 2
            continue
        best, best_cost, best_loss = trial, cost, loss
        curvature = directions.T @ curvature @ directions
        step = _step(best, slope @ directions, curvature, effects)
        if converged := bool(step @ curvature @ step <= CONVERGED * cost):
            break
    return Logistic(directions @ best, best_loss / basis.weight, converged)


def _sizes(basis: Basis, terms: Sequence[Factors], r: Array) -> Array:
    """Each term's size in the rows where it matters: 1 for a category. The intercept is free."""
    squares = (r * r).sum(axis=0)[1:]
    units = [1 / math.sqrt(each / basis.weight) for each in squares]  # lest a power overflow
    step = {f"sqltree_unit_{k}": product([unit, ref(*term(k))]) for k, unit in enumerate(units, 1)}
    powers = [(label,) * 4 for label in step]
    fourths = basis.design.totals(terms, powers, "Measure each term's size", [step])
    return np.append(0.0, np.sqrt(fourths / basis.weight) / units)


def _step(start: Array, slope: Array, curvature: Array, effects: Array) -> Array:
    """The best step if the loss were quadratic. Near a point, the prior acts as a ridge."""
    step: Array = np.zeros(len(start))
    for _ in range(RIDGE_ROUNDS):
        ridge = effects.T * (2 / (1 + (effects @ (start + step)) ** 2)) @ effects
        step = np.linalg.lstsq(curvature + ridge, slope - ridge @ start, rcond=None)[0].astype(
            float
        )
    return step


def _measure(
    basis: Basis, terms: Sequence[Factors], coefficients: Array, number: int
) -> tuple[float, Array, Array]:
    """The loss, its downhill slope and its curvature."""
    others = [("sqltree_loss",), *(("sqltree_error", *term(k)) for k in range(len(terms)))]
    steps, purpose = logistic_steps(coefficients.tolist()), f"Logistic fit, pass {number}"
    sums, curvature = basis.design.cross_products(terms, "sqltree_variance", others, purpose, steps)
    return float(sums[0]), sums[1:], curvature
