"""Holding a tree's estimates to only rise, or only fall, with some columns."""

import math
from collections.abc import Mapping

from sqltree.prepare.target import Target
from sqltree.sqlkit.build import Expr, all_of, ref, sql
from sqltree.trees.nodes import GrowingNode

Directions = Mapping[int, int]  # by feature: 1 or -1, for the mean or the second class's rate


def right_way_up(target: Target, directions: Directions) -> Expr | None:
    """Whether a cut's two sides differ as its column's direction allows."""
    if not directions:
        return None
    total = target.sum_names[-1]
    rise = sql(
        "($all - $left) / (node_weight - left_weight) - $left / left_weight",
        all=ref(f"node_{total}"),
        left=ref(f"left_{total}"),
    )
    tests = [
        sql(f"feature NOT IN ($features) OR $rise {sign} 0", features=features, rise=rise)
        for direction, sign in ((1, ">="), (-1, "<="))
        if (features := [f for f, own in directions.items() if own == direction])
    ]
    return all_of(tests) if tests else None


def hold_monotone(target: Target, root: GrowingNode, directions: Directions) -> None:
    """Below a cut on such a column, the middle of its two sides' estimates bounds them both."""
    bounds = {root: (-math.inf, math.inf)}
    for node in root.descend() if directions else ():
        low, high = bounds.pop(node)
        held = min(max(_rate(node), low), high)
        if held != _rate(node):
            node.estimate = [1 - held, held] if target.task == "classification" else [held]
        bounds |= dict.fromkeys(node.children, (low, high))
        if node.rule and node.rule.gaps and node.rule.feature in directions:
            lesser, greater = node.children[:: directions[node.rule.feature]]
            between = min(max((_rate(lesser) + _rate(greater)) / 2, low), high)
            bounds |= {lesser: (low, between), greater: (between, high)}


def _rate(node: GrowingNode) -> float:
    return (node.estimate or node.totals.means())[-1]
