"""sqltree run"""

from __future__ import annotations

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sqltree.cli import common
from sqltree.cli.terminal import progress, tell
from sqltree.errors import SqltreeError
from sqltree.export.text.controls import printable_lines

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

    from sqltree.engines.log import OnQuery
    from sqltree.model.fitted import Query
    from sqltree.trained import Model


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree run train.sql --db shop.duckdb
  echo "SELECT * FROM churn('new_customers')" | sqltree run - --db shop.duckdb""",
)
@click.argument("script")
@common.database_options
def run(script: str, database: common.Database) -> None:
    """Run a SQL script that may have CREATE MODEL statements.

    SCRIPT is a file, or - for standard input. Each result is printed as CSV. A --db file that is
    missing is created; without --db, nothing is kept.
    """
    from sqltree.workflow import script as scripts

    text = _read(script)
    with database.open(write=True, create=True) as con, _Printer() as printer:
        scripts.run(text, con=con, on_query=printer.on_query, on_result=printer.on_result)


def _read(script: str) -> str:
    try:
        return (sys.stdin.buffer.read() if script == "-" else Path(script).read_bytes()).decode()
    except OSError as error:
        raise SqltreeError(f"Cannot read {script}: {error.strerror}.") from None
    except UnicodeError:
        raise SqltreeError(f"Cannot read {script}: it is not text in UTF-8.") from None


class _Printer(ExitStack):
    """Prints results, with a progress bar only while a model trains."""

    def __init__(self) -> None:
        super().__init__()
        self._advance: OnQuery | None = None
        self._gap = b""

    def on_query(self, query: Query) -> None:
        self._advance = self._advance or self.enter_context(progress("reading the source"))
        self._advance(query)

    def on_result(self, result: DuckDBPyRelation | Model) -> None:
        from sqltree.engines.output import csv_blocks
        from sqltree.trained import Model

        self.close()
        self._advance = None
        if isinstance(result, Model):
            tell(f"{result.summary()}\n")
        else:
            sys.stdout.buffer.write(self._gap)
            for block in csv_blocks(result):
                shown = printable_lines(block) if sys.stdout.isatty() else block
                sys.stdout.buffer.write(shown.encode())
                sys.stdout.buffer.flush()
            self._gap = b"\n"
