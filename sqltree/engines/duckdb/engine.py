"""DuckDB, the default engine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from sqltree.engines.base import ARRAY_BITS, Engine, Row
from sqltree.engines.duckdb import joins, replacing, scratch
from sqltree.engines.log import Log
from sqltree.errors import SqltreeError
from sqltree.folders import private_folder
from sqltree.sources.opening import open_source
from sqltree.sqlkit.build import Expr, joined_lists, long_list, named, sql, text
from sqltree.sqlkit.relations import NO_HINTS, Hints, Source

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class DuckDB(Engine):
    dialect = "duckdb"
    columnar = True
    moves_by = "update"
    pack_bits = 16

    def __init__(self, con: duckdb.DuckDBPyConnection | None, log: Log) -> None:
        super().__init__(log)
        if con is None:
            # DuckDB would spill the user's rows into the working folder, for anyone to read.
            folder = self.cleanup.enter_context(private_folder())
            con = duckdb.connect(config={"temp_directory": str(folder)})
            self.cleanup.enter_context(con)
            con.execute("SET enable_progress_bar = false")
        self.con = con
        self._has_scratch_file = False
        self._worker = self.cleanup.enter_context(ThreadPoolExecutor(1))

    def begin(self) -> None:
        self.take_turn(self.con)  # it holds one result at a time
        # Outside a transaction, each statement gets a new transaction number.
        if self.execute("SELECT txid_current()") == self.execute("SELECT txid_current()"):
            raise SqltreeError(
                "The connection has an open transaction. An error or Ctrl-C here would make "
                "DuckDB discard its writes, so COMMIT or ROLLBACK first."
            )

    def names_like_ours(self) -> list[str]:
        query = """SELECT name FROM (SELECT table_name AS name FROM duckdb_tables()
            UNION ALL SELECT database_name FROM duckdb_databases()) WHERE name ILIKE '_sqltree%'"""
        return [name for (name,) in self.execute(query)]

    def open(self, source: object, hints: Hints = NO_HINTS) -> Source:
        with plain_errors():
            opened = open_source(self, source, hints)
        if hints.training and not opened.stable and joins.is_star_join(self, opened.relation):
            return replace(opened, stable=True)
        return opened

    def execute(self, statement: str) -> list[Row]:
        return self._interruptibly(lambda: self.con.execute(statement).fetchall())

    def execute_for_numbers(self, statement: str) -> NDArray[np.float64]:
        columns = self._interruptibly(lambda: self.con.execute(statement).fetchnumpy())
        return np.array(list(columns.values()), dtype=float).T

    def _interruptibly(self, task: Callable[[], T]) -> T:
        # On another thread, because DuckDB may not look for Ctrl-C until a long task ends.
        running = self._worker.submit(task)
        try:
            with plain_errors():
                return running.result()
        finally:
            while not running.done():
                self.con.interrupt()
                wait([running], timeout=0.05)

    def frame(self, query: Expr) -> pd.DataFrame:
        with plain_errors():
            return self.con.execute(self.translate(query)).df()

    def write(self, table: str, select: str, purpose: str, *, exists: bool) -> None:
        self.run(f"CREATE OR REPLACE TEMP TABLE {table} AS\n{select}", purpose, counts_rows=True)

    def store_rows(self, role: str, query: Expr, purpose: str, n_bytes: float) -> exp.Table:
        database = self.table("scratch").this
        if not self._has_scratch_file:
            if not (scratch.is_worth_a_file(self, n_bytes) and scratch.attach(self, database.name)):
                return self.store(role, query, purpose)
            self._has_scratch_file = True
        table = exp.Table(this=self.table(role).this, db=database)
        statement = f"CREATE OR REPLACE TABLE {self.translate(table)} AS\n{self._sql(query)}"
        self.run(statement, purpose, counts_rows=True)
        self.drop(role)
        return table

    def is_temporary(self, table: str) -> bool:
        namesakes = sql(
            "SELECT 1 FROM information_schema.tables "
            "WHERE table_catalog = 'temp' AND LOWER(table_name) = LOWER($name)",
            name=text(table),
        )
        return bool(self.execute(self.translate(namesakes)))

    def create_or_replace(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        swap = replacing.replace_view if view else replacing.replace_table
        with self.snapshot():
            swap(self, target, query)

    def keeps_order(self, query: Expr) -> bool:
        [(preserved,)] = self.execute("SELECT current_setting('preserve_insertion_order')")
        return bool(preserved) and not joined_lists(query)

    def remove(self, table: str) -> str:
        return f"DROP TABLE IF EXISTS temp.{table}"

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(SqltreeError):
                self.execute("ROLLBACK")
            raise

    def expect_packed_rows(self) -> None:
        # Counting into an array is twice as fast as into a hash table, but by default DuckDB
        # does so only for keys of up to 12 bits.
        self.tune("perfect_ht_threshold", ARRAY_BITS, "Count into arrays, not hash tables")

    def tune(self, setting: str, value: int, purpose: str) -> None:
        """Change a setting that only affects speed, until the job ends, if DuckDB allows it."""
        statement = f"SET SESSION {setting} = {value}"
        if self.attempt(statement):
            [(before,)] = self.execute(f"SELECT current_setting('{setting}')")
            self.cleanup.callback(self.execute, f"SET SESSION {setting} = {before}")
            self.run(statement, purpose)

    def attempt(self, statement: str) -> bool:
        """Run a statement in a session of its own, where a refusal aborts no transaction."""
        try:
            with self.con.cursor() as aside:
                aside.execute(statement)
        except duckdb.Error:
            return False
        return True

    def long_constants(self, columns: Mapping[str, Sequence[int | float | str]]) -> Expr:
        lists = [named(_unnested(values), label) for label, values in columns.items()]
        return sql("SELECT $lists", lists=lists)


def _unnested(values: Sequence[Any]) -> Expr:
    whole = "INT" if -(2**31) <= min(values) <= max(values) < 2**31 else "BIGINT"
    kind = "DOUBLE" if isinstance(values[0], float) else whole
    return sql("UNNEST($listed)", listed=long_list(list(values), kind))


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise SqltreeError(
            f"DuckDB: {str(error).splitlines()[0]}. Raise its memory_limit (--memory-limit), or "
            "lower its threads (--threads). Sorts need the most: those of a holdout by fraction "
            "(one by key needs none), of cross-validation and of a forest."
        ) from error
    except duckdb.Error as error:
        raise SqltreeError(str(error).split("\n\nLINE ")[0]) from error
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # how DuckDB reports Ctrl-C
            raise
        raise KeyboardInterrupt from None
