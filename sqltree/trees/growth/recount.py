"""Sending rows down trees that are already grown, to see what arrives at each node."""

from collections.abc import Callable, Mapping, Sequence

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import Totals
from sqltree.trees.growth.partition import Partition
from sqltree.trees.growth.splitting import branch_totals
from sqltree.trees.nodes import GrowingNode, Split


class Recount:
    """Rows on their way down, a level at a time. They can follow trees that are still growing."""

    def __init__(
        self,
        engine: Engine,
        rows: Rows,
        roots: Mapping[GrowingNode, Totals],
        purpose: str,
        counted: Callable[[Sequence[Split]], list[dict[int, Totals]] | None] = lambda _: None,
    ) -> None:
        """The rows' `node` numbers the roots from 0. Each comes with the totals of its rows.

        `counted` gives the totals of splits' parts, if they are known without reading the rows.
        """
        self._counted = counted
        self.totals = dict(roots)  # of these rows, at each node that they have reached
        self.frontier = list(roots)  # the nodes reached last
        self._placed = Partition(engine, rows, self.frontier, role="recounted")
        self._purpose = purpose
        self._pending: Sequence[Split] = ()  # totalled, but the rows have yet to go down them

    def step(self, splits: Sequence[Split]) -> None:
        """Total the children of these splits, which are at nodes of the frontier."""
        nothing = self._placed.rows.target.nothing()
        self.totals |= {child: nothing for split in splits for child in split.children}
        self.frontier = [child for split in splits for child in split.children]
        splits = [split for split in splits if self.totals[split.node].rows]
        if not splits:
            return
        found = self._counted(splits) or self._read(splits)
        for (_, _, rule, children), parts in zip(splits, found, strict=True):
            totals = branch_totals(rule, len(children), parts, nothing, bool(rule.shares))
            self.totals |= zip(children, totals, strict=True)

    def _read(self, splits: Sequence[Split]) -> list[dict[int, Totals]]:
        placed = self._placed
        if self._pending:
            arriving = dict.fromkeys(split.node for split in splits)
            placed.number(arriving)
            placed.rewrite(self._pending, arriving, f"{self._purpose}: send each to its branch")
        self._pending = splits
        return placed.part_totals(splits, f"{self._purpose}: total the branches")

    def catch_up(self) -> None:
        """Follow the splits as far as they go."""
        while splits := [Split.of(node) for node in self.frontier if node.children]:
            self.step(splits)
