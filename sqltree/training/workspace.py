"""The working tables of a fit, and the statements that move them on by one level."""

from collections.abc import Sequence
from dataclasses import replace

from sqltree.criteria.base import FeatureShape
from sqltree.criteria.sprout import Rule, Sprout
from sqltree.engines.base import Engine
from sqltree.queries import counts, packed_counts, route
from sqltree.queries.build import Expr
from sqltree.queries.counts import Drawn, NodeRange
from sqltree.queries.layout import Rows
from sqltree.queries.route import Move, Test

# With fewer rows and more features than these, one join beats planning a GROUP BY for each.
MANY_ROWS = 200_000
MOST_SCANS = 10

Lineage = tuple[int, int, int]  # a node's counts go into this heir's, with this sign
Routing = tuple[int, Rule, Sequence[Sprout]]  # a node's number, its rule and its children


class Workspace:
    """Holds the rows at the current level's nodes, and their counts."""

    def __init__(self, engine: Engine, rows: Rows, shapes: Sequence[FeatureShape] = ()) -> None:
        self.engine, self.rows, self.shapes = engine, rows, shapes
        self.counts = engine.table("counts")
        self._plain_counts: dict[tuple[str, bool, bool], Expr] = {}

    def count(
        self,
        nodes: NodeRange,
        purpose: str,
        lineage: Sequence[Lineage] = (),
        drawn: Drawn | None = None,
    ) -> None:
        """Count every feature at these nodes, or only those drawn for each."""
        engine, rows = self.engine, self.rows
        if drawn or lineage or rows.layout.packed or not nodes.whole_table:
            query = counts.cells(rows, self._class_counts(nodes, drawn))
        else:
            # Every such level is counted by the same statement, so it is built once.
            key = rows.table.name, rows.shared, nodes.n_rows >= MANY_ROWS
            if key not in self._plain_counts:
                query = counts.cells(rows, self._class_counts(nodes, None))
                self._plain_counts[key] = engine.keep_rendered(query)
            query = self._plain_counts[key]
        if lineage:
            node, heir, sign = zip(*lineage, strict=True)
            table = engine.constants("lineage", node=node, heir=heir, sign=sign)
            query = counts.with_subtraction(rows, query, self.counts, table)
        engine.store("counts", query, purpose)

    def _class_counts(self, nodes: NodeRange, drawn: Drawn | None) -> Expr:
        """The shape of query that suits the rows, their number and the engine."""
        engine, rows, constants = self.engine, self.rows, self.engine.constants
        many_rows = nodes.n_rows >= MANY_ROWS
        if drawn:
            return counts.by_join(rows, nodes, constants, drawn)
        if not rows.layout.packed:
            if engine.columnar and (many_rows or len(rows.layout.fields) <= MOST_SCANS):
                return counts.by_column(rows, nodes)
            return counts.by_join(rows, nodes, constants)
        if not engine.pack_bits:
            return packed_counts.by_one_key(rows, nodes, constants)
        scans = many_rows or not engine.columnar
        shape = packed_counts.by_pack if scans else packed_counts.by_word
        return shape(rows, nodes, constants, engine.pack_bits)

    def can_move_in_place(self, splits: Sequence[Routing]) -> bool:
        """Not if a row may need copies: to look ahead, or to share it among branches."""
        once_each = len({node for node, _, _ in splits}) == len(splits)
        shares = any(rule.shares and 0 in rule.branch_of for _, rule, _ in splits)
        return self.engine.updates and self.rows.layout.packed and once_each and not shares

    def route(
        self,
        splits: Sequence[Routing],
        wanted: set[Sprout],
        purpose: str,
        *,
        in_place: bool = False,
    ) -> None:
        """Send rows to the wanted children. The other rows are dropped or, `in_place`, left."""
        tests: list[Test] = []
        moves: list[Move] = []
        for node, rule, children in splits:
            if wanted.isdisjoint(children):
                continue
            for grain, branch in rule.branch_of.items():
                if children[branch] in wanted and (grain or not rule.shares):
                    moves.append(Move(len(tests), grain, children[branch].number))
            if rule.shares and 0 in rule.branch_of:
                moves += [
                    Move(len(tests), 0, child.number, share)
                    for child, share in zip(children, rule.shares, strict=True)
                    if share > 1e-6 and child in wanted
                ]
            tests.append(self.test(node, rule))
        constants = self.engine.constants
        if in_place:
            self.engine.update(route.move_in_place(self.rows, tests, moves, constants), purpose)
            return
        shared = self.rows.shared or any(move.share != 1 for move in moves)
        query = route.route(self.rows, tests, moves, constants, shared=shared)
        self.rows = replace(
            self.rows, table=self.engine.store("rows", query, purpose), shared=shared
        )

    def test(self, node: int, rule: Rule) -> Test:
        return Test(node, rule.feature, rule.cut, self.shapes[rule.feature].top_code)
