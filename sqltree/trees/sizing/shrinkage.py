"""Estimates that a handful of rows cannot carry away.

A node's estimate is the mean of its own rows and of `shrinkage` imaginary ones that hold its
parent's estimate. With a shrinkage of 10, a node of 5 rows that are all "bad", under a parent
estimated at 4%, gets (5 × 100% + 10 × 4%) / 15 = 36%.

For classes there are two more terms. A twentieth of a row with the root's rates keeps every class
possible. And strong evidence counts for more: at a chi-square of 300 against the parent, half of
the imaginary rows are dropped, and at 900, nine tenths.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sqltree.prepare.target import Target, add_up
from sqltree.trees.nodes import GrowingNode

Floats = NDArray[np.float64]

ROOT_ROWS = 0.05  # imaginary rows with the root's rates, so that no class is ever ruled out
DECISIVE = 300.0  # the evidence, as a chi-square, at which a node's rows count double


def shrinkage_in_words(shrinkage: float) -> str:
    return (
        f"Each node's estimate is pulled towards its parent's, as if by {shrinkage:,g} more "
        f"row{'s' * (shrinkage != 1)} (shrinkage)."
    )


def own_means(nodes: Sequence[GrowingNode]) -> tuple[Floats, Floats]:
    """(node, 1) weights, and (node, sum) means."""
    weights = np.array([node.weight for node in nodes])[:, None]
    return weights, np.array([node.sums for node in nodes]) / np.maximum(weights, 1e-300)


def shrunk(
    target: Target,
    weights: Floats,
    means: Floats,
    parents: Floats,
    roots: Floats,
    shrinkages: Floats,
    gains: Floats,
) -> Floats:
    """(shrinkage, node, sum) estimates, from those of the nodes' parents.

    `gains` are those of the parents' splits, after any charge for luck.
    """
    prior = shrinkages[:, None, None]
    if target.task == "regression":
        blend: Floats = weights * means + prior * parents
        return blend / np.maximum(weights + prior, 1e-300)
    # Many rows that are nearly all of an unexpected class need no help, even in a noisy table.
    distance = np.square(means - parents).sum(axis=2, keepdims=True)
    spread = 1 - np.square(means).sum(axis=1, keepdims=True) + distance / (weights + 1)
    spread = np.maximum(spread, 1 - np.square(parents).sum(axis=2, keepdims=True))
    evidence = np.clip(gains, 0, weights * distance) / np.maximum(spread, 1e-12)
    floor = np.minimum(prior, ROOT_ROWS)
    prior = np.maximum(prior / (1 + np.square(evidence / DECISIVE)), floor)
    total = weights * means + prior * parents + floor * roots
    estimates: Floats = total / np.maximum(weights + prior + floor, 1e-300)
    return estimates


def _start(root: GrowingNode) -> list[float]:
    totals = add_up([root.totals, root.prior]) if root.prior else root.totals
    return totals.means() if totals.weight else list(totals.sums)


class Estimates:
    """A walk down some trees, a level at a time, under several shrinkages at once."""

    def __init__(self, target: Target, roots: Sequence[GrowingNode], shrinkages: Floats) -> None:
        self.target, self.shrinkages = target, shrinkages
        self.level = list(roots)
        self.roots = np.array([_start(root) for root in roots])  # the estimate at each node's root
        self.values = np.broadcast_to(self.roots, (len(shrinkages), *self.roots.shape))
        self.parents = np.zeros(0, np.intp)  # each node's parent's place in the level before
        self.moves = np.zeros_like(self.values)  # from the parent's estimate

    def descend(self) -> bool:
        """Go on to the level's children, if it has any."""
        children = [child for node in self.level for child in node.children]
        if not children:
            return False
        sizes = [len(node.children) for node in self.level]
        self.parents = np.repeat(np.arange(len(sizes)), sizes)
        gains = np.array([node.gain for node in self.level])[self.parents, None]
        above, self.roots = self.values[:, self.parents], self.roots[self.parents]
        weights, means = own_means(children)
        means = np.where(weights > 0, means, self.roots)
        self.values = shrunk(self.target, weights, means, above, self.roots, self.shrinkages, gains)
        self.level, self.moves = children, self.values - above
        return True


def shrink(target: Target, roots: Sequence[GrowingNode], shrinkage: float) -> None:
    """Give every node its estimate, and note what is then left of each split."""
    walk = Estimates(target, roots, np.array([shrinkage]))
    above = walk.level
    for root in roots:
        root.estimate = _start(root) if root.prior else ()
    while shrinkage and walk.descend():
        [values], [moves] = walk.values, walk.moves
        weights, means = own_means(walk.level)
        kept, whole = (
            np.bincount(walk.parents, (weights * np.square(x)).sum(axis=1), len(above))
            for x in (moves, means - values + moves)
        )
        shares = np.minimum(kept / np.maximum(whole, 1e-300), 1)
        for node, share in zip(above, shares.tolist(), strict=True):
            node.unshrunk = share
        for node, estimate in zip(walk.level, values.tolist(), strict=True):
            node.estimate = estimate
        above = walk.level
