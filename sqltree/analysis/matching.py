"""Finding a model's columns in a source, and checking that their types can be scored."""

from collections.abc import Sequence

from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, warn
from sqltree.export.sql.inputs import FALSE_WORDS, TRUE_WORDS, are_codes, as_booleans, known_values
from sqltree.export.words import listed
from sqltree.inputs import BLANKS
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, case, column, sql, text
from sqltree.sqlkit.relations import Source
from sqltree.sqlkit.values import cast, is_known, value

_MOMENTS = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ})
_DAY = r"(\d{4}-\d\d-\d\d|\d{4}/\d\d/\d\d)"
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r":\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)"
# The text that stands for a value of each kind beyond doubt, where another reader left it text.
_SPELLINGS = {
    **dict.fromkeys(NUMBERS, r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)"),
    **dict.fromkeys(_MOMENTS, rf"{_DAY}([ T]{_CLOCK}(Z|[-+]\d\d(:?\d\d)?)?)?"),
    Kind.TIME: _CLOCK,
    Kind.BOOLEAN: f"(?i){'|'.join(TRUE_WORDS + FALSE_WORDS)}",
}


def matched(
    engine: Engine, fitted: Fitted, source: Source, needed: Sequence[Column], *, for_good: bool
) -> dict[str, Expr]:
    """The source's values for each needed column, in a type that `inputs.read` takes.

    With `for_good`, this must hold for any rows that the source gains later.
    """
    values = {}
    for wanted, found in zip(needed, find_columns(source, needed), strict=True):
        suited = _by_type(fitted, wanted, found)
        if suited is None and not for_good:
            suited = _by_values(engine, source, wanted, found)
        if suited is None:
            raise _unsuited(wanted, found)
        if {found.kind, wanted.kind} == {Kind.TIMESTAMP, Kind.TIMESTAMPTZ}:
            warn(
                f"{found.name!r} is of type {found.type} here, but the model learnt it as "
                f"{wanted.type}. Times without a zone count as UTC."
            )
        values[wanted.name] = suited
    return values


def find_columns(source: Source, needed: Sequence[Column]) -> list[Column]:
    present = {c.name.lower() for c in source.columns}
    lacking = [repr(c.name) for c in needed if c.name.lower() not in present]
    if len(lacking) > 1:
        raise SqltreeError(f"The data lacks columns that the model needs: {listed(lacking, 20)}.")
    try:
        return [source.column(wanted.name) for wanted in needed]
    except SqltreeError as error:
        raise SqltreeError(f"The data lacks a column that the model needs. {error}") from None


def _by_type(fitted: Fitted, wanted: Column, found: Column) -> Expr | None:
    """The column, if any value of its type can be scored."""
    raw, kinds = column(found.name), {wanted.kind, found.kind}
    if kinds == {Kind.TEXT}:
        return raw if found.type == wanted.type else value(found)
    if len(kinds) == 1 or kinds <= NUMBERS or kinds <= _MOMENTS:
        return raw
    if wanted.kind is Kind.BOOLEAN and found.kind in NUMBERS:
        return sql("$x <> 0", x=value(found))
    if wanted.kind in NUMBERS and found.kind is Kind.BOOLEAN:
        return cast(raw, "INTEGER")
    if wanted.kind is Kind.TEXT:
        known = known_values(fitted, wanted)
        if found.kind is Kind.BOOLEAN and as_booleans(wanted, known):
            return cast(raw, "TEXT")
        if found.kind in (Kind.INTEGER, Kind.FLOAT) and are_codes(known):
            return cast(raw, "TEXT")
    return None


def _by_values(engine: Engine, source: Source, wanted: Column, found: Column) -> Expr | None:
    """A column of another type, if the values that it now holds can be scored."""
    if found.kind is Kind.TEXT and wanted.kind in _SPELLINGS and engine.dialect == "duckdb":
        return _parsed(engine, source, wanted, found)
    # A column of nothing but missing values, as in a one-row data frame, has any type.
    if _example(engine, source, column(found.name), is_known(found)) is not None:
        return None
    return cast(sql("NULL"), "TEXT" if wanted.kind is Kind.TEXT else wanted.type)


def _parsed(engine: Engine, source: Source, wanted: Column, found: Column) -> Expr:
    blanks = [*BLANKS, *(wanted.cleaning.missing if wanted.cleaning else ())]
    cell = sql(
        "CASE WHEN LIST_POSITION([$blanks], TRIM($x)) IS NULL THEN TRIM($x) END",
        blanks=[text(blank) for blank in blanks],
        x=value(found),
    )
    unclear = sql("NOT REGEXP_FULL_MATCH($x, $p)", x=cell.copy(), p=text(_SPELLINGS[wanted.kind]))
    if (example := _example(engine, source, cell.copy(), unclear)) is not None:
        raise _unsuited(wanted, found, f", and has values such as {example!r}")
    if wanted.kind in _MOMENTS:
        # As the time in UTC, so that the session's zone changes nothing.
        zoned = sql("REGEXP_MATCHES($x, $offset)", x=cell.copy(), offset=text(_OFFSET))
        in_utc = sql("MAKE_TIMESTAMP(EPOCH_US($x))", x=cast(cell.copy(), "TIMESTAMPTZ"))
        precise = "TIMESTAMP_NS" if wanted.type == "TIMESTAMP_NS" else "TIMESTAMP"
        return case([(zoned, in_utc)], cast(cell, precise))
    if wanted.kind in NUMBERS:
        inexact = sql("NOT REGEXP_FULL_MATCH($x, '[-+]?[0-9]{1,38}')", x=cell.copy())
        whole = _example(engine, source, cell.copy(), inexact) is None
        return cast(cell, "HUGEINT" if whole else "DOUBLE")
    return cast(cell, wanted.type)


def _example(engine: Engine, source: Source, shown: Expr, test: Expr) -> str | None:
    query = sql(
        "SELECT $x FROM $rows WHERE $test LIMIT 1",
        x=cast(shown, "TEXT"),
        rows=source.relation,
        test=test,
    )
    rows = engine.fetch(query, "Check a column of another type")
    return rows[0][0] if rows else None


def _unsuited(wanted: Column, found: Column, detail: str = "") -> SqltreeError:
    return SqltreeError(
        f"{found.name!r} is of type {found.type} here{detail}, but the model learnt it as "
        f"{wanted.type}. Cast it first."
    )
