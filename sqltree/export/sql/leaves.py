"""The one leaf that a row belongs to, if there is one, and its rule."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace
from sqlglot import exp

from sqltree.export.sql.groups_sql import choice
from sqltree.export.sql.tree_sql import Outcome, lookup, shares_rows
from sqltree.export.words import rule
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.tree import Groups, Node, Tree
from sqltree.sqlkit.build import Expr, Part, all_of, case, own, text
from sqltree.sqlkit.predicates import Condition, path_conditions, predicate
from sqltree.sqlkit.values import is_known


def leaf_and_rule(fitted: Fitted, named: Fitted) -> dict[str, Expr]:
    """With `by`, a leaf's number is within its group's tree, and its rule names the group."""
    features, body = fitted.features, fitted.body
    if not isinstance(body, Grouped):
        # One group's tree, taken alone, scores the rows of any group.
        body = replace(fitted.tree("segments"), within=())
    trees = choice(body, features)
    return {
        "leaf": trees.of_rows_tree(lambda t: lookup_whole(t, features, range(len(t.nodes)), own)),
        "rule": trees.of_rows_tree(lambda t: leaf_rule(t, features, named.features)),
    }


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


def leaf_rule(tree: Tree, features: Sequence[Column], named: Sequence[Column]) -> Expr:
    """Words that are true of the row. They call the features as `named` does.

    A leaf's usual rule describes its training rows. A row that came there by a value that they
    did not have gets the rule for all that the leaf takes.
    """
    paths = dict(tree.walk())

    def words(leaf: int) -> Expr:
        usual, full = (path_conditions(tree, named, paths[leaf], unseen=u) for u in (False, True))
        tests = [
            _holds(test, wide)
            for test, narrow, wide in zip(
                path_conditions(tree, features, paths[leaf]), usual, full, strict=True
            )
            if narrow != wide
        ]
        if not tests:
            return text(rule(usual))
        return case([(all_of(tests), text(rule(usual)))], text(rule(full)))

    return lookup_whole(tree, features, range(len(tree.nodes)), words)


def _holds(usual: Condition, full: Condition) -> Expr:
    """Whether the usual condition holds of a row that passes the full one."""
    return is_known(usual.column) if usual.known == full.known else predicate(usual)
