"""The queries that send every row of a level to its child node. trees/nodes.py explains parts."""

from collections import defaultdict
from collections.abc import Sequence
from ctypes import c_int64
from itertools import accumulate
from typing import NamedTuple

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, ref, sql
from sqltree.sqlkit.relations import Constants, subquery
from sqltree.trees.growth.counts import aggregates, cell_keys, class_key, totals
from sqltree.trees.nodes import NO_CUT


class NodeTest(NamedTuple):
    """What is asked of a node's rows. If a node has several tests, each gets all its rows."""

    node: int
    feature: int
    cut: int
    top_code: int

    @property
    def n_parts(self) -> int:
        return self.top_code + 1 if self.cut == NO_CUT else 3

    def codes(self, part: int) -> range:
        if self.cut == NO_CUT or not part:
            return range(part, part + 1)
        return range(1, self.cut + 1) if part == 1 else range(self.cut + 1, self.top_code + 1)


class Move(NamedTuple):
    """Where one part of a test goes. A part with no move is finished with, and is dropped."""

    test: int
    part: int
    child: int
    share: float = 1.0


def part_of(code: Expr, cuts: Sequence[int]) -> Expr:
    """A code's part under the column `cut`, as simply as these cuts allow."""
    if all(cut == NO_CUT for cut in cuts):
        return code
    side = sql("CAST($code > 0 AS INT) + CAST($code > cut AS INT)", code=code)
    if NO_CUT not in cuts:
        return side
    return sql("CASE WHEN cut < 0 THEN $code ELSE $side END", code=code, side=side)


def _tested(
    rows: Rows, tests: Sequence[NodeTest], keys: Sequence[int], constants: Constants
) -> tuple[Expr, Expr]:
    """The rows `r`, each with its node's test and the code that it reads; and a row's part."""
    columns, code = rows.layout.locate([test.feature for test in tests])
    cuts = [test.cut for test in tests]
    tested = sql(
        "SELECT r.*, f.test, f.cut, $code AS code FROM $rows AS r JOIN $tests ON f.node = r.node",
        code=code,
        rows=rows.table,
        tests=constants("f", node=[test.node for test in tests], test=keys, cut=cuts, **columns),
    )
    return subquery(tested, "r"), part_of(ref("code"), cuts)


def route(
    rows: Rows,
    tests: Sequence[NodeTest],
    moves: Sequence[Move],
    constants: Constants,
    *,
    shared: bool,
) -> Expr:
    """The rows at their new nodes."""
    # All the tests' parts are numbered in one range, which the engine joins through an array.
    firsts = list(accumulate((test.n_parts for test in tests[:-1]), initial=0))
    tested, row_part = _tested(rows, tests, firsts, constants)
    branches: dict[str, Sequence[float]] = {
        "test": [firsts[move.test] + move.part for move in moves],
        "node": [move.child for move in moves],
    }
    share = [ref("share", "r")] if shared else []
    if any(move.share != 1 for move in moves):
        branches["share"] = [move.share for move in moves]
        share = [sql("r.share * branches.share AS share" if rows.shared else "branches.share")]
    return sql(
        """SELECT branches.node, $share, $kept FROM $tested CROSS JOIN $branches
        WHERE branches.test = r.test + $part""",
        share=share,
        kept=rows.values(),
        tested=tested,
        branches=constants("branches", **branches),
        part=row_part,
    )


def child_of_each_code(
    tests: Sequence[NodeTest], moves: Sequence[Move]
) -> tuple[list[int], dict[int, int]]:
    """All the tests' codes, numbered in one range: where each test's begin, and the children.

    Listing every code of a cut spares each row the arithmetic of finding its part.
    """
    firsts = list(accumulate((test.top_code + 1 for test in tests), initial=0))[:-1]
    return firsts, {
        firsts[move.test] + code: move.child
        for move in moves
        for code in tests[move.test].codes(move.part)
    }


def move_in_place(
    rows: Rows, tests: Sequence[NodeTest], moves: Sequence[Move], constants: Constants
) -> Expr:
    """Renumber the rows that have a move, and leave the rest where they are."""
    if all(test.top_code < 64 for test in tests):
        return _move_by_masks(rows, tests, moves, constants)
    columns, code = rows.layout.locate([test.feature for test in tests])
    firsts, children = child_of_each_code(tests, moves)
    return sql(
        """UPDATE $rows AS r SET node = branches.node
        FROM (SELECT * FROM $tests) AS f, (SELECT * FROM $branches) AS branches
        WHERE f.node = r.node AND branches.test = f.test + $code""",
        rows=rows.table,
        tests=constants("f", node=[test.node for test in tests], test=firsts, **columns),
        branches=constants("branches", test=list(children), node=list(children.values())),
        code=code,
    )


def _move_by_masks(
    rows: Rows, tests: Sequence[NodeTest], moves: Sequence[Move], constants: Constants
) -> Expr:
    """With a bit for each code that goes to a child, one join is enough."""
    masks: dict[tuple[NodeTest, int], int] = defaultdict(int)
    for move in moves:
        test = tests[move.test]
        codes = test.codes(move.part)
        masks[test, move.child] |= (1 << codes.stop) - (1 << codes.start)
    columns, code = rows.layout.locate([test.feature for test, _ in masks])
    return sql(
        """UPDATE $rows AS r SET node = f.child FROM (SELECT * FROM $branches) AS f
        WHERE f.node = r.node AND (f.codes >> $code) & 1 = 1""",
        rows=rows.table,
        branches=constants(
            "f",
            node=[test.node for test, _ in masks],
            child=[child for _, child in masks],
            codes=[c_int64(mask).value for mask in masks.values()],  # bit 63 is a BIGINT's sign
            **columns,
        ),
        code=code,
    )


def part_totals(rows: Rows, tests: Sequence[NodeTest], constants: Constants) -> Expr:
    """(test, part, totals…), straight from the rows."""
    tested, row_part = _tested(rows, tests, range(len(tests)), constants)
    target = class_key(rows, "r")
    return sql(
        """
        SELECT test, part, $keys, $totals
        FROM (
            SELECT test, $part AS part, $target, $sums FROM $tested GROUP BY $positions
        ) AS class_counts
        GROUP BY test, part, $keys
        """,
        keys=cell_keys(rows),
        totals=totals(rows),
        part=row_part,
        target=target,
        sums=aggregates(rows, "r"),
        tested=tested,
        positions=range(1, 3 + len(target)),
    )
