"""Pearson's test on many tables at once, with p-values in logarithms so that none underflows."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_ERFC_UNDERFLOWS = 700.0  # near this square of its argument
_TINY = 1e-300  # stands in for a zero divisor whose dividend is zero too


def _excesses(tables: Floats) -> Floats:
    """For tables of (…, group, class) weights: each class's Σ (observed - expected)² / group."""
    groups = tables.sum(axis=-1, keepdims=True)
    shares = tables.sum(axis=-2, keepdims=True) / groups.sum(axis=-2, keepdims=True)
    squares = (tables - groups * shares) ** 2 / np.maximum(groups, _TINY)
    excesses: Floats = squares.sum(axis=-2)
    return excesses


def gini_fall(tables: Floats) -> Floats:
    """What parting each table's rows into its groups takes off Gini impurity, times the weight."""
    fall: Floats = _excesses(tables).sum(axis=-1)
    return fall


def pearson(tables: Floats) -> tuple[Floats, Ints]:
    """Each table's chi-square and degrees of freedom. Empty groups and classes do not count."""
    classes = tables.sum(axis=-2)
    per_class = _excesses(tables) / np.maximum(classes, _TINY)
    n_groups = np.count_nonzero(tables.any(axis=-1), axis=-1)
    dof = (n_groups - 1) * (np.count_nonzero(classes, axis=-1) - 1)
    return per_class.sum(axis=-1) * classes.sum(axis=-1), dof


def pearson_of_pairs(first: Floats, second: Floats) -> Floats:
    """The chi-square of two-group tables, given as (table, class) weights. A quicker form."""
    ones = np.ones(first.shape[1])  # a product sums a short axis far faster than sum() does
    a, b = first @ ones, second @ ones
    apart = first / a[:, None] - second / b[:, None]
    chi_square: Floats = (apart * apart / np.maximum(first + second, _TINY)) @ ones * a * b
    return chi_square


def log_tail(chi_square: Floats, dof: Ints) -> Floats:
    """ln P(X ≥ chi_square). With whole degrees of freedom the tail is a finite sum."""
    x = np.maximum(chi_square / 2, _TINY)
    odd, terms, log_x = dof % 2 == 1, dof // 2, np.log(x)
    total = np.full(len(x), -np.inf)
    total[odd] = _log_erfc_of_root(x[odd])
    power = odd / 2
    term = power * log_x - x - odd * math.lgamma(1.5)
    for index in range(terms.max(initial=0)):
        np.logaddexp(total, term, out=total, where=index < terms)
        power += 1
        term += log_x - np.log(power)
    return np.where(dof > 0, np.minimum(total, 0), 0.0)


def _log_erfc_of_root(x: Floats) -> Floats:
    roots = np.sqrt(np.minimum(x, _ERFC_UNDERFLOWS))
    near = np.log(np.fromiter(map(math.erfc, roots.tolist()), float, len(x)))
    big = np.maximum(x, _ERFC_UNDERFLOWS)
    step = 1 / (2 * big)
    series: Floats = np.log1p(-step * (1 - 3 * step * (1 - 5 * step)))
    return np.where(x < _ERFC_UNDERFLOWS, near, series - big - np.log(math.pi * big) / 2)


@cache
def log_bonferroni(values: int, groups: int, ordered: bool, floating: bool) -> float:
    """ln of Kass's multiplier: the number of ways to merge the values into two or more groups.

    `floating` says that one of an ordered column's values, the missing one, may join any group.
    """
    if not ordered:
        onto = sum((-1) ** i * math.comb(groups, i) * (groups - i) ** values for i in range(groups))
        return math.log(onto // math.factorial(groups))
    if floating:
        alone, joined = math.comb(values - 2, groups - 2), math.comb(values - 2, groups - 1)
        return math.log(alone + groups * joined)
    return math.log(math.comb(values - 1, groups - 1))
