"""sqltree compare"""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from sqltree.cli import common, training
from sqltree.cli.terminal import print_csv, print_table, progress, tell
from sqltree.learners import LEARNERS, Learner, learner_named
from sqltree.options import declared


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree compare customers.csv --target churned
  sqltree compare customers.csv --target churned --algorithms cart,c45 --max-depth 4 --folds 5""",
)
@click.argument("source")
@click.option(
    "--algorithms",
    multiple=True,
    metavar="NAME,…",
    help=f"The algorithms to try. [default: {','.join(LEARNERS)}]",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print the table as CSV, unrounded.")
@training.column_options
@training.learner_options(None)
@training.holdout_options
@common.positive_option
@common.file_options
@common.database_options
def compare(
    source: str,
    algorithms: Sequence[str],
    as_csv: bool,
    columns: dict[str, Any],
    options: dict[str, Any],
    testing: dict[str, Any],
    positive: str | None,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """Train several algorithms, and test them on the same rows.

    By default a fifth of SOURCE is held out. Any option of an algorithm, such as --max-depth, goes
    to each that has it.
    """
    from sqltree.validation import comparison

    learners = _learners(common.split_list(algorithms) or list(LEARNERS), options)
    rows, holdout = common.source_of(source, reading), training.holdout_of(testing)
    with database.open() as con, progress("reading the source") as on_query:
        table = comparison.compare(
            learners, rows, holdout=holdout, folds=testing.get("folds"), positive=positive,
            con=con, on_query=on_query, **columns,
        )  # fmt: skip
    if as_csv:
        print_csv(table)
    else:
        print_table(table[table["note"] == ""].drop(columns="note"))
    if table.attrs["positive"] is not None:
        tell(f"The class of interest is {table.attrs['positive']!r}.")
    for name, note in zip(table["model"], table["note"], strict=True):
        if note:
            tell(f"{name} was left out: {note}")


def _learners(names: Sequence[str], options: Mapping[str, Any]) -> dict[str, Learner]:
    has = {name: {each.name for each in declared(learner_named(name))} for name in names}
    # An option that none of them has goes to all, so that the first says whose it is.
    stray = options.keys() - set().union(*has.values())
    return {
        name: training.make_learner(
            learner_named(name),
            {key: options[key] for key in options if key in own | stray},
        )
        for name, own in has.items()
    }
