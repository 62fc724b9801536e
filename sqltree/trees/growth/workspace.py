"""The working tables of a fit, and the statements that move them on by one level."""

from collections.abc import Sequence

from sqltree.engines.base import Engine, Row
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr
from sqltree.trees.criteria.base import Criterion, FeatureShape
from sqltree.trees.growth import counts, packed_counts
from sqltree.trees.growth import partition as movers
from sqltree.trees.growth.counts import Drawn, NodeRange
from sqltree.trees.growth.routing import Move, Test
from sqltree.trees.nodes import Rule, Sprout

MOST_SCANS = 10  # with more features and few rows, one join beats planning a GROUP BY for each
MOST_LOCAL_CELLS = 4_000_000  # a level that may have more counts keeps them on the server

Lineage = tuple[int, int, int]  # a node's counts go into this heir's, with this sign
Routing = tuple[int, Rule, Sequence[Sprout]]  # a node's number, its rule and its children


class Workspace:
    """Holds the rows at the current level's nodes in `engine`, and their counts in `scorer`."""

    def __init__(self, engine: Engine, rows: Rows, shapes: Sequence[FeatureShape] = ()) -> None:
        self.engine, self.shapes = engine, shapes
        self._mover = movers.mover_for(engine, rows)
        self.scorer = engine
        self.is_counted = False
        self._plain_counts: dict[tuple[str, bool, bool], Expr] = {}
        self._scoring: dict[Engine, Expr] = {}

    @property
    def rows(self) -> Rows:
        return self._mover.rows

    @property
    def counts(self) -> Expr:
        return self.scorer.table("counts")

    def _scorer_for(self, n_nodes: int) -> Engine:
        """Exact codes have about as many counts as rows, so only packed ones leave a server."""
        layout = self.rows.layout
        cells = n_nodes * len(self.rows.amounts) * sum(1 << field.bits for field in layout.fields)
        return self.engine.local if layout.packed and cells <= MOST_LOCAL_CELLS else self.engine

    def can_subtract(self, n_nodes: int) -> bool:
        """Whether a level of so many nodes can derive counts from the present level's."""
        return self.rows.subtractable and self._scorer_for(n_nodes) is self.scorer

    def count(
        self,
        nodes: NodeRange,
        purpose: str,
        lineage: Sequence[Lineage] = (),
        drawn: Drawn | None = None,
    ) -> None:
        """Count every feature at these nodes, or only those drawn for each."""
        rows = self.rows
        scorer = self.scorer = self.scorer if lineage else self._scorer_for(nodes.size)
        if rows.layout.packed and not drawn:
            scan = self._mover.scan(nodes)
            if scorer is not self.engine:
                scan = scan._replace(query=self.engine.bring(scan.query, purpose))
            by_feature = packed_counts.by_feature(rows, nodes, scan, scorer.constants)
            query = counts.cells(rows, by_feature)
        elif drawn or lineage or not nodes.whole_table:
            query = self._plain_cells(nodes, drawn)
        else:
            # Every such level is counted by the same statement, so it is built once.
            key = rows.table.name, rows.shared, nodes.n_rows >= movers.MANY_ROWS
            if key not in self._plain_counts:
                self._plain_counts[key] = scorer.keep_rendered(self._plain_cells(nodes, None))
            query = self._plain_counts[key]
        if lineage:
            node, heir, sign = zip(*lineage, strict=True)
            table = scorer.constants("lineage", node=node, heir=heir, sign=sign)
            query = counts.with_subtraction(rows, query, self.counts, table)
        scorer.store("counts", query, purpose)
        self.is_counted = True

    def _plain_cells(self, nodes: NodeRange, drawn: Drawn | None) -> Expr:
        engine, rows = self.engine, self.rows
        scans_pay = nodes.n_rows >= movers.MANY_ROWS or len(rows.layout.fields) <= MOST_SCANS
        if engine.columnar and scans_pay and not drawn:
            return counts.cells(rows, counts.by_column(rows, nodes))
        return counts.cells(rows, counts.by_join(rows, nodes, engine.constants, drawn))

    def score(self, criterion: Criterion, purpose: str) -> list[Row]:
        """The criterion's query, on the present counts. It is the same at every level."""
        scorer = self.scorer
        if scorer not in self._scoring:
            query = criterion.query(self.rows, self.counts, scorer.constants)
            self._scoring[scorer] = scorer.keep_rendered(query)
        return scorer.fetch(self._scoring[scorer], purpose)

    def can_move_in_place(self, splits: Sequence[Routing]) -> bool:
        """Not if a row may need copies: to look ahead, or to share it among branches."""
        once_each = len({node for node, _, _ in splits}) == len(splits)
        shares = any(rule.shares and 0 in rule.branch_of for _, rule, _ in splits)
        return self._mover.can_renumber and self.rows.layout.packed and once_each and not shares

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
        if in_place:
            self._mover.renumber(tests, moves, purpose)
        else:
            self._mover.rewrite(tests, moves, purpose, sum(child.rows for child in wanted))

    def test(self, node: int, rule: Rule) -> Test:
        return Test(node, rule.feature, rule.cut, self.shapes[rule.feature].top_code)
