"""Star joins, which cost less to run again for each query than to copy at full width."""

import json
from typing import Any

from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError
from sqltree.sqlkit.build import Expr, sql, text

FEWEST_ROWS = 100_000  # fewer are soon copied
MOST_LOOKED_UP = 0.2  # the other tables' rows, which every run indexes anew, over the largest's
_PLAIN_STEPS = {"LOGICAL_GET", "LOGICAL_PROJECTION", "LOGICAL_COMPARISON_JOIN"}


def is_star_join(engine: Engine, rows: Expr) -> bool:
    """Whether the rows are those of one large table, joined to small ones.

    A function could be slow or random, and a filter could leave few rows, so either means no.
    """
    parts = _plan(engine, rows)
    steps = [part for part in parts if str(part.get("type")).startswith("LOGICAL_")]
    scans = [step for step in steps if step["type"] == "LOGICAL_GET"]
    calls = [part for part in parts if part.get("expression_class") == "BOUND_FUNCTION"]
    if (
        len(scans) < 2
        or any(step["type"] not in _PLAIN_STEPS for step in steps)
        or any(scan.get("qname") != {"path": ["seq_scan"]} for scan in scans)
        or not all(call.get("is_operator") for call in calls)
    ):
        return False
    query = "SELECT table_name, MAX(estimated_size) FROM duckdb_tables() GROUP BY 1"
    sizes = {name: size for name, size, *_ in engine.execute(query)}
    tables = [scan.get("function_data", {}).get("table") for scan in scans]
    if not all(table in sizes for table in tables):
        return False
    *small, large = sorted(sizes[table] for table in tables)
    return bool(large >= FEWEST_ROWS and sum(small) <= MOST_LOOKED_UP * large)


def _plan(engine: Engine, rows: Expr) -> list[dict[str, Any]]:
    """Every part of the plan, with views and macros spelt out, or none if DuckDB cannot say."""
    select = engine.translate(sql("SELECT * FROM $rows", rows=rows))
    query = sql("SELECT JSON_SERIALIZE_PLAN($select)", select=text(select))
    parts: list[dict[str, Any]] = []

    def note(part: dict[str, Any]) -> dict[str, Any]:
        parts.append(part)
        return part

    try:
        json.loads(engine.execute(engine.translate(query))[0][0], object_hook=note)
    except (SqltreeError, RecursionError):
        return []
    return parts
