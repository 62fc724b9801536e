"""The literals that some engines cannot read as DuckDB writes them."""

from sqlglot import exp

from sqltree.errors import SqltreeError
from sqltree.model.columns import Kind
from sqltree.sqlkit.dialects.rewriting import kind_of

COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In)


def is_decimal(literal: exp.Literal) -> bool:
    """Whether a number is a decimal's cut or class, which would be rounded as a double."""
    return kind_of(literal) is Kind.DECIMAL


def is_huge(literal: exp.Literal) -> bool:
    """Whether it is a whole number that needs more than 64 bits."""
    whole = not literal.is_string and literal.name.removeprefix("-").isdigit()
    return whole and not -(2**63) <= int(literal.name) < 2**63


def finite_moment(cast: exp.Cast, dialect: str) -> str | None:
    """The text of a date, time or timestamp literal, or None for any other cast."""
    if not (cast.this.is_string and cast.to.this.name.startswith(("DATE", "TIME"))):
        return None
    written: str = cast.this.name
    if "infinity" in written or "BC" in written:
        raise SqltreeError(f"The model has the value {written!r}, which {dialect} cannot hold.")
    return written
