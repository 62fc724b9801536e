"""C4.5's error-based pruning, with subtree raising.

To know whether a node's largest child should take its place, all the node's rows must go down that
child's subtree. One pass over the rows tries that for every undecided node at once. Raising a
subtree outdates the trials above it, so those wait for the next pass.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist

from sqltree.prepare.target import SLACK
from sqltree.trees.criteria.impurity import errors
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth.recount import Recount
from sqltree.trees.nodes import GrowingNode, Split

MARGIN = 0.1 + SLACK  # the simpler tree wins unless it is this many errors worse
Estimate = Callable[[GrowingNode], float]


def collapse(root: GrowingNode) -> None:
    """Remove the splits that correct no training error."""
    below: dict[GrowingNode, float] = {}
    for node in root.ascend():
        below[node] = sum(below[c] for c in node.children) if node.children else errors(node)
    for node in root.descend():
        if node.children and not node.forced and below[node] >= errors(node) - 1e-3:
            node.make_leaf("collapsed: its splits corrected no training error")


def estimated_errors(confidence: float, node: GrowingNode) -> float:
    """The errors that a node would make as a leaf: the upper end of a confidence interval."""
    if node.weight < SLACK:
        return 0.0
    return errors(node) + _allowance(confidence, node.weight, errors(node))


def _allowance(confidence: float, weight: float, wrong: float) -> float:
    if wrong < 1:
        none = weight * (1 - math.pow(confidence, 1 / weight))
        return none + wrong * (_allowance(confidence, weight, 1) - none)
    if wrong + 0.5 >= weight:
        return max(weight - wrong, 0)
    p, z = (wrong + 0.5) / weight, NormalDist().inv_cdf(1 - confidence)
    spread = z * math.sqrt(p / weight - p * p / weight + z * z / (4 * weight * weight))
    return weight * (p + z * z / (2 * weight) + spread) / (1 + z * z / weight) - wrong


def prune_by_errors(datasets: Sequence[Dataset], confidence: float, *, raising: bool) -> None:
    decided: set[GrowingNode] = set()
    while roots := [d.root for d in datasets if d.root.children and d.root not in decided]:
        pending = [n for root in roots for n in root.ascend() if n.children and n not in decided]
        stand_ins = {
            node: _copy(_largest_child(node))
            for node in pending
            if raising and not node.forced and _largest_child(node).children
        }
        if stand_ins:
            _recount(datasets, stand_ins)
        for node in pending:
            ready = all(child in decided or not child.children for child in node.children)
            if ready and _decide(node, stand_ins.get(node), partial(estimated_errors, confidence)):
                decided.add(node)


def _copy(root: GrowingNode) -> GrowingNode:
    """A copy whose totals and rules can change without touching the original."""
    top = replace(root)
    for node in top.descend():
        node.children = [replace(child) for child in node.children]
        if node.rule:
            node.rule = replace(node.rule, branch_of=dict(node.rule.branch_of))
    return top


def _recount(datasets: Sequence[Dataset], stand_ins: Mapping[GrowingNode, GrowingNode]) -> None:
    """Give each node's stand-in, which is another subtree, all of that node's rows."""
    needed = {node for stand_in in stand_ins.values() for node in stand_in.descend()}
    roots = {data.root: data.root.totals for data in datasets}
    for node in (node for root in roots for node in root.ascend()):
        if any(child in stand_ins or child in needed for child in node.children):
            needed.add(node)
    recount = Recount(datasets[0].engine, datasets[0].at_roots, roots, "Try raising subtrees")
    while splits := [
        Split.of(splitter)._replace(node=node)
        for node in recount.frontier
        for splitter in (node, stand_ins.get(node))
        if splitter and splitter in needed and splitter.children
    ]:
        recount.step(splits)
    for node, totals in recount.totals.items():
        node.totals = totals


def _largest_child(node: GrowingNode) -> GrowingNode:
    """The last one wins a tie."""
    largest = node.children[0]
    for child in node.children:
        if child.weight > largest.weight - SLACK:
            largest = child
    return largest


def _decide(node: GrowingNode, stand_in: GrowingNode | None, estimate: Estimate) -> bool:
    """Prune a node whose children are decided. False if it changed, and must be pruned again."""
    if node.forced:
        return True
    as_tree = sum(estimate(leaf) for leaf in node.descend() if not leaf.children)
    as_leaf = as_raised = estimate(node)
    if stand_in:
        _cut_like(stand_in, _largest_child(node))
        if stand_in.children:
            as_raised = sum(estimate(leaf) for leaf in stand_in.descend() if not leaf.children)
    if as_leaf <= min(as_tree, as_raised) + MARGIN:
        node.make_leaf("pruned: as a leaf it is expected to make no more errors")
    elif stand_in and as_raised <= as_tree + MARGIN:
        node.rule, node.children, node.chosen = stand_in.rule, stand_in.children, stand_in.chosen
        for raised in node.descend():
            # Their scores were for other rows.
            raised.candidates, raised.contenders = (), []
            if raised.children:
                raised.reason = "raised from further down, in place of a split that did no better"
        return False
    return True


def _cut_like(copy: GrowingNode, original: GrowingNode) -> None:
    """Repeat the pruning that the original has had since the copy was made."""
    pairs = [(copy, original)]
    while pairs:
        copied, source = pairs.pop()
        if source.children:
            pairs += zip(copied.children, source.children, strict=True)
        else:
            copied.make_leaf(source.reason)
