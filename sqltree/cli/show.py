"""sqltree show"""

from typing import Any

import click

from sqltree.cli import common
from sqltree.cli.outputs import MODEL_START, check_output, ending_of
from sqltree.cli.terminal import print_model, progress, tell
from sqltree.errors import require


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree show churn.json --max-depth 2
  sqltree show churn.json -o report.html --holdout later_customers.csv
  sqltree show churn.json --max-leaves 8 -o small.json
  sqltree show churn --db shop.duckdb -o tree.svg""",
)
@click.argument("model")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="A report (.html), picture (.svg, .dot) or model (.json).",
)
@common.cut_back_options
@common.group_option
@click.option("--all", "whole", is_flag=True, help="Print every node, even on a terminal.")
@click.option("--summary", is_flag=True, help="Also print how the rows and columns were used.")
@click.option("--holdout", metavar="SOURCE", help="Unseen rows, for the report's metrics.")
@common.positive_option
@common.replace_option
@common.file_options
@common.database_options
def show(
    model: str,
    output: str | None,
    size: dict[str, int],
    group: tuple[str, ...],
    whole: bool,
    summary: bool,
    holdout: str | None,
    positive: str | None,
    replace: bool,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """Print a model, or draw it.

    MODEL is a file that fit saved or, with --db, the name of a stored model.
    """
    from sqltree.model.file import write_atomically

    ending = output and ending_of(output, (".html", ".svg", ".dot", ".json"))
    for flag, given in ("--holdout", holdout), ("--positive", positive):
        require(given is None or ending == ".html", f"{flag} goes with a report: add -o FILE.html.")
    rows = common.optional_source(holdout, reading)
    earlier = MODEL_START if ending == ".json" else b""
    check_output(output, replace=replace, db=database.db, source=rows, model=model, earlier=earlier)
    with database.open() as con:
        loaded = database.load(model, con, group, **size)
        if output is None:
            print_model(loaded, whole=whole)
            if size:
                tell("The nodes are renumbered. To explain one, first save with -o FILE.json.")
        elif ending == ".html":
            with progress("writing the report"):
                loaded.report(output, rows, con=con, positive=positive)
        elif ending == ".json":
            loaded.save(output)
        else:
            picture = loaded.to_svg() if ending == ".svg" else loaded.to_dot()
            write_atomically(output, picture.encode())
    if summary:
        print(f"\n{loaded.summary()}")
    if output:
        tell(f"Wrote {output}.")
