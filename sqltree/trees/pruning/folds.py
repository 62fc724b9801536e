"""The working rows of a k-fold cross-validation, in which a fold's number is its root node."""

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, ref, sql
from sqltree.sqlkit.draws import stream, uniform
from sqltree.sqlkit.relations import Constants
from sqltree.trees.growth.counts import class_key


def held_out(rows: Rows, folds: int) -> Expr:
    """Each row at its fold. Every class is shuffled, and dealt out evenly."""
    # Unshuffled, equal rows would spread so evenly that each fold echoed the rest.
    return sql(
        """
        SELECT CAST((ROW_NUMBER() OVER (ORDER BY $target, $draw, row_id) - 1) % $folds AS INT)
            AS node, $values
        FROM ($numbered) AS numbered
        """,
        target=class_key(rows),
        draw=uniform(ref("row_id"), stream(0, "folds")),
        folds=folds,
        values=rows.values(),
        numbered=rows.at_root().numbered(),
    )


def held_in(dealt: Rows, folds: int, constants: Constants) -> Expr:
    """Each row at every fold but its own."""
    return sql(
        "SELECT f.node, $values FROM $rows AS r JOIN $folds ON f.node <> r.node",
        values=dealt.values(),
        rows=dealt.table,
        folds=constants("f", node=range(folds)),
    )
