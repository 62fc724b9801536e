"""CSV files as rows of text cells."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, cast

from sqltree.errors import SqltreeError, require
from sqltree.folders import private_folder
from sqltree.inputs import File, extension
from sqltree.sources import formats, scans
from sqltree.sources.described import Database, columns_of
from sqltree.sources.layout import (
    HEAD_LINES,
    NUMERAL,
    Layout,
    delimiter_of,
    layout_of,
    records,
    split,
)
from sqltree.sqlkit.build import Expr, all_of, column, render, sql, text

_TOTAL = re.compile(r"(?i)(.*\s)?(totals?|totaa?le?|sum|summe|gesamt\w*|all|итого|合[计計])\b.*")


class Part(NamedTuple):
    """One file of a source."""

    path: str
    layout: Layout
    encoding: str
    is_regular: bool = True  # whether DuckDB can read it, as far as its first lines show


def inspect(db: Database, file: File, path: str, label: str, expected: Collection[str]) -> Part:
    encoding, native = file.codec, file.is_native
    if _is_readable(path):
        with _bytes(path) as stream:
            mark = stream.read(2)
        if not file.encoding and mark in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            encoding = "utf-16"
        native = native and mark != codecs.BOM_UTF16_BE
        with _text(path, encoding, label) as decoded:
            lines = list(islice(decoded, file.skip + HEAD_LINES))
    else:
        query = sql("FROM $x LIMIT $n", x=scans.lines(file, path), n=file.skip + HEAD_LINES)
        lines = [f"{line or ''}\n" for (line,) in db.execute(render(query))]
    delimiter = delimiter_of(lines, file)
    rows = split(lines, delimiter)
    layout = layout_of(rows, delimiter, file, label, expected)
    ends = {
        raw[len(raw.rstrip("\r\n")) :]
        for _, raw in islice(records(lines, delimiter), len(rows) - 1)
    }
    return Part(path, layout, encoding, native and len(ends - {""}) <= 1)


def scan(file: File, parts: Sequence[Part], paths: Sequence[str], *, named: bool = False) -> Expr:
    _, layout, encoding, _ = parts[0]
    return scans.csv(
        replace(file, encoding=encoding if encoding != "utf-8" else None),
        paths,
        delim=layout.delimiter,
        skip=layout.skip,
        header=not layout.names,
        names=[name or f"column{i}" for i, name in enumerate(layout.header) if layout.names]
        or None,
        union_by_name=len(parts) > 1 or file.is_glob or None,
        filename=scans.FILE_NAME if named else None,
    )


def are_alike(parts: Sequence[Part]) -> bool:
    """Whether one call of DuckDB's reader can read them all."""
    kinds = {(p.layout._replace(header=()), p.encoding) for p in parts}
    return len(kinds) == 1 and all(p.is_regular for p in parts)


def private_path(db: Database, original: str) -> Path:
    """A place for a copy, within the same partition folders."""
    root = db.cleanup.enter_context(private_folder())
    folder = Path(root, *(part for part in Path(original).parent.parts if "=" in part))
    folder.mkdir(parents=True, exist_ok=True)
    return folder / "rows.csv"


def regular_copy(db: Database, part: Part, label: str) -> Part:
    """The table alone, in UTF-8, with commas and one kind of line end. An uneven line is named."""
    require(_is_readable(part.path), f"Unpack or download {label} to read it, or to see its fault.")
    layout, copy = part.layout, private_path(db, part.path)
    width, line = len(layout.header), 1
    with (
        _text(part.path, part.encoding, label) as lines,
        copy.open("w", encoding="utf-8", newline="") as out,
    ):
        writer = csv.writer(out)
        writer.writerow(layout.header)
        for number, (fields, raw) in enumerate(records(lines, layout.delimiter)):
            if number >= layout.skip + (not layout.names) and raw.strip():
                require(
                    raw.count('"') % 2 == 0
                    or not any(f.endswith(("\n", "\r")) or "\n" in f for f in fields),
                    f"Line {line} of {label} has a quote that is never closed.",
                )
                require(
                    len(fields) >= width and not "".join(fields[width:]).strip(),
                    f"Line {line} of {label} has {len(fields)} fields, but the header has {width}. "
                    "Correct it or, if the header is further down, set the file option skip.",
                )
                writer.writerow(fields[:width])
            line += max(1, raw.count("\n"))
    return Part(str(copy), Layout(",", 0, layout.header), "utf-8")


def total_row(db: Database, file: File, part: Part) -> Expr | None:
    """A test that picks out the last row, if it is a sum of the others."""
    if not _is_readable(part.path):
        return None
    with _bytes(part.path) as stream:
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - 2**16))
        tail = stream.read().decode(part.encoding, "replace").splitlines()[-HEAD_LINES:]
    last = next(
        (r for line in reversed(tail) for r in split([line], part.layout.delimiter) if any(r)), ()
    )
    sums = [i for i, cell in enumerate(last) if NUMERAL.fullmatch(cell)]
    labels = [i for i, cell in enumerate(last) if _TOTAL.fullmatch(cell)][:1]
    unlabelled = sums and not last[0] and len(sums) == sum(map(bool, last))
    if not (labels or unlabelled) or len(last) != len(part.layout.header):
        return None
    rows = scan(replace(file, path=part.path), [part], [part.path])
    cells = [column(c.name) for c in columns_of(db, rows)]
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
    step = len(found) // max(1, len(sums)) or 1
    summed = [any(found[i : i + step]) for i in range(0, len(found), step)]
    return test if n_rows == 1 and (any(summed) if labels else all(summed)) else None


def _is_readable(path: str) -> bool:
    """Whether Python's own library can read it."""
    return "://" not in path and extension(path)[1] != "zst"


def _bytes(path: str) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if extension(path)[1] else open(path, "rb")


@contextmanager
def _text(path: str, encoding: str, label: str) -> Iterator[IO[str]]:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(_bytes(path), codec, newline="") as stream:
            yield stream
    except UnicodeError:
        raise SqltreeError(
            f"{label} is not in {encoding.upper()}. Set the file option encoding, such as 'cp1252'."
        ) from None
    except csv.Error as error:
        raise SqltreeError(f"Cannot read {label} as CSV. Is a quote left open? {error}") from None
