"""sqltree sql"""

import sys
from typing import Any

import click

from sqltree.cli import common
from sqltree.cli.predict import scoring_options
from sqltree.errors import require


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree sql churn.json --table customers --proba
  sqltree sql churn.json --table crm.customers --dialect snowflake --as view --name churn_risk
  sqltree sql churn.json --as macro --name churn""",
)
@click.argument("model")
@click.option("--table", metavar="SOURCE", help="The table, SELECT or file to score.")
@click.option(
    "--dialect",
    default="duckdb",
    metavar="NAME",
    help="duckdb (the default), postgres, sqlite, spark, bigquery, snowflake, clickhouse or trino.",
)
@click.option(
    "--as",
    "form",
    default="select",
    metavar="FORM",
    help="select (the default), view, macro or dbt.",
)
@click.option("--name", metavar="NAME", help="What to call the view or macro.")
@common.stored_model_options
@scoring_options
@common.file_options
def sql(
    model: str,
    table: str | None,
    dialect: str,
    form: str,
    name: str | None,
    database: common.Database,
    columns: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Print standalone SQL that scores a table.

    MODEL is a file that fit saved or, with --db, the name of a stored model.
    """
    from sqltree.export.sql.scoring import Wanted, export_sql
    from sqltree.export.text.controls import printable_lines, printable_sql

    require(table is not None or form == "macro", "Name the table to score with --table.")
    require(name is None or form in ("view", "macro"), "--name goes with --as view or --as macro.")
    with database.open() as con:
        fitted = database.load(model, con).fitted
    rows = common.optional_source(table, reading)
    statement = export_sql(fitted, rows, Wanted(**columns), dialect, form, name)
    if sys.stdout.isatty() and printable_lines(statement) != statement:
        require(
            (dialect, form) == ("duckdb", "select"),
            "The SQL holds control characters, which a terminal would obey. Redirect it to a file.",
        )
        statement = printable_sql(statement)
    print(statement)
