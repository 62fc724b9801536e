"""CART's cp table: the nested subtrees that pruning can leave."""

from sqltree.criteria.base import RELATIVE_TIE, Sprout
from sqltree.criteria.cart import Impurity
from sqltree.model.tree import ComplexityStep


def collapse_prices(root: Sprout, criterion: Impurity) -> dict[Sprout, float]:
    """For each split, the cp from which pruning removes it."""
    # Below each node: groups of splits that go together, as (risk removed, splits), cheapest last.
    groups: dict[Sprout, list[tuple[float, list[Sprout]]]] = {}
    for node in root.ascend():
        if not node.children:
            continue
        below = [group for child in node.children for group in groups.pop(child, [])]
        below.sort(key=lambda group: group[0] / len(group[1]))
        removed, splits = criterion.removed(node), [node]
        # A group that would outlast this split must go with it instead.
        while below and below[-1][0] * len(splits) >= removed * len(below[-1][1]):
            more, others = below.pop()
            removed += more
            splits += others
        groups[node] = [*below, (removed, splits)]
    return {
        node: removed / len(splits) / criterion.root_risk
        for removed, splits in groups.get(root, [])
        for node in splits
    }


def cp_table(root: Sprout, criterion: Impurity) -> list[ComplexityStep]:
    """From one leaf to the tree as it stands: each subtree, and the least cp that gives it."""
    steps: list[ComplexityStep] = []
    error = 1.0
    prices = sorted(collapse_prices(root, criterion).values(), reverse=True)
    for n_splits, price in enumerate(prices):
        if not steps or price < steps[-1].cp * (1 - RELATIVE_TIE):
            steps.append(ComplexityStep(price, n_splits, max(error, 0)))
        error -= price
    floor = min([criterion.cp, *prices]) if criterion.prunes else 0.0
    return [*steps, ComplexityStep(floor, len(prices), max(error, 0))]
