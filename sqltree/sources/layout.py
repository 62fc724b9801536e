"""Where the table is in a CSV or a sheet: its separator, its header and its width.

DuckDB's sniffer is not asked. Given one uneven line, it takes rows of data for a title.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqltree.errors import require
from sqltree.inputs import File
from sqltree.sources.described import check_names

HEAD_LINES = 100
NUMERAL = re.compile(r"[-+]?\d[\d\s.,:/'-]*([eE][-+]?\d+)?")

Row = Sequence[str]


class Layout(NamedTuple):
    delimiter: str
    skip: int  # lines above the header or, with `names`, above the first row
    header: tuple[str, ...]
    names: bool = False  # whether the header is given, and not read from the file


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], str]]:
    """Each record's fields, and its text."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line.replace(delimiter, "\x1f") if delimiter[1:] else line

    separator = "\x1f" if delimiter[1:] else delimiter  # Python's reader takes one character
    for fields in csv.reader(take(), delimiter=separator, skipinitialspace=delimiter != " "):
        yield fields, "".join(taken)
        taken.clear()


def split(lines: Iterable[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # a very long field ends the sample
        rows.extend([each.strip() for each in fields] for fields, _ in records(lines, delimiter))
    return rows


def delimiter_of(lines: Sequence[str], file: File) -> str:
    """The separator that gives the most lines the same number of fields."""
    if file.delimiter:
        return file.delimiter.replace("\\t", "\t")
    if lines and (declared := re.fullmatch(r"sep=(.)\r?\n?", lines[0])):
        return declared[1]

    def evenness(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in split(lines, delimiter)[file.skip :] if any(row))
        return max(((n, width) for width, n in widths.items() if width > 1), default=(0, 0))

    best = max("\t;|,", key=evenness)
    return (
        best if evenness(best)[0] * 2 > sum(map(bool, map(str.strip, lines[file.skip :]))) else ","
    )


def layout_of(
    rows: Sequence[Row], delimiter: str, file: File, label: str, expected: Collection[str]
) -> Layout:
    """`expected` holds, in lower case, names that the job will look for."""
    filled = [n for n, row in enumerate(rows) if n >= file.skip and any(row)]
    require(bool(filled), f"{label} is empty.")
    width = Counter(len(rows[n]) for n in reversed(filled)).most_common(1)[0][0]
    table = [rows[n] for n in filled if len(rows[n]) == width]
    used = [i for i in range(width) if any(row[i] for row in table)]
    if file.names:
        require(
            used[-1] < len(file.names) <= width,
            f"{label} has {width} columns, but the option names has {len(file.names)}.",
        )
        check_names(file.names)
        return Layout(delimiter, filled[0], tuple(file.names), names=True)

    def is_title(n: int) -> bool:
        """A header has a name for the last column, or for most of them."""
        row, n_cells = rows[n], sum(map(bool, rows[n]))
        if any(cell.lower() in expected for cell in row):
            above_data = any(NUMERAL.fullmatch(cell) for r in rows[n + 1 : n + 2] for cell in r)
            if n_cells > 2 or above_data:
                return False
        if any(row[used[-1] :]):
            return len(used) > 2 and n_cells <= len(used) / 2
        return n_cells <= max(2, len(used) / 2)

    start = next((n for n in filled if file.skip or not is_title(n)), filled[0])
    header, below = tuple(rows[start]), [rows[n] for n in filled if n > start]
    short = len(header) == used[-1] and all(len(row) == width for row in below)
    # R's write.table gives the row names no heading.
    if short and header[1:] and len({row[0] for row in below}) == len(below) > 0:
        return Layout(delimiter, start + 1, ("", *header), names=True)
    _require_names(header, below, label, expected)
    check_names(filter(None, header))
    return Layout(delimiter, start, header)


def _require_names(
    header: Row, below: Sequence[Row], label: str, expected: Collection[str]
) -> None:
    numerals = [cell for cell in header if NUMERAL.fullmatch(cell)]
    repeats = [
        cell
        for i, cell in enumerate(header)
        if cell and any(cell in row[i : i + 1] for row in below)
    ]
    found = [cell for cell in header if cell.lower() in expected]
    is_data = numerals and set(found) <= set(repeats) if found else numerals or repeats
    numbered = list(header) == [str(i) for i in range(len(header))]  # as pandas names columns
    require(
        not (expected and is_data) or numbered or list(header) in below,
        f"{label} seems to have no header: its first row, {', '.join(header[:5])}, looks like "
        "data. Give the columns' names in the file option names.",
    )
