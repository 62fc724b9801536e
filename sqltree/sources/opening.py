"""Every kind of source, as a relation in DuckDB."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import duckdb

from sqltree.errors import SqltreeError, require, unknown
from sqltree.inputs import File, as_file, is_query
from sqltree.model.columns import NUMBERS, Kind
from sqltree.sources.described import check_names, columns_of, select_all
from sqltree.sources.files import open_file
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, column, inline, name, named, sql
from sqltree.sqlkit.relations import Hints, Source
from sqltree.sqlkit.values import cast

if TYPE_CHECKING:
    from sqltree.engines.duckdb.engine import DuckDB

_LOST_IN_ARROW = ("HUGEINT", "UHUGEINT", "UUID")


def open_source(engine: DuckDB, source: object, hints: Hints) -> Source:
    if file := as_file(source):
        return open_file(engine, file, hints)
    if not isinstance(source, str):
        rows = _in_python(engine, source)
        columns = columns_of(engine, rows)
        # DuckDB reads a frame's numbers where they lie, but converts its text at every reading.
        in_place = _is_a(source, "pandas", "DataFrame") and all(
            c.kind in (*NUMBERS, Kind.BOOLEAN) for c in columns
        )
        return Source(rows, columns, stable=in_place)
    require(bool(source.strip()), "The source is empty. Name a table, a file or a SELECT.")
    if is_query(source):
        rows = relations.query(source)
        # Parsed alone, so that no bracket in it can close ours.
        engine.con.extract_statements(source)
        columns = columns_of(engine, rows)
        check_names(row[0] for row in engine.execute(f"DESCRIBE {engine.translate(rows.this)}"))
        return Source(rows, columns, False, source)
    return _open_table(engine, source)


def _open_table(engine: DuckDB, source: str) -> Source:
    table = relations.table(source)
    known = engine.execute(
        "SELECT table_name, table_type FROM information_schema.tables ORDER BY table_name"
    )
    # The name may be in several schemas. Taking a table for a view costs only a copy.
    types = {kind for label, kind in known if label.lower() == table.name.lower()}
    if types:
        return Source(table, columns_of(engine, table), "VIEW" not in types, source)
    if File(source).matches():
        require(
            not source.endswith((".duckdb", ".db")),
            f"{source} looks like a database. Give it as --db or con, and name a table in it.",
        )
        require(
            not source.endswith(".zip"), f"Unpack {source} first: DuckDB reads .gz, but not .zip."
        )
        raise SqltreeError(
            f"The name {source!r} does not tell what kind of file it is. "
            "Set the file option format to csv, json, parquet or excel."
        )
    require(
        bool(known),
        f"There is no table or file {source!r}. To read a table, name its database: "
        "con in Python, or --db on the command line.",
    )
    raise unknown("table", source, (label for label, _ in known))


def _in_python(engine: DuckDB, source: Any) -> Expr:
    """A data frame, an Arrow table or stream, or a relation."""
    if _is_a(source, "polars", "LazyFrame"):
        source = source.collect()
    if isinstance(source, duckdb.DuckDBPyRelation):
        check_names(source.columns)
        return (_register if _is_ours(engine, source) else _copy_relation)(engine, source)
    if _is_a(source, "pandas", "DataFrame"):
        check_names(source.columns)
        require(len(source.columns) > 0, "The data frame has no columns.")
        return _register(engine, _with_plain_columns(source))
    if not (hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema")) and not _is_a(
        source, "pyarrow.dataset", "Dataset"
    ):
        raise SqltreeError(
            "The source must be a table's name, a SELECT, a path, a sqltree.File, a pandas, "
            f"Polars or Arrow table, or a DuckDB relation, not {type(source).__name__}."
        )
    check_names(source.columns if _is_a(source, "polars", "DataFrame") else source.schema.names)
    rows = _register(engine, source)
    return _copy(engine, rows) if _is_a(source, "pyarrow", "RecordBatchReader") else rows


def _is_a(thing: object, module: str, class_name: str) -> bool:
    """isinstance, without importing a library that the caller has not."""
    return module in sys.modules and isinstance(thing, getattr(sys.modules[module], class_name))


def _register(engine: DuckDB, source: object) -> Expr:
    # One job may open two sources, such as the training rows and a holdout.
    rows = engine.table(f"frame_{id(source):x}")
    try:
        engine.con.register(rows.name, source)
    except ImportError as error:
        raise SqltreeError(f"DuckDB needs {error.name} to read this source.") from None
    engine.cleanup.callback(engine.con.unregister, rows.name)
    return rows


def _copy(engine: DuckDB, rows: Expr) -> Expr:
    """A stream can be read only once."""
    role = f"stream_{id(rows):x}"
    return engine.store(role, select_all(rows), "Keep the rows of a stream")


def _is_ours(engine: DuckDB, relation: duckdb.DuckDBPyRelation) -> bool:
    """A relation does not name its connection, but it sees that connection's variables."""
    mark = engine.table("mark").name
    engine.execute(f"SET VARIABLE {mark} = TRUE")
    try:
        return bool(
            relation.limit(0).aggregate(f"COUNT(*), getvariable('{mark}')").fetchall()[0][1]
        )
    finally:
        engine.execute(f"RESET VARIABLE {mark}")


class _Stream:
    """Hides that an Arrow stream is a relation."""

    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        self.__arrow_c_stream__ = relation.__arrow_c_stream__


def _copy_relation(engine: DuckDB, relation: duckdb.DuckDBPyRelation) -> Expr:
    """On our connection, its names could mean other tables, so it runs on its own."""
    types = dict(zip(relation.columns, map(str, relation.types), strict=True))

    def items(via_text: bool) -> list[Expr]:
        return [
            named(cast(column(label), "TEXT" if via_text else kind), name(label))
            if kind in _LOST_IN_ARROW
            else column(label)
            for label, kind in types.items()
        ]

    stream = _Stream(relation.select(", ".join(map(inline, items(via_text=True)))))
    rows = sql("SELECT $items FROM $rows", items=items(False), rows=_register(engine, stream))
    return _copy(engine, relations.subquery(rows))


def _with_plain_columns(frame: Any) -> Any:
    """DuckDB types a column of Python objects from a sample, and would round 1.5 among integers."""
    from pandas import IntervalDtype, PeriodDtype
    from pandas.api.types import infer_dtype

    held = {c: infer_dtype(frame[c]) for c, dtype in frame.dtypes.items() if dtype == "object"}
    for label, kind in held.items():
        require(
            kind != "mixed-integer",
            f"The column {label!r} mixes numbers with other values. Give it one type first.",
        )
    numbers = {label: float for label, kind in held.items() if kind == "mixed-integer-float"}
    frame = frame.astype(numbers) if numbers else frame
    # DuckDB reads neither periods nor intervals, such as pandas.cut makes.
    plain = {}
    for label, dtype in frame.dtypes.items():
        if isinstance(dtype, PeriodDtype):
            plain[label] = frame[label].dt.to_timestamp()
        elif isinstance(
            getattr(dtype, "categories", frame[label]).dtype, IntervalDtype | PeriodDtype
        ):
            plain[label] = frame[label].astype("category").cat.rename_categories(str)
    return frame.assign(**plain) if plain else frame
