"""A level's sums by node, feature and code: counted by one statement, and held as arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.base import Engine
from sqltree.ensembles.boosting.stencil import Stencil, gap
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, column, ref, sql
from sqltree.sqlkit.relations import subquery
from sqltree.trees.growth import counts, packed_counts
from sqltree.trees.growth.counts import NodeRange

Whole = NDArray[np.int64]
Real = NDArray[np.float64]

FEW_VALUES = 20_000  # rows × features; up to here one plain GROUP BY is the quickest to plan


class Cells(NamedTuple):
    """One node's histograms, in order of feature and code. Empty cells are left out."""

    keys: Whole  # the feature in the high half, and the code in the low
    sums: Whole  # in units: the weight, and then as Gradients.sum_names

    def less(self, child: "Cells") -> "Cells":
        """The cells of that child's sibling."""
        sums = self.sums.copy()
        sums[np.searchsorted(self.keys, child.keys)] -= child.sums
        filled = sums[:, 0] > 0
        return Cells(self.keys[filled], sums[filled])

    def total(self) -> Whole:
        total: Whole = self.sums[: np.searchsorted(self.keys, 1 << 32)].sum(axis=0)
        return total


class Counter:
    def __init__(self, engine: Engine, rows: Rows, n_rows: float, units: Real) -> None:
        self._engine, self._n_rows, self.units = engine, n_rows, units
        placed = sql(
            "SELECT CASE WHEN share > 0 THEN $node END AS node, share, $sums, $words FROM $rows",
            node=gap("node"),
            sums=[ref(label) for label in rows.target.sum_names],
            words=[column(word) for word in rows.layout.words],
            rows=rows.table,
        )
        self._rows = replace(rows, table=subquery(placed, "placed"))
        self._stencil = cache(lambda size: Stencil(engine, self._query(size)))

    def count(self, node: str, n_nodes: int, purpose: str) -> list[Cells]:
        """`node` is SQL that numbers the nodes from 0, and is NULL for any other row."""
        query = self._stencil(1 << (n_nodes - 1).bit_length()).filled(node=node)
        found = self._engine.fetch(query, purpose)
        width = 3 + len(self.units)
        table = np.fromiter(chain.from_iterable(found), float, len(found) * width)
        table = table.reshape(-1, width)
        nodes, features, codes = table[:, :3].astype(np.int64).T
        return _by_node(nodes, features << 32 | codes, table[:, 3:] / self.units, n_nodes)

    def _query(self, size: int) -> Expr:
        """(node, feature, code, the weight, the gradients' sums…)."""
        engine, rows = self._engine, self._rows
        nodes = NodeRange(0, size, self._n_rows, whole_table=False)
        if engine.moves_by == "look-up":
            scan = packed_counts.by_look_up(rows, nodes, engine.pack_bits)
        elif self._n_rows * len(rows.layout.fields) <= FEW_VALUES:
            return counts.by_join(rows, nodes, engine.constants)
        else:
            scan = packed_counts.by_pack(rows, nodes, engine.pack_bits)
        counted = packed_counts.by_feature(rows, nodes, scan, engine.constants)
        if len(scan.packs) == len(rows.layout.fields):
            return counted
        return sql(
            "SELECT node, feature, code, $sums FROM ($counted) AS counted GROUP BY 1, 2, 3",
            sums=[sql("SUM($x)", x=ref(item.alias)) for item in counts.aggregates(rows)],
            counted=counted,
        )


def _by_node(nodes: Whole, keys: Whole, sums: Real, n_nodes: int) -> list[Cells]:
    order = np.lexsort((keys, nodes))
    keys, whole = keys[order], sums[order].astype(np.int64)
    ends = np.searchsorted(nodes[order], np.arange(n_nodes + 1))
    return [Cells(keys[a:b], whole[a:b]) for a, b in pairwise(ends)]


def stacked(cells: Sequence[Cells]) -> tuple[Whole, Whole, Whole, Whole]:
    """Each cell's node, feature, code and sums."""
    nodes = np.repeat(np.arange(len(cells)), [len(each.keys) for each in cells])
    keys = np.concatenate([each.keys for each in cells])
    return nodes, keys >> 32, keys & 0xFFFFFFFF, np.concatenate([each.sums for each in cells])
