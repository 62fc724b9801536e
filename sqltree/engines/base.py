"""What training needs of a database."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from sqltree.engines.log import Log
from sqltree.errors import SqltreeError, require
from sqltree.model.columns import Column
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, column, name, named, own, sql, text
from sqltree.sqlkit.dialects.translate import translate
from sqltree.sqlkit.relations import NO_HINTS, Hints, Source, subquery

if TYPE_CHECKING:
    import pandas as pd

Row = tuple[Any, ...]

READABLE_ROWS = 32  # of constants, written out as VALUES
ARRAY_BITS = 20  # of the largest key that an engine is told to count into an array
WRITE_ROWS = "Write the scored rows"

_prefixes_in_use: set[str] = set()
_prefix_lock = threading.Lock()
_turns: WeakKeyDictionary[object, threading.RLock] = WeakKeyDictionary()


def reads_itself(view: exp.Table) -> SqltreeError:
    return SqltreeError(f"The view {view.name!r} cannot replace one it reads.")


class SourceChanged(SqltreeError):
    def __init__(self) -> None:
        super().__init__(
            "The source changed while it was being read several times. Use rows that stay as "
            "they are: a copy, or a SELECT of a period that has ended, with no random() and no "
            "LIMIT."
        )


class Engine(ABC):
    """Runs and logs one job's statements, and removes its working tables afterwards.

    Queries are built in DuckDB's dialect; `translate` turns them into the engine's own.
    """

    dialect: ClassVar[str]
    pack_bits: ClassVar[int] = 12  # the widest key for counting several codes as one
    # The cheapest way to move rows to new nodes. See trees/growth/partition.py.
    moves_by: ClassVar[Literal["rewrite", "update", "look-up"]] = "rewrite"
    read_only = False  # whether a working table is only a name for its query
    may_change = False  # whether the source is then read with no snapshot to hold it still
    most_listed: ClassVar[int] = 5_000  # values that fit in a statement, beside all else
    columnar: ClassVar[bool]  # whether many scans of one column cost no more than one scan of all

    def __init__(self, log: Log) -> None:
        self.log = log
        self.assists_server = False
        self._plan = ""  # of the statement that is about to run
        self._scans = 0  # likewise
        self.cleanup = ExitStack()
        self._prefix = ""
        self._stored: set[str] = set()
        self._rendered: dict[int, tuple[Expr, str]] = {}

    @contextmanager
    def job(self) -> Iterator[None]:
        """However the job ends, `cleanup` runs, and leaves the database as it was."""
        with self.cleanup:
            self.begin()
            taken = {name.lower()[: name.find("_", 1) + 1] for name in self.names_like_ours()}
            with _prefix_lock:
                free = (f"_sqltree{n or ''}_" for n in count())
                self._prefix = next(p for p in free if p not in taken | _prefixes_in_use)
                _prefixes_in_use.add(self._prefix)
            self.cleanup.callback(_prefixes_in_use.discard, self._prefix)
            yield

    def take_turn(self, con: object) -> None:
        """Wait until no other job is using this connection, and keep it until the job ends."""
        self.cleanup.enter_context(_turns.setdefault(con, threading.RLock()))

    # What each engine provides.

    @abstractmethod
    def begin(self) -> None:
        """Check that the connection is fit for a job, and set it up."""

    @abstractmethod
    def open(self, source: object, hints: Hints = NO_HINTS) -> Source:
        """Describe what the user named. The hints help to type a file's columns."""

    @abstractmethod
    def execute(self, statement: str) -> list[Row]:
        """Run a statement unlogged. The driver's errors become SqltreeErrors."""

    @abstractmethod
    def frame(self, query: Expr) -> pd.DataFrame:
        """A query's rows, for the user."""

    @abstractmethod
    def write(self, table: str, select: str, purpose: str, *, exists: bool) -> None:
        """Make or replace a working table. The SELECT may read the table that it replaces."""

    @abstractmethod
    def snapshot(self) -> Any:
        """A context in which every read of a stable source sees the same rows."""

    @abstractmethod
    def long_constants(self, columns: Mapping[str, Sequence[int | float | str]]) -> Expr:
        """A SELECT of these numbers from a literal or two, which parses far faster than VALUES."""

    @abstractmethod
    def is_temporary(self, table: str) -> bool:
        """Whether the session has a temporary table or view of this name."""

    @abstractmethod
    def create_or_replace(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        """Keep what was set on an old table or view, or refuse. On failure, it stays as it was."""

    def create(self, name: str, query: Expr, *, view: bool, replace: bool) -> None:
        """Make a lasting table or view for the user."""
        target = relations.table(name, self.dialect)
        require(
            bool(target.db) or not self.is_temporary(target.name),
            f"{name!r} is a temporary table or view, and would hide the new one. Rename it.",
        )
        if replace:
            self.create_or_replace(target, query, view=view)
        else:
            self.create_new(target, query, view=view)

    def create_new(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        head = f"CREATE {'VIEW' if view else 'TABLE'} {self.translate(target)}"
        self.run(f"{head} AS\n{self.translate(query)}", WRITE_ROWS)

    def translate(self, query: Expr) -> str:
        return translate(query, self.dialect)

    def names_like_ours(self) -> list[str]:
        """The user's tables that begin with _sqltree, such as a replayed transcript leaves."""
        return []

    def keeps_order(self, query: Expr) -> bool:
        """False if the source's rows have an order, and this scoring query could lose it."""
        return True

    def one_spelling(self, of: Column) -> Expr | None:
        """Where a column can spell one value in several ways, a value that spells them alike."""
        return None

    def scans(self, query: Expr) -> int:
        """How often a query reads the source, where it is read again and again."""
        return 0

    def check_unchanged(self) -> None:  # noqa: B027
        """Call this after a fit's last statement, in case no snapshot held the source still."""

    def plan(self, statement: str) -> str:
        return "\n".join(row[-1] for row in self.execute(f"EXPLAIN {statement}"))

    def remove(self, table: str) -> str:
        return f"DROP TABLE IF EXISTS {table}"

    def discard(self, table: str) -> None:
        self.run(self.remove(table), "Drop a working table")

    def expect_rows(self, n_rows: int) -> None:  # noqa: B027
        """A hint, once the size of a job is known."""

    def expect_packed_rows(self) -> None:  # noqa: B027
        """A hint, before a large table is encoded and counted."""

    @property
    def local(self) -> Engine:
        """An engine on this machine, for work on aggregates."""
        return self

    def bring(self, query: Expr, purpose: str) -> Expr:
        """A query of aggregates, as `local` can read it until the next is brought."""
        return query

    def constants(self, alias: str, **columns: Sequence[int | float | str]) -> Expr:
        """A small table of our own values, fit for FROM. It has at least one row."""
        first_row = [values[0] for values in columns.values()]
        long = len(next(iter(columns.values()))) > READABLE_ROWS
        if long and not any(isinstance(value, str) for value in first_row):
            return subquery(self.long_constants(columns), alias)
        return self.listed(alias, columns)

    @staticmethod
    def listed(alias: str, columns: Mapping[str, Sequence[int | float | str]]) -> Expr:
        """The same, always as VALUES."""
        rows = [
            exp.Tuple(expressions=[text(v) if isinstance(v, str) else own(v) for v in row])
            for row in zip(*columns.values(), strict=True)
        ]
        names = [exp.Identifier(this=label) for label in columns]
        return exp.Values(
            expressions=rows, alias=exp.TableAlias(this=exp.Identifier(this=alias), columns=names)
        )

    # What training calls.

    def table(self, role: str) -> exp.Table:
        return exp.Table(this=exp.Identifier(this=self._prefix + role))

    def store(self, role: str, query: Expr, purpose: str) -> exp.Table:
        """Keep a query's rows as the working table of that role, in place of any earlier one."""
        table, exists = self._prefix + role, role in self._stored
        if not exists:
            self._stored.add(role)
            self.cleanup.callback(self._drop_quietly, role)
        self.write(table, self._sql(query), purpose, exists=exists)
        return self.table(role)

    def store_rows(self, role: str, query: Expr, purpose: str, n_bytes: float) -> exp.Table:
        """As `store`, for rows of about this size that will be read again and again."""
        return self.store(role, query, purpose)

    def store_totals(self, role: str, query: Expr, purpose: str) -> tuple[Engine, exp.Table]:
        """As `store`, for aggregates that several statements read. Run them on that engine."""
        return self, self.store(role, query, purpose)

    def require_tables(self, learner: str) -> None:  # noqa: B027
        """Call this first in a job that rewrites its rows again and again."""

    def drop(self, role: str) -> None:
        if role in self._stored:
            self.discard(self._prefix + role)
            self._stored.discard(role)

    def fetch(self, query: Expr, purpose: str) -> list[Row]:
        return self.run(self._sql(query), purpose)

    def fetch_numbers(self, query: Expr, purpose: str) -> NDArray[np.float64]:
        """As `fetch`, for many rows of numbers that are never NULL."""
        statement, started = self._sql(query), time.perf_counter()
        numbers = self.execute_for_numbers(statement)
        self._log(statement, purpose, started, len(numbers))
        return numbers

    def execute_for_numbers(self, statement: str) -> NDArray[np.float64]:
        return np.array(self.execute(statement), dtype=float)

    def update(self, statement: Expr, purpose: str) -> None:
        self.run(self._sql(statement), purpose, counts_rows=True)

    def run(
        self, statement: str, purpose: str, *, counts_rows: bool = False, scans: int = 0
    ) -> list[Row]:
        """Run and log. With `counts_rows`, the result is the number of rows written."""
        self._scans += scans
        started = time.perf_counter()
        rows = self.execute(statement)
        size = rows[0][0] if counts_rows and rows else len(rows)
        self._log(statement, purpose, started, size)
        return rows

    def execute_quietly(self, statement: str) -> None:
        """Tidy up. If the connection is lost, the first error is the one to report."""
        with suppress(SqltreeError):
            self.execute(statement)

    def stabilise(self, source: Source, columns: Sequence[Column], role: str = "source") -> Source:
        """Copy the columns of a source that may differ, or cost much, on a second reading."""
        respelt = {c.name: self.one_spelling(c) for c in columns}
        if source.stable and not any(respelt.values()):
            return source
        items = [
            named(value, name(c.name)) if (value := respelt.get(c.name)) else column(c.name)
            for c in columns
        ]
        copy = sql("SELECT $items FROM $rows", items=items, rows=source.relation)
        stored = self.store(role, copy, "Take one snapshot of the source")
        return replace(source, relation=stored, columns=tuple(columns), stable=True)

    def keep_rendered(self, query: Expr) -> Expr:
        """Render a query once that will run many times. It must not change afterwards."""
        self._rendered[id(query)] = query, self.translate(query)
        return query

    def _sql(self, query: Expr) -> str:
        kept = self._rendered.get(id(query))
        statement = kept[1] if kept else self.translate(query)
        self._plan = self.plan(statement) if self.log.keeps_plans else ""
        self._scans = self.scans(query)
        return statement

    def _log(self, statement: str, purpose: str, started: float, size: int) -> None:
        seconds, plan, self._plan = time.perf_counter() - started, self._plan, ""
        scans, self._scans = self._scans, 0
        self.log.record(statement, purpose, seconds, size, plan, scans, local=self.assists_server)

    def _drop_quietly(self, role: str) -> None:
        if role in self._stored:
            self.execute_quietly(self.remove(self._prefix + role))
