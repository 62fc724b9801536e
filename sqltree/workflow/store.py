"""Models in the database: a table macro that scores, and rows in three plain tables."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec
from sqlglot import exp

from sqltree.engines import connect
from sqltree.engines.duckdb.engine import DuckDB
from sqltree.errors import SqltreeError, require, unknown
from sqltree.export.nodes import node_records
from sqltree.export.sql.scoring import MACRO_PARAMETER, Wanted, macro_sql
from sqltree.model import file
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree, majority
from sqltree.sources.described import sql_folded
from sqltree.sqlkit.build import Expr, inline, name, sql, text
from sqltree.trained import Model
from sqltree.workflow.statements import parse_name

if TYPE_CHECKING:
    from sqltree.engines.base import Row
    from sqltree.engines.log import OnQuery

_TABLES = {
    "sqltree_models": {
        "model": "VARCHAR",
        "algorithm": "VARCHAR",
        "target": "VARCHAR",
        "features": "VARCHAR[]",
        "options": "JSON",
        "rows": "BIGINT",
        "trained_at": "TIMESTAMPTZ",
        "statement": "VARCHAR",
        "file": "VARCHAR",
    },
    "sqltree_nodes": {
        "model": "VARCHAR",
        "node": "INTEGER",
        "parent": "INTEGER",
        "depth": "INTEGER",
        "is_leaf": "BOOLEAN",
        "branch": "VARCHAR",
        "split_on": "VARCHAR",
        "predicate": "VARCHAR",
        "rows": "DOUBLE",
        "weight": "DOUBLE",
        "prediction": "VARCHAR",
        "probabilities": "MAP(VARCHAR, DOUBLE)",
        "gain": "DOUBLE",
        "reason": "VARCHAR",
    },
    "sqltree_queries": {
        "model": "VARCHAR",
        "step": "INTEGER",
        "purpose": "VARCHAR",
        "seconds": "DOUBLE",
        "rows": "BIGINT",
        "sql": "VARCHAR",
    },
}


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
def open_duckdb(con: object, on_query: OnQuery | None = None) -> Iterator[DuckDB]:
    with connect(con, on_query=on_query) as engine:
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
        self._models: list[str] = []
        if "sqltree_models" in self._our_tables():
            query = "SELECT model FROM $models ORDER BY model"
            self._models = [row[0] for row in self._ask(query, models=self._in("sqltree_models"))]
        stored = [model for model in self._models if sql_folded(model) == sql_folded(self.name)]
        self.filled = bool(stored)
        self._stored_name = stored[0] if stored else self.name
        self._has_macro = False

    def read(self) -> Fitted:
        self._check_filled()
        query = "SELECT COALESCE(file, '') FROM $models WHERE model = $model"
        rows = self._ask(query, models=self._in("sqltree_models"), model=text(self._stored_name))
        return file.from_json(rows[0][0], f"The stored model {self.name!r}")

    def check_free(self, *, replace: bool) -> None:
        """Refuse, before any training, a name that `save` could not take."""
        require(
            replace or not self.filled,
            f"The model {self.name!r} exists. Use CREATE OR REPLACE MODEL to train it again.",
        )
        query = "SELECT 1 FROM duckdb_databases() WHERE readonly AND database_name = $database"
        require(not self._ask(query), f"The database {self.database!r} is read-only.")
        require(
            not self._find_macros(),
            f"{self.name!r} is the name of a macro or function that is not a model. "
            "Choose another name.",
        )

    def save(self, fitted: Fitted, wanted: Wanted, statement: str) -> None:
        macro = macro_sql(fitted, wanted, self._in(self.name))
        records = {
            "sqltree_models": [_about(fitted, statement)],
            "sqltree_nodes": _nodes(fitted) if isinstance(fitted.body, Tree) else [],
            "sqltree_queries": [
                {"step": step, **msgspec.structs.asdict(query)}
                for step, query in enumerate(fitted.queries, 1)
            ],
        }
        with self.engine.snapshot():
            self._clear()
            self.engine.execute(macro)
            for table, rows in records.items():
                self._insert(table, rows)

    def drop(self) -> None:
        self._check_filled()
        self._find_macros()
        with self.engine.snapshot():
            self._clear()

    def _check_filled(self) -> None:
        if not self.filled:
            raise unknown("stored model", self.name, self._models)

    def _clear(self) -> None:
        if self._has_macro:
            self.engine.execute(f"DROP MACRO TABLE {inline(self._in(self.name))}")
        for table, columns in _TABLES.items():
            listed = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
            self.engine.execute(f"CREATE TABLE IF NOT EXISTS {inline(self._in(table))} ({listed})")
            if self.filled:
                query = "DELETE FROM $rows WHERE model = $model"
                self._ask(query, rows=self._in(table), model=text(self._stored_name))

    def _insert(self, table: str, records: Sequence[dict[str, Any]]) -> None:
        """All the rows go as one JSON text, which DuckDB takes apart."""
        self._ask(
            "INSERT INTO $into SELECT UNNEST(record) "
            "FROM (SELECT UNNEST(FROM_JSON($records, $shape)) AS record) AS records",
            into=self._in(table),
            records=_json([{"model": self.name, **record} for record in records]),
            shape=_json([_TABLES[table]]),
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

    def _our_tables(self) -> list[str]:
        found = self._ask(
            "SELECT LOWER(table_name), LIST(column_name ORDER BY column_index) "
            "FROM duckdb_columns() WHERE database_name = $database AND schema_name = $schema "
            "AND LOWER(table_name) IN ($tables) GROUP BY 1",
            tables=[text(table) for table in _TABLES],
        )
        for table, columns in found:
            require(
                columns == list(_TABLES[table]),
                f"Models are listed in a table named {table}, but this schema has another "
                "of that name. Rename it, or keep models in another schema.",
            )
        return [table for table, _ in found]

    def _find_macros(self) -> bool:
        """Note whether the model's macro is there, and say whether another has its name."""
        found = self._ask(
            "SELECT database_name = $database AND schema_name = $schema, parameters "
            "FROM duckdb_functions() WHERE LOWER(function_name) = LOWER($name) "
            "AND function_type IN ('table', 'table_macro') "
            "AND (database_name IN ('system', 'temp') "
            "OR database_name = $database AND schema_name = $schema)",
            name=text(self.name),
        )
        ours = (True, [MACRO_PARAMETER])
        self._has_macro = self.filled and [row for row in found if row[0]] == [ours]
        return len(found) > self._has_macro

    def _in(self, entry: str) -> exp.Table:
        return exp.Table(this=name(entry), db=name(self.schema), catalog=name(self.database))

    def _ask(self, template: str, **parts: Expr | Sequence[Expr]) -> list[Row]:
        query = sql(template, database=text(self.database), schema=text(self.schema), **parts)
        return self.engine.execute(inline(query))


def _json(value: object) -> Expr:
    return text(msgspec.json.encode(value).decode())


def _about(fitted: Fitted, statement: str) -> dict[str, Any]:
    return {
        "algorithm": fitted.algorithm,
        "target": fitted.target.name,
        "features": [column.name for column in fitted.features],
        "options": fitted.options,
        "rows": fitted.summary.rows_used,
        "trained_at": datetime.now(UTC),
        "statement": statement,
        "file": file.to_json(fitted).decode(),
    }


def _nodes(fitted: Fitted) -> list[dict[str, Any]]:
    records = node_records(fitted)
    if fitted.is_classifier:
        for record, node in zip(records, fitted.tree("nodes").nodes, strict=True):
            record["prediction"] = fitted.classes[majority(node.value)]
            record["probabilities"] = dict(zip(fitted.classes, node.value, strict=True))
    return records
