"""sqltree segments"""

import sys
from typing import Any

import click

from sqltree.cli import common
from sqltree.cli.terminal import progress, tell


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree segments churn.json > segments.csv
  sqltree segments churn.json --max-leaves 6 --holdout later_customers.csv --positive yes""",
)
@click.argument("model")
@click.option("--holdout", metavar="SOURCE", help="Unseen rows, to measure each leaf on as well.")
@common.cut_back_options
@common.positive_option
@common.file_options
@common.database_options
def segments(
    model: str,
    holdout: str | None,
    size: dict[str, int],
    positive: str | None,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """List a tree's leaves as CSV: rule, size, rate and lift.

    MODEL is a file that fit saved or, with --db, the name of a stored model.
    """
    rows = common.optional_source(holdout, reading)
    with database.open() as con, progress("Measure the leaves"):
        frame = database.load(model, con, **size).segments(rows, con=con, positive=positive)
    frame.to_csv(sys.stdout, index=False, lineterminator="\n")
    if "positive" in frame.attrs:
        tell(f"The rates are of the class {frame.attrs['positive']!r}.")
