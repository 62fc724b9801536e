"""Keeping a tree within a number of leaves."""

import heapq
import math
from collections.abc import Callable, Sequence
from itertools import count

from sqltree.trees.nodes import GrowingNode, Split

OVERDRAFT = 1.15  # cutting back walks the whole tree, so it waits until there is this much to cut


class Budget:
    """Holds growing trees near `max_leaves` each, so that no level is much wider than that."""

    def __init__(
        self, roots: Sequence[GrowingNode], max_leaves: int | None, least_gain: float
    ) -> None:
        self.roots, self.max_leaves = roots, max_leaves or math.inf
        self.reason = f"other splits gained more, within max_leaves = {self.max_leaves:,}"
        self._leaves = {root.tree: 1 for root in roots}
        self._least_gain = least_gain
        self._weakest: dict[int, float] = {}  # the least gain in each tree that is full

    def refuses(self, node: GrowingNode, gain: float) -> bool:
        """Whether a split of this gain is sure to be cut back or, in a half-full tree, likely."""
        is_half_full = 2 * self._leaves[node.tree] > self.max_leaves
        return gain < self._weakest.get(node.tree, self._least_gain if is_half_full else -math.inf)

    def spend(self, splits: Sequence[Split]) -> list[Split]:
        """Count a level's splits in, and return those that remain."""
        for split in splits:
            self._leaves[split.node.tree] += len(split.children) - 1
        over = [r for r in self.roots if self._leaves[r.tree] > OVERDRAFT * self.max_leaves]
        removed = {node for root in over for node in self._cut_back(root)}
        return [split for split in splits if split.node not in removed]

    def settle(self) -> None:
        for root in self.roots if self.max_leaves < math.inf else ():
            if root.n_leaves() > self.max_leaves:
                self._cut_back(root)

    def _cut_back(self, root: GrowingNode) -> set[GrowingNode]:
        """Keep a tree's best splits. Returns those that are gone."""
        before = {node for node in root.descend() if node.children}
        kept = keep_best_splits(root, self.max_leaves, lambda node: self.reason, math.inf)
        self._leaves[root.tree] = 1 + sum(len(node.children) - 1 for node in kept)
        if self._leaves[root.tree] == self.max_leaves:
            self._weakest[root.tree] = min(node.gain for node in kept) * (1 - 1e-6)
        return before.difference(kept)


def keep_best_splits(
    root: GrowingNode, max_leaves: float, reason: Callable[[GrowingNode], str], deepest: float
) -> list[GrowingNode]:
    """From the root down, the next split kept is always the one of greatest gain whose branches
    fit. Forced splits go before all others. This is the tree that best-first growth would give."""
    leaves, order, kept = 1, count(), []
    waiting = [(False, 0.0, next(order), root)] if root.children else []
    while waiting:
        *_, node = heapq.heappop(waiting)
        if node.depth >= deepest or leaves + len(node.children) - 1 > max_leaves:
            node.make_leaf(reason(node))
            continue
        leaves += len(node.children) - 1
        kept.append(node)
        for child in node.children:
            if child.children:
                # Rounded, so that the last bits of a parallel sum cannot break a tie.
                digits, exponent = math.frexp(child.gain)
                gain = math.ldexp(round(digits * 2**24), exponent - 24)
                heapq.heappush(waiting, (not child.forced, -gain, next(order), child))
    return kept
