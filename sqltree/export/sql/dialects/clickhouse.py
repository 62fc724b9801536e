"""Where ClickHouse's SQL differs from DuckDB's."""

from sqlglot import exp

from sqltree.export.sql.dialects.kinds import Kinds, finite_moment, is_huge, requoted
from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, binary
from sqltree.sqlkit.dialects.rewriting import Rules, call


def rules(kinds: Kinds) -> Rules:
    kinds.refuse(Kind.INTERVAL, Kind.TIME)

    def literal(node: exp.Literal) -> Expr:
        if kinds.is_decimal(node):
            return call("toDecimal256", node.name, len(node.name.partition(".")[2]))
        return call("toInt256", node.name) if is_huge(node) else node

    def epoch(node: exp.TimeToUnix) -> Expr:
        zoned = kinds.of_column(node.this) is Kind.TIMESTAMPTZ
        moment = call("toDateTime64", node.this, 6) if zoned else _as_it_reads(node.this)
        return binary(exp.Div, call("toUnixTimestamp64Micro", moment), 1e6)

    def comparison(node: exp.Binary | exp.In) -> Expr:
        if kinds.of_column(node.this) is Kind.TIMESTAMP:
            node.set("this", _as_it_reads(node.this))
        return node

    return {
        **dict.fromkeys((exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In), comparison),
        exp.Literal: literal,
        exp.TimeToUnix: epoch,
        exp.Identifier: _identifier,
        exp.Cast: _cast,
    }


def _as_it_reads(column: Expr) -> Expr:
    """Every timestamp has a zone here. One that had none in training counts by its clock."""
    return call("toDateTime64", call("toString", column), 6, "UTC")


def _identifier(node: exp.Identifier) -> Expr:
    if not node.quoted:
        return node
    escaped = node.name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return requoted(node, f'"{escaped}"')


def _cast(node: exp.Cast) -> Expr:
    if not (moment := finite_moment(node, "clickhouse")):
        return node
    if node.is_type("date"):
        return call("toDate32", moment)
    return call("toDateTime64", moment.removesuffix("+00:00"), 6, "UTC")
