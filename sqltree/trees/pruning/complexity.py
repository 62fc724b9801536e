"""CART's cp table: the nested subtrees that pruning can leave."""

import math

from sqltree.model.tree import ComplexityStep
from sqltree.trees.criteria.base import RELATIVE_TIE
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.nodes import GrowingNode


def collapse_prices(root: GrowingNode, criterion: Impurity) -> dict[GrowingNode, float]:
    """For each split, the cp from which pruning removes it. No cp removes a forced one."""
    prices: dict[GrowingNode, float] = {}
    tops = [root]
    while tops:
        top = tops.pop()
        if top.forced and top.children:
            prices[top] = math.inf
            tops += top.children
        else:
            for removed, splits in _groups(top, criterion):
                prices |= dict.fromkeys(splits, removed / len(splits) / criterion.root_risk)
    return prices


def _groups(top: GrowingNode, criterion: Impurity) -> list[tuple[float, list[GrowingNode]]]:
    """The groups of splits that pruning removes together, as (risk removed, splits)."""
    groups: dict[GrowingNode, list[tuple[float, list[GrowingNode]]]] = {}
    for node in top.ascend():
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
    return groups.get(top, [])


def cp_table(root: GrowingNode, criterion: Impurity) -> list[ComplexityStep]:
    """From the smallest subtree to the tree as it stands, each with the least cp that gives it."""
    steps: list[ComplexityStep] = []
    error = 1.0
    prices = collapse_prices(root, criterion)
    for n_splits, (node, price) in enumerate(sorted(prices.items(), key=lambda pair: -pair[1])):
        if price < (steps[-1].cp * (1 - RELATIVE_TIE) if steps else math.inf):
            steps.append(ComplexityStep(price, n_splits, max(error, 0)))
        error -= criterion.removed(node) / (criterion.root_risk or 1)
    floor = min([criterion.cp, *prices.values()]) if criterion.prunes else 0.0
    return [*steps, ComplexityStep(floor, len(prices), max(error, 0))]
