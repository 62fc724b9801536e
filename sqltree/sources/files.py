"""Files as typed relations in DuckDB."""

import os
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs
from sqlglot import exp

from sqltree.errors import SqltreeError, require, unknown
from sqltree.inputs import TYPES, File, as_file
from sqltree.model.columns import Cleaning, Column
from sqltree.sources import decoding, formats
from sqltree.sources.cells import Files, Table
from sqltree.sources.described import Database, saved_indexes, sql_folded
from sqltree.sources.inference import Field, Role, Survey
from sqltree.sqlkit.build import Expr, column, name, named, render, sql, text
from sqltree.sqlkit.cleaning import cleaned
from sqltree.sqlkit.relations import Hints, Source, subquery
from sqltree.sqlkit.types import describe

Keep = Callable[[Expr], Expr]  # stores a query's rows, and returns their table


def open_file(db: Database, file: File, hints: Hints, keep: Keep | None = None) -> Source:
    named_columns = [hints.target, *(c.name for c in hints.like)]
    expected = {_folded(each) for each in named_columns if each}
    files = Files(db, file, _paths(db, file), hints.training, expected)
    if hints.training and file.kind == "parquet" and not file.is_remote:
        db.cleanup.callback(_require_unchanged, {path: _version(path) for path in files.paths})
    try:
        return _typed(db, file, files.table(), hints, keep)
    except (OSError, EOFError, zlib.error) as error:
        raise SqltreeError(f"Cannot read {file}: {error}") from None
    except SqltreeError as error:
        if file.kind == "json":
            for path in filter(decoding.is_readable, files.paths):
                decoding.utf8_copy(db, file, path)  # this names a wrong encoding
        # DuckDB's reader takes neither mixed line ends nor a line of spaces.
        if file.kind != "csv" or file.is_remote or error.__cause__ is None:
            raise
    return _typed(db, file, files.table(copy=True), hints, keep)


def _paths(db: Database, file: File) -> list[str]:
    if file.is_remote:
        listing = sql("SELECT file FROM GLOB($x) ORDER BY file", x=text(str(file)))
        remote = [path for (path,) in db.execute(render(listing))]
        require(bool(remote), f"No file matches {_label(file)}.")
        return remote
    path, found = Path(file.path), file.matches()
    require(not path.is_dir(), f"{file} is a folder. Name its files, as in '{path / '*.csv'}'.")
    require(bool(found) or not file.is_glob, f"No file matches {file}.")
    if not found:
        nearby = [str(path.with_name(other.name)) for other in path.parent.glob("*.*")]
        raise unknown("file", str(file), sorted(filter(as_file, nearby)))
    for each in found:
        # A pipe gives its rows only once, and they are read several times.
        require(each.is_file(), f"{each} is not an ordinary file. Save it to one first.")
    filled = [str(each) for each in found if each.stat().st_size]
    require(bool(filled), f"{file} is empty.")
    return filled


def _label(file: File) -> str:
    return str(file).partition("?")[0] if file.is_remote else str(file)  # a URL may hold a token


def _version(path: str) -> tuple[int, ...]:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_size, found.st_mtime_ns, found.st_ino
    return ()


def _require_unchanged(versions: Mapping[str, tuple[int, ...]]) -> None:
    for path, version in versions.items():
        require(_version(path) == version, f"{path} changed while it was being read. Try again.")


def _folded(header: object) -> str:
    return str(header).strip().lower()


def _fields(file: File, table: Table, hints: Hints) -> dict[str, Field]:
    """What the options and the job say of each column of text cells."""
    source = Source(table.rows, tuple(table.columns), stable=False)
    stated = {source.column(key).name: TYPES[kind] for key, kind in file.types.items()}
    learnt = {_folded(c.name): c for c in hints.like}
    codes, excluded = set(map(_folded, hints.categorical)), set(map(_folded, hints.exclude))
    features = {_folded(each) for each in hints.features or ()}
    roles = {_folded(each) for each in (hints.target, hints.weight, hints.exposure) if each}
    fields = {}
    for label, role in table.untyped.items():
        key = _folded(label)
        needed = key not in excluded and (hints.features is None or key in features)
        needed = needed or key in roles
        if label in stated:
            fields[label] = Field(Role.STATED, describe(label, stated[label]))
        elif key in learnt:
            fields[label] = Field(Role.LEARNT, learnt[key], needed)
        elif hints.pass_through:
            if role is not Role.TEXT:
                fields[label] = Field(role if role is Role.TYPED else Role.UNTOUCHED, needed=False)
        else:
            known = Role.CODES if key in codes and role is not Role.TEXT else role
            fields[label] = Field(known, needed=needed and not hints.like)
    return fields


def _typed(db: Database, file: File, table: Table, hints: Hints, keep: Keep | None) -> Source:
    survey = Survey(db, file, table.rows, _fields(file, table, hints), table.continental)

    def source() -> Source:
        typed = _select(file, table, survey, hints)
        if keep is None or file.kind == "parquet":
            return typed
        unused = {label for label, f in survey.fields.items() if hints.only_used and not f.needed}
        kept = [column(c.name) for c in typed.columns if c.name not in unused] or [exp.Star()]
        rows = keep(sql("SELECT $kept FROM $rows", kept=kept, rows=typed.relation))
        return replace(typed, relation=rows, stable=True)

    if keep and not survey.is_complete and file.kind != "parquet":
        # One pass is enough if every cell fits the formats of the first rows, as is usual.
        with suppress(SqltreeError):
            return source()
    survey.complete()
    return source()


def _select(file: File, table: Table, survey: Survey, hints: Hints) -> Source:
    choices, learnt = survey.choices(), {_folded(c.name): c.name for c in hints.like}
    columns, items, notes = [], [], list(table.notes)
    for found in table.columns:
        value = column(found.name)
        is_empty = survey.is_complete and survey.cells.get(found.name) == []
        if is_empty and found.name in table.unnamed:
            continue  # a separator at the end of each line
        if found.name in choices:
            field, (how, error, note) = survey.fields[found.name], choices[found.name]
            require(not (error and field.needed), error)
            if note and field.needed and _folded(found.name) not in map(_folded, hints.categorical):
                notes.append(note)
            if how and (field.like or not is_empty):
                value = formats.parsed(value, found.name, how, file)
                codes = Cleaning(missing=tuple(file.missing))
                found = structs.replace(describe(found.name, how.type), cleaning=codes)
            elif field.needed or not hints.pass_through:
                found = structs.replace(found, cleaning=cleaning(file, field.like))
                value = cleaned(found)
            if not (survey.is_complete or file.missing or file.exact_text):
                value = formats.with_shortcut(column(found.name), how, value)
        # The model's name for a column, where SQL would not take the file's for the same.
        own_name = found.name.strip() if file.kind == "json" else found.name
        label = learnt.get(_folded(found.name), own_name)
        if sql_folded(label) != sql_folded(found.name):
            found = structs.replace(found, name=label)
        columns.append(found)
        items.append(value if value == column(found.name) else named(value, name(found.name)))
    is_plain = items == [column(c.name) for c in table.columns]
    listed = [exp.Star()] if is_plain else items
    return Source(
        subquery(sql("SELECT $items FROM $rows", items=listed, rows=table.rows)),
        tuple(columns),
        stable=file.kind == "parquet",
        label=_label(file),
        lasting=table.lasting,
        notes=tuple(notes),
        row_labels=(*table.row_labels, *saved_indexes(columns)),
    )


def cleaning(file: File, like: Column | None) -> Cleaning:
    """How a text column is cleaned: as the model's was, or else as the file's options say."""
    if file.exact_text:
        return Cleaning(missing=tuple(file.missing))
    how = (like and like.cleaning) or Cleaning(trim=True, normalize=True, missing=("",))
    words = [word.strip() if how.trim else word for word in file.missing]
    return structs.replace(how, missing=tuple(dict.fromkeys([*how.missing, *words])), null_as=None)
