"""Replacing a table or view whole, with its format, comments and properties."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING
from uuid import uuid4

from sqlglot import exp

from sqltree.engines.base import WRITE_ROWS
from sqltree.errors import require
from sqltree.sqlkit.build import Expr, name, text

if TYPE_CHECKING:
    from sqltree.engines.spark.engine import Spark

# Their CREATE OR REPLACE is atomic, and keeps the table's history and grants.
_REPLACE_THEMSELVES = ("delta", "iceberg")


def create_or_replace(engine: Spark, target: exp.Table, query: Expr, *, view: bool) -> None:
    table, select = engine.translate(target), engine.translate(query)
    if not engine.exists(table):
        engine.create_new(target, query, view=view)
        return
    about = {key: value for key, value, _ in engine.execute(f"DESCRIBE TABLE EXTENDED {table}")}
    require(
        (about.get("Type") == "VIEW") == view,
        f"{target.name!r} exists, and is not a {'view' if view else 'table'}. "
        "Drop it first, or choose another name.",
    )
    provider = about.get("Provider", "").lower()
    if view:
        engine.run(f"ALTER VIEW {table} AS\n{select}", WRITE_ROWS)
    elif provider in _REPLACE_THEMSELVES:
        engine.run(f"CREATE OR REPLACE TABLE {table} USING {provider} AS\n{select}", WRITE_ROWS)
    else:
        # Others may read an external table's files, and renaming can strand a table's partitions.
        require(
            about.get("Type") != "EXTERNAL" and "# Partition Information" not in about,
            f"{target.name!r} is an external or partitioned table, which cannot be replaced "
            "safely. Drop it first, or choose another name.",
        )
        _swap(engine, target, select)


def _swap(engine: Spark, target: exp.Table, select: str) -> None:
    """Write a new table beside the old one, which goes only when the new one has its name."""
    old = engine.translate(target)
    new, retired = (target.copy() for _ in range(2))
    new.set("this", engine.table(f"scored_{uuid4().hex}").this)
    retired.set("this", engine.table(f"replaced_{uuid4().hex}").this)
    draft = engine.translate(new)
    [(definition,)] = engine.execute(f"SHOW CREATE TABLE {old}")
    clauses = definition.partition(")\n")[2]  # all that follows the list of columns

    def rename(table: exp.Table, to: exp.Table) -> str:
        # A bare name stays in the table's catalog and schema. Spark refuses one of three parts.
        return f"ALTER TABLE {engine.translate(table)} RENAME TO {engine.translate(to.this)}"

    with ExitStack() as undo:
        undo.callback(engine.execute_quietly, f"DROP TABLE IF EXISTS {draft}")
        engine.run(f"CREATE TABLE {draft}\n{clauses}AS\n{select}", WRITE_ROWS)
        for column, comment in _lost_comments(engine, old, draft).items():
            label, words = engine.translate(name(column)), engine.translate(text(comment))
            engine.execute(f"ALTER TABLE {draft} ALTER COLUMN {label} COMMENT {words}")
        undo.callback(engine.execute_quietly, rename(retired, target))
        engine.run(rename(target, retired), "Move the old table aside")
        engine.run(rename(new, target), "Give the new table its name")
        undo.pop_all()
    engine.run(f"DROP TABLE {engine.translate(retired)}", "Drop the old table")


def _lost_comments(engine: Spark, old: str, new: str) -> dict[str, str]:
    before, after = (
        {field.name: field.metadata.get("comment") for field in engine.session.table(each).schema}
        for each in (old, new)
    )
    return {column: words for column, words in before.items() if words and column in after}
