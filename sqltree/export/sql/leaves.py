"""The one leaf that a row belongs to, if there is one."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace
from sqlglot import exp

from sqltree.export.sql.tree_sql import Outcome, lookup, shares_rows
from sqltree.model.columns import Column
from sqltree.model.tree import Groups, Node, Tree
from sqltree.sqlkit.build import Expr, Part


def lookup_whole(
    tree: Tree,
    features: Sequence[Column],
    outcomes: Sequence[Outcome],
    write: Callable[[Outcome], Part],
) -> Expr:
    """Like `lookup`, but NULL for a row that C4.5 shares among several leaves."""
    if not shares_rows(tree):
        return lookup(tree, features, outcomes, write)
    # Every split gets one more branch, which takes missing values to a leaf without an outcome.
    nowhere, nodes = len(tree.nodes), []
    for node in tree.nodes:
        if node.split:
            split = replace(node.split, shares=(), missing=len(node.children))
            if isinstance(split, Groups):
                split = replace(split, groups=(*split.groups, ()))
            node = replace(node, split=split, children=(*node.children, nowhere))
        nodes.append(node)
    return lookup(
        Tree((*nodes, Node(rows=0, weight=0, value=()))),
        features,
        [*outcomes, None],
        lambda outcome: exp.null() if outcome is None else write(outcome),
    )
