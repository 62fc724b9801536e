"""How a level is counted. Every choice of a query's shape is made here, by pure functions."""

from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.trees.nodes import GrowingNode, Split

MANY_ROWS = 50_000  # from here, reading a row once matters more than planning a longer query
FEW_FEATURES, FEW_ROWS = 10, 5_000  # within both, the shape that reads best is fast too
MOST_LOCAL_CELLS = 4_000_000  # a level that may have more counts keeps them on the server


class Shape(Enum):
    BY_COLUMN = "a GROUP BY for each feature"
    BY_JOIN = "one GROUP BY, of each row joined to the features"
    BY_PACK = "a GROUP BY into an array for each few features of packed rows"
    BY_LOOK_UP = "one GROUP BY for packed rows, with lists in place of joins"
    BY_LIST = "one GROUP BY of each row's list of keys, in one scan of the source"


class Derived(NamedTuple):
    """A child that need not be counted: its histograms are its parent's less its siblings'."""

    parent: GrowingNode
    siblings: list[GrowingNode]


class LevelPlan(NamedTuple):
    counted: list[GrowingNode]
    derived: dict[GrowingNode, Derived]
    shape: Shape
    scored_locally: bool  # whether a server's counts come to a local DuckDB

    @property
    def counted_rows(self) -> float:
        return sum(node.rows for node in self.counted)


def plan_level(
    level: Sequence[GrowingNode],
    splits: Sequence[Split],
    rows: Rows,
    engine: Engine,
    *,
    before: LevelPlan | None = None,
    samples_features: bool = False,
) -> LevelPlan:
    """The plan for the nodes of `level`, which are children of `splits` or else roots."""
    layout = rows.layout
    # Exact codes have about as many counts as rows, so they stay on a server that can keep them.
    packed = layout.packed and not samples_features
    cells = len(level) * rows.target.n_keys * sum(1 << field.bits for field in layout.fields)
    local = engine.read_only or (packed and not engine.columnar and cells <= MOST_LOCAL_CELLS)

    counted, derived = list(level), dict[GrowingNode, Derived]()
    has_parents = before and before.scored_locally == local and not samples_features
    if has_parents and rows.subtractable and sum(node.rows for node in level) >= MANY_ROWS:
        counted, derived = _subtract_largest(splits, set(level))

    n_rows = sum(node.rows for node in counted)
    is_small = len(layout.fields) <= FEW_FEATURES and n_rows <= FEW_ROWS
    if engine.read_only:
        shape = Shape.BY_LIST
    elif packed and engine.moves_by == "look-up":
        shape = Shape.BY_LOOK_UP
    elif packed and (n_rows >= MANY_ROWS or not engine.columnar):
        shape = Shape.BY_PACK
    elif engine.columnar and not samples_features and is_small:
        shape = Shape.BY_COLUMN
    else:
        shape = Shape.BY_JOIN
    return LevelPlan(counted, derived, shape, local)


def _subtract_largest(
    splits: Sequence[Split], wanted: Collection[GrowingNode]
) -> tuple[list[GrowingNode], dict[GrowingNode, Derived]]:
    """Derive each split's largest child, unless that means counting more rows than it has."""
    counted, derived = [], {}
    for split in splits:
        largest = max(split.children, key=lambda child: child.rows)
        others = [child for child in split.children if child is not largest and child.rows]
        extra_rows = sum(child.rows for child in others if child not in wanted)
        if largest in wanted and largest.rows > extra_rows:
            derived[largest] = Derived(split.node, others)
            counted += others
        else:
            counted += [child for child in split.children if child in wanted]
    return counted, derived
