"""Which node each working row is at, and the four ways to move rows on.

Any engine can *rewrite* the table, dropping the rows that are finished with. DuckDB can instead
*update* just the rows that are counted next. Spark writes nothing for several levels: each scan
*looks up* their steps. An engine that can only SELECT has the steps *inline*, in one CASE.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import SLACK, Totals
from sqltree.sqlkit.dialects.stand_ins import fenced
from sqltree.trees.growth import inline, lookups, routing
from sqltree.trees.growth.plan import LevelPlan
from sqltree.trees.growth.routing import Move, NodeTest
from sqltree.trees.nodes import GrowingNode, Split

PADDED_FROM_ROWS = 50_000  # from here, reusing Spark's compiled code is worth some idle steps


class Partition:
    def __init__(
        self, engine: Engine, rows: Rows, roots: Sequence[GrowingNode], role: str = "rows"
    ) -> None:
        self.engine, self.rows, self.role = engine, rows, role
        self.numbers: dict[GrowingNode, int] = {}  # each node's `node` in the working tables
        self._next_number = self._level = 0
        self._stored, self._steps = rows, list[lookups.Step]()
        self._forks: inline.Forks = {}
        self._stored_rows = sum(root.rows for root in roots)
        self.number(roots)

    def describe(self, rows: Rows, n_rows: float) -> None:
        """The same rows, of which more is now known."""
        self.rows = self._stored = rows
        self._stored_rows = n_rows

    def number(self, nodes: Iterable[GrowingNode]) -> None:
        for node in nodes:
            self.numbers[node] = self._next_number
            self._next_number += 1

    def rewrite(
        self, splits: Sequence[Split], wanted: Collection[GrowingNode], purpose: str
    ) -> None:
        """Send rows to the wanted children, which have their numbers, and drop the rest."""
        if self.engine.read_only and not _copies(splits) and self._fork(splits, wanted):
            return
        rows, (tests, moves) = self.rows, self._moves(splits, wanted)
        shared = rows.shared or any(move.share != 1 for move in moves)
        query = routing.route(rows, tests, moves, self.engine.constants, shared=shared)
        query = fenced(query) if self.engine.read_only else query
        self._stored_rows = sum(child.rows for child in wanted)
        n_bytes = self._stored_rows * rows.layout.row_bytes
        table = self.engine.store_rows(self.role, query, purpose, n_bytes)
        self.rows = self._stored = replace(rows, table=table, shared=shared)
        self._steps, self._forks = [], {}

    def _fork(self, splits: Sequence[Split], wanted: Collection[GrowingNode]) -> bool:
        """Add the splits to the CASE, or begin another. False if they are too many for one."""
        forks = {}
        for node, _, rule, children in splits:
            to = [self.numbers[child] if child in wanted else inline.DROPPED for child in children]
            if max(to) != inline.DROPPED:
                parts = {part: to[branch] for part, branch in rule.branch_of.items()}
                forks[self.numbers[node]] = inline.Fork(rule.feature, rule.cut, parts, self._level)
        if not inline.fits(forks):
            return False
        if not inline.fits({**self._forks, **forks}):
            table = self.engine.store(self.role, self.rows.table.this.copy(), "")
            self._stored, self._forks = replace(self.rows, table=table), {}
        self._forks, self._level = {**self._forks, **forks}, self._level + 1
        self.rows = self.at_or_after(min(self.numbers[child] for child in wanted))
        return True

    def at_or_after(self, first: int) -> Rows:
        """The rows, less any at earlier nodes that a CASE can leave out."""
        return inline.routed(self._stored, self._forks, first) if self._forks else self.rows

    def should_update(self, splits: Sequence[Split], plan: LevelPlan) -> bool:
        """Updating leaves finished rows behind, so now and then a rewrite pays. Nor can it copy
        a row, to look ahead or to share it among branches."""
        layout, moves_by = self.rows.layout, self.engine.moves_by
        has_room = moves_by == "look-up" and len(self._steps) < lookups.most_steps(layout)
        live_rows = plan.counted_rows + sum(node.rows for node in plan.derived)
        return (
            (moves_by == "update" or has_room)
            and layout.packed
            and bool(plan.derived)
            and live_rows > self._stored_rows / 2
            and not _copies(splits)
        )

    def update(self, splits: Sequence[Split], plan: LevelPlan, purpose: str) -> None:
        """Move only the counted children's rows: a derived one takes over its parent's number."""
        for heir, derived in plan.derived.items():
            self.numbers[heir] = self.numbers[derived.parent]
        self.number(plan.counted)
        tests, moves = self._moves(splits, set(plan.counted))
        if self.engine.moves_by == "update":
            statement = routing.move_in_place(self.rows, tests, moves, self.engine.constants)
            self.engine.update(statement, purpose)
        else:
            self._steps.append((tests, moves))
            self.rows = lookups.routed(self._stored, self._steps)

    def padded(self, n_rows: float) -> Rows:
        """The rows, through a statement that is alike at each level."""
        return lookups.routed(self._stored, self._steps, padded=n_rows >= PADDED_FROM_ROWS)

    def part_totals(self, splits: Sequence[Split], purpose: str) -> list[dict[int, Totals]]:
        """For each split, the totals of its parts, straight from the rows."""
        tests = [self._test(split) for split in splits]
        query = routing.part_totals(self.rows, tests, self.engine.constants)
        found: list[dict[int, Totals]] = [{} for _ in splits]
        totalled = self.rows.target.gather(sorted(self.engine.fetch(query, purpose)), 2)
        for (test, part), totals in totalled.items():
            found[test][part] = totals
        return found

    def _test(self, split: Split) -> NodeTest:
        feature = split.rule.feature
        top_code = self.rows.layout.top_codes[feature]
        return NodeTest(self.numbers[split.node], feature, split.rule.cut, top_code)

    def _moves(
        self, splits: Sequence[Split], wanted: Collection[GrowingNode]
    ) -> tuple[list[NodeTest], list[Move]]:
        tests: list[NodeTest] = []
        moves: list[Move] = []
        for split in splits:
            rule, children = split.rule, split.children
            numbers = {b: self.numbers[c] for b, c in enumerate(children) if c in wanted}
            if not numbers:
                continue
            for part, branch in rule.branch_of.items():
                if branch in numbers and (part or not rule.shares):
                    moves.append(Move(len(tests), part, numbers[branch]))
            if rule.shares and 0 in rule.branch_of:
                moves += [
                    Move(len(tests), 0, number, rule.shares[branch])
                    for branch, number in numbers.items()
                    if rule.shares[branch] > SLACK
                ]
            tests.append(self._test(split))
        return tests, moves


def _copies(splits: Sequence[Split]) -> bool:
    """Whether a row may go to several children."""
    return len({split.node for split in splits}) < len(splits) or any(
        split.rule.shares and 0 in split.rule.branch_of for split in splits
    )
