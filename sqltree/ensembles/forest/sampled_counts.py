"""Counting for a forest, where each node tries a few columns of its own."""

from collections.abc import Sequence
from dataclasses import replace

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, sql, with_steps
from sqltree.sqlkit.relations import Constants, subquery
from sqltree.trees.growth.counts import NodeRange, by_join, cells


def stuck_nodes(rows: Rows, counts: Expr, per_node: int) -> Expr:
    """The nodes of several rows in which each counted column has one value."""
    distinct = f"COUNT(DISTINCT CAST(code AS BIGINT) * {len(rows.layout.fields)} + feature)"
    return sql(
        """
        SELECT r.node
        FROM $rows AS r
        JOIN (SELECT node FROM $counts GROUP BY node HAVING $n_cells = $per_node) AS constant
            ON constant.node = r.node
        GROUP BY r.node HAVING COUNT(*) > 1
        """,
        rows=rows.table,
        counts=counts,
        per_node=per_node,
        n_cells=sql(distinct if rows.target.sparse else "COUNT(*)"),
    )


def with_every_column(rows: Rows, counts: Expr, nodes: Sequence[int], constants: Constants) -> Expr:
    """The counts, with those of every column at these nodes."""
    there = sql("SELECT r.* FROM $rows AS r JOIN stuck ON stuck.node = r.node", rows=rows.table)
    everywhere = NodeRange(0, len(nodes), 0, whole_table=True)
    counted = by_join(replace(rows, table=subquery(there)), everywhere, constants)
    query = sql(
        """SELECT * FROM $counts WHERE node NOT IN (SELECT node FROM stuck)
        UNION ALL SELECT * FROM every_column""",
        counts=counts,
    )
    stuck = sql("SELECT node FROM $nodes", nodes=constants("nodes", node=nodes))
    return with_steps(query, stuck=stuck, every_column=cells(rows, counted))
