"""Making a table or view for the user, in place of any old one but with all that was set on it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from sqltree.engines.base import WRITE_ROWS, Engine, reads_itself
from sqltree.errors import SqltreeError, require
from sqltree.sqlkit.build import Expr, inline, name, sql, text

if TYPE_CHECKING:
    from sqltree.engines.base import Row

# As DuckDB reads a name, one qualifier is a schema or else a database.
_NAMED = """
    LOWER(table_name) = LOWER($name) AND LOWER(database_name || '.' || schema_name) IN (
        LOWER($qualifier), LOWER(CURRENT_DATABASE() || '.' || $qualifier),
        LOWER($qualifier || '.main'))"""
_SET_ON_TABLE = """
    SELECT 1 FROM duckdb_indexes() WHERE $named
    UNION ALL SELECT 1 FROM duckdb_constraints() WHERE $named
    UNION ALL SELECT 1 FROM duckdb_triggers() WHERE $named
    UNION ALL SELECT 1 FROM duckdb_tables() WHERE $named AND comment IS NOT NULL
    UNION ALL SELECT 1 FROM duckdb_columns()
        WHERE $named AND COALESCE(comment, column_default) IS NOT NULL"""
_VIEW_COMMENT = """
    SELECT comment FROM (SELECT *, view_name AS table_name FROM duckdb_views()) AS views
    WHERE $named AND comment IS NOT NULL"""


def replace_table(engine: Engine, target: exp.Table, query: Expr) -> None:
    table = inline(target)
    if not _look_up(engine, _SET_ON_TABLE, target):
        engine.run(f"CREATE OR REPLACE TABLE {table} AS\n{engine.translate(query)}", WRITE_ROWS)
        return
    # The query may read the old table, so it runs in full first.
    scored = inline(engine.store("scored", query, "Score the rows"))
    old, new = (
        {row[0]: row[1] for row in engine.execute(f"DESCRIBE {each}")} for each in (table, scored)
    )
    for label, kind in old.items():
        require(
            new.get(label) == kind,
            f"{target.name!r} has indexes, constraints or comments, which stay only if its columns "
            f"do, but the new rows have no {kind} column {label!r}. Drop the table first, or "
            "choose another name.",
        )
    added = [f"{inline(name(label))} {kind}" for label, kind in new.items() if label not in old]
    steps = [f"ALTER TABLE {table} ADD COLUMN {each}" for each in added]
    steps += [f"DELETE FROM {table}", f"INSERT INTO {table} BY NAME SELECT * FROM {scored}"]
    engine.run(";\n".join(steps), WRITE_ROWS, counts_rows=True)


def replace_view(engine: Engine, target: exp.Table, query: Expr) -> None:
    view, comments = inline(target), _look_up(engine, _VIEW_COMMENT, target)
    engine.run(f"CREATE OR REPLACE VIEW {view} AS\n{engine.translate(query)}", WRITE_ROWS)
    for (comment,) in comments:
        engine.execute(f"COMMENT ON VIEW {view} IS {inline(text(comment))}")
    try:
        engine.execute(f"SELECT * FROM {view} LIMIT 0")
    except SqltreeError as error:
        raise reads_itself(target) from error


def _look_up(engine: Engine, template: str, target: exp.Table) -> list[Row]:
    written = ".".join(part.name for part in target.parts[:-1])
    qualifier = text(written) if written else sql("CURRENT_DATABASE() || '.' || CURRENT_SCHEMA()")
    named = sql(_NAMED, name=text(target.name), qualifier=qualifier)
    return engine.execute(inline(sql(template, named=named)))
