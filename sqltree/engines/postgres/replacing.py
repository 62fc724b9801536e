"""Replacing a table or view in place, so that its grants, policies, indexes and views stay."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from sqlglot import exp

from sqltree.engines.base import WRITE_ROWS, reads_itself
from sqltree.errors import SqltreeError, require
from sqltree.sqlkit.build import Expr, text

if TYPE_CHECKING:
    from sqltree.engines.postgres.engine import Postgres

_RELATION = """
SELECT relkind, relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
    array_to_string(reloptions, ', '),
    CASE WHEN relacl IS NOT NULL THEN 'grants'
        WHEN reloptions IS NOT NULL THEN 'options'
        WHEN pg_get_userbyid(relowner) <> current_user THEN 'another owner'
        WHEN obj_description(oid, 'pg_class') IS NOT NULL THEN 'a comment'
        WHEN EXISTS (SELECT FROM pg_depend WHERE refobjid = c.oid AND deptype = 'a'
            AND refclassid = 'pg_class'::regclass) THEN 'triggers, rules or defaults' END
FROM pg_class AS c WHERE oid = to_regclass({name})"""
_COLUMNS = """
SELECT quote_ident(attname),
    format_type(atttypid, atttypmod) || CASE WHEN attcollation = typcollation THEN ''
        ELSE ' COLLATE ' || attcollation::regcollation END,
    COALESCE(
        (SELECT MIN(pg_describe_object(classid, objid, 0)) FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum),
        CASE WHEN attacl IS NOT NULL THEN 'its grants'
            WHEN attnotnull THEN 'its NOT NULL constraint'
            WHEN col_description(attrelid, attnum) IS NOT NULL THEN 'its comment' END)
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
WHERE attrelid = to_regclass({name}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


class _Column(NamedTuple):
    name: str  # quoted where it must be
    type: str
    needed_by: str | None  # something that would go with the column

    @property
    def definition(self) -> str:
        return f"{self.name} {self.type}"


def create_or_replace(engine: Postgres, target: exp.Table, query: Expr, *, view: bool) -> None:
    """Call this within a transaction."""
    found = engine.execute(_RELATION.format(name=_quoted(engine, engine.translate(target))))
    if not found:
        engine.create_new(target, query, view=view)
        return
    [(kind, has_children, options, set_on_it)] = found
    require(
        kind in ("v" if view else "rp"),
        f"{target.name!r} exists, and is not a {'view' if view else 'table'}. "
        "Drop it first, or choose another name.",
    )
    require(not has_children, f"Other tables inherit from {target.name!r}. Choose another name.")
    if view:
        _replace_view(engine, target, query, options, set_on_it)
    else:
        _replace_table(engine, target, query)


def _replace_table(engine: Postgres, target: exp.Table, query: Expr) -> None:
    # The query may read the old table, so it runs in full first.
    table, scored = engine.translate(target), f"pg_temp.{engine.table('scored').name}"
    statement = f"CREATE TEMP TABLE {scored} AS\n{engine.translate(query)}"
    engine.run(statement, "Score the rows", counts_rows=True)
    engine.execute(f"LOCK TABLE {table}")
    old, new = _columns(engine, table), _columns(engine, scored)
    # Columns can only be added at the end, so those past the first difference are made anew.
    shared = _shared_start(old, new)
    kept = old[:shared] + [column for column in old[shared:] if column.needed_by]
    for column in kept:
        require(
            column.definition in (each.definition for each in new),
            f"Replacing {target.name!r} would lose {column.needed_by}, because the new rows have "
            f"no column {column.definition}. Drop that first, or choose another name.",
        )
    names = {column.name for column in kept}
    changes = [f"DROP COLUMN {c.name}" for c in old if c.name not in names]
    changes += [f"ADD COLUMN {c.definition}" for c in new if c.name not in names]
    listed = ", ".join(column.name for column in new)
    steps = [f"TRUNCATE {table}"]  # unlike DELETE, it never cascades to other tables' rows
    if changes:
        steps.append(f"ALTER TABLE {table} {', '.join(changes)}")
    steps.append(f"INSERT INTO {table} ({listed}) OVERRIDING SYSTEM VALUE SELECT * FROM {scored}")
    steps.append(f"DROP TABLE {scored}")
    engine.run(";\n".join(steps), WRITE_ROWS)


def _replace_view(
    engine: Postgres, target: exp.Table, query: Expr, options: str | None, set_on_it: str | None
) -> None:
    view, draft = engine.translate(target), f"pg_temp.{engine.table('scored').name}"
    select = engine.translate(query)
    engine.execute(f"CREATE TEMP VIEW {draft} AS\n{select}")
    old, new = _columns(engine, view), _columns(engine, draft)
    engine.execute(f"DROP VIEW {draft}")
    if _shared_start(old, new) < len(old):  # CREATE OR REPLACE can only add columns
        lost = set_on_it or next((column.needed_by for column in old if column.needed_by), None)
        require(
            not lost,
            f"The view {target.name!r} can only get other columns by being dropped, which would "
            f"lose what is set on it: {lost}. Drop it first, or choose another name.",
        )
        engine.execute(f"DROP VIEW {view}")
    # Options that are not repeated, such as security_invoker, would be reset.
    head = f"{view} WITH ({options})" if options else view
    engine.run(f"CREATE OR REPLACE VIEW {head} AS\n{select}", WRITE_ROWS)
    try:
        engine.execute(f"SELECT * FROM {view} LIMIT 0")
    except SqltreeError as error:
        if getattr(error.__cause__, "sqlstate", "") == "42P17":  # infinite recursion
            raise reads_itself(target) from error
        raise


def _columns(engine: Postgres, relation: str) -> list[_Column]:
    return [
        _Column(*row) for row in engine.execute(_COLUMNS.format(name=_quoted(engine, relation)))
    ]


def _shared_start(old: list[_Column], new: list[_Column]) -> int:
    """How many of the first columns are alike."""
    alike = [a.definition == b.definition for a, b in zip(old, new, strict=False)]
    return [*alike, False].index(False)


def _quoted(engine: Postgres, relation: str) -> str:
    return engine.translate(text(relation))
