"""sqltree effect"""

import click

from sqltree.cli import common
from sqltree.cli.terminal import say


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree effect churn.json tenure
  sqltree effect churn contract --db shop.duckdb""",
)
@click.argument("model")
@click.argument("column")
@click.option(
    "--max-rows",
    type=click.IntRange(2),
    default=25,
    show_default=True,
    metavar="N",
    help="Show at most N values, evenly spread.",
)
@common.stored_model_options
def effect(model: str, column: str, max_rows: int, database: common.Database) -> None:
    """Show how the prediction moves as one column varies. It reads no data.

    MODEL is a file that fit saved or, with --db, the name of a stored model.
    """
    from sqltree.analysis import effects

    with database.open() as con:
        fitted = database.load(model, con).fitted
    found = effects.effect(fitted, column)
    say(effects.effect_text(fitted, found.thinned(max_rows)))
    if len(found.points) > max_rows:
        say(f"\nThese are {max_rows:,} of {len(found.points):,} rows. --max-rows shows more.")
