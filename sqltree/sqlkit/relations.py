"""A source's rows, and the SQL for a table or query that the user named."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError

from sqltree.errors import SqltreeError, unknown
from sqltree.inputs import is_query
from sqltree.model.columns import Column
from sqltree.sqlkit.build import Expr, name, own, sql, verbatim

Constants = Callable[..., Expr]  # Engine.constants


@dataclass(frozen=True)
class Hints:
    """What a job will do with the columns. A file has no types of its own, so it needs to know."""

    target: str | None = None
    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()  # these are read as written
    weight: str | None = None
    exposure: str | None = None
    like: Sequence[Column] = ()  # a model's columns, whose types the file's take
    pass_through: bool = False  # all other columns are handed back, so they stay as written
    training: bool = False  # every row will be read many times, and must not change meanwhile
    only_used: bool = False  # no query will read a column but those above


NO_HINTS = Hints()


@dataclass(frozen=True)
class Source:
    """Rows in an engine, and their columns."""

    relation: Expr  # a table or an aliased subquery, fit for FROM
    columns: tuple[Column, ...]
    stable: bool  # whether reading it again is cheap and gives the same rows
    label: str = ""  # the user's own text for it, if it has any
    lasting: bool = True  # whether a view over it still works after the job
    notes: tuple[str, ...] = ()  # what the user should know about how it was read
    row_labels: tuple[str, ...] = ()  # columns that hold a saved index, and are not features

    def column(self, wanted: str) -> Column:
        """Find a column by its exact name, or else in any letter case."""
        if not isinstance(wanted, str):
            raise SqltreeError(
                f"Expected a column's name, not {type(wanted).__name__}. The source holds every "
                "column, the target included."
            )
        exact = [c for c in self.columns if c.name == wanted]
        found = exact or [c for c in self.columns if c.name.lower() == wanted.lower()]
        if len(found) != 1:
            raise unknown("column", wanted, (c.name for c in self.columns))
        return found[0]

    def where(self, condition: Expr) -> "Source":
        rows = sql("SELECT * FROM $rows WHERE $test", rows=self.relation, test=condition)
        return replace(self, relation=subquery(rows))


def free_prefix(taken: Iterable[str]) -> str:
    """A start for our own names that none of the user's has."""
    lowered = [label.lower() for label in taken]
    options = (f"_sqltree{n or ''}_" for n in count())
    return next(p for p in options if not any(label.startswith(p) for label in lowered))


def free_name(role: str, beside: Iterable[Column]) -> str:
    """A name for a column of our own, which will stand beside the user's."""
    return free_prefix(c.name for c in beside) + role


def subquery(query: Expr, alias: str = "source") -> Expr:
    return exp.Subquery(this=own(query), alias=exp.TableAlias(this=exp.Identifier(this=alias)))


def table(source: str, dialect: str = "duckdb") -> exp.Table:
    """A table's name, qualified or not. Text that SQL would need quotes for is one whole name."""
    try:
        parsed = exp.Table() if re.search(r"--|/\*", source) else exp.to_table(source, dialect)
    except SqlglotError:
        parsed = exp.Table()
    if parsed.alias or not parsed.parts or not isinstance(parsed.this, exp.Identifier):
        return exp.Table(this=name(source))
    # Fold the case as the engine would, and then quote, so that a keyword is a name too.
    folds = dialect in ("postgres", "snowflake")
    parts = [
        name((Dialect.get_or_raise(dialect).normalize_identifier(part) if folds else part).name)
        for part in parsed.parts
    ]
    return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))


def query(source: str, dialect: str = "duckdb") -> Expr:
    """The user's one SELECT as written, less any closing semicolon and comments."""
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(source)
    except SqlglotError:
        raise SqltreeError("The source query has a quote or comment that never ends.") from None
    while tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise SqltreeError("A source must be one SELECT, but this has several statements.")
    return subquery(verbatim(source[: tokens[-1].end + 1].strip()))


def relation(source: str, dialect: str = "duckdb") -> Expr:
    """A table or a query, fit for FROM."""
    return query(source, dialect) if is_query(source) else table(source, dialect)
