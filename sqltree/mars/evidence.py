"""Dropping the terms that GCV keeps, but that chance or a few extreme rows could explain.

GCV takes every row to be equally noisy, and charges little for the search that found a term. So on
noise, skewed columns or heavy tails it keeps terms that do worse than a constant on new rows.
"""

import math
from collections.abc import Sequence

import numpy as np

from sqltree.mars.basis import Basis
from sqltree.mars.candidates import first_best
from sqltree.mars.design import Array
from sqltree.mars.sums import is_active, noise_steps

FRAGILE = 4  # a gain of under this many times its noise is within two standard errors of none
FEWEST_ROWS = 5  # for each factor of a term: a search can fit fewer exactly, whatever their noise
TRIES = 10  # about how many unrelated terms a column's knots amount to
CHANCE = 0.001  # that the best of all the terms tried, on pure noise, pays its price


def supported(basis: Basis, kept: Sequence[int], *, relative_weights: bool) -> list[int]:
    """Drop the weakest term until none is fragile, and together they gain more than luck could.

    A term's gain is the fall in squared error that is its alone. Its noise is the gain that it
    would have by chance, given the errors of the rows that it rests on.
    """
    kept = _on_enough_rows(basis, kept)
    if len(kept) == 1:
        return kept
    usual = basis.gcv(kept, basis.solve(kept)[1], penalty=0)
    noise = np.zeros((len(basis), len(basis)))
    noise[np.ix_(kept, kept)] = _noise(basis, kept, relative_weights)
    sets, strengths, surpluses = [], [], []
    while len(kept) > 1:
        coefficients, _, r = basis.solve(kept)
        inverse = np.linalg.inv(r)
        lengths = np.linalg.norm(inverse, axis=1)
        own = inverse @ inverse.T / lengths  # by column, each term's part outside the others' span
        noises = np.maximum(((noise[np.ix_(kept, kept)] @ own) * own).sum(axis=0), usual)
        gains = (coefficients / lengths) ** 2
        weakest = len(kept) - 1 - first_best(-(gains / noises)[:0:-1])
        sets.append(list(kept))
        strengths.append(gains[weakest] / noises[weakest])
        price = price_of_luck(basis, kept.pop(weakest))
        surpluses.append(gains[weakest] - price * noises[weakest])
    totals = np.cumsum(surpluses[::-1])[::-1]
    sound = zip(sets, strengths, totals, strict=True)
    return next((some for some, least, total in sound if least >= FRAGILE and total > 0), kept)


def _on_enough_rows(basis: Basis, kept: Sequence[int]) -> list[int]:
    terms = [basis.terms[k] for k in kept]
    step = {f"sqltree_active_{k}": is_active(k) for k in range(len(terms))}
    products = [(label,) for label in step]
    rows = basis.design.totals(terms, products, "Count the rows where each term is not 0", [step])
    fewest = np.minimum([FEWEST_ROWS * len(factors) for factors in terms], basis.weight / 5)
    return [k for k, enough in zip(kept, rows >= fewest, strict=True) if enough]


def price_of_luck(basis: Basis, term: int, chance: float = CHANCE) -> float:
    """The best of n tries on pure noise gains about 2 ln n times its noise."""
    tries = (TRIES * len(basis.design.features)) ** len(basis.terms[term])
    return 2 * math.log(tries / chance) + basis.freedom[term]


def _noise(basis: Basis, kept: Sequence[int], relative_weights: bool) -> Array:
    """The terms' cross-products, weighted by each row's squared error had it been left out."""
    coefficients, _, r = basis.solve(kept)
    steps = noise_steps(coefficients.tolist(), np.linalg.inv(r).T.tolist(), relative_weights)
    terms, purpose = [basis.terms[k] for k in kept], "Measure the noise in each term"
    return basis.design.cross_products(terms, "sqltree_noise", [], purpose, steps)[1]
