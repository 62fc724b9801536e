"""A logistic fit on the chosen terms, by Newton's method: iteratively reweighted least squares."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from sqltree.mars.basis import Basis
from sqltree.mars.design import Array
from sqltree.mars.sums import Factors, logistic_steps, term
from sqltree.model.splines import MOST_LOG_ODDS

# The loss includes this times half the mean square of the log-odds. It is worth a hundredth of a
# row, but it keeps the coefficients finite when the terms separate the classes.
RIDGE = 0.01
CONVERGED = 1e-9  # of the loss, which is all that one more step would gain
MOST_PASSES = 60


class Logistic(NamedTuple):
    coefficients: Array
    log_loss: float
    converged: bool = True


def fit_logistic(basis: Basis, kept: Sequence[int]) -> Logistic:
    """Steps are taken along orthonormal directions, so the terms' scales do not matter."""
    terms, r = [basis.terms[k] for k in kept], basis.solve(kept)[2]
    directions, ridge = np.linalg.inv(r), RIDGE / basis.weight
    least = math.exp(-MOST_LOG_ODDS)
    rate = min(max(float(basis.target[0] / basis.r[0, 0]), least), 1 - least)
    log_odds = math.log(rate / (1 - rate))
    if len(kept) == 1:
        return Logistic(np.array([log_odds]), -math.log1p(-rate) - rate * log_odds)

    best, best_cost, best_loss = r[:, 0] * log_odds, math.inf, math.inf
    step, converged = np.zeros(len(kept)), False
    for number in range(1, MOST_PASSES + 1):
        trial = best + step
        loss, slope, curvature = _measure(basis, terms, directions @ trial, number)
        basis.design.engine.log.progress += (1 - basis.design.engine.log.progress) / 4
        cost = loss + ridge * float(trial @ trial) / 2
        if cost > best_cost * (1 + CONVERGED):
            step /= 2
            continue
        best, best_cost, best_loss = trial, cost, loss
        slope = slope @ directions - ridge * best
        curvature = directions.T @ curvature @ directions + ridge * np.eye(len(kept))
        step = np.linalg.solve(curvature, slope)
        if converged := bool(abs(slope @ step) <= CONVERGED * cost):
            break
    return Logistic(directions @ best, best_loss / basis.weight, converged)


def _measure(
    basis: Basis, terms: Sequence[Factors], coefficients: Array, number: int
) -> tuple[float, Array, Array]:
    """The loss, its downhill slope and its curvature."""
    size = len(terms)
    upper = np.triu_indices(size)
    products = [("sqltree_loss",), *(("sqltree_error", *term(k)) for k in range(size))]
    pairs = combinations_with_replacement(map(term, range(size)), 2)
    products += [("sqltree_variance", *first, *second) for first, second in pairs]
    steps = logistic_steps(coefficients.tolist())
    sums = basis.design.totals(terms, products, f"Logistic fit, pass {number}", steps)
    curvature = np.zeros((size, size))
    curvature[upper] = curvature.T[upper] = sums[size + 1 :]
    return float(sums[0]), sums[1 : size + 1], curvature
