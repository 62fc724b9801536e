"""What all edits share: nodes are numbered anew, and the model says what was done."""

from collections.abc import Sequence

from msgspec.structs import replace

from sqltree.export.words import rule
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree
from sqltree.sqlkit.predicates import path_conditions
from sqltree.trees.notes import OF_THE_SHAPE


def as_leaf(node: Node, reason: str) -> Node:
    return replace(
        node, split=None, children=(), gain=0.0, runner_up=None, forced=False, reason=reason
    )


def renumbered(tree: Tree, nodes: Sequence[Node]) -> Tree:
    """The tree of those nodes that the first one reaches, in depth-first order."""
    numbers: dict[int, int] = {}
    stack = [0]
    while stack:
        numbers[old := stack.pop()] = len(numbers)
        stack += reversed(nodes[old].children)
    kept = (nodes[old] for old in numbers)
    return replace(
        tree, nodes=tuple(replace(n, children=tuple(numbers[c] for c in n.children)) for n in kept)
    )


def in_words(fitted: Fitted, tree: Tree, number: int) -> str:
    """A node by its rule, which later edits do not change as they do its number."""
    conditions = path_conditions(tree, fitted.features, tree.path_to(number))
    return f"the node where {rule(conditions, 8)}" if number else "the root"


def edited(fitted: Fitted, tree: Tree, note: str) -> Fitted:
    """What was measured of the old tree's predictions is void."""
    notes = [each for each in fitted.summary.notes if not each.startswith(OF_THE_SHAPE)]
    summary = replace(fitted.summary, notes=(*notes, note), choices=())
    reference = fitted.reference and replace(fitted.reference, prediction=None)
    return replace(fitted, body=tree, holdout=None, summary=summary, reference=reference)
