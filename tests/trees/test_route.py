"""Renumbering rows in place, against a row-by-row oracle."""

from random import Random

import pytest

from sqltree.engines import connect
from sqltree.prepare.layout import Rows, packed_layout
from sqltree.prepare.target import Classes
from sqltree.sqlkit.build import sql
from sqltree.sqlkit.relations import table
from sqltree.trees.growth import lookups, routing


@pytest.mark.parametrize("top_code", [5, 63, 64])
@pytest.mark.parametrize("n_nodes", [1, 3, 40])
@pytest.mark.parametrize("by", ["update", "look-up"])
def test_only_the_rows_with_a_move_are_renumbered(con, top_code, n_nodes, by):
    random, layout = Random(top_code + n_nodes), packed_layout([top_code] * 2)
    cuts = [top_code - 1, routing.NO_CUT, *(random.randrange(1, top_code) for _ in range(n_nodes))]
    tests = [routing.NodeTest(node, node % 2, cuts[node], top_code) for node in range(n_nodes)]
    moves = [routing.Move(0, 2, 100)]  # the top code alone, which may be a mask's sign bit
    moves += [
        routing.Move(test.node, part, 200 + 2 * test.node + random.randrange(2))
        for test in tests[1:]
        for part in random.sample(range(test.n_parts), test.n_parts // 2)
    ]
    children = {(move.test, move.part): move.child for move in moves}

    def expected(node, *codes):
        code, cut = codes[node % 2], cuts[node]
        part = code if cut == routing.NO_CUT else (code > 0) + (code > cut)
        return children.get((node, part), node)

    con.execute(
        f"""CREATE TABLE t AS SELECT n::INT AS node, n AS target,
            a + (b << {layout.fields[1].shift}) AS codes_0
        FROM range({n_nodes}) x(n),
            (SELECT a, {top_code} - a AS b FROM range({top_code + 1}) y(a))"""
    )
    rows = Rows(table("t"), layout, Classes((1.0, 1.0)), weighted=False)
    with connect(con) as engine:
        if by == "update":
            engine.update(routing.move_in_place(rows, tests, moves, engine.constants), "Move")
        else:
            rows = lookups.routed(rows, [(tests, moves)], padded=True)
        codes = [layout.code(0), layout.code(1)]
        query = sql("SELECT node, target, $codes FROM $rows", codes=codes, rows=rows.table)
        found = engine.fetch(query, "Read")
    assert [row[0] for row in found] == [expected(*row[1:]) for row in found]
