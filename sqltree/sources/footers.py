"""Rows that a spreadsheet leaves below a table, and that are not data."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sqltree.inputs import File
from sqltree.sources import formats
from sqltree.sources.decoding import is_readable, open_bytes
from sqltree.sources.delimited import Part, scan
from sqltree.sources.described import Database, columns_of
from sqltree.sources.layout import HEAD_LINES, NUMERAL, Row, split
from sqltree.sqlkit.build import Expr, all_of, any_of, column, render, sql, text

MOST_REMARKS = 10  # with numbers in them, below a total
_TOTAL = re.compile(
    r"(?i)(.*\s)?((sub)?totals?|totaa?le?|sum|summe|gesamt\w*|(over)?all|итого|合[计計])\b.*"
)


def footers(db: Database, file: File, part: Part) -> Iterator[tuple[Expr, str]]:
    """For each kind of such rows, a test that picks them out, and a note for the user."""
    tail = [row for row in _tail(part) if len(row) == len(part.layout.header) > 1]
    places, end = list(_likely_totals(tail)), tail[-1:]
    if not places and all(map(any, end)):
        return
    rows = scan(replace(file, path=part.path), [part], [part.path])
    cells = [column(c.name) for c in columns_of(db, rows)]
    for place in places:
        remarks = [row for row in tail[place + 1 :] if any(row) and _is_remark(row)]
        if found := _total(db, file, rows, cells, tail[place], remarks):
            yield found
            end = tail[place:]
            break
    if not all(map(any, end)):
        empty = sql("TRIM(CONCAT($cells)) = ''", cells=[cell.copy() for cell in cells])
        yield empty, "Lines with nothing but separators were left out."


def _tail(part: Part) -> list[Row]:
    if not is_readable(part.path):
        return []
    with open_bytes(part.path) as stream:
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - 2**16))
        lines = stream.read().decode(part.encoding, "replace").splitlines()[-HEAD_LINES:]
    return [row for line in lines for row in split([line], part.layout.delimiter)]


def _is_remark(row: Row) -> bool:
    """Whether it holds only some words, and perhaps one value: `Printed on,2024-05-01,,`."""
    filled = list(filter(None, row))
    return len(filled) < min(3, len(row)) and not any(map(NUMERAL.fullmatch, filled[:1]))


def _likely_totals(tail: Sequence[Row]) -> Iterator[int]:
    """The places, from the end, of rows that may be a total. Remarks may follow one so called."""
    places = [i for i, row in enumerate(tail) if any(map(NUMERAL.fullmatch, row))]
    if _may_end_in_total([tail[i] for i in places]):
        yield places[-1]
    for i in reversed(places[-MOST_REMARKS:-1]):
        if any(map(_TOTAL.fullmatch, tail[i])) and all(map(_is_remark, tail[i + 1 :])):
            yield i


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


def _total(
    db: Database, file: File, rows: Expr, cells: Sequence[Expr], last: Row, remarks: Sequence[Row]
) -> tuple[Expr, str] | None:
    """If this row is a sum of the others, a test for it and the remarks below it, and a note."""

    def is_like(row: Row, places: Iterable[int]) -> Expr:
        same = "COALESCE(TRIM($x), '') = $cell"
        return all_of(sql(same, x=cells[i], cell=text(row[i])) for i in places)

    sums = [i for i, cell in enumerate(last) if NUMERAL.fullmatch(cell)]
    labels = [i for i, cell in enumerate(last) if _TOTAL.fullmatch(cell)][:1]
    test = is_like(last, labels or [0, *sums])
    is_remark = any_of(is_like(row, range(len(row))) for row in remarks)
    adds_up = [
        sql(
            "COUNT(NULLIF($x, 0)) > $least "
            "AND ABS(SUM($x) / SUM($x) FILTER (WHERE $test) - 2) < 0.001",
            x=sql("CASE WHEN NOT $remark THEN $x END", remark=is_remark, x=how.value(cells[i])),
            test=test,
            least=2 if labels else 8,  # a few small numbers can add up by chance
        )
        for i in sums
        for how in formats.numbers(file)
        if how.type == "DOUBLE" and how.on_request
    ]
    query = sql(
        "SELECT COUNT_IF($test), COUNT_IF($remark), $sums FROM $rows",
        test=test,
        remark=is_remark,
        sums=adds_up,
        rows=rows,
    )
    [(n_rows, n_remarks, *found)] = db.execute(render(query))
    step = len(found) // len(sums)
    summed = [any(found[i : i + step]) for i in range(0, len(found), step)]
    if n_rows != 1 or not (any(summed) if labels else all(summed)):
        return None
    if remarks and n_remarks == len(remarks):  # a line that the table has too is data
        return any_of([test, is_remark]), "A total and the remarks below it were left out."
    return test, "The last row is a total of the others, so it was left out."
