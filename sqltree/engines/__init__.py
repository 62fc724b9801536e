"""The only importers of database drivers. Each engine runs, logs and cleans up."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from sqltree.errors import SqltreeError

if TYPE_CHECKING:
    from sqltree.engines.base import Engine, OnQuery

# By the package that the connection comes from, so that no unused driver is imported.
_ENGINES = {
    "_duckdb": ("duckdb", "DuckDB"),
}


def _package(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


@contextmanager
def connect(
    con: object, source: object = None, on_query: OnQuery | None = None
) -> Iterator[Engine]:
    """An engine for one job, on the user's connection or on an in-memory DuckDB."""
    package = "_duckdb" if con is None else _package(con)
    if package not in _ENGINES:
        raise SqltreeError(
            "con must be a DuckDB connection, a psycopg connection or a Spark session, "
            f"not {type(con).__name__}."
        )
    module, class_name = _ENGINES[package]
    engine: Engine = getattr(import_module(f"{__name__}.{module}"), class_name)(con, on_query)
    with engine.job():
        yield engine
