"""Choosing CART's cp by k-fold cross-validation. All the folds' trees grow in the same passes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np

from sqltree.model.tree import ComplexityStep, majority
from sqltree.trees.criteria.base import RELATIVE_TIE
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.criteria.chi_square import Floats
from sqltree.trees.dataset import Dataset
from sqltree.trees.freezing import write_cuts
from sqltree.trees.growth import counts
from sqltree.trees.growth.grower import Growth, grow
from sqltree.trees.growth.recount import copy_tree, recount
from sqltree.trees.growth.splitting import add_up
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import Sprout
from sqltree.trees.pruning.complexity import collapse_prices
from sqltree.trees.pruning.folds import held_in, held_out


def with_cv_errors(
    data: Dataset, criterion: Impurity, growth: Growth, steps: Sequence[ComplexityStep], folds: int
) -> list[ComplexityStep]:
    """The cp table, with each step's risk on held-out rows relative to the root's on all rows."""
    engine, width = data.engine, len(data.statistics)
    table = engine.store("folds", held_out(data.rows, folds), f"Deal the rows into {folds} folds")
    dealt = replace(data.rows, table=table)
    totals = sorted(engine.fetch(counts.node_statistics(dealt), "Total each fold"))
    # In regression, a sum of squares follows the statistics.
    tests = [row[1:] for row in totals]
    trains = [add_up(tests[:fold] + tests[fold + 1 :], width) for fold in range(folds)]

    query = held_in(dealt, folds, engine.constants)
    table = engine.store("rows", query, "Give each fold's tree the rows of the other folds")
    roots = [Sprout(own[:width], tree=fold, number=fold) for fold, own in enumerate(trains)]
    grow(Workspace(engine, replace(dealt, table=table), data.shapes), criterion, growth, roots)
    for root in roots:
        criterion.prune(root)
    write_cuts(data, roots)
    tested = [
        replace(copy_tree(root), statistics=own[:width])
        for root, own in zip(roots, tests, strict=True)
    ]
    recount(Workspace(engine, dealt, data.shapes), tested, "Test each fold's tree")
    engine.drop("folds")

    tried, losses = typical_cps(steps), []
    for root, held, train, test in zip(roots, tested, trains, tests, strict=True):
        by_cp = _losses(root, held, _for_fold(criterion, root, sum(train[width:])), tried)
        losses.append(by_cp + sum(test[width:]))
    whole = Sprout(data.statistics)
    unit = data.squared_error if data.is_regression else _loss(whole, whole, criterion)
    weights = np.array([held.weight for held in tested])
    rates = np.maximum(losses, 0) / weights[:, None] * data.weight / unit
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


def _for_fold(criterion: Impurity, root: Sprout, squares: float) -> Impurity:
    """The criterion with this fold's root risk, of which cp is a share."""
    if criterion.problem.class_totals:
        problem = replace(criterion.problem, class_totals=tuple(root.amounts))
    else:
        squared_error = squares - root.amounts[0] ** 2 / root.weight
        problem = replace(criterion.problem, squared_error=squared_error)
    return Impurity(problem, measure=criterion.measure, prune=True, on_error=criterion.on_error)


def _losses(root: Sprout, held: Sprout, criterion: Impurity, cps: Sequence[float]) -> Floats:
    """The loss on held-out rows of the tree pruned at each cp. `held` is its recounted copy."""
    pairs = zip(root.descend(), held.descend(), strict=True)
    loss = {node: _loss(node, copy, criterion) for node, copy in pairs}
    prices = sorted(collapse_prices(root, criterion).items(), key=lambda pair: -pair[1])
    changes = [sum(loss[child] for child in node.children) - loss[node] for node, _ in prices]
    kept = np.searchsorted([-price for _, price in prices], -np.array(cps) * (1 + RELATIVE_TIE))
    losses: Floats = np.cumsum([loss[root], *changes])[kept]
    return losses


def _loss(trained: Sprout, held: Sprout, criterion: Impurity) -> float:
    """What a node as a leaf loses on some rows: errors, Brier score, or squared error less the
    rows' own sum of squares."""
    values = [amount / trained.weight for amount in trained.amounts]
    is_class = bool(criterion.problem.class_totals)
    if is_class and criterion.on_error:
        return held.weight - held.amounts[majority(values)]
    terms = (v * (v * held.weight - 2 * a) for v, a in zip(values, held.amounts, strict=True))
    return sum(terms) + held.weight * is_class
