"""Random draws in SQL that repeat, whatever the order of the rows and the number of threads."""

from sqltree.queries.build import Expr, column, ref, sql
from sqltree.queries.layout import Rows


def numbered_rows(rows: Rows) -> Expr:
    """The encoded rows, with a `row_id` from 0 that follows from their values alone.

    Equal rows get different numbers, and nothing tells which of them got which.
    """
    values = [*map(column, rows.layout.words), ref("target"), *[ref("weight")] * rows.weighted]
    return sql(
        "SELECT node, $values, ROW_NUMBER() OVER (ORDER BY $values) - 1 AS row_id FROM $rows",
        values=values,
        rows=rows.table,
    )
