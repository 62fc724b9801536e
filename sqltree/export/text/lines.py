"""Lines of text, made of spans. Each span has a role that a terminal can colour."""

from collections.abc import Container, Iterable, Sequence
from textwrap import TextWrapper
from typing import Literal, NamedTuple

from rich.cells import cell_len, chop_cells

from sqltree.export.words import printable

WIDEST_COLUMN = 80  # a longer cell pushes on its own line only
NARROWEST_CELL = 20  # that is worth wrapping


class Span(NamedTuple):
    text: str
    role: Literal["plain", "strong", "faint", "note"] = "plain"
    class_index: int | None = None  # the class whose colour it takes


Line = list[Span]


def lines_of(text: str) -> list[Line]:
    return [[Span(line)] for line in text.split("\n")]


def plain(lines: Iterable[Line]) -> str:
    """Notes and options come from the model's file too, so all spans get the care of values."""
    return "\n".join("".join(printable(span.text) for span in line) for line in lines)


def paragraphs(*blocks: Sequence[Line]) -> list[Line]:
    """The blocks that are not empty, with a blank line between them."""
    lines: list[Line] = []
    for block in filter(None, blocks):
        lines += [[], *block]
    return lines[1:]


def width_of(line: Line) -> int:
    return sum(cell_len(span.text) for span in line)


def shortened(words: str, width: int) -> str:
    """Cut out the middle to fit: a label starts with its column and ends with its value."""
    if cell_len(words) <= width:
        return words
    end = chop_cells(words[::-1], max((width - 1) // 2, 2))[0][::-1]
    return f"{chop_cells(words, max(width - 1 - cell_len(end), 2))[0]}…{end}"


def wrapped(line: str, width: int) -> str:
    """Broken between words. The last cell of a table's row goes on under itself, if it has room."""
    before, gap, words = line.rpartition("  ")
    start = before + gap
    if cell_len(start) + NARROWEST_CELL > width:
        return line
    wrapper = TextWrapper(width, start, " " * (cell_len(start) or 2))
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    return wrapper.fill(words) or line


def table(rows: Iterable[Sequence[Line]], right: Container[int] = ()) -> list[Line]:
    """Cells in columns, by their width on a terminal. A row may stop short."""
    measured = [[(cell, width_of(cell)) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in measured:
        for index, (_, width) in enumerate(row):
            widths[index] = max(widths.get(index, 0), width if width <= WIDEST_COLUMN else 0)
    lines = []
    for row in measured:
        line: Line = []
        gap = 0
        for index, (cell, width) in enumerate(row):
            spare = max(widths[index] - width, 0)
            before, after = (spare, 0) if index in right else (0, spare)
            line += [Span(" " * (gap + before)), *cell]
            gap = 2 + after
        lines.append(line)
    return lines
