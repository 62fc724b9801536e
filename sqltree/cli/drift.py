"""sqltree drift"""

import json
from typing import Any

import click

from sqltree.cli import common
from sqltree.cli.terminal import progress, say
from sqltree.errors import require


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree drift churn.json this_month.csv
  sqltree drift churn this_month --db shop.duckdb --max-psi 0.25""",
)
@click.argument("model")
@click.argument("source")
@common.weight_option
@click.option(
    "--max-psi",
    type=click.FloatRange(0),
    metavar="X",
    help="Exit with status 1 if any population stability index (PSI) is above X.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, by column.")
@common.file_options
@common.database_options
def drift(
    model: str,
    source: str,
    weight: str | None,
    max_psi: float | None,
    as_json: bool,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """Compare new rows with the training rows. It needs no target.

    MODEL is a file that fit saved or, with --db, the name of a stored model. SOURCE is a table or
    view in --db, a SELECT, or a path or glob of files.
    """
    from sqltree.analysis.drift import drift, drift_text
    from sqltree.export.words import listed

    rows = common.source_of(source, reading)
    with database.open() as con, progress("comparing the rows with training"):
        loaded = database.load(model, con)
        with loaded.reading(rows, con) as (engine, opened):
            found = drift(engine, loaded.fitted, opened, ... if weight is None else weight)
    by_column = {name: each._asdict() for name, each in found.items()}
    say(json.dumps(by_column) if as_json else drift_text(found))
    if max_psi is not None:
        high = [repr(name) for name, each in found.items() if each.psi > max_psi]
        require(not high, f"The PSI is above {max_psi:g} for {listed(high, 10)}.")
