"""Where BigQuery's SQL differs from DuckDB's."""

import re

from sqlglot import exp

from sqltree.errors import require
from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, binary, ref, text
from sqltree.sqlkit.dialects.literals import finite_moment, is_decimal, is_huge
from sqltree.sqlkit.dialects.rewriting import Rules, call, cast_to, kind_of, types

_NOT_IN_NAMES = re.compile(r"""[!"$()*,./;?@[\\\]^`{}~\n\r]""")
_NANOSECONDS = re.compile(r"(?<=\.\d{6})\d+")


def _literal(node: exp.Literal) -> Expr:
    exact = is_decimal(node) or is_huge(node)
    return exp.Var(this=f"BIGNUMERIC '{node.name}'") if exact else node


def _epoch(node: exp.TimeToUnix) -> Expr:
    kind = kind_of(node)
    if kind is Kind.TIME:
        midnight = cast_to(text("00:00:00"), "TIME")
        micros = call("TIME_DIFF", node.this, midnight, ref("MICROSECOND"))
    else:
        zoned = node.this if kind is Kind.TIMESTAMPTZ else call("TIMESTAMP", node.this, "UTC")
        micros = call("UNIX_MICROS", zoned)
    return binary(exp.Div, micros, 1e6)


def _cast(node: exp.Cast) -> Expr:
    """Times have six decimal places here."""
    finite_moment(node, "bigquery")
    if node.this.is_string and (finer := _NANOSECONDS.search(node.this.name)):
        node.set("this", text(_NANOSECONDS.sub("", node.this.name)))
        node.meta["rounded_down"] = int(finer[0]) > 0
    return node


def _beside_cut(node: exp.LT | exp.GTE) -> Expr:
    """A time that equals a cut that was rounded down is below the true cut."""
    if not node.expression.meta.get("rounded_down"):
        return node
    return binary(exp.LTE if isinstance(node, exp.LT) else exp.GT, node.this, node.expression)


def _identifier(node: exp.Identifier) -> Expr:
    # A subquery's name would hide a column that is also called `source` or `steps`.
    if isinstance(node.parent, exp.TableAlias) or node.arg_key == "table":
        node.set("this", f"_sqltree_{node.name}")
    return node


def _named(node: Expr, label: str) -> Expr:
    require(
        label == "*" or not _NOT_IN_NAMES.search(label),
        f"BigQuery allows no column named {label!r}. Train with another name for that column "
        "or class.",
    )
    return node


RULES: Rules = {
    exp.Literal: _literal,
    exp.TimeToUnix: _epoch,
    exp.Cast: _cast,
    exp.LT: _beside_cut,
    exp.GTE: _beside_cut,
    exp.Identifier: _identifier,
    exp.Column: lambda node: _named(node, node.name),
    exp.Alias: lambda node: _named(node, node.alias),
    exp.DataType: types(
        **dict.fromkeys(("UTINYINT", "USMALLINT", "UINT"), "INT64"),
        **dict.fromkeys(("UBIGINT", "INT128", "UINT128", "DECIMAL"), "BIGNUMERIC"),
        **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "DATETIME"),
        TIME_NS="TIME",
    ),
}
