"""Rows that a spreadsheet leaves below a table, and that are not data."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sqltree.inputs import File
from sqltree.sources import formats
from sqltree.sources.decoding import is_readable, open_bytes
from sqltree.sources.delimited import Part, scan
from sqltree.sources.described import Database, columns_of
from sqltree.sources.layout import HEAD_LINES, NUMERAL, Row, split
from sqltree.sqlkit.build import Expr, all_of, column, render, sql, text

_TOTAL = re.compile(
    r"(?i)(.*\s)?((sub)?totals?|totaa?le?|sum|summe|gesamt\w*|(over)?all|итого|合[计計])\b.*"
)


def footers(db: Database, file: File, part: Part) -> Iterator[tuple[Expr, str]]:
    """For each kind of such rows, a test that picks them out, and a note for the user."""
    tail = [row for row in _tail(part) if len(row) == len(part.layout.header) > 1]
    with_numbers = [row for row in tail if any(map(NUMERAL.fullmatch, row))]
    ends_empty, may_have_total = bool(tail) and not any(tail[-1]), _may_end_in_total(with_numbers)
    if not (ends_empty or may_have_total):
        return
    rows = scan(replace(file, path=part.path), [part], [part.path])
    cells = [column(c.name) for c in columns_of(db, rows)]
    if ends_empty:
        empty = sql("TRIM(CONCAT($cells)) = ''", cells=[cell.copy() for cell in cells])
        yield empty, "Lines with nothing but separators were left out."
    if may_have_total and (test := _total(db, file, rows, cells, with_numbers[-1])):
        yield test, "The last row is a total of the others, so it was left out."


def _tail(part: Part) -> list[Row]:
    if not is_readable(part.path):
        return []
    with open_bytes(part.path) as stream:
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - 2**16))
        lines = stream.read().decode(part.encoding, "replace").splitlines()[-HEAD_LINES:]
    return [row for line in lines for row in split([line], part.layout.delimiter)]


def _may_end_in_total(rows: Sequence[Row]) -> bool:
    """Whether the last row is called a total, or is a label and numbers as large as sums."""
    if not rows:
        return False
    *above, last = rows
    if any(map(_TOTAL.fullmatch, last)):
        return True
    if NUMERAL.fullmatch(last[0]) or not all(map(NUMERAL.fullmatch, filter(None, last[1:]))):
        return False
    for i, cell in enumerate(last[1:], 1):
        with suppress(ValueError):  # only SQL reads other spellings
            numbers = [float(row[i] or 0) for row in above[1:]]
            if min(numbers) >= 0 and float(cell) < sum(numbers) / 2:
                return False
    return True


def _total(db: Database, file: File, rows: Expr, cells: Sequence[Expr], last: Row) -> Expr | None:
    """A test that picks out this row, if it is a sum of the others."""
    sums = [i for i, cell in enumerate(last) if NUMERAL.fullmatch(cell)]
    labels = [i for i, cell in enumerate(last) if _TOTAL.fullmatch(cell)][:1]
    test = all_of(
        sql("COALESCE(TRIM($x), '') = $cell", x=cells[i], cell=text(last[i]))
        for i in labels or [0, *sums]
    )
    adds_up = [
        sql(
            "COUNT(NULLIF($x, 0)) > $least "
            "AND ABS(SUM($x) / SUM($x) FILTER (WHERE $test) - 2) < 0.001",
            x=how.value(cells[i]),
            test=test,
            least=2 if labels else 8,  # a few small numbers can add up by chance
        )
        for i in sums
        for how in formats.numbers(file)
        if how.type == "DOUBLE" and how.on_request
    ]
    query = sql("SELECT COUNT_IF($test), $sums FROM $rows", test=test, sums=adds_up, rows=rows)
    [(n_rows, *found)] = db.execute(render(query))
    step = len(found) // len(sums)
    summed = [any(found[i : i + step]) for i in range(0, len(found), step)]
    return test if n_rows == 1 and (any(summed) if labels else all(summed)) else None
