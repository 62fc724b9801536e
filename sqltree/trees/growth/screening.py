"""Ceasing to count the columns that every row, at several levels, has shown to be idle.

Most columns of a wide table never come near winning, and nor does an identifier. Deep in the tree
they are most of the work, and can win only by luck.
"""

import math
from collections.abc import Collection, Sequence

from sqltree.model.limits import MANY_CATEGORIES
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.nodes import GrowingNode

FEWEST_LEVELS = 3
SPARED_COLUMNS = 32  # the best of the idle ones go on, unless they have many values
MASKING_SHARE = 0.1  # while a level removes this much of the error, it can hide a weak column


class Screen:
    def __init__(self, criterion: Criterion, root: GrowingNode, needed: Collection[int]) -> None:
        problem = self.problem = criterion.problem
        self.tree, self.needed = root.tree, needed
        has_classes = problem.target.task == "classification"
        self._error = criterion.impurity(root) if has_classes else problem.squared_error
        self._best_gains = [0.0] * len(problem.features)
        self._levels = 0
        self.skipped: frozenset[int] = frozenset()
        self.depth: int | None = None  # from which they are skipped

    def after(self, level: Sequence[GrowingNode]) -> frozenset[int]:
        """The features to skip below these nodes, which have been scored and split."""
        nodes = [node for node in level if node.tree == self.tree]
        if self.depth is not None or not nodes:
            return self.skipped
        for candidate in (each for node in nodes for each in node.candidates):
            feature = candidate.feature
            self._best_gains[feature] = max(self._best_gains[feature], candidate.gain)
        removed = sum(node.gain for node in nodes)
        self._error -= removed
        # A forced split may leave the strongest column unused, and so all that it masks.
        self._levels += not any(node.forced for node in nodes)
        if self._levels >= FEWEST_LEVELS and removed < MASKING_SHARE * self._error:
            self.depth, self.skipped = nodes[0].depth + 1, self._idle()
        return self.skipped

    def _idle(self) -> frozenset[int]:
        weight, gains = self.problem.totals.weight, self._best_gains
        by_chance = 2 * math.log(weight) * self._error / weight
        idle = [f for f, gain in enumerate(gains) if gain < by_chance and f not in self.needed]
        many = set(self.problem.with_more_values(MANY_CATEGORIES))
        # Rounded, so that the last bits of a parallel sum cannot change the order.
        ranked = sorted(set(idle) - many, key=lambda f: (-round(gains[f] / by_chance, 6), f))
        skipped = many.intersection(idle).union(ranked[SPARED_COLUMNS:])
        return frozenset(skipped if len(skipped) < len(gains) else ())

    def in_words(self) -> list[str]:
        if not self.skipped:
            return []
        return [
            f"From depth {self.depth}, {len(self.skipped):,} of the columns were no longer tried: "
            "above it they had gained no more than chance would."
        ]
