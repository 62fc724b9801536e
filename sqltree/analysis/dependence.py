"""Trees' partial dependence on single columns, by Friedman's recursion.

At a split on the column, its value picks the branch. At any other, the branches count by their
training weight. So a tree's answer is its mean, plus the change of mean at each split on the column
that the value passes. That lets one pass over the nodes serve every column and value.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from sqltree.model.columns import NUMBERS, Column, Kind, in_order, interval_seconds
from sqltree.model.tree import Cuts, Groups, Tree
from sqltree.sqlkit.predicates import Range

MOST_STEPS = 255


class Grid(Protocol):
    """The values at which a column is tried. A set of them is a bit mask."""

    size: int

    def branches(self, split: Any, count: int) -> list[int]:
        """The values that take each of a split's branches."""


def evenly(count: int, most: int) -> list[int]:
    """At most so many indices, from the first to the last."""
    return sorted({round(k * (count - 1) / max(most - 1, 1)) for k in range(most) if count})


class Steps:
    """The ranges between an ordered column's cuts. Of very many, an even choice."""

    def __init__(self, of: Column, splits: Sequence[Cuts]) -> None:
        self.kind = of.kind
        cuts = {(cut, split.inclusive) for split in splits for cut in split.cuts}
        self.cuts = sorted(cuts, key=lambda cut: (_order(cut[0], of.kind), cut[1]))
        self.kept = evenly(len(cuts) + 1, MOST_STEPS)
        self.size = len(self.kept)
        self.below = {cut: (1 << bisect_right(self.kept, k)) - 1 for k, cut in enumerate(self.cuts)}

    def branches(self, split: Cuts, count: int) -> list[int]:
        ends = [0, *(self.below[cut, split.inclusive] for cut in split.cuts), (1 << self.size) - 1]
        masks = [high ^ low for low, high in pairwise(ends)]
        return masks if len(masks) == count else [*masks, 0]

    def ranges(self) -> list[Range]:
        ends = [None, *(cut for cut, _ in self.cuts), None]
        inclusive = any(inclusive for _, inclusive in self.cuts)
        return [Range(ends[k], ends[k + 1], inclusive) for k in self.kept]

    def places(self) -> list[float]:
        """Where each range begins on a chart; by rank, if the cuts are not all finite numbers."""
        starts = [_place(cut, self.kind) for cut, _ in self.cuts]
        if not starts or not math.isfinite(starts[-1] - starts[0] + sum(starts)):
            return [float(k) for k in self.kept]
        margin = (starts[-1] - starts[0]) / 10 or abs(starts[0]) / 10 or 1
        return [starts[k - 1] if k else starts[0] - margin for k in self.kept]


class Levels:
    """A categorical column's values: those `known`, and any others that its splits name."""

    def __init__(self, of: Column, splits: Sequence[Groups], known: Sequence[str]) -> None:
        groups = {group for split in splits for group in split.groups}
        self.values = in_order(list(set(known).union(*groups)), of.kind)
        self.size = len(self.values)
        bits = {value: 1 << index for index, value in enumerate(self.values)}
        self.masks = {group: sum(map(bits.__getitem__, group)) for group in groups}

    def branches(self, split: Groups, count: int) -> list[int]:
        masks = [self.masks[group] for group in split.groups]
        masks[split.other] |= (1 << self.size) - 1 - sum(masks)
        return masks


def _order(cut: str, kind: Kind) -> Any:
    if kind in NUMBERS:
        return Decimal(cut)
    return _place(cut, kind) if kind is Kind.INTERVAL else cut


def _place(cut: str, kind: Kind) -> float:
    """A number, or a time in seconds."""
    if kind in NUMBERS:
        return float(cut)
    if kind in (Kind.INTERVAL, Kind.TIME):
        return float(interval_seconds(cut))
    try:
        return datetime.fromisoformat(cut).replace(tzinfo=UTC).timestamp()
    except ValueError:  # as for 'infinity'
        return math.nan


def dependence(trees: Sequence[Tree], grids: Mapping[int, Grid]) -> dict[int, np.ndarray]:
    """For each feature, the trees' sum at each of its grid's values, and last at a missing one."""
    start = np.zeros(len(trees[0].nodes[0].value))
    masks: dict[int, list[int]] = defaultdict(list)
    changes: dict[int, list[np.ndarray]] = defaultdict(list)
    for tree in trees:
        shares, turns = _descend(tree, grids)
        means = _means(tree, shares)
        start += means[0]
        for feature, found in turns.items():
            passing, reach, parent, child = map(list, zip(*found, strict=True))
            masks[feature] += passing
            changes[feature].append(np.array(reach)[:, None] * (means[child] - means[parent]))
    return {
        feature: start + _spread(masks[feature], changes[feature], grid.size + 1)
        for feature, grid in grids.items()
    }


def _descend(
    tree: Tree, grids: Mapping[int, Grid]
) -> tuple[list[float], dict[int, list[tuple[int, float, int, int]]]]:
    """Each node's share of the training weight, and the branches of splits on each feature.

    A branch is (the values that get there, the weight with which they do, parent, child).
    """
    nodes = tree.nodes
    shares = [1.0] * len(nodes)
    turns = defaultdict(list)
    # For each feature on the path: the values that pass, and the share that its splits let by.
    paths: dict[int, dict[int, tuple[int, float]]] = {0: {}}
    for number, node in enumerate(nodes):
        path, split = paths.pop(number), node.split
        if split is None:
            continue
        weight = sum([nodes[child].weight for child in node.children]) or 1
        for child in node.children:
            shares[child] = shares[number] * nodes[child].weight / weight
            paths[child] = path
        if (grid := grids.get(split.feature)) is None:
            continue
        arrived, let_by = path.get(split.feature, (-1, 1.0))
        reach = shares[number] / let_by if let_by else 0.0
        branches = grid.branches(split, len(node.children))
        if not split.shares:  # or else a missing value takes every branch, and changes no mean
            branches[split.missing] |= 1 << grid.size
        for child, mask in zip(node.children, branches, strict=True):
            passing = arrived & mask
            paths[child] = path | {split.feature: (passing, let_by * nodes[child].weight / weight)}
            turns[split.feature].append((passing, reach, number, child))
    return shares, turns


def _means(tree: Tree, shares: Sequence[float]) -> np.ndarray:
    """For each node, the mean of the values of the leaves below it."""
    nodes = tree.nodes
    ends = list(range(1, len(nodes) + 1))  # a subtree's nodes are consecutive
    for number in reversed(range(len(nodes))):
        if children := nodes[number].children:
            ends[number] = ends[children[-1]]
    values = np.array([node.value for node in nodes], dtype=float)
    centred, share = values - values[0], np.array(shares)[:, None]
    is_leaf = np.array([not node.children for node in nodes])[:, None]
    running = np.vstack([0 * values[0], np.cumsum(centred * share * is_leaf, axis=0)])
    np.divide(running[ends] - running[:-1], share, out=centred, where=~is_leaf & (share > 0))
    means: np.ndarray = values[0] + centred
    return means


def _spread(masks: Sequence[int], changes: Sequence[np.ndarray], size: int) -> np.ndarray:
    """For each bit, the sum of the changes whose mask has it."""
    if not masks:
        return np.zeros((size, 1))
    rows = {mask: row for row, mask in enumerate(dict.fromkeys(masks))}
    sums = np.zeros((len(rows), changes[0].shape[1]))
    np.add.at(sums, [rows[mask] for mask in masks], np.vstack(changes))
    packed = b"".join(mask.to_bytes(size // 8 + 1, "little") for mask in rows)
    table = np.frombuffer(packed, np.uint8).reshape(len(rows), -1)
    bits = np.unpackbits(table, axis=1, count=size, bitorder="little")
    totals: np.ndarray = np.einsum("mv,mk->vk", bits, sums)
    return totals
