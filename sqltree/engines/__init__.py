"""The only importers of database drivers. Each engine runs, logs and cleans up."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from sqltree.engines.log import Log
from sqltree.errors import SqltreeError

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.engines.log import OnQuery

# By the package that the connection comes from, so that no unused driver is imported.
_ENGINES = {
    "_duckdb": ("duckdb.engine", "DuckDB"),
    "psycopg": ("postgres.engine", "Postgres"),
    "pyspark": ("spark.engine", "Spark"),
    "sqlite3": ("sqlite", "SQLite"),
    "clickhouse_connect": ("clickhouse", "ClickHouse"),
    "trino": ("trino", "Trino"),
}


def _package(thing: object) -> str:
    """The driver that a thing's class, or a class that it extends, comes from."""
    packages = (each.__module__.partition(".")[0] for each in type(thing).__mro__)
    return next((package for package in packages if package in _ENGINES), "")


def missing_driver(engine: str, extra: str) -> SqltreeError:
    return SqltreeError(
        f"{engine} needs its driver. In a checkout of sqltree, run: pip install '.[{extra}]'"
    )


@contextmanager
def connect(
    con: object, source: object = None, on_query: OnQuery | None = None, *, plans: bool = False
) -> Iterator[Engine]:
    """An engine for one job, on the user's connection or on an in-memory DuckDB."""
    if con is None and _package(source) == "pyspark":
        con = getattr(source, "sparkSession", source)
    package = "_duckdb" if con is None else _package(con)
    if not package:
        raise SqltreeError(
            "con must be a DuckDB connection, a psycopg, sqlite3, ClickHouse Connect or Trino "
            f"connection, or a Spark session, not {type(con).__name__}."
        )
    log = Log(on_query, keeps_plans=plans)
    module, class_name = _ENGINES[package]
    engine: Engine = getattr(import_module(f"{__name__}.{module}"), class_name)(con, log)
    with engine.job():
        yield engine
