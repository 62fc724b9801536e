"""Kass's merging of a column's values, for every node and column of a level at once.

A *table* is one column at one node: the class weights of each value there. Tables of like size are
stacked in one array, and each step merges one pair in every table that still has a pair to merge.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.trees.criteria.chi_square import Floats, Ints, gini_fall, log_tail, pearson_of_pairs

Flags = NDArray[np.bool_]

_STACK_CELLS = 2_000_000  # bounds the memory that one stack's pairs take
_FARTHEST = 1e38  # still finite in single precision


class Tables(NamedTuple):
    """The values of all tables, table after table. Ordered values ascend, with missing last."""

    amounts: Floats  # (value, class)
    sizes: Ints  # each table's number of values
    ordered: Flags  # whether only neighbours may merge
    floating: Flags  # whether an ordered table's last value is missing, and may join any group

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def owners(self) -> Ints:
        """Each value's table."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


@dataclass(frozen=True)
class Merging:
    """When two groups merge."""

    alpha: float  # if their p-value is above this
    share: float  # if that loses under this share of the unmerged table's fall in Gini impurity
    min_leaf: float  # if one is lighter than this, and no pair merges for another reason
    most_values: int  # a table of more is first thinned to this many


def merge(tables: Tables, rule: Merging) -> tuple[Ints, list[tuple[Ints, Floats]]]:
    """Each value's group; and stacks of some tables' numbers and (table, group, class) weights."""
    thinned, places = _thin(tables, rule.most_values)
    groups, starts, stacks = np.zeros(len(thinned.amounts), np.int64), thinned.starts, []
    for members in _like_sized(thinned):
        sizes = thinned.sizes[members, None]
        slots = np.arange(sizes.max())
        present = slots < sizes
        values = (starts[members, None] + slots)[present]
        amounts = np.zeros((*present.shape, tables.amounts.shape[1]))
        amounts[present] = thinned.amounts[values]
        floats = tables.floating[members, None] & (slots == sizes - 1)
        # A nominal value may join any other, just as a floating one may.
        stack = _Stack(amounts, present.copy(), floats | ~tables.ordered[members, None], rule)
        groups[values] = stack.merge()[present]
        stacks.append((members, amounts))
    return groups[places], stacks


def _like_sized(tables: Tables) -> Iterator[Ints]:
    bands = np.ceil(1.5 * np.log2(tables.sizes))
    for band in np.unique(bands[tables.sizes > 1]):
        members = np.flatnonzero(bands == band)
        cells = len(members) * int(tables.sizes[members].max()) ** 2 * tables.amounts.shape[1]
        yield from np.array_split(members, min(math.ceil(cells / _STACK_CELLS), len(members)))


def _tied(scores: Floats) -> NDArray[np.float32]:
    """Rounded, so that sums that differ only by the order of their terms are equal."""
    return np.minimum(scores, _FARTHEST).round(10).astype(np.float32)


class _Stack:
    """Tables side by side. A group lives in the slot of its first value."""

    def __init__(self, amounts: Floats, alive: Flags, free: Flags, rule: Merging) -> None:
        self.amounts, self.alive, self.free, self.rule = amounts, alive, free, rule
        self.weights = amounts.sum(axis=2)
        self.negligible = rule.share * gini_fall(amounts)
        n_tables, self.width = alive.shape
        self.slots = np.arange(self.width)
        # How surely slots i < j differ; infinite if they may not merge.
        self.distance = np.full((n_tables, self.width, self.width), np.inf, np.float32)
        first, second = np.triu_indices(self.width, 1)
        table, pair = np.nonzero(alive[:, second] & (free[:, second] | (second == first + 1)))
        self._measure(table, first[pair], second[pair])

    def merge(self) -> Ints:
        """Merge in place, and give each slot's group."""
        groups = np.tile(self.slots, (len(self.alive), 1))
        table = np.arange(len(self.alive))
        while len(table):
            table, first, second = self._next_pairs(table)
            self._join(table, first, second)
            groups[table] = np.where(
                groups[table] == second[:, None], first[:, None], groups[table]
            )
        return groups

    def _test(self, table: Ints, first: Ints, second: Ints) -> tuple[Floats, Ints]:
        cells = self.amounts.reshape(-1, self.amounts.shape[2])
        a, b = (cells.take(table * self.width + slot, axis=0) for slot in (first, second))
        two_classes = cells.shape[1] == 2
        dof = np.ones(len(a), np.int64) if two_classes else np.count_nonzero(a + b, axis=1) - 1
        return pearson_of_pairs(a, b), dof

    def _measure(self, table: Ints, first: Ints, second: Ints) -> None:
        chi_square, dof = self._test(table, first, second)
        # With two classes every pair has one degree of freedom, so chi-square ranks them as p does.
        distance = chi_square if self.amounts.shape[2] == 2 else -log_tail(chi_square, dof)
        self.distance[table, first, second] = _tied(distance)

    def _nearest(self, distance: NDArray[np.float32]) -> tuple[Ints, Ints]:
        return np.divmod(distance.reshape(-1, self.width**2).argmin(axis=1), self.width)

    def _next_pairs(self, table: Ints) -> tuple[Ints, Ints, Ints]:
        """The tables that go on, and the pair that each merges."""
        table = table[self.alive[table].sum(axis=1) > 1]
        alive, distance = self.alive[table], self.distance[table]
        first, second = self._nearest(distance)
        alike = log_tail(*self._test(table, first, second)) > math.log(self.rule.alpha)
        pairs = self.amounts[table[:, None], np.column_stack([first, second])]
        alike |= _tied(gini_fall(pairs)) < _tied(self.negligible[table])
        alike &= alive.sum(axis=1) > 2  # whether the last two differ is for the split's test to say
        light = alive & (self.weights[table] < self.rule.min_leaf)
        forced = ~alike & light.any(axis=1)
        with_light = light[forced, :, None] | light[forced, None, :]
        first[forced], second[forced] = self._nearest(
            np.where(with_light, distance[forced], np.inf)
        )
        going = alike | forced
        return table[going], first[going], second[going]

    def _join(self, table: Ints, first: Ints, second: Ints) -> None:
        for sums in (self.amounts, self.weights):
            sums[table, first] += sums[table, second]
            sums[table, second] = 0
        self.alive[table, second] = False
        self.distance[table, second, :] = self.distance[table, :, second] = np.inf
        alive = self.alive[table]
        places = alive.cumsum(axis=1)
        apart = np.abs(places - np.take_along_axis(places, first[:, None], axis=1))
        row, other = np.nonzero(alive & (apart > 0) & (self.free[table] | (apart == 1)))
        self._measure(table[row], np.minimum(first[row], other), np.maximum(first[row], other))


def _thin(tables: Tables, most: int) -> tuple[Tables, Ints]:
    """Tables of at most so many values, and each old value's place among the new.

    Comparing all pairs of 1,000 values is too slow. So nominal values are put in order of their
    class shares, and each round merges many of the most alike neighbours at once.
    """
    places = np.arange(len(tables.amounts))
    crowded = tables.sizes > most
    if not crowded.any():
        return tables, places
    owners = tables.owners
    values = np.flatnonzero(crowded[owners])
    part = Tables(
        tables.amounts[values],
        tables.sizes[crowded],
        tables.ordered[crowded],
        tables.floating[crowded],
    )
    order = _by_shares(part)
    part = part._replace(amounts=part.amounts[order])
    part_places = np.argsort(order)
    for parity in count():
        if part.sizes.max() <= most:
            break
        part, moved = _merge_neighbours(part, most, parity % 2)
        part_places = moved[part_places]

    sizes = np.minimum(tables.sizes, most)
    kept = np.repeat(~crowded, sizes)
    amounts = np.empty((len(kept), tables.amounts.shape[1]))
    amounts[kept], amounts[~kept] = tables.amounts[~crowded[owners]], part.amounts
    places[~crowded[owners]] = np.flatnonzero(kept)
    places[values] = np.flatnonzero(~kept)[part_places]
    return tables._replace(amounts=amounts, sizes=sizes), places


def _by_shares(tables: Tables) -> Ints:
    """An order of the values: nominal ones by the class that they lean to, then by how far."""
    owners, totals = tables.owners, np.add.reduceat(tables.amounts, tables.starts)
    shares = tables.amounts / tables.amounts.sum(axis=1, keepdims=True)
    excess = (shares - (totals / totals.sum(axis=1, keepdims=True))[owners]).round(9)
    leaning, how_far = excess.argmax(axis=1), excess.max(axis=1)
    key = np.where(leaning > 0, 2 * leaning + how_far, -how_far)
    return np.lexsort((np.where(tables.ordered[owners], 0, key), owners))


def _merge_neighbours(tables: Tables, most: int, parity: int) -> tuple[Tables, Ints]:
    """Pair off each table's values from its first or second, and merge the most alike pairs."""
    owners, amounts = tables.owners, tables.amounts
    place = np.arange(len(owners)) - tables.starts[owners]
    paired = np.where(tables.sizes > most, tables.sizes - tables.floating, 0)
    left = np.flatnonzero((place & 1 == parity) & (place + 1 < paired[owners]))
    distance = _tied(pearson_of_pairs(amounts[left], amounts[left + 1]))
    # A float's bits sort as it does, so one key sorts by table and then by distance.
    left = left[np.argsort(owners[left] << 32 | distance.view(np.int32), kind="stable")]
    owner = owners[left]
    pairs = np.bincount(owner, minlength=len(paired))
    merges = np.clip(tables.sizes - most, 0, (pairs + 1) // 2)
    rank = np.arange(len(left)) - (np.cumsum(pairs) - pairs)[owner]
    begins = np.ones(len(owners), bool)
    begins[left[rank < merges[owner]] + 1] = False
    merged = np.add.reduceat(amounts, np.flatnonzero(begins))
    return tables._replace(amounts=merged, sizes=tables.sizes - merges), np.cumsum(begins) - 1
