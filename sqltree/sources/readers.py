"""The SQL that reads files."""

from collections.abc import Sequence

from sqlglot import exp

from sqltree.errors import require
from sqltree.inputs import BLANKS, DUCKDB_ENCODINGS, File, extension
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, column, name, named, own, ref, sql, text
from sqltree.sqlkit.values import cast

YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?"

_COMPRESSIONS = {"gz": "gzip", "zst": "zstd"}
# Not BOOLEAN, which takes in yes and no, nor TIMESTAMP, which puts 01/02/24 in the year 1.
_SNIFFED = ("BIGINT", "HUGEINT", "DOUBLE", "DATE", "TIME", "VARCHAR")

Setting = str | int | bool | Sequence[str] | Expr | None


def reader(file: File, like: Sequence[Column] = ()) -> Expr:
    """The file's rows, fit for FROM. A CSV must have the columns in `like`, in their types."""
    require(
        file.is_native,
        f"SQL alone cannot read {file}. Save it as CSV in UTF-8, or load it into a table.",
    )
    if file.kind == "parquet":
        return _select_all(_call("read_parquet", file, union_by_name=True))
    if file.kind == "json":
        return _select_all(_json(file))
    rows = sniffed_csv(file, types=text_columns([c.name for c in like]) if like else None)
    typed = [named(unrounded(file, c), name(c.name)) for c in like]
    return relations.subquery(sql("SELECT $all FROM $rows", all=exp.Star(replace=typed), rows=rows))


def text_columns(names: Sequence[str]) -> Expr:
    pairs = [exp.PropertyEQ(this=text(label), expression=text("VARCHAR")) for label in names]
    return exp.Struct(expressions=pairs)


def _select_all(rows: Expr) -> Expr:
    return relations.subquery(sql("SELECT * FROM $rows", rows=rows))


def _json(file: File) -> Expr:
    # The thresholds keep wide or sparse records as columns, where DuckDB would make one MAP.
    return _call(
        "read_json", file, sample_size=-1, union_by_name=True, maximum_sample_files=-1,
        map_inference_threshold=-1, field_appearance_threshold=0,
        dateformat=file.date_format or "%Y-%m-%d", timestampformat="iso",
    )  # fmt: skip


def csv(file: File, function: str = "read_csv", /, **settings: Setting) -> Expr:
    """A call in which DuckDB finds the separator, but may not pass over any line."""
    fixed: dict[str, Setting] = {
        "header": True, "skip": file.skip, "comment": "", "quote": '"', "escape": '"',
        "delim": file.delimiter,
        "encoding": file.encoding and DUCKDB_ENCODINGS[file.codec],
        "nullstr": ["", *file.missing] if file.missing else None,
        "allow_quoted_nulls": False if file.exact_text else None,
    }  # fmt: skip
    if function == "read_csv":
        fixed["union_by_name"] = file.is_glob or None
        fixed["hive_types_autocast"] = False  # a folder such as code=007 is a cell like any other
    return _call(function, file, **fixed | settings)


def sniffed_csv(file: File, **settings: Setting) -> Expr:
    """Typed by DuckDB from every row, with no guess at the order of day and month."""
    return csv(
        file, sample_size=-1, auto_type_candidates=_SNIFFED, decimal_separator=file.decimal,
        dateformat="%Y-%m-%d", **settings,
    )  # fmt: skip


def _call(function: str, file: File, **settings: Setting) -> Expr:
    if file.kind != "parquet":
        settings["compression"] = _COMPRESSIONS.get(extension(str(file))[1])
    arguments = [
        exp.EQ(this=ref(key), expression=_setting(value))
        for key, value in settings.items()
        if value is not None
    ]
    call = exp.Anonymous(this=function, expressions=[text(file.pattern()), *arguments])
    return exp.Table(this=call)


def _setting(value: str | int | bool | Sequence[str] | Expr) -> Expr:
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, str):
        return text(value)
    if isinstance(value, Sequence):
        return exp.Array(expressions=[text(item) for item in value])
    return own(value)


def filled(label: str) -> Expr:
    """A cell without its outer spaces, or NULL if it is one of the BLANKS."""
    # DuckDB would plan IN or LIST_CONTAINS as a join, for each column: minutes on a wide file.
    return sql(
        "CASE WHEN LIST_POSITION([$blanks], TRIM($x)) IS NULL THEN TRIM($x) END",
        x=column(label),
        blanks=[text(blank) for blank in BLANKS],
    )


def digits(file: File, cell: Expr) -> Expr:
    """A number's text, with the file's own marks turned into SQL's."""
    if file.thousands:
        # Only a mark before three digits groups thousands: 1,5 must not become 15.
        mark = "[ \u00a0\u202f]" if file.thousands == " " else f"[{file.thousands}]"
        cell = sql(r"REGEXP_REPLACE($x, $mark, '\1', 'g')", x=cell, mark=text(mark + r"(\d{3})"))
    # Swapped, so that a stray point is an error and not a second decimal mark.
    return sql("TRANSLATE($x, ',.', '.,')", x=cell) if file.decimal == "," else cell


def formatted(file: File, cell: Expr) -> Expr:
    """A date in the file's own format as ISO text, or else NULL."""
    arguments = [own(cell), text(file.date_format or "")]
    return cast(exp.Anonymous(this="TRY_STRPTIME", expressions=arguments), "TEXT")


def parsed(file: File, of: Column) -> Expr:
    """A column of text cells, in the column's own type. A cell that does not fit is an error."""
    if of.kind is Kind.TEXT:
        tidy = sql("NULLIF(NFC_NORMALIZE(REPLACE(TRIM($x), CHR(160), ' ')), '')", x=column(of.name))
        return column(of.name) if file.exact_text else tidy
    cell = filled(of.name)
    if of.kind in NUMBERS:
        cell = digits(file, cell)
    elif of.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        # A cast alone would take 01/02/24 for a day in the year 1.
        cell = sql(
            "CASE WHEN REGEXP_MATCHES($x, $year_first) THEN $x ELSE ERROR($why || $x) END",
            x=cell,
            year_first=text(f"^({YEAR_FIRST}|-?infinity)"),
            why=text(f"Set the file option date_format to read {of.name}: "),
        )
        if file.date_format:
            cell = sql("COALESCE($own, $iso)", own=formatted(file, filled(of.name)), iso=cell)
    return cast(cell, of.type)


def unrounded(file: File, of: Column) -> Expr:
    """As `parsed`, where nobody has checked that whole numbers are whole: a cast would round."""
    if of.kind is not Kind.INTEGER:
        return parsed(file, of)
    return sql(
        "CASE WHEN $x % 1 <> 0 THEN ERROR($why) ELSE $whole END",
        x=parsed(file, Column(of.name, Kind.FLOAT, "DOUBLE")),
        why=text(f"{of.name} has fractions, where whole numbers were expected."),
        whole=parsed(file, of),
    )
