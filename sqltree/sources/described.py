"""A DuckDB relation's columns."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, Protocol

from duckdb import DuckDBPyConnection
from sqlglot import exp

from sqltree.errors import SqltreeError
from sqltree.model.columns import Column
from sqltree.sqlkit.build import Expr, render, sql
from sqltree.sqlkit.types import describe

_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")


class Database(Protocol):
    """What describing a file needs of DuckDB."""

    cleanup: ExitStack

    def execute(self, statement: str) -> list[tuple[Any, ...]]: ...


class Job(Database, Protocol):
    """What opening any source needs of DuckDB."""

    con: DuckDBPyConnection

    def table(self, role: str) -> exp.Table: ...

    def store(self, role: str, query: Expr, purpose: str) -> exp.Table: ...


def select_all(rows: Expr) -> Expr:
    return sql("SELECT * FROM $rows", rows=rows)


def columns_of(db: Database, rows: Expr) -> tuple[Column, ...]:
    found = db.execute(f"DESCRIBE {render(select_all(rows))}")
    return tuple(describe(row[0], row[1]) for row in found)


def saved_indexes(columns: Iterable[Column]) -> tuple[str, ...]:
    """The columns with the names that pandas gives to an index that had none."""
    return tuple(c.name for c in columns if _SAVED_INDEX.fullmatch(c.name))


def sql_folded(name: str) -> bytes:
    """DuckDB ignores the case of ASCII letters alone."""
    return name.encode().lower()


def check_names(names: Iterable[object]) -> None:
    """Refuse the names that DuckDB would change without a word."""
    seen: dict[bytes, str] = {}
    for name in names:
        if not isinstance(name, str):
            raise SqltreeError(f"Column names must be text, but one is {name!r}. Rename it.")
        folded = sql_folded(name)
        if folded in seen:
            clash = (
                f"two columns named {name!r}"
                if seen[folded] == name
                else f"columns {seen[folded]!r} and {name!r}, which are one name to SQL"
            )
            raise SqltreeError(f"The source has {clash}. Rename one, or leave it out.")
        seen[folded] = name
