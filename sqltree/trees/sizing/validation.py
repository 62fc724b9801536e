"""Trying every size and shrinkage on held-out rows, as the trees grow.

Both need only each node's totals. So the held-out rows follow the trees down a level at a time, and
one pass serves the whole grid.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sqltree.trees.criteria.base import Criterion
from sqltree.trees.growth.recount import Recount
from sqltree.trees.nodes import GrowingNode
from sqltree.trees.sizing.shrinkage import Estimates, Floats, shrink

SHRINKAGES = 2.0 ** np.arange(-1, 15)
PRICES = np.array([0, *2.0 ** np.arange(-24, 32, 0.5), np.inf])  # in rows' worth of the variance
# A tree's lead over a constant is doubted by one standard error, and by two on so few rows.
FEW_ROWS = 400
# A smaller tree wins if it loses less than this share, and this many rows' worth for each leaf.
TOLERANCE, ROWS_PER_LEAF = 0.003, 1.0
PATIENCE = 3  # levels without improvement, after which growth stops
FEWEST_SPLITS = 24  # until then it goes on regardless, since splits may pay only together


class Choice(NamedTuple):
    price: float  # what each added branch must gain
    shrinkage: float
    loss: float  # on the held-out rows, as a share of a constant's


class Validation:
    def __init__(
        self,
        criterion: Criterion,
        held: Recount,
        roots: Sequence[GrowingNode],
        squares: float,
        *,
        shrinkage: float | None,
    ) -> None:
        """`roots` are the trees to test. Their held-out targets' squares add up to `squares`."""
        problem = criterion.problem
        self.criterion, self.held, self.roots = criterion, held, roots
        if shrinkage is not None:
            self.shrinkages = np.array([shrinkage])
        else:  # a rate is always shrunk, but a number can be exact
            exact = [0.0] if criterion.may_be_exact else []
            self.shrinkages = np.array([*exact, *SHRINKAGES])
        prices = np.unique(np.minimum(PRICES * (problem.variance or 1), criterion.highest_price))
        self.prices = prices if criterion.prunes else np.array([-np.inf])
        self.held_weight = sum(held.totals[root].weight for root in self.roots)
        # A rare class's rows are all the evidence that there is.
        has_classes = problem.target.task == "classification"
        self._evidence = self.held_weight * (min(2 * problem.variance, 1) if has_classes else 1)
        self._walk = Estimates(problem.target, self.roots, self.shrinkages)
        self._figures = self._level_figures()
        self._constant = max(squares + self._figures[:, 0, 0].sum(), 1e-300)
        self._rounding = 1e-11 * squares
        self._effects: dict[GrowingNode, Floats] = {}  # what each split adds to the figures
        self._history: list[float] = []
        self._has_stalled = False

    def price_to_grow(self) -> float:
        """What a split must gain to be worth growing, or infinity once the last few levels have not
        helped. The held-out rows must have caught up."""
        if self._has_stalled:
            return np.inf
        scores, sizes = self._scores()
        best = scores.min()
        self._history.append(best)
        if len(self._history) <= PATIENCE or sizes.max() < FEWEST_SPLITS * len(self.roots):
            return -np.inf
        if self._history[-1 - PATIENCE] - best <= 3 * best / max(self.held_weight, 1):
            self._has_stalled = True
            return np.inf
        good = scores.min(axis=1) <= best * (1 + 3 / max(self.held_weight, 1))
        return float(self.prices[good & (self.prices < np.inf)].max(initial=0))

    def choice(self) -> Choice:
        """First the shrinkage. It leaves little of some splits, which are then the first to go."""
        scores, _ = self._scores()
        tied = np.flatnonzero(scores.min(axis=0) <= scores.min() + self._rounding)
        # If the trial trees have no split to vouch for, only shrinkage guards an unpruned tree.
        shrinkage = int(tied[0] if self.criterion.prunes or self._has_splits() else tied[-1])
        shrink(self.criterion.problem.target, self.roots, float(self.shrinkages[shrinkage]))
        scores, sizes = self._scores()
        by_price = scores[:, shrinkage]
        best = int(by_price.argmin())
        leaves_saved = (sizes[best] - sizes) / len(self.roots)
        slack = np.minimum(TOLERANCE, ROWS_PER_LEAF * leaves_saved / max(self.held_weight, 1))
        good = np.flatnonzero(by_price <= by_price[best] * (1 + slack) + self._rounding)
        # Of the prices that leave the same trees, the middle one is safest for the kept tree.
        # If they leave no split, only one that noise cannot reach may stay.
        alike = good[sizes[good] == sizes[good].min()]
        chosen = alike[len(alike) // 2] if sizes[alike[0]] else alike[-1]
        loss = self._raw_losses[chosen, shrinkage] / self._constant
        return Choice(float(self.prices[chosen]), float(self.shrinkages[shrinkage]), float(loss))

    def _has_splits(self) -> bool:
        return any(root.children for root in self.roots)

    def _level_figures(self) -> Floats:
        """For each of the level's nodes and each shrinkage: the held-out rows' squared errors, less
        their targets' squares; and their estimates' squared distance from the constant."""
        totals = [self.held.totals[node] for node in self._walk.level]
        weights = np.array([own.weight for own in totals])[:, None]
        sums, values = np.array([own.sums for own in totals], float), self._walk.values
        losses = (values * (values * weights - 2 * sums)).sum(axis=2)
        distances = (np.square(values - self._walk.roots) * weights).sum(axis=2)
        return np.stack([losses.T, distances.T], axis=1)

    def _note_effects(self) -> None:
        walk, above = self._walk, self._walk.level
        while walk.descend():
            effects, self._figures = -self._figures, self._level_figures()
            np.add.at(effects, walk.parents, self._figures)
            self._effects |= zip(above, effects, strict=True)
            above = walk.level

    def _scores(self) -> tuple[Floats, Floats]:
        """The (price, shrinkage) losses, with their doubt; and the leaves that each price adds."""
        self._note_effects()
        levels, level = [], [root for root in self.roots if root.children]
        while level:
            levels.append(level)
            level = [child for node in level for child in node.children if child.children]
        splits = [node for level in levels for node in level]
        kept = self._kept(levels).T
        effects = np.array([self._effects[node] for node in splits])
        effects = effects.reshape(len(splits), 2, len(self.shrinkages))
        losses = self._raw_losses = np.maximum(self._constant + kept @ effects[:, 0], 0)
        distances = np.maximum(kept @ effects[:, 1], 0)
        doubt = 2 * np.sqrt(losses / max(self.held_weight, 1) * distances)
        doubt *= 1 + min(FEW_ROWS / max(self._evidence, 1), 1.5)
        return losses + doubt, kept @ np.array([len(n.children) - 1 for n in splits])

    def _kept(self, levels: Sequence[Sequence[GrowingNode]]) -> Floats:
        """For each split and price, whether cost-complexity pruning keeps it."""
        removed = self.criterion.removed
        worths: list[Floats] = []
        parents: list[list[int]] = []
        below = np.zeros((0, len(self.prices)))
        for level in reversed(levels):
            gains = np.array([np.inf if n.forced else n.unshrunk * removed(n) for n in level])
            branches = np.array([len(node.children) - 1 for node in level])
            worth = gains[:, None] - branches[:, None] * np.clip(self.prices, -1e200, 1e200)
            parents.append([i for i, n in enumerate(level) for c in n.children if c.children])
            np.add.at(worth, parents[-1], np.maximum(below, 0))
            worths.append(below := worth)
        kept = [np.zeros((0, len(self.prices)), bool)]
        reached = np.ones((len(below), len(self.prices)), bool)
        for worth, own in zip(reversed(worths), reversed(parents), strict=True):
            kept.append(reached & (worth > 0))
            reached = kept[-1][own]
        return np.concatenate(kept).astype(float)
