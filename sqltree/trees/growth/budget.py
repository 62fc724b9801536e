"""Keeping a tree within a number of leaves."""

import heapq
from collections.abc import Callable
from itertools import count

from sqltree.trees.nodes import GrowingNode


def keep_best_splits(
    root: GrowingNode, max_leaves: float, reason: Callable[[GrowingNode], str], deepest: float
) -> None:
    """From the root down, the next split kept is always the one of greatest gain whose branches
    fit. Forced splits go before all others. This is the tree that best-first growth would give."""
    leaves, order = 1, count()
    waiting = [(False, 0.0, next(order), root)] if root.children else []
    while waiting:
        *_, node = heapq.heappop(waiting)
        if node.depth >= deepest or leaves + len(node.children) - 1 > max_leaves:
            node.make_leaf(reason(node))
            continue
        leaves += len(node.children) - 1
        for child in node.children:
            if child.children:
                # Rounded, so that the last bits of a parallel sum cannot break a tie.
                gain = float(f"{child.gain:.7e}")
                heapq.heappush(waiting, (not child.forced, -gain, next(order), child))
