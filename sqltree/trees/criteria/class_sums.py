"""Scoring sparse histograms, which have a row for each class that a cell holds.

A criterion sees classes only through sums over them, such as Σn² for Gini. Each row changes one
term of such a sum, so a running total of the changes scores every cut. The work then follows the
rows, however many classes there are.
"""

from collections.abc import Sequence

from sqltree.sqlkit.build import Expr, described, named, ref, sql
from sqltree.sqlkit.relations import subquery

# What a class of weight $n adds to each sum.
TERMS = {
    "squares": "$n * $n",
    "n_log_n": "CASE WHEN $n > 1e-9 THEN $n * LN($n) ELSE 0 END",
    "classes_present": "CAST($n > 1e-9 AS INT)",
}
UP_TO_HERE = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


def _aggregates(labels: Sequence[str], prefix: str = "") -> list[Expr]:
    """Aggregates of a table that has a `weight` for each class."""
    terms = (sql(TERMS[label], n=ref("weight")) for label in labels)
    return [named(sql("SUM($x)", x=x), prefix + n) for x, n in zip(terms, labels, strict=True)]


def _over(cell: Sequence[str]) -> str:
    return f"""OVER (PARTITION BY {", ".join(cell)} ORDER BY weight DESC, target
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"""


def commonest(cell: Sequence[str]) -> Expr:
    """The heaviest class among the rows that share these columns."""
    return sql(f"FIRST_VALUE(target) {_over(cell)}")


def rate(k: Expr, cell: Sequence[str]) -> Expr:
    """A class's share of the rows that share these columns."""
    own = "SUM(CASE WHEN target = $k THEN weight ELSE 0 END)"
    return sql(f"{own} {_over(cell)} / SUM(weight) {_over(cell)}", k=k)


def cells(labels: Sequence[str], histograms: Expr) -> Expr:
    """A row for each cell."""
    query = sql(
        """SELECT node, feature, code, SUM(weight) AS weight, $sums FROM $histograms
        GROUP BY node, feature, code""",
        sums=_aggregates(labels),
        histograms=histograms,
    )
    return subquery(query, "cells")


def node_steps(labels: Sequence[str], histograms: Expr) -> dict[str, Expr]:
    """`node_totals`, with the sums over each node's classes."""
    by_class = sql(
        "SELECT node, feature, SUM(weight) AS weight FROM $cells GROUP BY node, feature, target",
        cells=histograms,
    )
    summed = sql(
        """SELECT * FROM node_totals JOIN (
            SELECT node, feature, $sums FROM node_classes GROUP BY node, feature
        ) AS summed USING (node, feature)""",
        sums=_aggregates(labels, "node_"),
    )
    return {"node_classes": by_class, "node_sums": described(summed, "over each node's classes")}


def running_steps(labels: Sequence[str], sorted_cells: Expr) -> dict[str, Expr]:
    """Ending in both sides' sums at every cut. The cells have an `ordering` and a `sort_key`."""
    own_class = "PARTITION BY node, feature, ordering, target ORDER BY sort_key, code"
    classes = sql(
        f"""SELECT *, SUM(weight) OVER ({own_class} {UP_TO_HERE}) AS up_to_here,
            SUM(weight) OVER ({own_class} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
                AS from_here
        FROM sorted_cells"""
    )

    def change(label: str, so_far: str) -> Expr:
        after, before = (sql(TERMS[label], n=sql(n)) for n in (so_far, f"{so_far} - weight"))
        return sql("SUM($after - $before)", after=after, before=before)

    sides = {"left": "up_to_here", "right": "from_here"}
    changes = sql(
        """SELECT node, feature, ordering, sort_key, code, SUM(weight) AS weight, $changes
        FROM running_classes GROUP BY node, feature, ordering, sort_key, code""",
        changes=[
            named(change(n, x), f"adds_{side}_{n}") for side, x in sides.items() for n in labels
        ],
    )
    order = "PARTITION BY node, feature, ordering ORDER BY sort_key, code"
    frames = {"left": UP_TO_HERE, "right": "ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING"}
    running = sql(
        f"""SELECT node, feature, ordering, code, ROW_NUMBER() OVER ({order}) AS place,
            SUM(weight) OVER ({order} {UP_TO_HERE}) AS left_weight, $sums
        FROM changes""",
        sums=[
            sql(f"SUM(adds_{side}_{label}) OVER ({order} {frame}) AS {side}_{label}")
            for side, frame in frames.items()
            for label in labels
        ],
    )
    return {
        "sorted_cells": sorted_cells,
        "running_classes": described(classes, "each class's rows on either side of a code"),
        "changes": described(changes, "what each code adds to the sums over the classes"),
        "running_sums": described(running, "both sides of each cut, in each order that is tried"),
    }
