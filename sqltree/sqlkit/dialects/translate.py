"""Our expressions, which are in DuckDB's dialect, as SQL that means the same on another engine."""

from sqltree.sqlkit.build import Expr, render
from sqltree.sqlkit.dialects import clickhouse, postgres, spark, sqlite, trino
from sqltree.sqlkit.dialects.rewriting import Rules, rewrite

RULES: dict[str, Rules] = {
    "postgres": postgres.RULES,
    "spark": spark.RULES,
    "sqlite": sqlite.RULES,
    "clickhouse": clickhouse.RULES,
    "trino": trino.RULES,
}


def translate(expression: Expr, dialect: str, rules: Rules | None = None) -> str:
    """Formatted SQL. `rules` are for a dialect that no engine here speaks."""
    rules = rules or RULES.get(dialect)
    return render(rewrite(expression, rules) if rules else expression, dialect)
