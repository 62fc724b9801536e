"""C4.5's error-based pruning, with subtree raising.

To know whether a node's largest child should take its place, all the node's rows must go down that
child's subtree. One pass over the rows tries that for every undecided node at once. Raising a
subtree outdates the trials above it, so those wait for the next pass.
"""

from collections.abc import Callable

from sqltree.trees.criteria.c45 import GainRatio
from sqltree.trees.criteria.search import SLACK
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth.recount import copy_tree, recount
from sqltree.trees.growth.routing import at_root
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import Sprout

MARGIN = 0.1 + SLACK  # the simpler tree wins unless it is this many errors worse
Estimate = Callable[[Sprout], float]


def prune_by_errors(data: Dataset, criterion: GainRatio, root: Sprout, *, raising: bool) -> None:
    decided: set[Sprout] = set()
    while root.children and root not in decided:
        pending = [n for n in root.ascend() if n.children and n not in decided]
        stand_ins = {
            node: copy_tree(_largest_child(node))
            for node in pending
            if raising and not node.forced and _largest_child(node).children
        }
        if stand_ins:
            workspace = Workspace(data.engine, at_root(data.rows), data.shapes)
            recount(workspace, [root], "Try raising subtrees", stand_ins=stand_ins)
        for node in pending:
            ready = all(child in decided or not child.children for child in node.children)
            if ready and _decide(node, stand_ins.get(node), criterion.estimated_errors):
                decided.add(node)


def _largest_child(node: Sprout) -> Sprout:
    """The last one wins a tie."""
    largest = node.children[0]
    for child in node.children:
        if child.weight > largest.weight - SLACK:
            largest = child
    return largest


def _decide(node: Sprout, stand_in: Sprout | None, estimate: Estimate) -> bool:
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
            raised.options = ()
            if raised.children:
                raised.reason = "raised from further down, in place of a split that did no better"
        return False
    return True


def _cut_like(copy: Sprout, original: Sprout) -> None:
    """Repeat the pruning that the original has had since the copy was made."""
    pairs = [(copy, original)]
    while pairs:
        copied, source = pairs.pop()
        if source.children:
            pairs += zip(copied.children, source.children, strict=True)
        else:
            copied.make_leaf(source.reason)
