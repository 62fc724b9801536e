"""Choosing CART's cp by k-fold cross-validation. All the folds' trees grow in the same passes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np

from sqltree.model.tree import ComplexityStep, majority
from sqltree.prepare.target import Totals, add_up
from sqltree.trees.criteria.base import RELATIVE_TIE
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.criteria.chi_square import Floats
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth import counts
from sqltree.trees.growth.grower import Growth, grow
from sqltree.trees.growth.recount import Recount
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import GrowingNode
from sqltree.trees.pruning.by_price import prune_by_price
from sqltree.trees.pruning.complexity import collapse_prices
from sqltree.trees.pruning.folds import held_in, held_out


def with_cv_errors(
    data: Dataset, criterion: Impurity, growth: Growth, steps: Sequence[ComplexityStep], folds: int
) -> list[ComplexityStep]:
    """The cp table, with each step's risk on held-out rows relative to the root's on all rows."""
    engine = data.engine
    table = engine.store("folds", held_out(data.rows, folds), f"Divide the rows into {folds} folds")
    dealt = replace(data.rows, table=table)
    tests = list(counts.node_totals(engine, dealt, "Total each fold").values())
    if criterion.has_classes:
        squares = [test.weight for test in tests]  # a row's class is a 1 among zeros
    else:
        query = counts.squared_errors(dealt)
        squares = [own for _, own in sorted(engine.fetch(query, "Total each fold's squares"))]

    query = held_in(dealt, folds, engine.constants)
    table = engine.store("rows", query, "Give each fold's tree the rows of the other folds")
    roots = [GrowingNode(add_up(tests[:k] + tests[k + 1 :]), tree=k) for k in range(folds)]
    workspace = Workspace(engine, replace(dealt, table=table), roots)
    grow(workspace, criterion, replace(growth, explained_trees=0), roots)
    for root in roots:
        prune_by_price(root, criterion)
    held = Recount(engine, dealt, dict(zip(roots, tests, strict=True)), "Test each fold's tree")
    held.catch_up()
    engine.drop("folds")

    tried = typical_cps(steps)
    losses = [
        _losses(root, held.totals, _for_fold(criterion, root, sum(squares) - own), tried) + own
        for root, own in zip(roots, squares, strict=True)
    ]
    whole = data.totals
    unit = (
        _loss(whole, whole, criterion) + whole.weight
        if criterion.has_classes
        else data.squared_error
    )
    weights = np.array([test.weight for test in tests])
    rates = np.maximum(losses, 0) / weights[:, None] * whole.weight / unit
    means = np.average(rates, axis=0, weights=weights)
    spreads = np.sqrt(np.average((rates - means) ** 2, axis=0, weights=weights) / (folds - 1))
    return [
        msgspec.structs.replace(step, cv_error=mean, cv_std=spread)
        for step, mean, spread in zip(steps, means.tolist(), spreads.tolist(), strict=True)
    ]


def typical_cps(steps: Sequence[ComplexityStep]) -> list[float]:
    """For each step, the geometric middle of the range of cp that gives it, as in rpart."""
    return [1.0, *(math.sqrt(above.cp * step.cp) for above, step in pairwise(steps))]


def best_cp(steps: Sequence[ComplexityStep]) -> float:
    """The cp of least cross-validated risk. The smaller tree wins a tie."""
    risks = [step.cv_error or 0.0 for step in steps]
    least = min(risks) + RELATIVE_TIE
    return next(cp for cp, risk in zip(typical_cps(steps), risks, strict=True) if risk <= least)


def _for_fold(criterion: Impurity, root: GrowingNode, squares: float) -> Impurity:
    """The criterion with this fold's root risk, of which cp is a share."""
    squared_error = squares - sum(total**2 for total in root.sums) / root.weight
    problem = replace(criterion.problem, totals=root.totals, squared_error=squared_error)
    return Impurity(problem, measure=criterion.measure, prune=True, on_error=criterion.on_error)


def _losses(
    root: GrowingNode, held: Mapping[GrowingNode, Totals], criterion: Impurity, cps: Sequence[float]
) -> Floats:
    """The loss on held-out rows of the tree pruned at each cp."""
    loss = {node: _loss(node.totals, held[node], criterion) for node in root.descend()}
    prices = sorted(collapse_prices(root, criterion).items(), key=lambda pair: -pair[1])
    changes = [sum(loss[child] for child in node.children) - loss[node] for node, _ in prices]
    kept = np.searchsorted([-price for _, price in prices], -np.array(cps) * (1 + RELATIVE_TIE))
    losses: Floats = np.cumsum([loss[root], *changes])[kept]
    return losses


def _loss(trained: Totals, held: Totals, criterion: Impurity) -> float:
    """What a node as a leaf loses on some rows, less their own sum of squares: errors, the Brier
    score or squared error."""
    values = [total / trained.weight for total in trained.sums]
    if criterion.on_error:
        return -held.sums[majority(values)]
    return sum(v * (v * held.weight - 2 * a) for v, a in zip(values, held.sums, strict=True))
