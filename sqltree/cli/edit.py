"""sqltree collapse, and sqltree resplit"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from sqltree.cli import common
from sqltree.cli.outputs import MODEL_START, check_output
from sqltree.cli.terminal import print_model, progress, tell

if TYPE_CHECKING:
    from sqltree.trained import Model

_output = click.option("-o", "--output", metavar="FILE", help="Save the edited model, as JSON.")


@click.command(
    cls=common.Command,
    epilog="""\b
Example:
  sqltree collapse churn.json 4 -o simpler.json""",
)
@click.argument("model")
@click.argument("node", type=int)
@_output
@common.replace_option
@common.stored_model_options
def collapse(
    model: str, node: int, output: str | None, replace: bool, database: common.Database
) -> None:
    """Turn a node of a tree into a leaf.

    MODEL is a file that fit saved or, with --db, the name of a stored model. NODE is a number that
    show prints.
    """
    check_output(output, replace=replace, db=database.db, model=model, earlier=MODEL_START)
    with database.open() as con:
        _finish(database.load(model, con).collapse(node), output)


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree resplit churn.json 4 tenure customers.csv --at 12 -o edited.json
  sqltree resplit churn.json 0 plan customers --db shop.duckdb --groups basic,trial --groups pro""",
)
@click.argument("model")
@click.argument("node", type=int)
@click.argument("column")
@click.argument("source")
@click.option("--at", multiple=True, metavar="VALUE", help="Cut here. Repeat it for more cuts.")
@click.option(
    "--groups", multiple=True, metavar="A,B", help="One branch's values. Repeat it for each branch."
)
@_output
@common.replace_option
@common.file_options
@common.database_options
def resplit(
    model: str,
    node: int,
    column: str,
    source: str,
    at: tuple[str, ...],
    groups: tuple[str, ...],
    output: str | None,
    replace: bool,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """Split a node of a tree on the column that you choose.

    Without --at or --groups, it is that column's best split. The tree is counted again on SOURCE,
    which is usually what it was trained on.
    """
    rows = common.source_of(source, reading)
    check_output(
        output, replace=replace, db=database.db, source=rows, model=model, earlier=MODEL_START
    )
    branches = [common.split_list([each]) for each in groups]
    with database.open() as con:
        with progress("counting the rows"):
            edited = database.load(model, con).resplit(
                node, column, at=at or None, groups=branches or None, source=rows, con=con
            )
        _finish(edited, output)


def _finish(edited: Model, output: str | None) -> None:
    if output:
        edited.save(output)
    print_model(edited)
    tell(f"Saved the model as {output}." if output else "To keep the edit, add -o FILE.json.")
