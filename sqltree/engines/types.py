"""Engines' column types, as the kinds that sqltree knows."""

import re

from sqltree.model.columns import Column, Kind

_KINDS = {
    Kind.TEXT: r"VARCHAR|UUID|ENUM",
    Kind.BOOLEAN: r"BOOLEAN",
    Kind.INTEGER: r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)",
    Kind.DECIMAL: r"DECIMAL(\(\d+, ?\d+\))?",
    Kind.FLOAT: r"FLOAT|DOUBLE",
    Kind.DATE: r"DATE",
    Kind.TIMESTAMP: r"TIMESTAMP(_S|_MS|_NS)?",
    Kind.TIMESTAMPTZ: r"TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ_NS",
    Kind.TIME: r"TIME(_NS)?",
    Kind.INTERVAL: r"INTERVAL",
}


def describe(name: str, type_name: str) -> Column:
    """A column from its type in DuckDB's spelling."""
    if type_name.startswith("ENUM(") and type_name.endswith(")"):
        type_name = "ENUM"
    for kind, pattern in _KINDS.items():
        if re.fullmatch(pattern, type_name):
            return Column(name, kind, type_name, categorical=kind in (Kind.TEXT, Kind.BOOLEAN))
    word = re.search(r"[A-Z][A-Z_]*( WITH TIME ZONE)?", type_name.upper())
    return Column(name, Kind.OTHER, "LIST" if type_name.endswith("]") or not word else word[0])
