"""Engines' column types, as the kinds that sqltree knows."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from sqltree.errors import require
from sqltree.model.columns import TYPES, Column, Kind
from sqltree.model.limits import MAX_CLASSES


def describe(name: str, type_name: str) -> Column:
    """A column from its type in DuckDB's spelling."""
    if type_name.startswith("ENUM(") and type_name.endswith(")"):
        return Column(name, Kind.TEXT, "ENUM", categorical=True, labels=_labels(type_name))
    for kind, pattern in TYPES.items():
        if re.fullmatch(pattern, type_name):
            return Column(name, kind, type_name, categorical=kind in (Kind.TEXT, Kind.BOOLEAN))
    word = re.search(r"[A-Z][A-Z_]*( WITH TIME ZONE)?", type_name.upper())
    return Column(name, Kind.OTHER, "LIST" if type_name.endswith("]") or not word else word[0])


def _labels(enum: str) -> tuple[str, ...]:
    """Only a target needs them, and it cannot have very many."""
    quoted = re.findall(r"'((?:[^']|'')*)'", enum)
    return tuple(each.replace("''", "'") for each in quoted) if len(quoted) <= MAX_CLASSES else ()


# Other engines' types, in DuckDB's spelling. The rest are spelt alike, or cannot be split.
_POSTGRES = {
    r"text|name|citext|bpchar|character( varying)?(\(\d+\))?": "VARCHAR",
    r"real": "FLOAT",
    r"double precision": "DOUBLE",
    r"numeric(\(([12]?\d|3[0-8]),\d+\))": r"DECIMAL\1",
    r"numeric(\(.*\))?": "DECIMAL",
    r"(time|timestamp)(\(\d\))? without time zone": r"\1",
    r"timestamp(\(\d\))? with time zone": "TIMESTAMP WITH TIME ZONE",
    r"interval\b[^\]]*": "INTERVAL",
    r"enum": "ENUM()",
}
_SPARK = {
    r"(string|varchar|char)\b.*": "VARCHAR",
    r"int": "INTEGER",
    r"timestamp": "TIMESTAMP WITH TIME ZONE",
    r"timestamp_ntz": "TIMESTAMP",
    r"time\(\d\)": "TIME",
    r"interval (day|hour|minute|second).*": "INTERVAL",
    r"interval.*": "CALENDAR_INTERVAL",
    r"void": "NULL",
}
_CLICKHOUSE = {
    r"String": "VARCHAR",
    r"(Enum(8|16)|FixedString)\(.*": "ENUM()",
    r"Bool": "BOOLEAN",
    r"(U?)Int8": r"\1TINYINT",
    r"(U?)Int16": r"\1SMALLINT",
    r"(U?)Int32": r"\1INTEGER",
    r"(U?)Int64": r"\1BIGINT",
    r"(U?)Int128": r"\1HUGEINT",
    r"Float32": "FLOAT",
    r"Float64": "DOUBLE",
    r"Decimal\((\d+), (\d+)\)": r"DECIMAL(\1,\2)",
    r"Date32": "DATE",
    # Each has a zone. One that its type does not name is the session's, and may be any.
    r"DateTime(64\([0-6]\))?": "TIMESTAMP",
    r"DateTime(64\([0-6], |\()'.*": "TIMESTAMP WITH TIME ZONE",
    r"Time.*": "CLICKHOUSE_TIME",
    r"Nothing": "NULL",
}
_TRINO = {
    r"varchar(\(\d+\))?": "VARCHAR",
    r"char\(\d+\)": "ENUM()",
    r"real": "FLOAT",
    r"decimal\((\d+), ?(\d+)\)": r"DECIMAL(\1,\2)",
    r"(time|timestamp)(\([0-6]\))?( with time zone)?": r"\1\3",
    r"interval.*": "TRINO_INTERVAL",
    r"unknown": "NULL",
}


def _respelt(type_name: str, spellings: dict[str, str]) -> str:
    for pattern, spelling in spellings.items():
        if found := re.fullmatch(pattern, type_name):
            return found.expand(spelling).upper()
    return type_name.upper()


def describe_postgres(name: str, type_name: str) -> Column:
    """A column from its type as format_type() spells it."""
    return describe(name, _respelt(type_name, _POSTGRES))


def describe_spark(name: str, type_name: str) -> Column:
    """A column from its type as DataType.simpleString() spells it."""
    described = describe(name, _respelt(type_name, _SPARK))
    folds = described.kind is Kind.TEXT and re.search(r"(?i) collate .*_(LCASE|CI)", type_name)
    return replace(described, ignores_case=bool(folds))


def describe_clickhouse(name: str, type_name: str) -> Column:
    while wrapped := re.fullmatch(r"(?s)(?:Nullable|LowCardinality)\((.*)\)", type_name):
        type_name = wrapped[1]
    return describe(name, _respelt(type_name, _CLICKHOUSE))


def describe_trino(name: str, type_name: str) -> Column:
    return describe(name, _respelt(type_name, _TRINO))


def refuse_repeats(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        require(count == 1, f"The source has two columns named {name!r}. Rename one with AS.")
