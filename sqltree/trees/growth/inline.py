"""Routing rows by one nested CASE, for an engine that can only SELECT.

A test reads only its own feature's code. So the engine bins the other columns just for the rows
that arrive at a node that is wanted.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, case, own, ref, sql
from sqltree.sqlkit.dialects.stand_ins import fenced
from sqltree.sqlkit.relations import subquery
from sqltree.trees.nodes import NO_CUT

DROPPED = -1
MOST_LEVELS = 10  # of one CASE: SQLite's parser has a short stack
MOST_BRANCHES = 600  # likewise: more would make every later statement long


class Fork(NamedTuple):
    feature: int
    cut: int
    children: Mapping[int, int]  # the node of each part that has rows
    depth: int


Forks = Mapping[int, Fork]  # by node


def fits(forks: Forks) -> bool:
    """Whether one CASE can hold them all."""
    depths = {fork.depth for fork in forks.values()}
    # A long list of codes costs far less than a test for each.
    sizes = (len(set(f.children.values())) + len(f.children) // 16 for f in forks.values())
    return len(depths) <= MOST_LEVELS and sum(sizes) <= MOST_BRANCHES


def routed(rows: Rows, forks: Forks, first: int) -> Rows:
    """The rows that the forks send to the node `first` or a later one."""

    def arrival(node: int) -> Expr | int:
        if node not in forks:
            return node if node >= first else DROPPED
        fork, parts = forks[node], dict[int, list[int]]()
        for part, child in sorted(fork.children.items()):
            parts.setdefault(child, []).append(part)
        found = [(each, arrival(child)) for child, each in parts.items()]
        branches = [(each, to) for each, to in found if to != DROPPED]
        if dropped := [part for each, to in found if to == DROPPED for part in each]:
            branches.append((dropped, DROPPED))
        # The last branch needs no test, so it is the one whose test would be longest.
        branches.sort(key=lambda branch: len(branch[0]))
        *tested, (_, rest) = branches
        code = rows.layout.code(fork.feature)
        tests = [(_test(code.copy(), fork, each), to) for each, to in tested]
        return case(tests, rest) if tests else rest

    children = {child for fork in forks.values() for child in fork.children.values()}
    arms = [exp.If(this=own(n), true=own(arrival(n))) for n in forks if n not in children]
    node = exp.Case(this=ref("node"), ifs=arms, default=own(DROPPED)) if arms else DROPPED
    query = sql(
        "SELECT * FROM (SELECT $node AS node, $kept FROM $rows) AS routed WHERE node >= 0",
        node=node,
        kept=rows.beside_node(),
        rows=rows.table,
    )
    return replace(rows, table=subquery(fenced(query), "arrived"))


def _test(code: Expr, fork: Fork, parts: list[int]) -> Expr:
    if fork.cut == NO_CUT:
        return sql("$code IN ($parts)", code=code, parts=parts)
    low = "$code BETWEEN 1 AND $cut" if 0 in fork.children else "$code <= $cut"
    tests = ["$code = 0", low, "$code > $cut"]
    return sql(" OR ".join(tests[part] for part in parts), code=code, cut=fork.cut)
