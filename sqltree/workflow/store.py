"""Models in the database: table macros, and rows in plain tables."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec
from sqlglot import exp

from sqltree.engines import connect
from sqltree.engines.duckdb.engine import DuckDB
from sqltree.errors import SqltreeError, SqltreeWarning, require, unknown
from sqltree.export.sql.wanted import Wanted
from sqltree.model import file
from sqltree.model.fitted import Fitted
from sqltree.sources.described import sql_folded
from sqltree.sqlkit.build import Expr, inline, name, sql, text
from sqltree.trained import Model
from sqltree.workflow import macros, tables
from sqltree.workflow.statements import CreateModel, parse_name

if TYPE_CHECKING:
    from sqltree.analysis.evaluation import Evaluation
    from sqltree.engines.base import Row

# Only one process can write to a database, and its cursors would conflict over the shared tables.
_WRITING = threading.Lock()
_COLUMNS_FOUND = """
    SELECT LOWER(table_name), LIST(column_name ORDER BY column_index) FROM duckdb_columns()
    WHERE database_name = $database AND schema_name = $schema AND LOWER(table_name) IN ($tables)
    GROUP BY 1"""
_MACROS_FOUND = """
    SELECT function_name, database_name = $database AND schema_name = $schema AS is_here, parameters
    FROM duckdb_functions()
    WHERE LOWER(function_name) IN ($names) AND function_type IN ('table', 'table_macro')
        AND (is_here OR database_name IN ('system', 'temp'))"""


def load(model: str | os.PathLike[str], *, con: object = None) -> Model:
    """Read a model from a file or, with `con`, the one that CREATE MODEL stored under a name."""
    require(
        isinstance(model, str | os.PathLike),
        f"load takes a path or a model's name, not {type(model).__name__}.",
    )
    if con is None or not isinstance(model, str) or model.lower().endswith(".json"):
        return Model(file.load(model))
    try:
        with open_duckdb(con) as engine:
            return Model(Slot(engine, parse_name(model)).read())
    except SqltreeError:
        if not os.path.isfile(model):
            raise
    return Model(file.load(model))


@contextmanager
def open_duckdb(con: object) -> Iterator[DuckDB]:
    with connect(con) as engine:
        if not isinstance(engine, DuckDB):
            raise SqltreeError(
                "Scripts and stored models need DuckDB. On other engines, use fit and to_sql."
            )
        yield engine


class Slot:
    """A model's name in one schema, and what the database holds under it."""

    def __init__(self, engine: DuckDB, parts: Sequence[str]) -> None:
        self.engine, self.name = engine, parts[-1]
        self.database, self.schema = self._find_schema(parts[:-1])
        self._look()

    def read(self) -> Fitted:
        self._check_filled()
        rows = self._ask_of(tables.MODELS, "SELECT COALESCE(file, '') FROM $rows WHERE $its")
        return file.from_json(rows[0][0], f"The stored model {self.name!r}")

    def check_free(self, *, replace: bool, with_metrics: bool) -> None:
        """Refuse, before any training, a name that `save` could not take."""
        require(
            replace or not self.filled,
            f"The model {self.name!r} exists. Use CREATE OR REPLACE MODEL to train it again.",
        )
        query = "SELECT 1 FROM duckdb_databases() WHERE readonly AND database_name = $database"
        require(not self._ask(query), f"The database {self.database!r} is read-only.")
        require(
            "" not in self._macros()[1],
            f"{self.name!r} is the name of a macro or function that is not a model. "
            "Choose another name.",
        )
        if with_metrics and tables.METRICS not in self._tables:
            raise _not_ours(tables.METRICS)

    def save(
        self,
        create: CreateModel,
        statement: str,
        fitted: Fitted,
        wanted: Wanted,
        holdout: Evaluation | None,
    ) -> bool:
        """False if IF NOT EXISTS applies, because another cursor has stored the model meanwhile."""
        definitions = macros.definitions(fitted, wanted, lambda end: self._in(self.name + end))
        records = tables.records(fitted, holdout, statement, datetime.now(UTC))
        with _WRITING, self.engine.snapshot():
            self._look()
            if self.filled and create.if_not_exists:
                return False
            self.check_free(replace=create.replace, with_metrics=holdout is not None)
            taken = self._clear(keep_metrics=True)
            for ending, definition in definitions.items():
                if ending not in taken:
                    self.engine.execute(definition)
            for table in self._tables:
                self._insert(table, records[table])
        for ending in taken:
            warnings.warn(
                f"Another macro or model is named {self.name + ending!r}, so the model "
                f"{self.name!r} has no such macro of its own.",
                SqltreeWarning,
                stacklevel=1,
            )
        return True

    def drop(self, *, if_exists: bool) -> None:
        with _WRITING, self.engine.snapshot():
            self._look()
            if self.filled or not if_exists:
                self._check_filled()
                self._clear(keep_metrics=False)

    def _look(self) -> None:
        """Note which of our tables the schema has room for, and the models that it lists."""
        rows = self._ask(_COLUMNS_FOUND, tables=[text(table) for table in tables.COLUMNS])
        found: dict[str, list[str]] = dict(rows)
        self._tables = []
        for table, columns in tables.COLUMNS.items():
            if found.get(table, list(columns)) == list(columns):
                self._tables.append(table)
            elif table != tables.METRICS:  # which only a holdout needs
                raise _not_ours(table)
        self._models: list[str] = []
        if tables.MODELS in found:
            listed = self._ask("SELECT model FROM $rows ORDER BY 1", rows=self._in(tables.MODELS))
            self._models = [model for (model,) in listed]
        stored = [model for model in self._models if sql_folded(model) == sql_folded(self.name)]
        self.filled = bool(stored)
        self._stored_name = stored[0] if stored else self.name

    def _check_filled(self) -> None:
        if not self.filled:
            raise unknown("stored model", self.name, self._models)

    def _clear(self, *, keep_metrics: bool) -> list[str]:
        """Remove the model's macros and rows. Gives the endings of macros that are others'."""
        ours, taken = self._macros()
        for ending in ours:
            self.engine.execute(f"DROP MACRO TABLE {inline(self._in(self.name + ending))}")
        for table in self._tables:
            listed = ", ".join(f'"{label}" {kind}' for label, kind in tables.COLUMNS[table].items())
            self.engine.execute(f"CREATE TABLE IF NOT EXISTS {inline(self._in(table))} ({listed})")
            if table == tables.METRICS and keep_metrics:  # the name may be in another case now
                self._ask_of(table, "UPDATE $rows SET model = $name WHERE $its")
            else:
                self._ask_of(table, "DELETE FROM $rows WHERE $its")
        return taken

    def _insert(self, table: str, records: Sequence[dict[str, Any]]) -> None:
        """All the rows go as one JSON text, which DuckDB takes apart."""
        self._ask(
            "INSERT INTO $into SELECT UNNEST(record) "
            "FROM (SELECT UNNEST(FROM_JSON($records, $shape)) AS record) AS records",
            into=self._in(table),
            records=_json([{"model": self.name, **record} for record in records]),
            shape=_json([tables.COLUMNS[table]]),
        )

    def _find_schema(self, qualifier: Sequence[str]) -> tuple[str, str]:
        """As DuckDB reads a table's name: one qualifier is a schema or else a database."""
        [(database, schema)] = self.engine.execute("SELECT current_database(), current_schema()")
        if not qualifier:
            return database, schema
        schemas = self.engine.execute("SELECT database_name, schema_name FROM duckdb_schemas()")
        by_folded = {tuple(map(sql_folded, row)): row for row in schemas}
        for reading in qualifier, (database, *qualifier), (*qualifier, "main"):
            if found := by_folded.get(tuple(map(sql_folded, reading))):
                return found
        raise SqltreeError(f"There is no schema or database {'.'.join(qualifier)!r}.")

    def _macros(self) -> tuple[list[str], list[str]]:
        """The endings of the model's macros that are there, and of names that others have."""
        names = {ending: self.name + ending for ending in macros.ENDINGS}
        lowered = [sql("LOWER($x)", x=text(each)) for each in names.values()]
        found = self._ask(_MACROS_FOUND, names=lowered)
        ours, taken = [], []
        for ending, called in names.items():
            namesakes = [row[1:] for row in found if sql_folded(row[0]) == sql_folded(called)]
            here = [parameters for is_here, parameters in namesakes if is_here]
            is_ours = self.filled and len(here) == 1 and macros.is_ours(ending, here[0])
            if is_ours:
                ours.append(ending)
            if len(namesakes) > is_ours:
                taken.append(ending)
        return ours, taken

    def _in(self, entry: str) -> exp.Table:
        return exp.Table(this=name(entry), db=name(self.schema), catalog=name(self.database))

    def _ask_of(self, table: str, template: str) -> list[Row]:
        """A statement on one of our tables, in which `$its` picks this model's rows."""
        its = sql("model = $model", model=text(self._stored_name))
        return self._ask(template, rows=self._in(table), its=its, name=text(self.name))

    def _ask(self, template: str, **parts: Expr | Sequence[Expr]) -> list[Row]:
        query = sql(template, database=text(self.database), schema=text(self.schema), **parts)
        return self.engine.execute(inline(query))


def _json(value: object) -> Expr:
    return text(msgspec.json.encode(value).decode())


def _not_ours(table: str) -> SqltreeError:
    return SqltreeError(
        f"Models are described in a table named {table}, but this schema has another of that "
        "name. Rename it, or keep models in another schema."
    )
