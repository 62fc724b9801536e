"""sqltree evaluate"""

import json
import math
from typing import Any

import click

from sqltree.cli import common
from sqltree.cli.terminal import progress


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree evaluate churn.json later_customers.csv
  sqltree evaluate churn "FROM customers WHERE year = 2026" --db shop.duckdb --json""",
)
@click.argument("model")
@click.argument("source")
@common.positive_option
@click.option("--weight", metavar="COLUMN", help="Row weights. [default: as in training]")
@click.option("--json", "as_json", is_flag=True, help="Print the metrics as one JSON object.")
@common.file_options
@common.database_options
def evaluate(
    model: str,
    source: str,
    positive: str | None,
    weight: str | None,
    as_json: bool,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """Measure a model on rows whose target is known.

    MODEL is a file that fit saved or, with --db, the name of a stored model. SOURCE is a table or
    view in --db, a SELECT, or a path or glob of files.
    """
    rows = common.source_of(source, reading)
    weighted = {} if weight is None else {"weight": weight}
    with database.open() as con, progress("Score the rows"):
        result = database.load(model, con).evaluate(rows, con=con, positive=positive, **weighted)
    metrics = {name: value if math.isfinite(value) else None for name, value in result.items()}
    print(json.dumps(metrics) if as_json else result)
