"""A DuckDB relation's columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sqltree.errors import SqltreeError
from sqltree.model.columns import Column
from sqltree.sqlkit.build import Expr, sql
from sqltree.sqlkit.types import describe

if TYPE_CHECKING:
    from sqltree.engines.base import Engine


def select_all(rows: Expr) -> Expr:
    return sql("SELECT * FROM $rows", rows=rows)


def columns_of(engine: Engine, rows: Expr) -> tuple[Column, ...]:
    found = engine.execute(f"DESCRIBE {engine.translate(select_all(rows))}")
    return tuple(describe(row[0], row[1]) for row in found)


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
