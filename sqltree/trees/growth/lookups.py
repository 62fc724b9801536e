"""Routing rows through lists of constants, for an engine to which every join and write is dear.

A list is data to such an engine, and not code. So statements that differ only in their lists are
compiled once, and each level of a tree reuses the machine code of the one before.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqltree.prepare.layout import Layout, Rows
from sqltree.sqlkit.build import Expr, item, long_list, ref, sql
from sqltree.sqlkit.relations import subquery
from sqltree.trees.growth.routing import Move, NodeTest, child_of_each_code

# Java runs a method of over 8 kB ten times slower. That limits the words that a scan may name, and
# the steps before it, each of which names them again.
WORDS_PER_SCAN = 16

Step = tuple[Sequence[NodeTest], Sequence[Move]]


def most_steps(layout: Layout) -> int:
    n_words = len(layout.words)
    return 56 // (n_words + 6) if n_words <= WORDS_PER_SCAN else 0


def numbers(values: Mapping[int, int]) -> Expr:
    """A list with each value at its key, and NULL elsewhere."""
    return _listed(values, "INT")


def records(keys: Sequence[int], kind: str = "INT", /, **columns: Sequence[int]) -> Expr:
    """A list with each row of these columns at its key, and NULL elsewhere."""
    rows = {key: {label: own[i] for label, own in columns.items()} for i, key in enumerate(keys)}
    return _listed(rows, f"STRUCT({', '.join(f'{label} {kind}' for label in columns)})")


def _listed(items: Mapping[int, object], kind: str) -> Expr:
    return long_list([items.get(index) for index in range(max(items, default=0) + 1)], kind)


def look_up(items: Expr, key: Expr) -> Expr:
    """A list's item at a key that is not negative."""
    return item(items, sql("$key + 1", key=key))


def routed(rows: Rows, steps: Sequence[Step], *, padded: bool = False) -> Rows:
    """The rows as these steps would renumber them. If `padded`, idle steps make up the most."""
    idle: Sequence[Step] = [((), ())] * (most_steps(rows.layout) - len(steps)) if padded else []
    for tests, moves in [*steps, *idle]:
        rows = replace(rows, table=subquery(_step(rows, tests, moves), "moved"))
    return rows


def _step(rows: Rows, tests: Sequence[NodeTest], moves: Sequence[Move]) -> Expr:
    firsts, children = child_of_each_code(tests, moves)
    fields = [rows.layout.fields[test.feature] for test in tests]
    columns, code = rows.layout.locate_fields(fields, range(len(rows.layout.words)))
    return sql(
        "SELECT COALESCE($child, node) AS node, $kept FROM (SELECT *, $test AS f FROM $rows) AS r",
        child=look_up(numbers(children), sql("f.test + $code", code=code)),
        kept=rows.beside_node(),
        test=look_up(records([test.node for test in tests], test=firsts, **columns), ref("node")),
        rows=rows.table,
    )
