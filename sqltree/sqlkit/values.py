"""A column's values in SQL: as literals, as text, and with NaN counted as missing."""

import math
from collections.abc import Sequence

from sqlglot import exp

from sqltree.model.columns import NUMBERS, Column, Kind, checked
from sqltree.sqlkit.build import Expr, all_of, column, data_type, double, number, own, sql, text

_LITERAL_TYPES = {
    Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
    Kind.TIME: "TIME",
    Kind.INTERVAL: "INTERVAL",
}


class WithoutNaN(Column, frozen=True):
    """A column in which an earlier step has made NaN NULL, so that no test need look for it."""


def may_be_nan(of: Column) -> bool:
    return of.kind is Kind.FLOAT and not isinstance(of, WithoutNaN)


def operand(of: Column) -> Expr:
    """The column, to be compared with its literals."""
    return reading(column(of.name), of)


def cast(value: Expr, type_name: str) -> Expr:
    return exp.Cast(this=own(value), to=data_type(type_name))


def literal(value: str, of: Column) -> Expr:
    """A literal that compares exactly with the column's values."""
    checked(value, of.kind)
    if of.kind is Kind.FLOAT:
        # A short decimal becomes the same double everywhere, and reads better. Against a
        # 4-byte column, though, it would be rounded to 4 bytes.
        short = math.isfinite(float(value)) and len(value) <= 15 and of.type == "DOUBLE"
        return number(value) if short else double(float(value))
    if of.kind is Kind.DECIMAL:
        return reading(number(value), of)
    if of.kind is Kind.INTEGER:
        return number(value)
    if of.kind is Kind.BOOLEAN:
        return exp.Boolean(this=value == "true")
    if of.kind is Kind.TEXT:
        return text(value)
    return cast(text(value), of.type if of.type.endswith("_NS") else _LITERAL_TYPES[of.kind])


def listed_literal(value: str, of: Column) -> Expr:
    """For a list or VALUES, where DuckDB would round UHUGEINTs that stand beside small integers."""
    return cast(literal(value, of), of.type) if of.type == "UHUGEINT" else literal(value, of)


def as_type_of(value: Expr, of: Column) -> Expr:
    """Give a choice among a column's literals the column's own type."""
    implied = of.type in ("VARCHAR", "BOOLEAN") or of.type == _LITERAL_TYPES.get(of.kind)
    return value if implied or of.type in ("ENUM", "DECIMAL") else cast(value, of.type)


def is_missing(of: Column) -> Expr:
    template = "$x IS NULL OR ISNAN($x)" if may_be_nan(of) else "$x IS NULL"
    return sql(template, x=column(of.name))


def is_known(of: Column) -> Expr:
    template = "$x IS NOT NULL AND NOT ISNAN($x)" if may_be_nan(of) else "$x IS NOT NULL"
    return sql(template, x=column(of.name))


def value(of: Column) -> Expr:
    """The column as training reads it: NULL where it is missing, and ENUM or UUID as text."""
    raw = column(of.name)
    if may_be_nan(of):
        return sql("CASE WHEN NOT ISNAN($x) THEN $wide END", x=raw, wide=as_double(of))
    if of.kind is Kind.FLOAT:
        return as_double(of)
    return cast(raw, "TEXT") if of.kind is Kind.TEXT and of.type != "VARCHAR" else raw


def as_double(of: Column) -> Expr:
    return column(of.name) if of.type == "DOUBLE" else cast(column(of.name), "DOUBLE")


def position(of: Column) -> Expr:
    """An ordered column as a double: the number itself, or a time in seconds."""
    return as_double(of) if of.kind in NUMBERS else reading(sql("EPOCH($x)", x=operand(of)), of)


def as_text(values: Expr, of: Column) -> Expr:
    """Values of the column, as text for `canonical` to read."""
    return reading(cast(values, "TEXT"), of)


def number_as_text(values: Expr) -> Expr:
    """Such as 3, whether that is held as an integer or a double."""
    return sql("RTRIM(REPLACE($x || ' ', '.0 ', ''))", x=cast(values, "TEXT"))


def reading(node: Expr, of: Column) -> Expr:
    """Note what kind of value a node reads: other dialects need to know, to translate it."""
    node.meta["kind"] = of.kind
    return node


def usable(target: Column, weight: Column | None) -> Expr:
    """Whether a row takes part in training."""
    tests = [is_known(target)]
    if weight:
        tests += [is_known(weight), sql("$w > 0", w=as_double(weight))]
    return all_of(tests)


def list_position(of: Column, categories: Sequence[str]) -> Expr:
    """A value's place among the categories, from 1, or NULL."""
    if of.kind is Kind.BOOLEAN and len(categories) == 2:
        return sql("CAST($x AS INT) + 1", x=column(of.name))
    listed = exp.Array(expressions=[listed_literal(category, of) for category in categories])
    return sql("LIST_POSITION($listed, $x)", listed=listed, x=value(of))
