"""Scoring SQL for each engine."""

from sqltree.model.fitted import Fitted
from sqltree.queries.build import Expr, render

DIALECTS = ("duckdb", "postgres", "sqlite", "spark", "bigquery", "snowflake", "clickhouse")


def translate(query: Expr, dialect: str, fitted: Fitted) -> str:
    return render(query, dialect)


def check_size(statement: str, dialect: str, *, view: bool) -> None:
    pass
