"""A tree as SQL expressions over the source's columns."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from sqltree.model.columns import Column
from sqltree.model.tree import Groups, Node, Tree
from sqltree.sqlkit.build import Expr, Part, any_of, case, product, total
from sqltree.sqlkit.predicates import condition, predicate
from sqltree.sqlkit.values import is_missing

Outcome = TypeVar("Outcome", bound=Hashable)

DEEPEST_BLEND = 12  # levels in one expression: engines and sqlglot limit nesting


def _test(node: Node, branch: int, features: Sequence[Column]) -> Expr:
    assert node.split
    return predicate(condition(node.split, branch, features[node.split.feature], unseen=True))


def lookup(
    tree: Tree,
    features: Sequence[Column],
    outcomes: Sequence[Outcome],
    write: Callable[[Outcome], Part],
) -> Expr:
    """A CASE that gives the outcome of each row's leaf. `outcomes` has one for each node.

    A subtree whose leaves agree is not tested. The largest child carries on its parent's list of
    WHENs, so the nesting grows only with the logarithm of the leaves, however deep the tree.
    """
    nodes = tree.nodes
    sizes, agreed = [1] * len(nodes), list(outcomes)
    for number in reversed(range(len(nodes))):
        if children := nodes[number].children:
            agreed[number] = agreed[children[0]]
            if any(sizes[child] > 1 or agreed[child] != agreed[number] for child in children):
                sizes[number] = sum(sizes[child] for child in children)

    def expression(number: int) -> Expr:
        arms: list[tuple[Expr, Part]] = []
        while sizes[number] > 1:
            node = nodes[number]
            children, split = node.children, node.split
            assert split
            # The ELSE takes what no test does, so among equals it goes to the catch-all branch.
            rest = split.other if isinstance(split, Groups) else split.missing
            largest = max(range(len(children)), key=lambda b: (sizes[children[b]], b == rest))
            last = rest if sizes[children[largest]] <= 4 else largest
            arms += [
                (_test(node, branch, features), expression(child))
                for branch, child in enumerate(children)
                if branch != last
                and (
                    sizes[child] + sizes[children[last]] > 2
                    or agreed[child] != agreed[children[last]]
                )
            ]
            number = children[last]
        return case(arms, write(agreed[number]))

    return expression(0)


def shares_rows(tree: Tree) -> bool:
    split = tree.nodes[0].split
    return bool(split and split.shares)


def lacks_a_value(tree: Tree, features: Sequence[Column]) -> Expr:
    used = sorted(tree.used_features())
    return any_of(is_missing(features[feature]) for feature in used)


def branch_share(node: Node, branch: int, features: Sequence[Column]) -> Expr:
    """How much of a row takes one of C4.5's branches."""
    assert node.split
    lacks = is_missing(features[node.split.feature])
    return case([(lacks, node.split.shares[branch]), (_test(node, branch, features), 1.0)], 0.0)


def blend(tree: Tree, features: Sequence[Column], values: Sequence[float]) -> Expr:
    """C4.5's value for a row: at a split whose column it lacks, the branches' values by share."""
    nodes, nonzero = tree.nodes, [value != 0 for value in values]
    for number in reversed(range(len(nodes))):
        if nodes[number].children:
            nonzero[number] = any(nonzero[child] for child in nodes[number].children)
    Path = tuple[tuple[Node, int], ...]
    deferred: list[tuple[int, Path]] = [(0, ())]

    def part(node: Node, branch: int) -> Expr:
        return branch_share(node, branch, features)

    def expression(number: int, path: Path, room: int) -> Part:
        node = nodes[number]
        if not node.children or not nonzero[number]:
            return values[number] * nonzero[number]
        if not room:
            deferred.append((number, path))
            return 0.0
        return total(
            product([part(node, branch), expression(child, (*path, (node, branch)), room - 1)])
            for branch, child in enumerate(node.children)
            if nonzero[child]
        )

    terms = []
    while deferred:
        number, path = deferred.pop()
        terms.append(
            product([*(part(*step) for step in path), expression(number, path, DEEPEST_BLEND)])
        )
    return total(terms)
