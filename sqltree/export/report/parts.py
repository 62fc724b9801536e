"""The parts that the report's sections are made of. Words are escaped here; parts are markup."""

import json
import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from sqltree.export.pictures.markup import element, escape
from sqltree.export.words import phrase
from sqltree.sqlkit.predicates import Condition

MOST_VALUES = 6  # of a list in a rule


class Section(NamedTuple):
    name: str  # by which links, styles and scripts find it
    heading: str
    content: str


def section(heading: str, *parts: str, name: str) -> Section:
    return Section(name, heading, "".join(parts))


def subheading(words: str) -> str:
    return element("h3", escape(words))


def paragraph(words: str, kind: str | None = None) -> str:
    return element("p", escape(words), class_=kind) if words else ""


def remark(words: str) -> str:
    return paragraph(words, "faint")


def strong(words: str) -> str:
    return element("b", escape(words))


def tiles(figures: Iterable[tuple[str, str, str]]) -> str:
    """Large figures: each one's name, its value and a line under it."""
    each = (
        element("span", escape(name)) + strong(value) + element("small", escape(under))
        for name, value, under in figures
    )
    return element("div", "".join(element("div", tile) for tile in each), class_="tiles")


def figure(heading: str, picture: str, about: str = "") -> str:
    return element("figure", element("figcaption", escape(heading)) + picture + remark(about))


def figures(each: Iterable[str]) -> str:
    return element("div", "".join(each), class_="figures")


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    numbers: Container[int],
    kind: str | None = None,
) -> str:
    """The rows are made of cells. `numbers` are the columns whose headings go to the right."""
    head = "".join(
        element("th", escape(name), scope="col", class_="number" if index in numbers else None)
        for index, name in enumerate(headings)
    )
    body = "\n".join(element("tr", "".join(row)) for row in rows)
    content = element("thead", element("tr", head)) + element("tbody", body)
    return element("table", content, class_=kind)


def scrolling(content: str, label: str) -> str:
    """A box that the keyboard can scroll too."""
    return element("div", content, class_="scroll", tabindex=0, role="region", aria_label=label)


def cell(words: str, kind: str | None = None) -> str:
    return element("td", escape(words), class_=kind)


def cells(row: Iterable[str], numbers: Container[int]) -> list[str]:
    return [cell(words, "number" if place in numbers else None) for place, words in enumerate(row)]


def written(value: float | None, write: Callable[[float], str]) -> str:
    return "–" if value is None or math.isnan(value) else write(value)


def bar(share: float, colour: str) -> str:
    length = 0 if math.isnan(share) else min(max(share, 0), 1)
    fill = element("i", style=f"width:{length:.1%};background:{colour}")
    return element("span", fill, class_="bar")


def chip(condition: str) -> str:
    return element("span", escape(condition), class_="condition")


def rule_chips(conditions: Sequence[Condition]) -> str:
    return " and ".join(chip(phrase(each, MOST_VALUES)) for each in conditions) or chip("all rows")


def data_script(data: object, name: str) -> str:
    """JSON for the page's scripts. With no "<" in it, no value can end the element."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return element("script", text, id=name, type="application/json")
