"""Calls of DuckDB's file readers."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqltree.inputs import DUCKDB_ENCODINGS, File, extension
from sqltree.sqlkit.build import Expr, own, ref, text

FILE_NAME = "_sqltree_file"
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd"}

Setting = str | int | bool | Sequence[str] | Mapping[str, str] | None


def csv(file: File, paths: Sequence[str], **settings: Setting) -> Expr:
    """Cells as text. DuckDB may not pass over any line."""
    fixed: dict[str, Setting] = {
        "all_varchar": True, "comment": "", "quote": '"', "escape": '"',
        "encoding": file.encoding and DUCKDB_ENCODINGS[file.codec],
        "allow_quoted_nulls": False if file.exact_text else None,
    }  # fmt: skip
    return call("read_csv", paths, **fixed | settings)


def lines(file: File, path: str) -> Expr:
    return csv(
        file, [path], auto_detect=False, header=False, columns={"line": "VARCHAR"},
        delim="\x1f", quote="\x1e", escape="\x1e",
    )  # fmt: skip


def json(paths: Sequence[str], **settings: Setting) -> Expr:
    # The thresholds keep wide or sparse records as columns, where DuckDB would make one MAP.
    return call(
        "read_json", paths, sample_size=-1, union_by_name=True, maximum_sample_files=-1,
        map_inference_threshold=-1, field_appearance_threshold=0, **settings,
    )  # fmt: skip


def parquet_schemas(paths: Sequence[str]) -> Expr:
    return exp.Table(this=exp.Anonymous(this="parquet_schema", expressions=[_setting(paths)]))


def call(function: str, paths: Sequence[str], **settings: Setting) -> Expr:
    # DuckDB would let a folder such as day=1 overwrite the file's own column of that name.
    settings.setdefault("hive_partitioning", False)
    if function != "read_parquet":
        settings["compression"] = _COMPRESSIONS.get(extension(paths[0])[1])
    arguments = [
        exp.EQ(this=ref(key), expression=_setting(value))
        for key, value in settings.items()
        if value is not None
    ]
    files = _setting(paths if paths[1:] else paths[0])
    return exp.Table(this=exp.Anonymous(this=function, expressions=[files, *arguments]))


def _setting(value: str | int | bool | Sequence[str] | Mapping[str, str]) -> Expr:
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, str):
        return text(value)
    if isinstance(value, Mapping):
        pairs = [exp.PropertyEQ(this=text(k), expression=text(v)) for k, v in value.items()]
        return exp.Struct(expressions=pairs)
    if isinstance(value, Sequence):
        return exp.Array(expressions=[text(item) for item in value])
    return own(value)
