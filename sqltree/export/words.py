"""Conditions, values and numbers in plain words."""

from collections.abc import Iterable

from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, majority
from sqltree.queries.predicates import Condition, Members, Range


def show(text: str) -> str:
    """A user's name or value, quoted only where it could be misread."""
    plain = text and text.isprintable() and text == text.strip() and not set(text) & set(",{}")
    return text if plain and text not in ("NULL", "missing") else repr(text)


def show_value(text: str, of: Column) -> str:
    if of.kind is Kind.TIMESTAMP:
        return text.removesuffix(" 00:00:00")
    return show(text)


def amount(value: float) -> str:
    """A count, a weight or a mean, to about four figures."""
    if (value == round(value) and abs(value) < 1e15) or 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def phrase(test: Condition, most_values: int | None = None) -> str:
    """Such as "18 < age <= 65 or missing". Longer lists than `most_values` are cut short."""
    name, known = show(test.column.name), test.known
    if known == Members(()):
        return f"{name} is missing" if test.missing else f"{name} is none of its values"
    words = (
        _range(name, known, test.column)
        if isinstance(known, Range)
        else _members(name, known, test.column, most_values)
    )
    if not words:
        return f"{name} is anything" if test.missing else f"{name} is known"
    return f"{words} or missing" if test.missing else words


def rule(conditions: Iterable[Condition], most_values: int | None = None) -> str:
    tests = list(conditions)
    phrases = [phrase(test, most_values) for test in tests]
    if len(phrases) > 1:
        phrases = [f"({words})" if words.endswith(" or missing") else words for words in phrases]
    return " and ".join(phrases) or "all rows"


def _range(name: str, within: Range, of: Column) -> str:
    after, before = ("<", "<=") if within.inclusive else ("<=", "<")
    if within.high is None:
        sign = ">" if within.inclusive else ">="
        return f"{name} {sign} {show_value(within.low, of)}" if within.low else ""
    start = f"{show_value(within.low, of)} {after} " if within.low else ""
    return f"{start}{name} {before} {show_value(within.high, of)}"


def _members(name: str, members: Members, of: Column, most: int | None) -> str:
    values = [show_value(value, of) for value in members.values]
    if len(values) <= 1:
        return "".join(f"{name} {'!=' if members.negated else '='} {value}" for value in values)
    if most and len(values) > most + 1:
        values[most:] = [f"… {len(values) - most:,} more"]
    return f"{name} {'not in' if members.negated else 'in'} {{{', '.join(values)}}}"


def outcome(fitted: Fitted, node: Node) -> str:
    """A node's class, or its mean."""
    if not fitted.classes:
        return amount(node.value[0])
    return show_value(fitted.classes[majority(node.value)], fitted.target)


def size(node: Node) -> str:
    rows = f"{amount(node.rows)} row{'' if node.rows == 1 else 's'}"
    weighted = abs(node.weight - node.rows) > 1e-6 * max(node.rows, 1)
    return f"{rows}, weight {amount(node.weight)}" if weighted else rows
