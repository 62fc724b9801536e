"""Where BigQuery's SQL differs from DuckDB's."""

import re

from sqlglot import exp

from sqltree.errors import require
from sqltree.export.sql.dialects.kinds import Kinds, finite_moment, is_huge
from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, binary, ref, text
from sqltree.sqlkit.dialects.rewriting import Rules, call, cast_to, types

_NOT_IN_NAMES = re.compile(r"""[!"$()*,./;?@[\\\]^`{}~\n\r]""")


def rules(kinds: Kinds) -> Rules:
    kinds.refuse(Kind.INTERVAL)

    def literal(node: exp.Literal) -> Expr:
        exact = kinds.is_decimal(node) or is_huge(node)
        return exp.Var(this=f"BIGNUMERIC '{node.name}'") if exact else node

    def epoch(node: exp.TimeToUnix) -> Expr:
        kind = kinds.of_column(node.this)
        if kind is Kind.TIME:
            midnight = cast_to(text("00:00:00"), "TIME")
            micros = call("TIME_DIFF", node.this, midnight, ref("MICROSECOND"))
        else:
            zoned = node.this if kind is Kind.TIMESTAMPTZ else call("TIMESTAMP", node.this, "UTC")
            micros = call("UNIX_MICROS", zoned)
        return binary(exp.Div, micros, 1e6)

    return {
        exp.Literal: literal,
        exp.TimeToUnix: epoch,
        exp.Cast: _cast,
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


def _cast(node: exp.Cast) -> Expr:
    if node.to.this is not exp.DType.USERDEFINED:
        finite_moment(node, "bigquery")
    return node


def _identifier(node: exp.Identifier) -> Expr:
    # A subquery's name would hide a column that is also called `source` or `steps`.
    if isinstance(node.parent, exp.TableAlias) or node.arg_key == "table":
        node.set("this", f"sqltree_{node.name}")
    return node


def _named(node: Expr, label: str) -> Expr:
    require(
        label == "*" or not _NOT_IN_NAMES.search(label),
        f"BigQuery allows no column named {label!r}. Train with another name for that column "
        "or class.",
    )
    return node
