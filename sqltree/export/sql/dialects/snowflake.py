"""Where Snowflake's SQL differs from DuckDB's."""

import re

from sqlglot import exp

from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, binary, double, ref, text
from sqltree.sqlkit.dialects.literals import finite_moment
from sqltree.sqlkit.dialects.rewriting import Rules, call, cast_to, is_double, kind_of, types

_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_$]*")


def _epoch(node: exp.TimeToUnix) -> Expr:
    kind = kind_of(node)
    if kind is Kind.TIME:
        midnight = cast_to(text("00:00:00"), "TIME")
        micros = call("DATEDIFF", ref("MICROSECOND"), midnight, node.this)
    else:
        moment = cast_to(node.this, "TIMESTAMP_NTZ") if kind is Kind.DATE else node.this
        micros = call("DATE_PART", ref("EPOCH_MICROSECOND"), moment)
    return binary(exp.Div, micros, _literal(double(1e6)))


def _literal(node: Expr) -> Expr:
    """A bare number is fixed-point, and would be rounded."""
    wide = isinstance(node, exp.Literal) and is_double(node)
    return exp.Var(this=f"'{node.name.removesuffix('e0')}'::DOUBLE") if wide else node


def _cast(node: exp.Cast) -> Expr:
    if node.to.this is not exp.DType.USERDEFINED:
        finite_moment(node, "snowflake")
    if node.is_type(exp.DType.DOUBLE) and node.this.is_string:
        node.set("this", text(node.this.name.replace("Infinity", "inf")))
    return node


def _folded(node: exp.Identifier) -> Expr:
    """A column that was created as `age` is called AGE here."""
    of_column = isinstance(node.parent, exp.Column | exp.Alias)
    if of_column and node.quoted and _PLAIN_NAME.fullmatch(node.name):
        node.set("this", node.name.upper())
    return node


RULES: Rules = {
    exp.Literal: _literal,
    exp.TimeToUnix: _epoch,
    exp.Cast: _cast,
    exp.Identifier: _folded,
    exp.IsNan: lambda node: binary(exp.EQ, node.this, cast_to(text("NaN"), "DOUBLE")),
    exp.DataType: types(
        **dict.fromkeys(("UTINYINT", "USMALLINT", "UINT", "UBIGINT"), "NUMBER"),
        **dict.fromkeys(("INT128", "UINT128"), "NUMBER"),
        **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP_NTZ"),
        TIME_NS="TIME",
    ),
}
