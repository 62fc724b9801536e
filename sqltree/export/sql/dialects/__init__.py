"""Scoring SQL for each engine. Those that also train have their rules in queries/."""

from sqltree.errors import require
from sqltree.export.sql.dialects import bigquery, clickhouse, snowflake, sqlite
from sqltree.export.sql.dialects.kinds import Kinds
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr
from sqltree.sqlkit.dialects.translate import translate as translate_by

DIALECTS = ("duckdb", "postgres", "sqlite", "spark", "bigquery", "snowflake", "clickhouse")

_RULES = {
    "sqlite": sqlite.rules,
    "bigquery": bigquery.rules,
    "snowflake": snowflake.rules,
    "clickhouse": clickhouse.rules,
}
# Of a SELECT's text, and of a view's.
_MOST_BYTES = {"clickhouse": (256 << 10, 256 << 10), "bigquery": (1024 << 10, 256 << 10)}


def translate(query: Expr, dialect: str, fitted: Fitted) -> str:
    rules = _RULES[dialect](Kinds(fitted, dialect)) if dialect in _RULES else None
    return translate_by(query, dialect, rules)


def check_size(statement: str, dialect: str, *, view: bool) -> None:
    if dialect in _MOST_BYTES:
        size, most = len(statement.encode()), _MOST_BYTES[dialect][view]
        require(
            size <= most,
            f"The SQL has {size:,} bytes, past {dialect}'s limit of {most:,}. "
            "Train with a smaller max_depth or fewer trees, or leave out proba and segments.",
        )
