"""Pruning in which every split has a price: CART's cp, or a charge for each branch."""

import math
from collections.abc import Callable

from sqltree.trees.criteria.base import RELATIVE_TIE, Criterion
from sqltree.trees.nodes import GrowingNode


def prune_by_price(
    root: GrowingNode,
    criterion: Criterion,
    price_of: Callable[[GrowingNode], float] | None = None,
    reason: str = "pruned: its splits did not gain enough to pay for their branches",
) -> None:
    """Keep a subtree only if its splits together earn more than their prices, which by default
    are the criterion's."""
    worth: dict[GrowingNode, float] = {}
    for node in root.ascend() if criterion.prunes else ():
        if node.children and node.chosen:
            price = price_of(node) if price_of else criterion.price(node, node.chosen)
            below = sum(worth.pop(child, 0.0) for child in node.children)
            net = node.unshrunk * criterion.removed(node) - price + below
            if net > RELATIVE_TIE * price or node.forced:
                worth[node] = math.inf if node.forced else net
            else:
                node.make_leaf(reason)
