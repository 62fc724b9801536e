"""Pruning in which every split has a price: CART's cp, or a charge for each branch."""

from sqltree.trees.criteria.base import RELATIVE_TIE, Criterion
from sqltree.trees.nodes import GrowingNode


def prune_by_price(root: GrowingNode, criterion: Criterion) -> None:
    """Keep a subtree only if its splits together earn more than their prices."""
    worth: dict[GrowingNode, float] = {}
    for node in root.ascend() if criterion.prunes else ():
        if node.children and node.chosen:
            price = criterion.price(node, node.chosen)
            below = sum(worth.pop(child, 0.0) for child in node.children)
            net = criterion.removed(node) - price + below
            if net > RELATIVE_TIE * price or node.forced:
                worth[node] = net
            else:
                node.make_leaf("pruned: its splits did not gain enough to pay for their branches")
