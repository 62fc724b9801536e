"""The parts that the report's sections are made of."""

import math
from collections.abc import Callable, Container, Iterable, Sequence

from sqltree.export.pictures.markup import element, escape


def section(heading: str, *parts: str, name: str) -> str:
    return element("section", element("h2", escape(heading)) + "".join(parts), id=name)


def remark(words: str) -> str:
    return element("p", escape(words), class_="faint") if words else ""


def tiles(figures: Iterable[tuple[str, str]]) -> str:
    """Large figures, each with its name."""
    each = (element("b", escape(value)) + element("span", escape(name)) for name, value in figures)
    return element("div", "".join(element("div", tile) for tile in each), class_="tiles")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: Container[int]) -> str:
    """The rows are made of cells. `numbers` are the columns whose headings go to the right."""
    head = "".join(
        element("th", escape(name), class_="number" if index in numbers else None)
        for index, name in enumerate(headings)
    )
    body = "\n".join(element("tr", "".join(row)) for row in rows)
    whole = element("table", element("thead", element("tr", head)) + element("tbody", body))
    return element("div", whole, class_="scroll")


def cell(words: str) -> str:
    return element("td", escape(words))


def number_cell(value: float, write: Callable[[float], str], after: str = "") -> str:
    """It carries its exact value, to sort by. NaN shows as a dash."""
    if math.isnan(value):
        return element("td", "–" + after, class_="number")
    return element("td", escape(write(value)) + after, class_="number", data_value=str(value))


def bar(share: float, colour: str) -> str:
    length = 0 if math.isnan(share) else min(max(share, 0), 1)
    fill = element("i", style=f"width:{length:.1%};background:{colour}")
    return element("span", fill, class_="bar")
