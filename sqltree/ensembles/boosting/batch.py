"""The working table: a batch of rows with their scores and gradients, rewritten once a round."""

import math
from collections.abc import Collection, Mapping, Sequence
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

TREES_PER_STATEMENT = 10  # DuckDB takes much longer for each tree of a longer sum


class Round(NamedTuple):
    roots: Sequence[GrowingNode]  # one for each lane
    values: Mapping[GrowingNode, tuple[float, ...]]  # what each node adds to the scores

    @property
    def splits(self) -> bool:
        return any(root.children for root in self.roots)


class Progress(NamedTuple):
    held_weight: float
    held_loss: float  # the mean
    error: float  # the standard error of its change since the start


class Batch:
    def __init__(
        self, engine: Engine, deal: Deal, objective: Objective, gapless: Collection[int]
    ) -> None:
        self._engine, self._deal, self.objective = engine, deal, objective
        self._table, target = engine.table("batch"), objective.target
        self._scores = [ref(f"score_{k}") for k in range(target.n_scores)]
        self._kept = [ref("lane"), *deal.pool.values, ref("share"), ref("held")]
        start = objective.at_start()
        terms = [objective.row_loss(start), *objective.gradients(start)]
        self._loss_size, *sizes = greatest_sizes(engine, deal.pool.table, terms)
        # No sum over a lane can be much more than this times the size of its terms.
        self._weight = sum(deal.pool.weights) * max(objective.factors)
        square = max(sizes[: target.n_scores]) ** 2 * max(objective.factors)
        if objective.n_classes:  # a rare class's hessian grows as its rows are found
            sizes, square = [1.0] * len(sizes), max(objective.factors)
        sizes.append(square)
        self.units = np.array([deal.pool.unit, *(unit_for(self._weight * s) for s in sizes)])
        rows = Rows(self._table, deal.pool.layout, target, weighted=False, shared=True)
        self._router = Router(engine, rows, gapless)
        self._counter = Counter(engine, rows, self.units)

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
        self._engine.store("batch", query, "Pick the rows that train, and those that are held out")
        size = TREES_PER_STATEMENT if len(self._scores) == 1 else 1
        for first in range(0, len(rounds), size):
            self.add(rounds[first : first + size])

    def add(self, rounds: Sequence[Round]) -> None:
        """Add these rounds' values to the scores. With several scores, one round at a time."""
        router = self._router
        rows = router.rows(root for each in rounds for root in each.roots)
        if len(self._scores) == 1:
            cases = (
                router.by_lane(roots, {n: router.number(values[n][0]) for n in _leaves(roots)})
                for roots, values in rounds
            )
            query = self._adding.filled(rows=rows, value="\n+ ".join(cases))
        else:
            [(roots, values)] = rounds
            leaves = _leaves(roots)
            listed = (
                ", ".join([str(number), *map(router.number, values[leaf])])
                for number, leaf in enumerate(leaves)
            )
            query = self._adding.filled(
                rows=rows, leaf=self._numbered(roots, leaves), values="),\n(".join(listed)
            )
        self._engine.store("batch", query, "Add the trees to the scores, and take new gradients")

    def count_roots(self, features: tuple[int, ...]) -> list[Cells]:
        rows, purpose = self._router.rows([]), "Depth 0: sum the gradients"
        return self._counter.count(rows, "lane", self._deal.lanes, features, purpose)

    def count(
        self, roots: Sequence[GrowingNode], nodes: Sequence[GrowingNode], features: tuple[int, ...]
    ) -> list[Cells]:
        purpose = f"Depth {nodes[0].depth}: sum the gradients at {len(nodes):,} node(s)"
        rows, node = self._router.rows(roots), self._numbered(roots, nodes)
        return self._counter.count(rows, node, len(nodes), features, purpose)

    def residual_quantiles(self, roots: Sequence[GrowingNode]) -> dict[GrowingNode, Real]:
        leaves = _leaves(roots)
        query = self._quantiles.filled(
            rows=self._router.rows(roots), leaf=self._numbered(roots, leaves)
        )
        purpose = "Find each leaf's quantile of the residuals"
        found: dict[int, float] = dict(self._engine.fetch(query, purpose))
        return {leaf: np.array([found.get(number, 0.0)]) for number, leaf in enumerate(leaves)}

    def measure(self) -> Progress:
        if not self._deal.holds_out:
            return Progress(0.0, 0.0, 0.0)
        [sums] = self._engine.fetch(self._measuring, "Measure the held-out loss")
        rows, weight, loss, changes = (float(each or 0) for each in sums)
        size = self._loss_size / (weight or 1)
        return Progress(rows, loss * size, math.sqrt(changes) * size)

    def _numbered(self, roots: Sequence[GrowingNode], nodes: Sequence[GrowingNode]) -> str:
        return self._router.by_lane(roots, {node: str(k) for k, node in enumerate(nodes)})

    def _with_gradients(self, scored: Expr) -> Expr:
        objective = self.objective
        steps, predictions = objective.predicted(self._scores)
        terms = objective.gradients(predictions)
        if objective.reweighted:
            terms = [product([objective.factor, term]) for term in terms]
        slopes = {f"slope_{k}": term for k, term in enumerate(terms[: len(self._scores)])}
        squares = total(product([ref(label), ref(label)]) for label in slopes)
        terms = [*map(ref, slopes), *terms[len(slopes) :], squares]
        units = self.units[1:].tolist()
        sums = [rounded(product([ref("share"), t]), u) for t, u in zip(terms, units, strict=True)]
        return sql(
            "SELECT $kept, $scores, $sums FROM $rows",
            kept=self._kept,
            scores=self._scores,
            sums=list(map(named, sums, objective.target.sum_names)),
            rows=with_values(subquery(scored, "scored"), steps | slopes),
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
            rows=gap("rows"),
            leaf=gap("leaf"),
            values=gap("values"),
        )
        return Stencil(self._engine, self._with_gradients(scored))

    @cached_property
    def _quantiles(self) -> Stencil:
        rows = sql(
            "SELECT $leaf AS node, target - score_0 AS residual, share FROM $rows WHERE share > 0",
            leaf=gap("leaf"),
            rows=gap("rows"),
        )
        quantile = self.objective.loss.leaf_quantile or 0.0
        return Stencil(self._engine, residual_quantiles(subquery(rows, "residuals"), quantile))

    @cached_property
    def _measuring(self) -> Expr:
        """Losses are in multiples of the greatest at the start."""
        objective, unit = self.objective, unit_for(self._weight)
        steps, predictions = objective.predicted(self._scores)
        for label, each in ("loss", predictions), ("first_loss", objective.at_start()):
            steps[label] = sql(
                "$factor * $loss / $size",
                factor=objective.factor,
                loss=objective.row_loss(each),
                size=self._loss_size or 1.0,
            )
        factor = [objective.factor] if objective.reweighted else []
        wide = unit_for(self._weight * max(objective.factors))
        sums = {
            "held": sql("SUM(held)"),
            "weight": exact_sum(product([ref("held"), *factor]), unit),
            "loss": exact_sum(sql("held * loss"), unit),
            "changes": exact_sum(sql("held * (loss - first_loss) * (loss - first_loss)"), wide),
        }
        held = sql("SELECT * FROM $rows WHERE held > 0", rows=self._table)
        query = sql(
            "SELECT $sums FROM $rows",
            sums=[named(value, label) for label, value in sums.items()],
            rows=with_values(subquery(held, "held_out"), steps),
        )
        return self._engine.keep_rendered(query)


def _leaves(roots: Sequence[GrowingNode]) -> list[GrowingNode]:
    return [node for root in roots for node in root.descend() if not node.children]
