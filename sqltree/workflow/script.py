"""Running a script: CREATE MODEL and DROP MODEL here, and every other statement in DuckDB."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from sqltree.engines.duckdb.engine import DuckDB, plain_errors
from sqltree.engines.duckdb.script import run_as_written
from sqltree.errors import SqltreeError, require
from sqltree.trained import Model
from sqltree.workflow.recipe import recipe
from sqltree.workflow.statements import CreateModel, DropModel, Statement, parse, split
from sqltree.workflow.store import Slot, open_duckdb
from sqltree.workflow.training import train

if TYPE_CHECKING:
    import pandas as pd
    from duckdb import DuckDBPyRelation

    from sqltree.engines.log import OnQuery

_BEGINS = ("BEGIN", "START")
_ENDS = ("COMMIT", "END", "ROLLBACK", "ABORT")


def run(
    sql: str,
    *,
    con: object = None,
    on_query: OnQuery | None = None,
    on_result: Callable[[DuckDBPyRelation | Model], object] | None = None,
) -> pd.DataFrame | None:
    """Run a script on DuckDB, training at each CREATE MODEL. Returns the last statement's rows.

    `on_query` is called after each training statement. With `on_result`, nothing is returned:
    it gets each model once it is stored, and a relation for each statement that has rows.
    """
    require(isinstance(sql, str), f"run takes the text of a script, not {type(sql).__name__}.")
    require(
        not re.fullmatch(r"\S+\.sql", sql.strip(), re.IGNORECASE),
        f"run takes the text of a script, not its path. Pass Path({sql!r:.200}).read_text().",
    )
    statements = split(sql.removeprefix("\ufeff"))
    commands = _check(statements)
    frame = None
    with open_duckdb(con) as session:
        session.cleanup.callback(_roll_back, session)
        for statement, command in zip(statements, commands, strict=True):
            with _at(statement), plain_errors():
                result = _run(session, statement, command, on_query)
                if result is None:
                    continue
                if on_result:
                    on_result(result)
                elif isinstance(result, Model):
                    continue
                elif statement is statements[-1]:
                    frame = result.df()
                else:  # it may fail or have effects, so every value is computed
                    result.aggregate("MAX(HASH(*COLUMNS(*)))").fetchall()
    return frame


def _check(statements: Sequence[Statement]) -> list[CreateModel | DropModel | None]:
    """Find what mistakes can be found before anything runs."""
    commands, begun = [], None
    for statement in statements:
        with _at(statement):
            commands.append(command := parse(statement))
            if isinstance(command, CreateModel):
                recipe(command.options)
            if command and begun:
                raise SqltreeError(
                    "CREATE MODEL and DROP MODEL are transactions of their own. "
                    f"COMMIT the one that begins on line {begun.line} first."
                )
        first = statement.tokens[0].text.upper()
        begun = statement if first in _BEGINS else None if first in _ENDS else begun
    if begun:
        with _at(begun):
            raise SqltreeError("This transaction has no COMMIT, so its writes would be lost.")
    return commands


def _run(
    session: DuckDB,
    statement: Statement,
    command: CreateModel | DropModel | None,
    on_query: OnQuery | None,
) -> DuckDBPyRelation | Model | None:
    if command is None:
        return run_as_written(session.con, statement.text, returning="RETURNING" in statement.words)
    slot = Slot(session, command.name)
    if isinstance(command, DropModel):
        slot.drop(if_exists=command.if_exists)
        return None
    if slot.filled and command.if_not_exists:
        return None
    wants = recipe(command.options)
    slot.check_free(replace=command.replace, with_metrics=wants.holdout is not None)
    fitted, holdout = train(command, wants, session.con, on_query)
    written = statement.between(statement.tokens[0], statement.tokens[-1])
    return Model(fitted) if slot.save(command, written, fitted, wants.wanted, holdout) else None


def _roll_back(session: DuckDB) -> None:
    """No transaction was open at the start, so any that a failure left open is the script's."""
    with suppress(SqltreeError):
        session.execute("ROLLBACK")


@contextmanager
def _at(statement: Statement) -> Iterator[None]:
    try:
        yield
    except SqltreeError as error:
        raise SqltreeError(f"Line {statement.line}: {error}") from error
