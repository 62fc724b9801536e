"""The one rule for scoring: each column is read, from any compatible type, as training read it.

Exported SQL cannot know the source's types, so each reading holds for all the types of a family.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from zlib import crc32

from msgspec.structs import asdict, replace
from sqlglot import exp

from sqltree.export.sql.dialects import Speller, written
from sqltree.export.sql.dialects.postgres import folded
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Levels, Splines
from sqltree.model.tree import Groups
from sqltree.sqlkit.build import OPERATORS, Expr, column, sql, text
from sqltree.sqlkit.cleaning import cleaned
from sqltree.sqlkit.values import WithoutNaN, cast, number_as_text

TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")
_CODE = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?")
_LONGEST_STEP = 50  # bytes of a column's name: PostgreSQL cuts off a name at 63

# In each table, {x} is the source's value, and None stands for every other dialect.
Templates = Mapping[str | None, str]

# NaN is missing. The type stays, so that no long integer or decimal is rounded.
_NUMBER: Templates = {
    "duckdb": "NULLIF({x}, CAST('NaN' AS DOUBLE))",
    "postgres": "CASE WHEN {x} <> 'NaN'::FLOAT8 THEN {x} END",
    "spark": "CASE WHEN {x} <> DOUBLE('NaN') THEN {x} END",
    "snowflake": "CASE WHEN {x} <> 'NaN'::DOUBLE THEN {x} END",
    # Any column may hold text, which equals its cast only if it is a number.
    "sqlite": "CASE WHEN {x} = CAST({x} AS NUMERIC) THEN CAST({x} AS NUMERIC)\n"
    "  WHEN LOWER({x}) IN ('inf', 'infinity') THEN 9e999\n"
    "  WHEN LOWER({x}) IN ('-inf', '-infinity') THEN -9e999 END",
    None: "CASE WHEN {x} = {x} THEN {x} END",
}
# A 4-byte 0.1 is no more than a cut at 0.1, as in DuckDB.
_DOUBLE: Templates = {
    **_NUMBER,
    "postgres": "NULLIF(CASE WHEN PG_TYPEOF({x}) = 'real'::REGTYPE THEN {x}::TEXT::FLOAT8\n"
    "  ELSE {x}::FLOAT8 END, 'NaN')",
    "spark": "NULLIF(IF(TYPEOF({x}) = 'float', DOUBLE(STRING({x})), DOUBLE({x})), DOUBLE('NaN'))",
    "clickhouse": "CASE WHEN {x} = {x} THEN toFloat64({x}) END",
}
# Rounded to 4 bytes. Without such a type, Veltkamp's splitting keeps the first 24 bits.
_FLOAT: Templates = {
    "duckdb": "COALESCE(TRY_CAST(CAST({x} AS DOUBLE) AS FLOAT), SIGN({x}) * CAST('inf' AS FLOAT))",
    "postgres": "CASE WHEN ABS({x}) < 7.1e-46 THEN 0 WHEN ABS({x}) < 3.4028235e38 THEN {x}::REAL\n"
    "  ELSE (SIGN({x}) * 'Infinity'::REAL)::REAL END",
    "spark": "FLOAT({x})",
    "clickhouse": "toFloat32(toFloat64({x}))",
    None: "CASE WHEN ABS({x}) < 1e39 THEN {x} * 536870913e0 - ({x} * 536870913e0 - {x})\n"
    "  ELSE {x} END",
}
_BOOLEAN: Templates = {
    "postgres": "{x}::TEXT::BOOLEAN",
    "sqlite": f"CASE WHEN LOWER({{x}}) IN {(*TRUE_WORDS, '1.0')} THEN TRUE\n"
    f"  WHEN LOWER({{x}}) IN {(*FALSE_WORDS, '0.0')} THEN FALSE END",
    "duckdb": "IF(ISNAN(TRY_CAST({x} AS DOUBLE)), NULL, CAST({x} AS BOOLEAN))",
    "clickhouse": "CASE WHEN {x} = {x} THEN toBool({x}) END",
    None: "CAST({x} AS BOOLEAN)",
}
# Between times with a zone and without, those without count as UTC, whatever the session's zone.
_UNZONED: Templates = {
    "duckdb": "IF(ISFINITE({x}), MAKE_TIMESTAMP(EPOCH_US({x})), CAST({x} AS TIMESTAMP))",
    "postgres": "CASE WHEN PG_TYPEOF({x}) = 'timestamptz'::REGTYPE\n"
    "  THEN {x}::TIMESTAMPTZ AT TIME ZONE 'UTC' ELSE {x}::TIMESTAMP END",
    "spark": "CASE WHEN TYPEOF({x}) = 'timestamp' THEN TIMESTAMP_NTZ '1970-01-01'\n"
    "  + MAKE_DT_INTERVAL(0, 0, 0, UNIX_MICROS(CAST({x} AS TIMESTAMP_LTZ)) * 0.000001)\n"
    "  ELSE CAST({x} AS TIMESTAMP_NTZ) END",
    "sqlite": "NULLIF({x}, '')",
    "trino": "CASE WHEN TYPEOF({x}) LIKE '%with time zone' THEN CAST(AT_TIMEZONE(\n"
    "  CAST({x} AS TIMESTAMP(6) WITH TIME ZONE), 'UTC') AS TIMESTAMP(6))\n"
    "  ELSE CAST({x} AS TIMESTAMP(6)) END",
}
_ZONED: Templates = {
    "duckdb": "IF(ISFINITE({x}), MAKE_TIMESTAMPTZ(EPOCH_US({x})), CAST({x} AS TIMESTAMPTZ))",
    "postgres": "CASE WHEN PG_TYPEOF({x}) = 'timestamptz'::REGTYPE\n"
    "  THEN {x}::TIMESTAMPTZ ELSE {x}::TIMESTAMP AT TIME ZONE 'UTC' END",
    "spark": "CASE WHEN TYPEOF({x}) = 'timestamp' THEN CAST({x} AS TIMESTAMP_LTZ)\n"
    "  ELSE CAST(STRING(CAST({x} AS TIMESTAMP_NTZ)) || 'Z' AS TIMESTAMP_LTZ) END",
    "sqlite": _UNZONED["sqlite"],
    "trino": "CASE WHEN TYPEOF({x}) LIKE '%with time zone'\n"
    "  THEN CAST({x} AS TIMESTAMP(6) WITH TIME ZONE)\n"
    "  ELSE WITH_TIMEZONE(CAST({x} AS TIMESTAMP(6)), 'UTC') END",
}
_BY_KIND: Mapping[Kind, Templates] = {
    Kind.INTEGER: _NUMBER,
    Kind.DECIMAL: _NUMBER,
    Kind.FLOAT: _DOUBLE,
    Kind.BOOLEAN: _BOOLEAN,
    Kind.DATE: _UNZONED,
    Kind.TIMESTAMP: _UNZONED,
    Kind.TIMESTAMPTZ: _ZONED,
    Kind.TIME: {"sqlite": _UNZONED["sqlite"]},
}
_NANOSECONDS: Mapping[str, Templates] = {
    "TIMESTAMP_NS": {
        **_UNZONED,
        "duckdb": "IF(ISFINITE({x}), MAKE_TIMESTAMP_NS(EPOCH_NS({x})), CAST({x} AS TIMESTAMP_NS))",
    },
    "TIMESTAMPTZ_NS": {**_ZONED, "duckdb": "{x}"},
}


def read(fitted: Fitted, of: Column, dialect: str, raw: Expr | None = None) -> Expr:
    """A feature or the target as training read it, from its own column or else from `raw`."""
    value = column(of.name) if raw is None else raw
    if of.kind is Kind.TEXT:
        return _text(fitted, of, value, dialect)
    if of.type == "FLOAT" and dialect in _FLOAT:
        value = _filled(_NUMBER, _filled(_FLOAT, value, dialect), dialect)
    elif of.type == "FLOAT":
        value = _filled(_FLOAT, _filled(_NUMBER, value, dialect), dialect)
    else:
        value = _filled(_NANOSECONDS.get(of.type) or _BY_KIND.get(of.kind, {}), value, dialect)
    return cleaned(of, value)


def _filled(templates: Templates, value: Expr, dialect: str) -> Expr:
    template = templates.get(dialect) or templates.get(None)
    if not template:
        return value
    operand = exp.Paren(this=value.copy()) if isinstance(value, OPERATORS) else value
    return written(template.format(x=Speller(dialect)(operand)))


def _text(fitted: Fitted, of: Column, value: Expr, dialect: str) -> Expr:
    known = known_values(fitted, of)
    spellings = as_booleans(of, known)
    if dialect == "sqlite":  # whose booleans are 1 and 0
        spellings = {str(int(word == "true")): same for word, same in spellings.items()}
    if of.cleaning and of.cleaning.normalize and dialect != "duckdb":
        spellings |= {unicodedata.normalize("NFD", each): each for each in known}
    arms = [exp.If(this=text(old), true=text(new)) for old, new in spellings.items() if old != new]
    if of.ignores_case:
        arms += [exp.If(this=sql("LOWER($x)", x=text(each)), true=text(each)) for each in known]
    # PostgreSQL refuses to compare an enum with a value that it lacks. But an older file does not
    # say whether its text was citext, which a cast would make tell capitals apart.
    may_be_enum = dialect == "postgres" and (
        fitted.reference or of.cleaning or of.type != "VARCHAR"
    )
    if are_codes(known):
        value = sql("NULLIF(NULLIF($x, 'nan'), 'NaN')", x=number_as_text(value))
    elif arms or may_be_enum:
        value = cast(value, "TEXT")
    value = cleaned(of, value, normalize=dialect == "duckdb")
    if not arms:
        return value
    compared = sql("LOWER($x)", x=value.copy()) if of.ignores_case else value.copy()
    return exp.Case(this=compared, ifs=arms, default=value)


def are_codes(known: Sequence[str]) -> bool:
    """Whether text loses nothing where a source holds it as numbers: 7 or 2.5, but not 007."""
    return bool(known) and all(map(_CODE.fullmatch, known))


def as_booleans(of: Column, known: Sequence[str]) -> dict[str, str]:
    """For text such as yes and no, the value that each of 'true' and 'false' stands for."""
    meanings = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")
    found = {meanings.get(each.lower(), ""): each for each in known}
    return found if "" not in found and of.categories <= 2 and len(found) == len(known) else {}


def known_values(fitted: Fitted, of: Column) -> list[str]:
    """A column's categories. Of an older file, only those that its splits or terms mention."""
    if of.name == fitted.target.name:
        return list(fitted.classes)
    feature = [each.name for each in fitted.features].index(of.name)
    if fitted.reference:
        return list(fitted.reference.features[feature].values)
    if isinstance(fitted.body, Splines):
        levels = (each for each in fitted.body.inputs if isinstance(each, Levels))
        return [value for each in levels if each.feature == feature for value in each.values]
    splits = (node.split for tree in fitted.trees for node in tree.nodes)
    groups = (s.groups for s in splits if isinstance(s, Groups) and s.feature == feature)
    return sorted({value for split in groups for group in split for value in group})


def read_inputs(
    fitted: Fitted, dialect: str, raw: Mapping[str, Expr], taken: Sequence[str]
) -> tuple[Fitted, dict[str, Expr]]:
    """The model as it reads a first step, and that step. `age` is read once, as `age__`.

    `raw` has the source's values for any column that is not simply the one of its name.
    """
    used = {label.lower() for label in taken}
    steps: dict[str, Expr] = {}

    def as_step(of: Column) -> Column:
        value = read(fitted, of, dialect, raw.get(of.name))
        may_be_folded = dialect == "postgres" and folded(of.name) != of.name
        if value == column(of.name) and not may_be_folded:
            return of
        step = f"{_shortened(of.name)}__"
        while step.lower() in used:
            step += "_"
        used.add(step.lower())
        steps[step] = value
        renamed = replace(of, name=step, cleaning=None)
        return WithoutNaN(**asdict(renamed)) if of.kind in NUMBERS else renamed

    needed = fitted.body.used_features()
    features = tuple(as_step(of) if k in needed else of for k, of in enumerate(fitted.features))
    exposure = fitted.exposure and as_step(fitted.exposure)
    return replace(fitted, features=features, exposure=exposure), steps


def _shortened(label: str) -> str:
    encoded = label.encode()
    if len(encoded) <= _LONGEST_STEP:
        return label
    return f"{encoded[: _LONGEST_STEP - 9].decode(errors='ignore')}_{crc32(encoded):08x}"
