"""Files as relations in DuckDB."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace as evolve

from sqltree.errors import SqltreeError, require, unknown
from sqltree.inputs import BLANKS, TYPES, File, as_file
from sqltree.model.columns import Cleaning, Column, Kind
from sqltree.sources import csv_cells as cells
from sqltree.sources import csv_types, readers
from sqltree.sources.converted import converted
from sqltree.sources.csv_cells import Shape
from sqltree.sources.csv_types import Cells
from sqltree.sources.described import check_names, columns_of, select_all, sql_folded
from sqltree.sqlkit.build import Expr, column, name, named, sql
from sqltree.sqlkit.relations import Hints, Source, subquery
from sqltree.sqlkit.types import describe
from sqltree.sqlkit.values import cast

if TYPE_CHECKING:
    from sqltree.engines.duckdb.engine import DuckDB

_NO_FOLDERS = {"hive_partitioning": False, "hive_types_autocast": None}


def open_file(engine: DuckDB, file: File, hints: Hints) -> Source:
    label = str(file).partition("?")[0] if file.is_remote else str(file)  # a URL may hold a token
    if not file.is_remote:
        _check_exists(file)
    lasting = file.is_native
    if not lasting:
        file = engine.cleanup.enter_context(converted(file))
    known = {_folded(wanted.name): wanted for wanted in hints.like}
    notes: tuple[str, ...] = ()
    if file.kind == "csv":
        rows, items, notes = _open_csv(engine, file, label, known)
    else:
        rows = readers.reader(file)
        found = columns_of(engine, rows)
        items = {c.name: column(c.name) for c in found}
        if file.kind == "json":
            wanted = known or _timestamps(engine, file, rows, found)
            items = {c.name: _json_value(file, c, wanted) for c in found}
    if any(value != column(key) or _name(key, known) != key for key, value in items.items()):
        listed = [named(value, name(_name(key, known))) for key, value in items.items()]
        rows = subquery(sql("SELECT $items FROM $rows", items=listed, rows=rows))
    stable = file.kind == "parquet"
    columns = columns_of(engine, rows)
    if file.kind == "csv" and not file.exact_text:
        how = Cleaning(trim=True, normalize=True, missing=("", *file.missing))
        columns = tuple(evolve(c, cleaning=how) if c.kind is Kind.TEXT else c for c in columns)
    return Source(rows, columns, stable, label, lasting=lasting, notes=notes)


def _check_exists(file: File) -> None:
    path, found = Path(file.path), file.matches()
    require(not path.is_dir(), f"{file} is a folder. Name its files, as in '{path / '*.csv'}'.")
    require(bool(found) or not file.is_glob, f"No file matches {file}.")
    if not found:
        nearby = [str(path.with_name(other.name)) for other in path.parent.glob("*.*")]
        raise unknown("file", str(file), sorted(filter(as_file, nearby)))
    for each in found:
        # A pipe gives its rows only once, and they are read several times.
        require(each.is_file(), f"{each} is not an ordinary file. Save it to one first.")
    require(any(each.stat().st_size for each in found), f"{file} is empty.")


def _folded(header: str) -> str:
    return header.strip().lower()


def _name(header: str, known: dict[str, Column]) -> str:
    """The model's name for a column, where SQL would not take the file's for the same."""
    wanted = known[_folded(header)].name if _folded(header) in known else header
    return header if sql_folded(header) == sql_folded(wanted) else wanted


def _timestamps(
    engine: DuckDB, file: File, rows: Expr, found: Sequence[Column]
) -> dict[str, Column]:
    """The JSON strings that hold times. DuckDB's own search would guess at day and month."""
    texts = [c for c in found if c.type == "VARCHAR"]
    shapes = _shapes(engine, file, rows, texts)
    typed = (csv_types.own_type(c, shapes.get(c.name, {})) for c in texts)
    return {_folded(c.name): c for c in typed if c.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ)}


def _json_value(file: File, found: Column, known: dict[str, Column]) -> Expr:
    """JSON has no dates, so DuckDB may take a string for one, or fail to."""
    wanted, value = known.get(_folded(found.name)), column(found.name)
    if wanted is None or wanted.kind is found.kind:
        return value
    if wanted.kind is Kind.TEXT:
        return sql("$x ->> '$'", x=value) if found.type == "JSON" else cast(value, "TEXT")
    if found.kind is Kind.TEXT:
        return readers.unrounded(file, describe(found.name, wanted.type))
    return value


def _open_csv(
    engine: DuckDB, file: File, label: str, known: dict[str, Column]
) -> tuple[Expr, dict[str, Expr], tuple[str, ...]]:
    """The cells as text, each column's typed value, and warnings."""
    sniffed = _sniff(engine, file, label)
    rows = readers.csv(file, all_varchar=True)
    table = Source(rows, sniffed, stable=False)
    stated = {table.column(key).name: TYPES[kind] for key, kind in file.types.items()}
    doubtful = [c for c in sniffed if c.kind in (Kind.TEXT, Kind.INTEGER) and c.name not in stated]
    shapes = _shapes(engine, file, rows, doubtful)

    items, notes = {}, []
    for each in sniffed:
        seen, wanted = shapes.get(each.name, {}), known.get(_folded(each.name))
        typed = csv_types.own_type(each, seen)
        if each.name in stated:
            typed = describe(each.name, stated[each.name])
        elif wanted:
            typed = csv_types.models_type(typed, seen, wanted)
        elif not known:
            csv_types.refuse_ambiguous(typed, seen)
            notes.append(csv_types.text_note(typed, seen))
        exact = each.name in stated and typed.kind is Kind.INTEGER
        items[each.name] = (readers.unrounded if exact else readers.parsed)(file, typed)
    return rows, items, tuple(filter(None, notes))


def _shapes(
    engine: DuckDB, file: File, rows: Expr, columns: Sequence[Column]
) -> dict[str, dict[Shape, Cells]]:
    shapes: dict[str, dict[Shape, Cells]] = {}
    if columns:
        survey = engine.translate(cells.shapes(file, rows, columns))
        for position, shape, *found in engine.execute(survey):
            shapes.setdefault(columns[position - 1].name, {})[Shape(shape)] = Cells(*found)
    return shapes


def _sniff(engine: DuckDB, file: File, label: str) -> tuple[Column, ...]:
    try:
        sniffed = columns_of(engine, readers.sniffed_csv(file, nullstr=[*BLANKS, *file.missing]))
    except SqltreeError as error:
        if "encoded" in str(error):
            raise SqltreeError(
                f"{label} is not in {file.encoding or 'UTF-8'}. Set the file option encoding, "
                "such as 'cp1252' or 'utf-16'."
            ) from error
        _refuse_uneven_lines(engine, file, label)
        raise _malformed(label, error) from error
    if len(sniffed) == 1 or file.is_glob:
        _refuse_uneven_lines(engine, file, label)
    if len(sniffed) == 1 and not file.delimiter and re.search("[,;|\t]", sniffed[0].name):
        raise SqltreeError(
            f"{label} reads as the one column {sniffed[0].name!r}. Is a quote left open? "
            "If that is its only column, set the file option delimiter."
        )
    _check_header(engine, file, label)
    return sniffed


def _check_header(engine: DuckDB, file: File, label: str) -> None:
    """DuckDB would make up names for blank or repeated ones."""
    lines = select_all(readers.csv(file, header=False, all_varchar=True, **_NO_FOLDERS))
    header, *below = engine.execute(f"{engine.translate(lines)} LIMIT 10") or [()]
    unnamed = sum(not name and any(row[i] for row in below) for i, name in enumerate(header))
    require(
        unnamed < max(2, len(header) / 2) or file.is_glob,
        f"Most columns of {label} have no name. If there are other lines above its header, "
        "set the file option skip to their number.",
    )
    check_names(each.strip() for each in header if each and each.strip())


def _refuse_uneven_lines(engine: DuckDB, file: File, label: str) -> None:
    """If one line has another number of fields, DuckDB reads the whole file as one column."""
    for path in [file.path] if file.is_remote else file.matches():
        one = replace(file, path=path)
        dialect = None
        with suppress(SqltreeError):
            strict = readers.csv(one, all_varchar=True, sample_size=-1)
            if len(columns_of(engine, strict)) > 1:
                continue
        for lenient in {"ignore_errors": True}, {"skip": None}:
            with suppress(SqltreeError):
                query = sql(
                    'SELECT "Delimiter", SkipRows, LEN("Columns") AS n FROM $sniffer WHERE n > 1',
                    sniffer=readers.csv(one, "sniff_csv", **lenient),
                )
                dialect = dialect or engine.execute(engine.translate(query))
        if dialect:
            _refuse_first_bad_line(engine, one, str(path) if file.is_glob else label, *dialect[0])


def _refuse_first_bad_line(
    engine: DuckDB, file: File, label: str, delimiter: str, skip: int, width: int
) -> None:
    require(
        skip <= file.skip,
        f"{label} has other lines above its header. Set the file option skip, probably to {skip}.",
    )
    types = readers.text_columns([str(position) for position in range(width)])
    strict = readers.csv(file, auto_detect=False, delim=delimiter, columns=types)
    try:
        engine.execute(engine.translate(sql("SELECT COUNT(*) FROM $x", x=strict)))
    except SqltreeError as error:
        if found := re.search(r"on Line: (\d+).*Columns: (\d+) Found: (\d+)", str(error), re.S):
            line, expected, actual = found.groups()
            raise SqltreeError(
                f"Line {line} of {label} does not have the {expected} fields of the header, but "
                f"{'more' if int(actual) > int(expected) else actual}. Correct it or, if the "
                "header is further down, set the file option skip."
            ) from error
        raise _malformed(label, error) from error


def _malformed(label: str, error: SqltreeError) -> SqltreeError:
    return SqltreeError(
        f"{label} cannot be read as CSV. Is a quote left open, or are two kinds of line end "
        f"mixed? DuckDB says: {str(error).splitlines()[0]}"
    )
