"""The kind of value that a part of a scoring query stands for."""

from sqlglot import exp

from sqltree.errors import SqltreeError
from sqltree.model.columns import Kind
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, verbatim
from sqltree.sqlkit.dialects.rewriting import is_double

MOMENTS = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.TIME})


class Kinds:
    def __init__(self, fitted: Fitted, dialect: str) -> None:
        self._columns = [*fitted.needed_columns(), fitted.target]
        self._by_name = {column.name: column.kind for column in fitted.features}
        self._target = fitted.target.kind
        self._dialect = dialect

    def refuse(self, *kinds: Kind) -> None:
        for column in self._columns:
            if column.kind in kinds:
                raise SqltreeError(
                    f"The model uses {column.name!r}, but SQL for {self._dialect} cannot have the "
                    f"type {column.type}. Train on it as a number of seconds."
                )

    def of_column(self, node: Expr) -> Kind | None:
        if not isinstance(node, exp.Column):
            return None
        return self._by_name.get(node.this.meta.get("name", node.name))

    def is_decimal(self, literal: exp.Literal) -> bool:
        """Whether a number is a decimal's cut or class, which would be rounded as a double."""
        if literal.is_string or is_double(literal):
            return False
        parent = literal.parent
        if isinstance(parent, exp.Binary | exp.In):
            return self.of_column(parent.this) is Kind.DECIMAL
        is_class = isinstance(parent, exp.If | exp.Case | exp.Cast)
        return is_class and self._target is Kind.DECIMAL and "." in literal.name


def requoted(identifier: exp.Identifier, spelling: str) -> Expr:
    """A name in quotes that sqlglot would not write, which `of_column` still knows."""
    written = verbatim(spelling)
    written.meta["name"] = identifier.name
    return written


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
