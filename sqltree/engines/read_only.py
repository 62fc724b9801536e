"""Training with SELECT alone. A working table is a named query, put before each that reads it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from sqltree.engines.base import Engine, Row, SourceChanged
from sqltree.engines.log import Log
from sqltree.engines.remote import Remote
from sqltree.errors import SqltreeError, require
from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import Expr, column, name, named, render, sql, verbatim, with_steps
from sqltree.sqlkit.dialects.rewriting import rewrite
from sqltree.sqlkit.dialects.translate import RULES
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import operand

MOST_LOCAL_TOTALS = 100_000  # rows; more are totalled anew by each statement that reads them
_SOURCE = "is the source"  # marks the relation that the user named, in every copy of it


class _Step(NamedTuple):
    statement: str
    needs: frozenset[str]  # the earlier steps that it reads, itself or through others
    scans: int


class ReadOnly(Remote):
    """Rows are never copied: every statement starts from the user's own table."""

    read_only = True

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._steps: dict[str, _Step] = {}
        self._words: set[str] = set()  # of the user's sources
        self._fingerprints: dict[str, tuple[Expr, list[Row]]] = {}  # by role

    @contextmanager
    def job(self) -> Iterator[None]:
        with super().job():
            try:
                yield
            except SourceChanged:
                raise
            except Exception:
                # Counts that contradict each other can fail in any way, so look for that cause.
                if self._has_changed():
                    raise SourceChanged from None
                raise
            for role in list(self._fingerprints):
                self.check_unchanged(role)

    def opened(self, source: Source) -> Source:
        """Every source passes through here. It is `stable` if a snapshot holds it still."""
        source.relation.meta[_SOURCE] = True
        self._words.update(re.findall(r"\w+", source.label.lower()))
        self.may_change |= self.read_only and not source.stable
        return source

    def require_tables(self, learner: str) -> None:
        require(
            not self.read_only,
            f"{learner} needs working tables, and this connection can only SELECT. Train a single "
            "tree or MARS here, or stream the rows into DuckDB (see docs/engines.md).",
        )

    def store(self, role: str, query: Expr, purpose: str) -> exp.Table:
        if not self.read_only:
            return super().store(role, query, purpose)
        # Earlier steps may read an earlier table of this role, so it keeps its name.
        table = self.table(role)
        if table.name in self._steps:
            table = self.table(f"{role}_{len(self._steps)}")
        statement = render(self._rewritten(query), self.dialect)
        self._steps[table.name] = _Step(statement, self._needs(query), self.scans(query))
        return table

    def store_totals(self, role: str, query: Expr, purpose: str) -> tuple[Engine, exp.Table]:
        assert isinstance(query, exp.Select)
        if self.read_only:
            found = self.fetch(query.limit(MOST_LOCAL_TOTALS + 1), purpose)
            if 0 < len(found) <= MOST_LOCAL_TOTALS:
                return self.local, self.keep_locally(role, query.named_selects, found)
        return super().store_totals(role, query, purpose)

    def stabilise(self, source: Source, columns: Sequence[Column], role: str = "source") -> Source:
        if not self.read_only:
            return super().stabilise(source, columns, role)
        respelt = {c.name: self.one_spelling(c) for c in columns}
        if any(respelt.values()) or isinstance(source.relation, exp.Subquery):
            items = [
                named(value, name(c.name)) if (value := respelt[c.name]) else column(c.name)
                for c in columns
            ]
            query = sql("SELECT $items FROM $rows", items=items, rows=source.relation)
            table = self.store(role, query, "")
            source = replace(source, relation=table, columns=tuple(columns))
        if self.may_change:
            query = _fingerprint(source.relation, columns)
            self._fingerprints[role] = query, self.fetch(query, "Take the source's fingerprint")
        return replace(source, stable=True)

    def check_unchanged(self, role: str = "source") -> None:
        if role in self._fingerprints:
            query, before = self._fingerprints.pop(role)
            if self.fetch(query, "Check that the source has not changed") != before:
                raise SourceChanged

    def _has_changed(self) -> bool:
        with suppress(SqltreeError):
            return any(
                self.execute(self.translate(query)) != before
                for query, before in self._fingerprints.values()
            )
        return False

    def translate(self, query: Expr) -> str:
        needs, whole = self._needs(query), self._rewritten(query)
        steps = {
            label: verbatim(step.statement) for label, step in self._steps.items() if label in needs
        }
        if steps and not isinstance(whole, exp.Select):  # not every engine lets steps precede it
            whole = exp.Select(expressions=[exp.Star()]).from_(subquery(whole.unnest(), "whole"))
        if steps:
            whole = with_steps(whole, **steps)
        return render(whole, self.dialect)

    def scans(self, query: Expr) -> int:
        if not self.read_only:
            return 0
        # The engine may run a step once for each place that reads it.
        known = {label: step.scans for label, step in self._steps.items()}

        def within(part: Expr) -> int:
            total = 0
            for node in part.dfs(prune=lambda node: isinstance(node, exp.With)):
                for step in node.args["with_"].expressions if node.args.get("with_") else ():
                    known[step.alias] = within(step.this)
                if isinstance(node, exp.Table | exp.Subquery):
                    total += _SOURCE in node.meta or known.get(node.name, 0)
            return total

        return within(query)

    def _needs(self, query: Expr) -> frozenset[str]:
        read = {table.name for table in query.find_all(exp.Table)} & self._steps.keys()
        return frozenset(read).union(*(self._steps[label].needs for label in read))

    def _rewritten(self, query: Expr) -> Expr:
        """In the engine's dialect, and with no step that would hide one of the user's tables."""
        clashes = {step.alias for step in query.find_all(exp.CTE)} & self._words
        if clashes:
            query = query.copy()
            for node in query.find_all(exp.CTE, exp.Table):
                label = node.this if isinstance(node, exp.Table) else node.args["alias"].this
                if label.name in clashes and not label.args.get("quoted"):
                    if isinstance(node, exp.Table) and not node.alias:
                        node.set("alias", exp.TableAlias(this=label.copy()))
                    label.set("this", self.table(label.name).name)
        return rewrite(query, RULES[self.dialect])


def _fingerprint(rows: Expr, columns: Sequence[Column]) -> Expr:
    return sql(
        "SELECT COUNT(*) AS n_rows, SUM(HASH($values) % 2147483647) AS fingerprint FROM $rows",
        values=[operand(of) for of in columns if of.kind is not Kind.OTHER],
        rows=rows,
    )
