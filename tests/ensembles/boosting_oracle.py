"""Gradient boosting by brute force: every split of every node is tried on the rows themselves."""

from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax

POWER, QUANTILE = 1.3, 0.8
POWERS = {"poisson": 1.0, "tweedie": POWER, "gamma": 2.0}
LONGEST_STEPS = {"log": 5, **dict.fromkeys(POWERS, 2)}
QUANTILES = {"absolute": 0.5, "quantile": QUANTILE}


def predictions(loss, scores, exposure):
    if loss == "log":
        return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    return np.exp(scores) * exposure if loss in POWERS else scores


def derivatives(loss, y, p):
    """The gradient by the score, and the expected hessian."""
    if loss == "log":
        return p - y, p * (1 - p)
    if loss in POWERS:
        return (p - y) * p ** (1 - POWERS[loss]), p ** (2 - POWERS[loss])
    if loss in QUANTILES:
        return (p > y) * (1 - QUANTILES[loss]) - (p < y) * QUANTILES[loss], np.ones_like(p)
    return p - y, np.ones_like(p)


def quantile(values, weights, share):
    return np.quantile(values.ravel(), share, weights=weights.ravel(), method="inverted_cdf")


def start(loss, y, w, exposure):
    if loss in QUANTILES:
        return quantile(y, w, QUANTILES[loss])
    if loss in POWERS:  # where the gradients cancel

        def imbalance(score):
            return (w * derivatives(loss, y, np.exp(score) * exposure)[0]).sum() ** 2

        return minimize_scalar(imbalance, bracket=(0, 1), tol=1e-12).x
    mean = (w * y).sum(axis=0) / w.sum()
    if loss == "log":
        return np.log(mean / (1 - mean)) if len(mean) == 1 else np.log(mean)
    return mean


def candidates(column):
    """Each way to part the rows by this column, as the rows on one side."""
    if column.dtype.kind == "f":
        for value in column.dropna().unique():
            yield (column <= value).to_numpy()
            yield ~(column > value).to_numpy()
    else:
        named = column.fillna("missing")
        values = sorted(named.unique())
        for size in range(1, len(values) // 2 + 1):
            yield from (named.isin(some).to_numpy() for some in combinations(values, size))


def newton(loss, g, h):
    """A leaf's step, and twice the fall in the loss that it foresees."""
    g, h, longest = g.sum(axis=0), h.sum(axis=0), LONGEST_STEPS.get(loss, np.inf)
    step = np.clip(-g / h, -longest, longest)
    return step, -(2 * g * step + h * step**2).sum()


def leaves(loss, splits, rows, g, h, w, depth, min_leaf):
    def fall(part):
        return newton(loss, g[part], h[part])[1]

    pairs = [(rows & side, rows & ~side) for side in splits] if depth else []
    pairs = [pair for pair in pairs if min(w[part].sum() for part in pair) >= min_leaf]
    best = max(pairs, key=lambda pair: sum(map(fall, pair)), default=None)
    if best is None or sum(map(fall, best)) < fall(rows) + 1e-9:
        return [rows]
    return [
        leaf for part in best for leaf in leaves(loss, splits, part, g, h, w, depth - 1, min_leaf)
    ]


def boost(loss, features, y, w, exposure, *, rounds, rate, depth, min_leaf):
    """The training rows' predictions. `y` has a column for each score, as has the result."""
    w, exposure = w[:, None], exposure[:, None]
    splits = [side for name in features for side in candidates(features[name])]
    scores = np.zeros(y.shape) + start(loss, y, w, exposure)
    for _ in range(rounds):
        g, h = (w * each for each in derivatives(loss, y, predictions(loss, scores, exposure)))
        for rows in leaves(loss, splits, np.ones(len(y), bool), g, h, w, depth, min_leaf):
            if loss in QUANTILES:
                step = quantile((y - scores)[rows], w[rows], QUANTILES[loss])
            else:
                step = newton(loss, g[rows], h[rows])[0]
            scores[rows] += rate * step
    return predictions(loss, scores, exposure)
