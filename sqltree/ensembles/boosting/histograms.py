"""A level's sums by node, feature and code: counted by one statement, and held as arrays."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.base import Engine
from sqltree.ensembles.boosting.stencil import Stencil, gap
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, sql
from sqltree.trees.growth import counts

Whole = NDArray[np.int64]
Real = NDArray[np.float64]


class Cells(NamedTuple):
    """One node's histograms, in order of feature and code. Empty cells are left out."""

    keys: Whole  # the feature in the high half, and the code in the low
    sums: Whole  # in units: the weight, and then as Gradients.sum_names

    def less(self, child: "Cells") -> "Cells":
        """The cells of that child's sibling."""
        sums, places = self.sums.copy(), np.searchsorted(self.keys, child.keys)
        sums[places] = sums.take(places, axis=0) - child.sums
        filled = np.flatnonzero(sums[:, 0] > 0)
        return Cells(self.keys[filled], sums.take(filled, axis=0))

    def total(self) -> Whole:
        features = self.keys >> 32
        total: Whole = self.sums[features == features[:1]].sum(axis=0)
        return total


class Counter:
    def __init__(self, engine: Engine, rows: Rows, units: Real) -> None:
        self._engine, self._rows, self._units = engine, rows, units
        self._starts = np.cumsum([0, *(top + 1 for top in rows.layout.top_codes)])
        self._stencil = cache(lambda features: Stencil(engine, self._query(features)))

    def count(
        self, rows: str, node: str, n_nodes: int, features: tuple[int, ...], purpose: str
    ) -> list[Cells]:
        """`node` is SQL on the `rows` that numbers the nodes from 0, and is NULL elsewhere."""
        query = self._stencil(features).filled(rows=rows, node=node)
        found = self._engine.fetch_numbers(query, purpose).reshape(-1, 1 + len(self._units))
        found = found.take(np.argsort(found[:, 0]), axis=0)
        nodes, places = np.divmod(found[:, 0].astype(np.int64), self._starts[-1])
        owners = np.searchsorted(self._starts, places, side="right") - 1
        keys = owners << 32 | places - self._starts[owners]
        sums = (found[:, 1:] / self._units).astype(np.int64)
        ends = np.searchsorted(nodes, np.arange(n_nodes + 1)).tolist()
        return [Cells(keys[a:b], sums[a:b]) for a, b in pairwise(ends)]

    def _query(self, features: Sequence[int]) -> Expr:
        """(cell, the weight, the gradients' sums…), where a cell numbers node, feature and code."""
        rows, starts = self._rows, self._starts.tolist()
        columns, code = rows.layout.locate(features)
        # But for a cast that may fail, DuckDB would compute the node again for the filter.
        return sql(
            """
            SELECT r.first_cell + f.start + $code AS cell, $sums FROM (
                SELECT *, CAST(node AS BIGINT) * $n_cells AS first_cell
                FROM (SELECT *, $node AS node FROM $rows WHERE share > 0) AS routed
                WHERE CAST(node AS SMALLINT) >= 0
            ) AS r CROSS JOIN $features GROUP BY 1
            """,
            code=code,
            sums=counts.aggregates(rows, "r"),
            n_cells=starts[-1],
            node=gap("node"),
            rows=gap("rows"),
            features=self._engine.constants("f", start=[starts[i] for i in features], **columns),
        )


def stacked(cells: Sequence[Cells]) -> tuple[Whole, Whole, Whole, Whole]:
    """Each cell's node, feature, code and sums."""
    nodes = np.repeat(np.arange(len(cells)), [len(each.keys) for each in cells])
    keys = np.concatenate([each.keys for each in cells])
    return nodes, keys >> 32, keys & 0xFFFFFFFF, np.concatenate([each.sums for each in cells])
