"""The working table: a batch of rows with their scores and gradients, rewritten once a round."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqltree.engines.base import Engine
from sqltree.ensembles.boosting.dealing import Deal
from sqltree.ensembles.boosting.exact import exact_sum, rounded, unit_for
from sqltree.ensembles.boosting.histograms import Cells, Counter, Real
from sqltree.ensembles.boosting.objective import Objective, greatest_sizes, residual_quantiles
from sqltree.ensembles.boosting.routing import Router
from sqltree.ensembles.boosting.stencil import Stencil, gap
from sqltree.export.sql.steps import with_values
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, named, product, ref, sql, total
from sqltree.sqlkit.relations import subquery
from sqltree.trees.nodes import GrowingNode

TREES_PER_STATEMENT = 30


class Round(NamedTuple):
    roots: Sequence[GrowingNode]  # one for each lane
    values: Mapping[GrowingNode, tuple[float, ...]]  # what each node adds to the scores


class Progress(NamedTuple):
    squares: Real  # each lane's sum of squared gradients
    held_weight: float
    held_loss: float  # the mean
    error: float  # the standard error of its change since the start


class Batch:
    def __init__(self, engine: Engine, deal: Deal, objective: Objective) -> None:
        self._engine, self._deal, self.objective = engine, deal, objective
        self._table, target = engine.table("batch"), objective.target
        self._scores = [ref(f"score_{k}") for k in range(target.n_scores)]
        self._kept = [ref("lane"), *deal.pool.values, ref("share"), ref("held")]
        self._router = Router(engine, deal.pool.layout)
        start = objective.at_start()
        terms = [objective.row_loss(start), *objective.gradients(start)]
        self._loss_size, *sizes = greatest_sizes(engine, deal.pool.table, terms)
        # No sum over a lane can be much more than this times the size of its terms.
        self._weight = sum(deal.pool.weights) * max(objective.factors)
        self._slope_size = max(sizes[: target.n_scores]) or 1.0
        if objective.n_classes:  # a rare class's hessian grows as its rows are found
            sizes = [1.0] * len(sizes)
        self.units = np.array([deal.pool.unit, *(unit_for(self._weight * s) for s in sizes)])
        rows = Rows(self._table, deal.pool.layout, target, weighted=False, shared=True)
        self._counter = Counter(engine, rows, deal.batch_rows * deal.lanes, self.units)

    def load(self, number: int, rounds: Sequence[Round]) -> None:
        """Turn to that batch, and give it the scores of the rounds so far."""
        base = zip(self.objective.base, self._scores, strict=True)
        query = sql(
            "SELECT $kept, $scores FROM ($dealt) AS lanes",
            kept=self._kept,
            scores=[named(value, score.name) for value, score in base],
            dealt=self._deal.rows(number % self._deal.n_batches),
        )
        if not rounds:
            query = self._with_gradients(query)
        self._engine.store("batch", query, "Deal the rows that train, and those that are held out")
        size = TREES_PER_STATEMENT if len(self._scores) == 1 else 1
        for first in range(0, len(rounds), size):
            self.add(rounds[first : first + size])

    def add(self, rounds: Sequence[Round]) -> None:
        """Add these rounds' values to the scores. With several scores, one round at a time."""
        router = self._router
        if len(self._scores) == 1:
            cases = (
                router.by_lane(roots, {n: router.number(values[n][0]) for n in _leaves(roots)})
                for roots, values in rounds
            )
            query = self._adding.filled(value="\n+ ".join(cases))
        else:
            [(roots, values)] = rounds
            leaves = _leaves(roots)
            rows = (
                ", ".join([str(number), *map(router.number, values[leaf])])
                for number, leaf in enumerate(leaves)
            )
            query = self._adding.filled(
                leaf=self._numbered(roots, leaves), values="),\n(".join(rows)
            )
        self._engine.store("batch", query, "Add the trees to the scores, and take new gradients")

    def count_roots(self) -> list[Cells]:
        return self._counter.count("lane", self._deal.lanes, "Depth 0: sum the gradients")

    def count(
        self, roots: Sequence[GrowingNode], nodes: Sequence[GrowingNode], depth: int
    ) -> list[Cells]:
        purpose = f"Depth {depth}: sum the gradients at {len(nodes):,} node(s)"
        return self._counter.count(self._numbered(roots, nodes), len(nodes), purpose)

    def residual_quantiles(self, roots: Sequence[GrowingNode]) -> dict[GrowingNode, Real]:
        leaves = _leaves(roots)
        query = self._quantiles.filled(leaf=self._numbered(roots, leaves))
        found = dict(self._engine.fetch(query, "Find each leaf's quantile of the residuals"))
        return {leaf: np.array([found.get(number, 0.0)]) for number, leaf in enumerate(leaves)}

    def measure(self) -> Progress:
        found = self._engine.fetch(self._measuring, "Measure the gradients and the held-out loss")
        sums = np.zeros((self._deal.lanes, 5))
        for lane, *own_sums in found:
            sums[lane] = own_sums
        _, rows, weight, loss, changes = sums.sum(axis=0).tolist()
        size = self._loss_size / (weight or 1)
        squares = sums[:, 0] * self._slope_size**2
        return Progress(squares, rows, loss * size, math.sqrt(changes) * size)

    def _numbered(self, roots: Sequence[GrowingNode], nodes: Sequence[GrowingNode]) -> str:
        return self._router.by_lane(roots, {node: str(k) for k, node in enumerate(nodes)})

    def _with_gradients(self, scored: Expr) -> Expr:
        objective = self.objective
        steps, predictions = objective.predicted(self._scores)
        weight = [ref("share"), objective.factor] if max(objective.factors) > 1 else [ref("share")]
        terms = zip(objective.gradients(predictions), self.units[1:].tolist(), strict=True)
        sums = [rounded(product([*weight, term]), unit) for term, unit in terms]
        return sql(
            "SELECT $kept, $scores, $sums FROM $rows",
            kept=self._kept,
            scores=self._scores,
            sums=list(map(named, sums, objective.target.sum_names)),
            rows=with_values(subquery(scored, "scored"), steps),
        )

    @cached_property
    def _adding(self) -> Stencil:
        if len(self._scores) == 1:
            template, added = "SELECT $kept, $scores FROM $rows", [gap("value")]
        else:
            added = [ref(f"value_{k}") for k in range(len(self._scores))]
            template = f"""SELECT $kept, $scores FROM (SELECT *, $leaf AS leaf FROM $rows) AS placed
                JOIN (VALUES ($values)) AS leaves (number, {", ".join(v.name for v in added)})
                ON number = leaf"""
        scores = [
            named(total(pair), pair[0].name) for pair in zip(self._scores, added, strict=True)
        ]
        scored = sql(
            template,
            kept=self._kept,
            scores=scores,
            rows=self._table,
            leaf=gap("leaf"),
            values=gap("values"),
        )
        return Stencil(self._engine, self._with_gradients(scored))

    @cached_property
    def _quantiles(self) -> Stencil:
        rows = sql(
            "SELECT $leaf AS node, target - score_0 AS residual, share FROM $rows WHERE share > 0",
            leaf=gap("leaf"),
            rows=self._table,
        )
        quantile = self.objective.loss.leaf_quantile or 0.0
        return Stencil(self._engine, residual_quantiles(subquery(rows, "residuals"), quantile))

    @cached_property
    def _measuring(self) -> Expr:
        """Gradients and losses are in multiples of their greatest sizes at the start."""
        objective, unit = self.objective, unit_for(self._weight)
        steps, predictions = objective.predicted(self._scores)
        losses = {"loss": predictions, "first_loss": objective.at_start()}
        for label, each in losses.items():
            steps[label] = sql(
                "CASE WHEN held > 0 THEN $factor * $loss / $size ELSE 0e0 END",
                factor=objective.factor,
                loss=objective.row_loss(each),
                size=self._loss_size or 1.0,
            )
        slopes = (
            sql("$g / $size", g=ref(label), size=self._slope_size)
            for label in objective.target.sum_names[: len(self._scores)]
        )
        squares = sql(
            "CASE WHEN share > 0 THEN $squares / share ELSE 0e0 END",
            squares=total(product([slope, slope.copy()]) for slope in slopes),
        )
        wide = unit_for(self._weight * max(objective.factors))
        sums = {
            "squares": exact_sum(squares, wide),
            "held": sql("SUM(held)"),
            "weight": exact_sum(product([ref("held"), objective.factor]), unit),
            "loss": exact_sum(sql("held * loss"), unit),
            "changes": exact_sum(sql("held * (loss - first_loss) * (loss - first_loss)"), wide),
        }
        query = sql(
            "SELECT lane, $sums FROM $rows GROUP BY lane",
            sums=[named(value, label) for label, value in sums.items()],
            rows=with_values(self._table, steps),
        )
        return self._engine.keep_rendered(query)


def _leaves(roots: Sequence[GrowingNode]) -> list[GrowingNode]:
    return [node for root in roots for node in root.descend() if not node.children]
