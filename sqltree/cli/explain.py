"""sqltree explain"""

from dataclasses import replace

import click

from sqltree.cli import common
from sqltree.cli.terminal import say
from sqltree.export.text.controls import printable_sql


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree explain churn.json
  sqltree explain churn.json 4 --table customers""",
)
@click.argument("model")
@click.argument("node", type=int, default=0)
@click.option("--table", metavar="NAME", help="The table to query. [default: as in training]")
@common.group_option
@common.stored_model_options
def explain(
    model: str, node: int, table: str | None, group: tuple[str, ...], database: common.Database
) -> None:
    """Say why a node split or stopped, with a query that shows it.

    MODEL is a file that fit saved or, with --db, the name of a stored model. NODE is a number that
    show prints; the root is 0.
    """
    with database.open() as con:
        found = database.load(model, con, group).explain(node, source=table)
    say(replace(found, sql=printable_sql(found.sql)))
