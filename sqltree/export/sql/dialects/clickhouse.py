"""Where ClickHouse's SQL differs from DuckDB's."""

from sqlglot import exp

from sqltree.export.sql.dialects.literals import COMPARISONS, finite_moment, is_decimal, is_huge
from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, any_of, binary, verbatim
from sqltree.sqlkit.dialects.rewriting import Rules, call, kind_of


def _literal(node: exp.Literal) -> Expr:
    if is_decimal(node):
        return call("toDecimal256", node.name, len(node.name.partition(".")[2]))
    return call("toInt256", node.name) if is_huge(node) else node


def _epoch(node: exp.TimeToUnix) -> Expr:
    zoned = kind_of(node) is Kind.TIMESTAMPTZ
    moment = call("toDateTime64", node.this, 6) if zoned else _as_it_reads(node.this)
    return binary(exp.Div, call("toUnixTimestamp64Micro", moment), 1e6)


def _comparison(node: exp.Binary | exp.In) -> Expr:
    kind = kind_of(node.this)
    if kind is Kind.TIMESTAMP:
        node.set("this", _as_it_reads(node.this))
    elif kind is Kind.DECIMAL and isinstance(node, exp.In):
        # IN wants the column's own type, and the column may be a double.
        return any_of(binary(exp.EQ, node.this, each) for each in node.expressions)
    return node


def _as_it_reads(column: Expr) -> Expr:
    """Every timestamp has a zone here. One that had none in training counts by its clock."""
    return call("toDateTime64", call("toString", column), 6, "UTC")


def _identifier(node: exp.Identifier) -> Expr:
    if not node.quoted:
        return node
    escaped = node.name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return verbatim(f'"{escaped}"')


def _cast(node: exp.Cast) -> Expr:
    if not (moment := finite_moment(node, "clickhouse")):
        return node
    if node.is_type("date"):
        return call("toDate32", moment)
    return call("toDateTime64", moment.removesuffix("+00:00"), 6, "UTC")


RULES: Rules = {
    **dict.fromkeys(COMPARISONS, _comparison),
    exp.Literal: _literal,
    exp.TimeToUnix: _epoch,
    exp.Identifier: _identifier,
    exp.Cast: _cast,
}
