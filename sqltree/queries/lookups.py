"""Routing rows through lists of constants, for an engine to which every join and write is dear.

A list is data to such an engine, and not code. So statements that differ only in their lists are
compiled once, and each level of a tree reuses the machine code of the one before.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from sqltree.queries.build import Expr, ref, sql, text
from sqltree.queries.layout import Layout, Rows
from sqltree.queries.route import Move, Test, child_of_each_code, kept_columns
from sqltree.queries.sources import subquery
from sqltree.queries.values import cast

# Java runs a method of over 8 kB ten times slower. That limits the words that a scan may name, and
# the steps before it, each of which names them again.
WORDS_PER_SCAN = 16

Step = tuple[Sequence[Test], Sequence[Move]]


def most_steps(layout: Layout) -> int:
    n_words = len(layout.words)
    return 56 // (n_words + 6) if n_words <= WORDS_PER_SCAN else 0


def numbers(values: Mapping[int, int]) -> Expr:
    """A list with each value at its key, and NULL elsewhere."""
    return _listed(values, "INT")


def records(keys: Sequence[int], **columns: Sequence[int]) -> Expr:
    """A list with each row of these columns at its key, and NULL elsewhere."""
    fields = (f"{label} {'BIGINT' if label == 'start' else 'INT'}" for label in columns)
    rows = {key: {label: own[i] for label, own in columns.items()} for i, key in enumerate(keys)}
    return _listed(rows, f"STRUCT({', '.join(fields)})")


def _listed(items: Mapping[int, object], kind: str) -> Expr:
    dense = [items.get(index) for index in range(max(items, default=0) + 1)]
    return cast(text(json.dumps(dense)), f"{kind}[]")


def look_up(items: Expr, key: Expr) -> Expr:
    """A list's item at a key that is not negative. Past the end, it is NULL."""
    return exp.Anonymous(this="LIST_EXTRACT", expressions=[items, sql("$key + 1", key=key)])


def routed(rows: Rows, steps: Sequence[Step], *, padded: bool = False) -> Expr:
    """The rows as these steps would renumber them. If `padded`, idle steps make up the most."""
    idle: Sequence[Step] = [((), ())] * (most_steps(rows.layout) - len(steps)) * padded
    for tests, moves in [*steps, *idle]:
        rows = replace(rows, table=subquery(_step(rows, tests, moves), "moved"))
    return rows.table


def _step(rows: Rows, tests: Sequence[Test], moves: Sequence[Move]) -> Expr:
    firsts, children = child_of_each_code(tests, moves)
    fields = [rows.layout.fields[test.feature] for test in tests]
    columns, code = rows.layout.locate_fields(fields, range(len(rows.layout.words)))
    return sql(
        "SELECT COALESCE($child, node) AS node, $kept FROM (SELECT *, $test AS f FROM $rows) AS r",
        child=look_up(numbers(children), sql("f.test + $code", code=code)),
        kept=[*[ref("share")] * rows.shared, *kept_columns(rows)],
        test=look_up(records([test.node for test in tests], test=firsts, **columns), ref("node")),
        rows=rows.table,
    )
