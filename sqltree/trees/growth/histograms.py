"""A level's histograms: a table of totals by node, feature and code, and what is asked of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import Totals
from sqltree.sqlkit.build import Expr, ref, sql
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.criteria.search import sort_key
from sqltree.trees.growth.counts import cell_keys, summed
from sqltree.trees.growth.routing import part_of
from sqltree.trees.nodes import NO_CUT, GrowingNode

_PARTS = """
    SELECT split, $part AS part, MIN(code) AS low, MAX(code) AS high,
        $least_key AS sort_key, $totals
    FROM $histograms JOIN $splits USING (node, feature) GROUP BY 1, 2
"""
_SPARSE_PARTS = """
    SELECT split, part, MIN(MIN(code)) OVER (PARTITION BY split, part) AS low,
        MAX(MAX(code)) OVER (PARTITION BY split, part) AS high, MIN(sort_key) AS sort_key,
        target, $totals
    FROM (
        SELECT *, $part AS part, $key AS sort_key
        FROM $histograms JOIN $splits USING (node, feature)
    ) AS parted
    GROUP BY split, part, target
"""


class Question(NamedTuple):
    """Which parts to total: those of a cut, or else each code, with its place in an ordering."""

    node: GrowingNode
    feature: int
    cut: int
    ordering: int


class Part(NamedTuple):
    number: int
    sort_key: float
    low: int  # its least code
    high: int
    totals: Totals


class Histograms:
    def __init__(
        self,
        engine: Engine,
        rows: Rows,
        numbers: Mapping[GrowingNode, int],
        role: str = "histograms",
    ) -> None:
        self.engine, self.rows, self.numbers = engine, rows, numbers
        self.role, self.table = role, engine.table(role)
        self._scoring: Expr | None = None  # the same at every level, so it is built once

    def store(self, query: Expr, purpose: str) -> None:
        self.engine.store(self.role, query, purpose)

    def score(self, level: Sequence[GrowingNode], criterion: Criterion) -> None:
        """Give each node its candidates: each feature's best split."""
        engine = self.engine
        own = self._store_constants(level, criterion) if criterion.differs_by_group else None
        if self._scoring is None:
            self._scoring = engine.keep_rendered(criterion.query(self.table, engine.constants, own))
        purpose = f"Depth {level[0].depth}: score each column's best split"
        found = criterion.candidates(engine.fetch(self._scoring, purpose))
        for node in level:
            node.candidates = found.get(self.numbers[node], ())

    def _store_constants(self, level: Sequence[GrowingNode], criterion: Criterion) -> Expr:
        own: list[Mapping[str, Any]] = [criterion.of(node).formula.constants for node in level]
        columns = {label: [each[label] for each in own] for label in own[0]}
        table = self.engine.constants("c", node=[self.numbers[node] for node in level], **columns)
        query = sql("SELECT * FROM $table", table=table)
        return self.engine.store("constants", query, "Give each node its group's constants")

    def parts(self, questions: Sequence[Question]) -> list[list[Part]]:
        """For each question, the parts that have rows, in order."""
        if not questions:
            return []
        cuts = [question.cut for question in questions]
        subsets = sorted({q.ordering for q in questions if q.cut == NO_CUT and q.ordering})
        keys = sort_key(self.rows.target, subsets, cell=["split", "code"])
        splits: dict[str, Sequence[int]] = {
            "split": range(len(questions)),
            "node": [self.numbers[question.node] for question in questions],
            "feature": [question.feature for question in questions],
            "cut": cuts,
        }
        if keys:
            splits["ordering"] = [question.ordering for question in questions]
        query = sql(
            _SPARSE_PARTS if self.rows.target.sparse else _PARTS,
            part=part_of(ref("code"), cuts),
            key=keys[0] if keys else 0,
            least_key=sql("MIN($key)", key=keys[0].copy()) if keys else 0,
            totals=summed(self.rows),
            histograms=self.table,
            splits=self.engine.constants("splits", **splits),
        )
        parts: list[list[Part]] = [[] for _ in questions]
        purpose = f"Depth {questions[0].node.depth}: total the branches of the chosen splits"
        found = self.rows.target.gather(sorted(self.engine.fetch(query, purpose)), 5)
        for (split, number, low, high, key), totals in found.items():
            parts[split].append(Part(number, key, low, high, totals))
        return parts

    def node_totals(self, purpose: str, feature: int = 0) -> dict[int, Totals]:
        """Of each node that has rows, by its number. Any counted feature's cells add up to them."""
        query = sql(
            "SELECT node, $keys, $totals FROM $histograms WHERE feature = $f GROUP BY node, $keys",
            f=feature,
            keys=cell_keys(self.rows),
            totals=summed(self.rows),
            histograms=self.table,
        )
        found = self.rows.target.gather(self.engine.fetch(query, purpose), 1)
        return {node: own for (node,), own in found.items()}
