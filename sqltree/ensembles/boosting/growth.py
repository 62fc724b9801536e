"""One round's trees, grown level by level with one statement for each level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqltree.ensembles.boosting.batch import Batch, Round
from sqltree.ensembles.boosting.gain import Newton, derivatives
from sqltree.ensembles.boosting.histograms import Cells, Real, Whole
from sqltree.ensembles.boosting.plan import Plan
from sqltree.ensembles.boosting.splits import Choice, SplitSearch, merit
from sqltree.prepare.target import Totals
from sqltree.trees.nodes import GrowingNode, SplitCandidate

DIGITS = 6  # of a leaf's value; more would only lengthen the scoring SQL

Bounds = tuple[float, float]


class _Open(NamedTuple):
    """A node that may yet split."""

    node: GrowingNode
    sums: Whole
    bounds: Bounds  # of the steps below it


@dataclass(frozen=True)
class Grower:
    batch: Batch
    search: SplitSearch
    plan: Plan

    def grow(self, features: tuple[int, ...], *, even_weak: bool = False) -> Round:
        """`even_weak` tries splits that chance could explain, and keeps any above a strong one."""
        batch, plan, longest = self.batch, self.plan, self.batch.objective.loss.longest_step
        units, n_scores = batch.units, batch.objective.target.n_scores
        cells = batch.count_roots(features)
        totals = np.array([each.total() for each in cells])
        _, hessians = derivatives(totals, units, n_scores)
        smoothing = plan.smoothing * hessians / (np.maximum(totals[:, :1], 1) * units[0])

        def newton(level: Sequence[_Open]) -> Newton:
            bounds = np.array([each.bounds for each in level])
            lanes = [each.node.tree for each in level]
            return Newton(units, n_scores, smoothing[lanes], bounds[:, :1], bounds[:, 1:])

        roots = [self._node(sums, 0, lane) for lane, sums in enumerate(totals)]
        level = [_Open(r, sums, (-longest, longest)) for r, sums in zip(roots, totals, strict=True)]
        steps = dict(zip(roots, newton(level).step_and_gain(totals)[0], strict=True))
        for depth in range(1, plan.max_depth + 1):
            totals = np.array([each.sums for each in level])
            lanes = np.array([each.node.tree for each in level])
            choices = self.search.best(cells, totals, lanes, newton(level), even_weak=even_weak)
            families = []
            for parent, own, choice in zip(level, cells, choices, strict=True):
                if choice:
                    children = self._split(parent, choice)
                    steps.update(zip(parent.node.children, choice.steps, strict=True))
                    if depth < plan.max_depth and any(map(self._may_split, children)):
                        families.append((own, sorted(children, key=lambda c: c.node.weight)))
            if not families:
                break
            level, cells = self._count(roots, families, features)
        for node in (node for root in roots for node in root.ascend()):
            if merit(node) < 0 and not any(child.children for child in node.children):
                node.make_leaf("")
        if batch.objective.loss.leaf_quantile is not None:
            steps = batch.residual_quantiles(roots)
            for root in roots:
                _keep_monotone(root, steps, plan.directions)
        return Round(roots, _values(roots, steps, plan.learning_rate))

    def _node(self, sums: Whole, depth: int, lane: int) -> GrowingNode:
        weight, *rest = (sums * self.batch.units).tolist()
        return GrowingNode(Totals(weight, weight, rest), depth, lane)

    def _may_split(self, child: _Open) -> bool:
        return child.node.weight >= 2 * self.plan.min_leaf * (1 - 1e-9)

    def _split(self, parent: _Open, choice: Choice) -> list[_Open]:
        node, sums = parent.node, (choice.sums, parent.sums - choice.sums)
        node.rule = choice.rule
        node.chosen = SplitCandidate(choice.rule.feature, gain=choice.gain, scores=(choice.merit,))
        node.children = [self._node(each, node.depth + 1, node.tree) for each in sums]
        direction = self.plan.directions.get(choice.rule.feature, 0)
        bounds = _parted(parent.bounds, direction, choice.steps)
        return [_Open(*each) for each in zip(node.children, sums, bounds, strict=True)]

    def _count(
        self,
        roots: Sequence[GrowingNode],
        families: Sequence[tuple[Cells, list[_Open]]],
        features: tuple[int, ...],
    ) -> tuple[list[_Open], list[Cells]]:
        """Count each lighter child. The heavier is its parent less that."""
        counted = self.batch.count(roots, [lighter.node for _, (lighter, _) in families], features)
        level, cells = [], []
        for (parents, children), own in zip(families, counted, strict=True):
            for child, its_cells in zip(children, (own, parents.less(own)), strict=True):
                if self._may_split(child):
                    level.append(child)
                    cells.append(its_cells)
        return level, cells


def _parted(bounds: Bounds, direction: int, steps: Sequence[Real]) -> tuple[Bounds, Bounds]:
    """The children's bounds. On a monotone column, the steps below them may not overlap."""
    if not direction:
        return bounds, bounds
    low, high = bounds
    between = min(max(float(steps[0][0] + steps[1][0]) / 2, low), high)
    lower, upper = (low, between), (between, high)
    return (lower, upper) if direction > 0 else (upper, lower)


def _means(root: GrowingNode, steps: dict[GrowingNode, Real]) -> None:
    """Give each inner node the mean step of its rows."""
    for node in root.ascend():
        if node.children:
            first, second = node.children
            steps[node] = (
                first.weight * steps[first] + second.weight * steps[second]
            ) / node.weight


def _keep_monotone(
    root: GrowingNode, steps: dict[GrowingNode, Real], directions: Mapping[int, int]
) -> None:
    """Bound steps that were found after the tree had grown."""
    _means(root, steps)
    bounds = {root: (-np.inf, np.inf)}
    for node in root.descend():
        steps[node] = np.clip(steps[node], *bounds[node])
        if node.rule:
            direction = directions.get(node.rule.feature, 0)
            parted = _parted(bounds[node], direction, [steps[child] for child in node.children])
            bounds.update(zip(node.children, parted, strict=True))


def _values(
    roots: Sequence[GrowingNode], steps: dict[GrowingNode, Real], learning_rate: float
) -> dict[GrowingNode, tuple[float, ...]]:
    for root in roots:
        _means(root, steps)
    return {
        node: tuple(float(f"{learning_rate * x:.{DIGITS}g}") + 0.0 for x in step.tolist())
        for node, step in steps.items()
    }
