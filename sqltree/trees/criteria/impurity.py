"""Impurity measures that several criteria share."""

import math
from collections.abc import Sequence

from sqltree.sqlkit.build import Expr, sql, total
from sqltree.trees.criteria.search import Tally
from sqltree.trees.nodes import Sprout


def squares_gain(grain: Tally, node: Tally) -> Expr:
    """A grain's part of the fall in squared error, or in Gini impurity, times the weight.

    It squares the distance from the node's mean, so that large sums never cancel.
    """
    # Two classes' distances mirror each other.
    mirrored = len(grain.amounts) == 2
    distances = [
        sql("$own - $weight * $all / $all_weight", own=own, weight=grain.weight, all=whole,
            all_weight=node.weight)
        for own, whole in list(zip(grain.amounts, node.amounts, strict=True))[mirrored:]
    ]  # fmt: skip
    return sql(
        "2 * $squares / $weight" if mirrored else "$squares / $weight",
        squares=total(sql("$d * $d", d=distance) for distance in distances),
        weight=grain.weight,
    )


def information_gain(grain: Tally, node: Tally) -> Expr:
    """A grain's part of the fall in entropy, in bits, times the weight."""
    nats = total(
        sql(
            "CASE WHEN $n > 1e-9 THEN $n * LN($n * $all_weight / ($weight * $all)) ELSE 0 END",
            n=own,
            weight=grain.weight,
            all=whole,
            all_weight=node.weight,
        )
        for own, whole in zip(grain.amounts, node.amounts, strict=True)
    )
    return sql("$nats / LN(2)", nats=nats)


def gini(amounts: Sequence[float]) -> float:
    weight = sum(amounts)
    return 1 - sum(amount * amount for amount in amounts) / weight**2 if weight else 0.0


def entropy(amounts: Sequence[float]) -> float:
    weight = sum(amounts)
    return -sum(a / weight * math.log2(a / weight) for a in amounts if a > 0)


def errors(node: Sprout) -> float:
    return node.weight - max(node.amounts)
