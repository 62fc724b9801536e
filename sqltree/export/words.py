"""Conditions, values and numbers in plain words."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.tree import TIE, Node, majority
from sqltree.sqlkit.predicates import Condition, Members, Range

# Text that looks like a list, a quoted value or our own words.
_MISLEADING = re.compile(r"""[,{}]|^['"… ]| $|^(NULL|missing|)$| or missing$""")
_METRICS = {
    "f1": "F1",
    "auc": "AUC",
    "rmse": "RMSE",
    "mse": "mean squared error",
    "mae": "MAE",
    "r2": "R²",
    "poisson_deviance": "Poisson deviance",
    "tweedie_deviance": "Tweedie deviance",
}
_FORMULA_STARTS = ("=", "+", "-", "@")


def show(text: str) -> str:
    """A user's name or value, quoted only where it could be misread."""
    return text if text.isprintable() and not _MISLEADING.search(text) else repr(text)


def printable(text: str) -> str:
    """One line with its control characters spelled out, so that no terminal or parser obeys one."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def show_value(text: str, of: Column) -> str:
    if of.kind is Kind.TIMESTAMP:
        return text.removesuffix(" 00:00:00")
    return show(text)


def amount(value: float) -> str:
    """A count, a weight or a mean, to about four figures."""
    if (value == round(value) and abs(value) < 1e15) or 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def same_places(values: Collection[float]) -> Callable[[float], str]:
    """Writes all these values to the same place, fine enough to tell them apart."""
    spread = max(values) - min(values)
    if not 1e-6 < spread < 1e15:
        return amount
    # Of skewed values, the least still gets two figures, within reason.
    finest = min(spread, max(10 * min(map(abs, values)), spread / 1000))
    places = max(2 - math.floor(math.log10(finest)), 0)
    return lambda value: f"{value:z,.{places}f}"


def counted(count: float, one: str, many: str = "") -> str:
    """Such as "1 leaf" or "2,000 rows"."""
    return f"{amount(count)} {one if count == 1 else many or one + 's'}"


def percent(share: float, places: int = 1) -> str:
    """A share, which reads as 0% or 100% only if it is."""
    step = 10.0 ** -(places + 2)
    if TIE < share < step / 1.99:
        return f"<{step:.{places}%}"
    if TIE < 1 - share < step / 1.99:
        return f">{1 - step:.{places}%}"
    return f"{share:.{places}%}"


def with_estimate(observed: str, estimate: str) -> str:
    return observed if observed == estimate else f"{observed} (est. {estimate})"


def metric_name(metric: str) -> str:
    """Such as "RMSE" or "log loss"."""
    return _METRICS.get(metric) or metric.replace("_", " ")


def p_value(log10_p: float) -> str:
    """A probability from its logarithm, since it may be too small for a float."""
    if log10_p > -4 or not math.isfinite(log10_p):
        return f"{10 ** min(log10_p, 0):.2g}"
    exponent = math.floor(log10_p)
    digits, _, carried = f"{10 ** (log10_p - exponent):.1e}".partition("e")
    return f"{digits}e{exponent + int(carried)}"


def listed(items: Sequence[str], most: int | None, write: Callable[[str], str] = str) -> str:
    """The items between commas. Many more than `most` are cut short."""
    if most and len(items) > most + 1:
        return ", ".join([*map(write, items[:most]), f"… {len(items) - most:,} more"])
    return ", ".join(map(write, items))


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
    phrases = [phrase(test, most_values) for test in conditions] or ["all rows"]
    if len(phrases) > 1:
        phrases = [f"({words})" if words.endswith(" or missing") else words for words in phrases]
    return " and ".join([bracketed(phrases[0]), *phrases[1:]])


def bracketed(words: str) -> str:
    """A condition that can start a cell: a spreadsheet would run "-5 < x" as a formula."""
    return f"({words})" if words.startswith(_FORMULA_STARTS) else words


def spreadsheet_text(cell: str) -> str:
    """A cell of text, with the apostrophe that keeps a spreadsheet from running it."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _range(name: str, within: Range, of: Column) -> str:
    after, before = ("<", "<=") if within.inclusive else ("<=", "<")
    if within.high is None:
        sign = ">" if within.inclusive else ">="
        return f"{name} {sign} {show_value(within.low, of)}" if within.low else ""
    start = f"{show_value(within.low, of)} {after} " if within.low else ""
    return f"{start}{name} {before} {show_value(within.high, of)}"


def _members(name: str, members: Members, of: Column, most: int | None) -> str:
    values = listed(members.values, most, lambda value: show_value(value, of))
    if len(members.values) <= 1:
        return values and f"{name} {'!=' if members.negated else '='} {values}"
    if most == 0:
        values = f"… {len(members.values):,} values"
    return f"{name} {'not in' if members.negated else 'in'} {{{values}}}"


def outcome(fitted: Fitted, node: Node) -> str:
    """A node's class, or its mean."""
    if not fitted.is_classifier:
        return amount(node.value[0])
    return show_value(fitted.classes[majority(node.value)], fitted.target)


def is_weighted(node: Node) -> bool:
    return abs(node.weight - node.rows) > 1e-6 * max(node.rows, 1)


def size(node: Node) -> str:
    rows = counted(node.rows, "row")
    return f"{rows}, weight {amount(node.weight)}" if is_weighted(node) else rows


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Labels on the left, and figures on the right."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        figures = (f"  {gap}{cell}" for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append(row[0] + gaps[0] + "".join(figures))
    return lines
