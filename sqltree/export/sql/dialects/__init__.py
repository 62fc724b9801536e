"""Scoring SQL for each engine. Those that also train have their rules in sqlkit/dialects/."""

from collections.abc import Iterable

from sqlglot import Dialect, exp

from sqltree.errors import require
from sqltree.export.sql.dialects import bigquery, postgres, snowflake
from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import LINE_BREAK, Expr, render
from sqltree.sqlkit.dialects.rewriting import rewrite
from sqltree.sqlkit.dialects.translate import RULES

DIALECTS = ("duckdb", "postgres", "sqlite", "spark", "bigquery", "snowflake", "clickhouse", "trino")

_RULES = RULES | {"bigquery": bigquery.RULES, "snowflake": snowflake.RULES}
_LACKS = {
    **dict.fromkeys(("sqlite", "bigquery", "snowflake", "trino"), frozenset({Kind.INTERVAL})),
    "clickhouse": frozenset({Kind.INTERVAL, Kind.TIME}),
}
# Of a SELECT's text, and of a view's.
_MOST_BYTES = {
    "clickhouse": (256 << 10, 256 << 10),
    "bigquery": (1024 << 10, 256 << 10),
    "trino": (1_000_000, 1_000_000),
}


def translate(query: Expr, dialect: str, unchecked: Iterable[Column] = ()) -> str:
    """A scoring query's text. Nobody has seen how the source spells the `unchecked` columns."""
    if dialect in _RULES:
        query = rewrite(query, _RULES[dialect])
    if dialect == "postgres":
        query = postgres.in_either_case(postgres.reading_once(query), [of.name for of in unchecked])
    return render(query, dialect)


class Speller:
    """Writes small expressions in a dialect, to be joined as text and passed to `written`."""

    def __init__(self, dialect: str) -> None:
        self._rules = _RULES.get(dialect, {})
        self._generator = Dialect.get_or_raise(dialect).generator()

    def __call__(self, expression: Expr) -> str:
        spelt = self._generator.sql(rewrite(expression, self._rules))
        # Indenting must not reach into a name or value.
        return spelt.replace("\n", LINE_BREAK)


def written(spelt: str, tests: int = 0) -> Expr:
    """Text in the final dialect, as an expression. `tests` counts its WHENs, for Trino's rules."""
    return exp.Var(this=spelt, tests=tests)


def check_types(columns: Iterable[Column], dialect: str) -> None:
    for of in columns:
        require(
            of.kind not in _LACKS.get(dialect, ()),
            f"The model uses {of.name!r}, but SQL for {dialect} cannot have the type {of.type}. "
            "Train on it as a number of seconds.",
        )


def check_size(n_bytes: int, dialect: str, *, view: bool = False) -> None:
    if dialect in _MOST_BYTES:
        most = _MOST_BYTES[dialect][view]
        require(
            n_bytes <= most,
            f"The SQL is longer than {dialect}'s limit of {most:,} bytes. Train with a smaller "
            "max_depth or fewer trees, or ask for fewer new columns.",
        )
