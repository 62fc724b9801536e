"""SQL that reads a file by itself, outside any job."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import duckdb
from msgspec import structs
from sqlglot import exp

from sqltree.errors import SqltreeError, require
from sqltree.inputs import File
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.sources import formats, scans
from sqltree.sources.files import cleaning, open_file
from sqltree.sqlkit.build import Expr, column, name, named, sql
from sqltree.sqlkit.cleaning import cleaned
from sqltree.sqlkit.relations import Hints, subquery
from sqltree.sqlkit.values import cast


class _Scratch:
    """A private DuckDB, to look at the file with."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self._con = cleanup.enter_context(duckdb.connect(config={"temp_directory": ""}))
        self._con.execute("SET enable_progress_bar = false")

    def execute(self, statement: str) -> list[tuple[Any, ...]]:
        try:
            return self._con.execute(statement).fetchall()
        except duckdb.Error as error:
            raise SqltreeError(str(error).split("\n\nLINE ")[0]) from error


def reader(file: File, like: Sequence[Column] = ()) -> Expr:
    """The file's rows, fit for FROM, as `predict` would read them for a model of these columns."""
    refusal = f"SQL alone cannot read {file}. Save it as CSV in UTF-8, or load it into a table."
    require(file.is_native, refusal)
    if file.is_remote or not file.matches():
        return _unseen(file, like)
    with ExitStack() as cleanup:
        source = open_file(_Scratch(cleanup), file, Hints(like=like, pass_through=True))
    require(source.lasting, refusal)
    return source.relation


def _unseen(file: File, like: Sequence[Column]) -> Expr:
    """For a file that is not at hand, the options and the model's types must say everything."""
    paths, typed = [file.pattern()], []
    if file.kind == "parquet":
        rows = scans.call("read_parquet", paths, union_by_name=True, hive_partitioning=None)
        return subquery(sql("SELECT * FROM $rows", rows=rows))
    if file.kind == "json":
        rows = scans.json(paths, dateformat="%Y-%m-%d", timestampformat="iso")
    else:
        rows = scans.csv(
            file, paths, delim=file.delimiter, skip=file.skip, header=not file.names,
            names=file.names or None, union_by_name=file.is_glob or None, hive_partitioning=None,
        )  # fmt: skip
    for each in like:
        cell = cast(column(each.name), "TEXT")
        if each.kind is Kind.TEXT:
            value = cleaned(structs.replace(each, cleaning=cleaning(file, each)), cell)
        else:
            kind = Kind.FLOAT if each.kind in NUMBERS - {Kind.INTEGER} else each.kind
            fitting = [f for f in formats.formats(file) if f.kind is kind]
            value = formats.parsed(cell, each.name, fitting[0], file)
        typed.append(named(value, name(each.name)))
    return subquery(sql("SELECT $all FROM $rows", all=exp.Star(replace=typed), rows=rows))
