"""CSV files as rows of text cells."""

import codecs
import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from sqltree.errors import require
from sqltree.inputs import File
from sqltree.sources import decoding, scans
from sqltree.sources.decoding import is_readable, open_text, private_path
from sqltree.sources.described import Database
from sqltree.sources.layout import (
    HEAD_LINES,
    Layout,
    delimiter_of,
    layout_of,
    records,
    split,
)
from sqltree.sqlkit.build import Expr, render, sql

# As Spark writes a quote within quotes. In standard CSV, only a separator could follow.
_ESCAPED_QUOTE = re.compile(r'\\"\w')


class Part(NamedTuple):
    """One file of a source."""

    path: str
    layout: Layout
    encoding: str
    is_regular: bool = True  # whether DuckDB can read it, as far as its first lines show


def inspect(db: Database, file: File, path: str, label: str, expected: Collection[str]) -> Part:
    encoding = decoding.encoding_of(file, path)
    native = file.is_native and decoding.byte_order_mark(path) in (b"", codecs.BOM_UTF16_LE)
    if is_readable(path):
        with open_text(path, encoding, label) as decoded:
            lines = list(islice(decoded, file.skip + HEAD_LINES))
    else:
        query = sql("FROM $x LIMIT $n", x=scans.lines(file, path), n=file.skip + HEAD_LINES)
        lines = [f"{line or ''}\n" for (line,) in db.execute(render(query))]
    if any(map(_ESCAPED_QUOTE.search, lines)):
        lines, native = [line.replace('\\"', '""') for line in lines], False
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


def regular_copy(db: Database, part: Part, label: str) -> Part:
    """The table alone, in UTF-8, with commas and one kind of line end. An uneven line is named."""
    require(is_readable(part.path), f"Unpack or download {label} to read it, or to see its fault.")
    layout, copy = part.layout, private_path(db, part.path)
    width, line = len(layout.header), 1
    with open_text(part.path, part.encoding, label) as lines:
        escaped = '\\"' if any(map(_ESCAPED_QUOTE.search, lines)) else '""'
    with (
        open_text(part.path, part.encoding, label) as lines,
        copy.open("w", encoding="utf-8", newline="") as out,
    ):
        writer = csv.writer(out)
        writer.writerow(layout.header)
        standard = (each.replace(escaped, '""') for each in lines)
        for number, (fields, raw) in enumerate(records(standard, layout.delimiter)):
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
