"""Where PostgreSQL's SQL differs from DuckDB's."""

from zlib import crc32

from sqlglot import exp

from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, binary, case, name, number, sql, text
from sqltree.sqlkit.dialects import stand_ins
from sqltree.sqlkit.dialects.rewriting import (
    Rules,
    call,
    cast_to,
    is_condition,
    is_double,
    kind_of,
    types,
)

LONGEST_NAME = 63  # bytes; PostgreSQL cuts off the rest


def short_name(label: str) -> str:
    """A name that fits, and still differs from others that begin alike."""
    encoded = label.encode()
    if len(encoded) <= LONGEST_NAME:
        return label
    return f"{encoded[: LONGEST_NAME - 9].decode(errors='ignore')}_{crc32(encoded):08x}"


def _identifier(node: exp.Identifier) -> Expr:
    """Shorten the names that the query gives. A table's own were cut off when it was made."""
    short = short_name(node.name)
    if short == node.name:
        return node
    given = {alias.alias for alias in node.root().find_all(exp.Alias)}
    return node if given.isdisjoint({node.name, short}) else name(short)


def _literal(node: exp.Literal) -> Expr:
    if is_double(node):  # a bare number is NUMERIC, whose arithmetic is slow and rounds otherwise
        return exp.Var(this=f"{node.name.removesuffix('e0')}::FLOAT8")
    if node.is_string and "\\" in node.name:  # E'…' ignores standard_conforming_strings
        escapes = {"\\": "\\\\", "'": "''", "\n": "\\n", "\r": "\\r"}
        return exp.Var(this=f"E'{node.name.translate(str.maketrans(escapes))}'")
    return node


def _cast(node: exp.Cast) -> Expr:
    value = node.this
    if node.is_type(exp.DType.TEXT):
        if kind_of(node) is Kind.INTERVAL:
            return call("REPLACE", call("REPLACE", cast_to(value, "TEXT"), "mon", "month"), "+", "")
        if kind_of(node) is Kind.TEXT:  # sorted by code point, whatever the database's locale
            return exp.Collate(this=node, expression=name("C"))
    elif node.is_type(exp.DType.FLOAT):  # rounding to zero is an error here
        tiny = binary(exp.LT, call("ABS", value.copy()), number("7.1e-46"))
        return case([(tiny, 0)], cast_to(value, "REAL"))
    elif is_condition(value) and not node.is_type(exp.DType.INT, exp.DType.BOOLEAN):
        node.set("this", cast_to(value, "INT"))
    return node


def _select(select: exp.Select) -> Expr:
    if stand_ins.is_fence(select):  # a bare 0 needs a cast, and then rules out parallel workers
        select.args["offset"].set("expression", text("0"))
    return stand_ins.steps_in_laterals(select, fence=True)


def _hash(node: exp.Anonymous) -> Expr:
    # A record's hash is a weighted sum of its fields' hashes, so it is mixed once more.
    mixed = call(
        "HASHINT8EXTENDED", call("HASH_RECORD_EXTENDED", call("ROW", *node.expressions), 0), 0
    )
    return binary(exp.BitwiseAnd, mixed, 2**63 - 1)


RULES: Rules = {
    exp.Identifier: _identifier,
    exp.Literal: _literal,
    exp.Cast: _cast,
    exp.Select: _select,
    exp.DataType: types(
        TINYINT="SMALLINT",
        UTINYINT="SMALLINT",
        USMALLINT="INTEGER",
        UINT="BIGINT",
        UBIGINT="NUMERIC",
        INT128="NUMERIC",
        UINT128="NUMERIC",
        TIMESTAMP_S="TIMESTAMP",
        TIMESTAMP_MS="TIMESTAMP",
        TIMESTAMP_NS="TIMESTAMP",
        TIME_NS="TIME",
    ),
    exp.Avg: lambda node: exp.Avg(this=cast_to(node.this, "FLOAT8")),
    # Text cannot hold NUL here, so its symbol stands in.
    exp.Chr: lambda node: text("␀") if node.expressions[0].name == "0" else node,
    exp.IntDiv: stand_ins.whole_quotient,
    exp.IsNan: lambda node: sql("$x = CAST('NaN' AS DOUBLE)", x=node.this),
    exp.IsInf: lambda node: sql("ABS($x) = CAST('Infinity' AS DOUBLE)", x=node.this),
    "HASH": _hash,
    "LIST_POSITION": stand_ins.list_position,
}
