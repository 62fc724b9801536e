"""From a fitted tree back to what growing and pruning work on."""

from collections.abc import Collection

from sqltree.model.fitted import Fitted
from sqltree.model.tree import TIE, Node, Tree
from sqltree.prepare.target import Classes, Numeric, Target, Totals
from sqltree.trees.criteria.base import LARGE_WEIGHT, FeatureShape, Problem
from sqltree.trees.nodes import GrowingNode, SplitCandidate


def counted_factors(fitted: Fitted, tree: Tree) -> tuple[float, ...]:
    """The class weights that the splits were scored with."""
    return () if tree.validated else fitted.class_factors


def totals_of(fitted: Fitted, tree: Tree, node: Node) -> Totals:
    """As the criterion saw them."""
    if fitted.class_factors and not counted_factors(fitted, tree):
        sums = fitted.class_amounts(node)
        return Totals(node.rows, sum(sums), sums)
    return Totals(node.rows, node.weight, [rate * node.weight for rate in node.rates])


def problem_of(fitted: Fitted, tree: Tree) -> Problem:
    target: Target = Classes((1.0,) * len(fitted.classes)) if fitted.is_classifier else Numeric()
    # A file of version 1 has no top codes, and a numeric column most likely had several values.
    top_codes = tree.top_codes or [column.categories or 3 for column in fitted.features]
    shapes = tuple(
        FeatureShape.of(column, top_code)
        for column, top_code in zip(fitted.features, top_codes, strict=False)  # less any of `by`
    )
    totals, min_leaf = totals_of(fitted, tree, tree.nodes[0]), fitted.options["min_samples_leaf"]
    squared_error = tree.squared_error or _squared_error_left(tree)
    large = tree.large if tree.top_codes else totals.weight >= LARGE_WEIGHT
    return Problem(shapes, target, totals, squared_error, min_leaf, large, tree.validated)


def _squared_error_left(tree: Tree) -> float:
    """A file of version 1 keeps the squared error only as the share that its splits leave."""
    n_splits = len(tree.nodes) - tree.leaf_counts()[0]
    step = min(tree.complexity, key=lambda step: abs(step.n_splits - n_splits), default=None)
    return sum(node.gain for node in tree.nodes) / max(1 - step.rel_error, TIE) if step else 0.0


def thaw(fitted: Fitted, tree: Tree, forced: Collection[int]) -> list[GrowingNode]:
    """The nodes by their numbers, with their gains but not their rules."""
    thawed = [
        GrowingNode(
            totals_of(fitted, tree, node),
            chosen=SplitCandidate(0, branches=len(node.children), gain=node.gain),
            forced=number in forced,
        )
        for number, node in enumerate(tree.nodes)
    ]
    for own, node in zip(thawed, tree.nodes, strict=True):
        own.children = [thawed[child] for child in node.children]
        for child in own.children:
            child.depth = own.depth + 1
    return thawed
