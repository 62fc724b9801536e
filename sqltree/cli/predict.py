"""sqltree predict"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from sqltree.cli import common
from sqltree.cli.common import Option
from sqltree.cli.outputs import check_output, ending_of
from sqltree.cli.terminal import progress, tell
from sqltree.errors import require
from sqltree.export.text.controls import printable_lines

if TYPE_CHECKING:
    from sqltree.trained import Model

scoring_options = common.gathered("columns", "New columns", [
    Option("--proba", is_flag=True, help="Add p_<class>, the probability of each class."),
    Option("--threshold", type=float, metavar="P", help=common.THRESHOLD_HELP),
    Option("--positive", metavar="CLASS", help=common.POSITIVE_HELP),
    Option("--contributions", is_flag=True,
           help="Add contribution_base and contribution_<column>, which add up to the score."),
    Option("--reasons", type=int, metavar="N",
           help="Add reason_1 to reason_N: the columns that raised the row's score most."),
    Option("--segments", is_flag=True, help="Add leaf and rule: where in the tree each row is."),
    Option("--prefix", metavar="TEXT", help="Put this before the name of each new column."),
])  # fmt: skip


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree predict churn.json new_customers.csv --proba
  sqltree predict churn.json new_customers.csv --threshold 0.2 --reasons 3
  sqltree predict churn.json 'sales/*.parquet' -o scored.parquet
  sqltree predict churn.json new_customers --db shop.duckdb --into scored""",
)
@click.argument("model")
@click.argument("source")
@click.option("-o", "--output", metavar="FILE", help="Write .csv, .csv.gz, .tsv or .parquet.")
@click.option("--into", metavar="TABLE", help="Make a table in --db: no row leaves the database.")
@click.option("--view", is_flag=True, help="With --into, make a view that scores when it is read.")
@common.replace_option
@scoring_options
@common.file_options
@common.database_options
def predict(
    model: str,
    source: str,
    output: str | None,
    into: str | None,
    view: bool,
    replace: bool,
    columns: dict[str, Any],
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """Score rows: print them as CSV, each with its prediction.

    MODEL is a file that fit saved or, with --db, the name of a stored model. SOURCE is a table or
    view in --db, a SELECT, or a path or glob of files.
    """
    from sqltree.engines.output import ENDINGS
    from sqltree.inputs import as_file

    require(output is None or into is None, "Choose one of -o and --into.")
    require(into is None or database.db is not None, "--into needs --db, the database to write to.")
    require(into is not None or not view, "--view goes with --into, which names the view.")
    if view and (file := as_file(common.source_of(source, reading))) and not file.is_remote:
        source = os.path.abspath(os.path.expanduser(source))  # the view may be read from any folder
    rows = common.source_of(source, reading)
    ending = "" if output is None else ending_of(output, ENDINGS)
    check_output(output, replace=replace, db=database.db, source=rows, model=model)
    with database.open(write=into is not None) as con:
        loaded = database.load(model, con)
        if into is None:
            _export(loaded, rows, con, columns, output, ending)
            return
        with progress("scoring the rows"):
            loaded.predict(rows, con=con, into=into, view=view, replace=replace, **columns)
    tell(f"Made the {'view' if view else 'table'} {into}.")


class _Screen(io.BytesIO):
    """Prints whole lines, less the control characters that a terminal would obey."""

    def write(self, lines: Any) -> int:
        return sys.stdout.write(printable_lines(bytes(lines).decode()))

    def writelines(self, blocks: Iterable[Any]) -> None:
        for lines in blocks:
            self.write(lines)


def _export(
    model: Model, rows: object, con: object, columns: dict[str, Any], path: str | None, ending: str
) -> None:
    from sqltree.analysis.scored import scored
    from sqltree.engines.output import print_rows, write_rows
    from sqltree.export.sql.scoring import Wanted
    from sqltree.model.file import replacing

    typed = ending == ".parquet"
    with model.reading(rows, con, hand_back="values" if typed else "text") as (engine, source):
        query = scored(engine, model.fitted, source, Wanted(**columns))
        if path is None:
            print_rows(engine, query, _Screen() if sys.stdout.isatty() else sys.stdout.buffer)
            return
        with progress("scoring the rows"), replacing(path) as draft:
            write_rows(engine, query, draft, ending)
    tell(f"Wrote {path}.")
