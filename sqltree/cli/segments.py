"""sqltree segments"""

from typing import Any

import click

from sqltree.cli import common
from sqltree.cli.outputs import check_output
from sqltree.cli.terminal import print_csv, progress, tell, to_csv


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree segments churn.json -o segments.csv
  sqltree segments churn.json --max-leaves 6 --holdout later_customers.csv --positive yes""",
)
@click.argument("model")
@click.option("-o", "--output", metavar="FILE", help="Write the CSV here.")
@click.option("--holdout", metavar="SOURCE", help="Unseen rows, to measure each leaf on as well.")
@common.cut_back_options
@common.group_option
@common.positive_option
@common.replace_option
@common.file_options
@common.database_options
def segments(
    model: str,
    output: str | None,
    holdout: str | None,
    size: dict[str, int],
    group: tuple[str, ...],
    positive: str | None,
    replace: bool,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """List a tree's leaves as CSV: rule, size, rate and lift.

    MODEL is a file that fit saved or, with --db, the name of a stored model.
    """
    from sqltree.model.file import write_atomically

    rows = common.optional_source(holdout, reading)
    check_output(output, replace=replace, db=database.db, source=rows, model=model)
    with database.open() as con, progress("measuring the leaves"):
        frame = database.load(model, con, group, **size).segments(rows, con=con, positive=positive)
    if output:
        write_atomically(output, to_csv(frame).encode())
        tell(f"Wrote {output}.")
    else:
        print_csv(frame)
    if "positive" in frame.attrs:
        tell(f"The rates are of the class {frame.attrs['positive']!r}.")
