"""The ways to keep a fit's rows at their nodes. An engine names the one that is cheapest for it."""

from collections.abc import Sequence
from dataclasses import replace

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.trees.growth import lookups, packed_counts, routing
from sqltree.trees.growth.counts import NodeRange
from sqltree.trees.growth.routing import Move, Test

MANY_ROWS = 200_000  # from here, a GROUP BY for each column is worth the time to plan it
PADDED_FROM_ROWS = 50_000  # from here, reusing compiled code is worth some idle steps


class Rewriter:
    """Writes the rows anew at each level. Any engine can."""

    def __init__(self, engine: Engine, rows: Rows) -> None:
        self.engine, self.rows = engine, rows

    @property
    def can_renumber(self) -> bool:
        return False

    def renumber(self, tests: Sequence[Test], moves: Sequence[Move], purpose: str) -> None:
        """Move the rows that have a move, and leave the rest where they are."""
        raise NotImplementedError

    def rewrite(
        self, tests: Sequence[Test], moves: Sequence[Move], purpose: str, n_rows: float
    ) -> None:
        """Move the rows that have a move, and drop the rest."""
        rows = self.rows
        shared = rows.shared or any(move.share != 1 for move in moves)
        query = routing.route(rows, tests, moves, self.engine.constants, shared=shared)
        table = self.engine.store_rows("rows", query, purpose, n_rows * rows.layout.row_bytes)
        self.rows = replace(rows, table=table, shared=shared)

    def scan(self, nodes: NodeRange) -> packed_counts.Scan:
        """The query that counts packed rows."""
        engine = self.engine
        if engine.columnar and nodes.n_rows < MANY_ROWS:
            return packed_counts.by_word(self.rows, nodes, engine.pack_bits, engine.constants)
        return packed_counts.by_pack(self.rows, nodes, engine.pack_bits)


class Updater(Rewriter):
    """Changes `node` where it lies."""

    @property
    def can_renumber(self) -> bool:
        return True

    def renumber(self, tests: Sequence[Test], moves: Sequence[Move], purpose: str) -> None:
        statement = routing.move_in_place(self.rows, tests, moves, self.engine.constants)
        self.engine.update(statement, purpose)


class LookUp(Rewriter):
    """Writes nothing for several levels: each scan follows their steps from the stored rows."""

    def __init__(self, engine: Engine, rows: Rows) -> None:
        super().__init__(engine, rows)
        self.stored, self.steps = rows, list[lookups.Step]()

    @property
    def can_renumber(self) -> bool:
        return len(self.steps) < lookups.most_steps(self.rows.layout)

    def renumber(self, tests: Sequence[Test], moves: Sequence[Move], purpose: str) -> None:
        self.steps.append((tests, moves))
        self.rows = lookups.routed(self.stored, self.steps)

    def rewrite(
        self, tests: Sequence[Test], moves: Sequence[Move], purpose: str, n_rows: float
    ) -> None:
        super().rewrite(tests, moves, purpose, n_rows)
        self.stored, self.steps = self.rows, []

    def scan(self, nodes: NodeRange) -> packed_counts.Scan:
        rows = lookups.routed(self.stored, self.steps, padded=nodes.n_rows >= PADDED_FROM_ROWS)
        return packed_counts.by_look_up(rows, nodes, self.engine.pack_bits)


def mover_for(engine: Engine, rows: Rows) -> Rewriter:
    kind = {"rewrite": Rewriter, "update": Updater, "look-up": LookUp}[engine.moves_by]
    return kind(engine, rows)
