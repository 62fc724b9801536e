"""Data frames, Arrow tables and DuckDB relations as sources."""

import sys
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import duckdb
from msgspec.structs import replace
from sqlglot import exp

from sqltree.errors import SqltreeError, require
from sqltree.model.columns import NUMBERS, Kind
from sqltree.sources.described import Job, check_names, columns_of, saved_indexes, select_all
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, column, inline, name, named, sql
from sqltree.sqlkit.relations import Source
from sqltree.sqlkit.values import cast

_LOST_IN_ARROW = ("HUGEINT", "UHUGEINT", "UUID")


def open_frame(engine: Job, source: Any) -> Source:
    rows = _in_python(engine, source)
    is_pandas, declared = _is_a(source, "pandas", "DataFrame"), set()
    if is_pandas:
        declared = {label for label, dtype in source.dtypes.items() if _is_category(dtype)}
    elif type(source).__module__.startswith("pyarrow"):
        declared = {field.name for field in source.schema if hasattr(field.type, "index_type")}
    columns = tuple(
        replace(c, categorical=True) if c.name in declared else c for c in columns_of(engine, rows)
    )
    # DuckDB reads a frame's numbers where they lie, but converts its text at every reading.
    in_place = is_pandas and isinstance(rows, exp.Table)
    in_place = in_place and all(c.kind in (*NUMBERS, Kind.BOOLEAN) for c in columns)
    return Source(rows, columns, stable=in_place, row_labels=saved_indexes(columns))


def _is_category(dtype: Any) -> bool:
    return dtype == "category" or hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type")


def _in_python(engine: Job, source: Any) -> Expr:
    """A data frame, an Arrow table or stream, or a relation."""
    if _is_a(source, "polars", "LazyFrame"):
        source = source.collect()
    if isinstance(source, duckdb.DuckDBPyRelation):
        check_names(source.columns)
        return (_register if _is_ours(engine, source) else _copy_relation)(engine, source)
    if _is_a(source, "pandas", "DataFrame"):
        check_names(source.columns)
        require(len(source.columns) > 0, "The data frame has no columns.")
        return _register_pandas(engine, source)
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


def _register(engine: Job, source: object) -> Expr:
    # One job may open two sources, such as the training rows and a holdout.
    rows = engine.table(f"frame_{id(source):x}")
    try:
        engine.con.register(rows.name, source)
    except ImportError as error:
        raise SqltreeError(f"DuckDB needs {error.name} to read this source.") from None
    engine.cleanup.callback(engine.con.unregister, rows.name)
    return rows


def _copy(engine: Job, rows: Expr) -> Expr:
    """A stream can be read only once."""
    role = f"stream_{id(rows):x}"
    return engine.store(role, select_all(rows), "Keep the rows of a stream")


def _is_ours(engine: Job, relation: duckdb.DuckDBPyRelation) -> bool:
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


def _copy_relation(engine: Job, relation: duckdb.DuckDBPyRelation) -> Expr:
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


def _register_pandas(engine: Job, frame: Any) -> Expr:
    """DuckDB types Python objects from a sample, and reads neither periods nor intervals."""
    from pandas import IntervalDtype, PeriodDtype, SparseDtype, array

    plain, casts = {}, []
    for label, dtype in frame.dtypes.items():
        values = frame[label]
        held = getattr(dtype, "categories", values)
        if isinstance(dtype, PeriodDtype):
            plain[label] = values.dt.to_timestamp()
        elif isinstance(dtype, SparseDtype):
            plain[label] = values.sparse.to_dense()
        elif held is not values and held.dtype.kind in "iu":  # a missing one would make all floats
            plain[label] = array(held.to_numpy()).take(values.cat.codes, allow_fill=True)
        elif isinstance(held.dtype, IntervalDtype | PeriodDtype):
            plain[label] = values.astype("category").cat.rename_categories(str)
        elif held.dtype == "object" and (type_name := _type_of_objects(label, held)):
            plain[label] = values.astype(object).map(_spelt, na_action="ignore").astype("string")
            casts.append(named(cast(column(label), type_name), name(label)))
    if plain:
        frame = frame.copy(deep=False)
        for label, values in plain.items():
            frame[label] = values
    rows = _register(engine, frame)
    typed = sql("SELECT $all FROM $rows", all=exp.Star(replace=casts), rows=rows)
    return relations.subquery(typed) if casts else rows


def _spelt(value: object) -> str:
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _type_of_objects(label: str, values: Any) -> str | None:
    """The type that holds every value exactly, if they are numbers or dates."""
    from pandas.api.types import infer_dtype

    if infer_dtype(values) in ("string", "boolean", "empty"):
        return None
    known = list(values.dropna())
    if known and all(isinstance(each, date) for each in known):
        zoned = {bool(getattr(each, "tzinfo", None)) for each in known}
        require(len(zoned) == 1, f"The column {label!r} has times with a zone and times without.")
        kinds = {isinstance(each, datetime) for each in known}
        return "TIMESTAMP" if len(kinds) == 2 else None
    numbers = [x for x in known if isinstance(x, Real | Decimal) and not isinstance(x, bool)]
    if not numbers:
        return None
    require(
        len(numbers) == len(known),
        f"The column {label!r} mixes numbers with other values. Give it one type first.",
    )
    if not all(
        isinstance(x, Integral) or (isinstance(x, Decimal) and x.is_finite()) for x in known
    ):
        return "DOUBLE"
    parts = [_spelt(each).lstrip("-0").partition(".") for each in known]
    whole, places = (max(len(part[i]) for part in parts) for i in (0, 2))
    if all(isinstance(each, Integral) for each in known) and whole <= 38:
        return "BIGINT" if -(2**63) <= min(known) <= max(known) < 2**63 else "HUGEINT"
    require(
        whole + places <= 38,
        f"The column {label!r} needs more than 38 digits. Round it, or convert it to float.",
    )
    return f"DECIMAL({max(18, whole + places)}, {places})"
