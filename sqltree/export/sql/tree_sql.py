"""A tree as SQL expressions over the source's columns."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

from sqltree.model.columns import Column
from sqltree.model.tree import Cuts, Groups, Node, Tree
from sqltree.sqlkit.build import Expr, Part, all_of, any_of, case, product, total
from sqltree.sqlkit.predicates import condition, predicate
from sqltree.sqlkit.values import is_missing

Outcome = TypeVar("Outcome", bound=Hashable)
Test = TypeVar("Test")
Result = TypeVar("Result")

# Levels in one expression: engines and sqlglot limit nesting, and SQLite's parser most of all.
DEEPEST_BLEND = 12
DEEPEST_SQLITE_BLEND = 4


def branch_test(split: Cuts | Groups, branch: int, features: Sequence[Column]) -> Expr:
    return predicate(condition(split, branch, features[split.feature], unseen=True))


def lookup(
    tree: Tree,
    features: Sequence[Column],
    outcomes: Sequence[Outcome],
    write: Callable[[Outcome], Part],
) -> Expr:
    """A CASE that gives the outcome of each row's leaf. `outcomes` has one for each node."""
    return as_cases(
        tree,
        outcomes,
        lambda split, branch: branch_test(split, branch, features),
        lambda arms, outcome: case(arms, write(outcome)),
    )


def as_cases(
    tree: Tree,
    outcomes: Sequence[Outcome],
    test: Callable[[Cuts | Groups, int], Test],
    choose: Callable[[list[tuple[Test, Result]], Outcome], Result],
) -> Result:
    """Nested choices. `choose` gets each one's WHENs, if any, and the outcome of its ELSE.

    A subtree whose leaves agree is not tested. The largest child carries on its parent's list of
    WHENs, so the nesting grows only with the logarithm of the leaves, however deep the tree.
    """
    nodes = tree.nodes
    sizes, agreed = _agreement(tree, outcomes)

    def choice(number: int) -> Result:
        arms: list[tuple[Test, Result]] = []
        while sizes[number] > 1:
            children, split = nodes[number].children, nodes[number].split
            assert split
            # The ELSE takes what no test does, so among equals it goes to the catch-all branch.
            rest = split.other if isinstance(split, Groups) else split.missing
            largest = max(range(len(children)), key=lambda b: (sizes[children[b]], b == rest))
            last = rest if sizes[children[largest]] <= 4 else largest
            arms += [
                (test(split, branch), choice(child))
                for branch, child in enumerate(children)
                if branch != last
                and (
                    sizes[child] + sizes[children[last]] > 2
                    or agreed[child] != agreed[children[last]]
                )
            ]
            number = children[last]
        return choose(arms, agreed[number])

    return choice(0)


def _agreement(tree: Tree, outcomes: Sequence[Outcome]) -> tuple[list[int], list[Outcome]]:
    """Each subtree's leaves, counting those that agree as one, and its outcome if all agree."""
    sizes, agreed = [1] * len(tree.nodes), list(outcomes)
    for number in reversed(range(len(tree.nodes))):
        if children := tree.nodes[number].children:
            agreed[number] = agreed[children[0]]
            if any(sizes[child] > 1 or agreed[child] != agreed[number] for child in children):
                sizes[number] = sum(sizes[child] for child in children)
    return sizes, agreed


def shares_rows(tree: Tree) -> bool:
    split = tree.nodes[0].split
    return bool(split and split.shares)


def lacks_a_value(trees: Sequence[Tree], features: Sequence[Column]) -> Expr:
    used = sorted({feature for tree in trees for feature in tree.used_features()})
    return any_of(is_missing(features[feature]) for feature in used)


def branch_share(node: Node, branch: int, features: Sequence[Column]) -> Expr:
    """How much of a row takes one of C4.5's branches."""
    assert node.split
    lacks = is_missing(features[node.split.feature])
    passes = branch_test(node.split, branch, features)
    return case([(lacks, node.split.shares[branch]), (passes, 1.0)], 0.0)


def blend(
    tree: Tree, features: Sequence[Column], values: Sequence[float], dialect: str | None
) -> Expr:
    """C4.5's value for a row: at a split whose column it lacks, the branches' values by share.

    A row computes only the subtrees that some part of it reaches.
    """
    sizes, agreed = _agreement(tree, values)
    Path = tuple[tuple[Cuts | Groups, int], ...]
    deferred: list[tuple[int, Path]] = [(0, ())]

    def reached(path: Path, value: Part) -> Expr:
        """The value times the part of the row that takes these branches."""
        tests = (condition(split, b, features[split.feature], unseen=True) for split, b in path)
        parts = [case([(is_missing(features[s.feature]), s.shares[b])], 1.0) for s, b in path]
        passes = all_of(predicate(replace(test, missing=True)) for test in tests)
        return case([(passes, product([*parts, value]))], 0.0)

    def expression(number: int, path: Path, room: int) -> Part:
        split, children = tree.nodes[number].split, tree.nodes[number].children
        if not split or sizes[number] == 1:
            return float(agreed[number])
        ends = {b: float(agreed[c]) for b, c in enumerate(children) if sizes[c] == 1}
        terms = [_blend_of_leaves(split, ends, features)] if any(ends.values()) else []
        for branch, child in enumerate(children):
            step = (split, branch)
            if branch in ends:
                continue
            if room > 1:
                terms.append(reached((step,), expression(child, (*path, step), room - 1)))
            else:
                deferred.append((child, (*path, step)))
        return total(terms or [0.0])

    sums = []
    while deferred:
        number, path = deferred.pop()
        room = DEEPEST_SQLITE_BLEND if dialect == "sqlite" else DEEPEST_BLEND
        value = expression(number, path, room)
        sums.append(reached(path, value) if path else value)
    return total(sums)


def _blend_of_leaves(
    split: Cuts | Groups, values: dict[int, float], features: Sequence[Column]
) -> Expr:
    """What the branches that end in these values add to a split's blend."""
    shared = sum(split.shares[branch] * value for branch, value in values.items())
    otherwise = values[max(values)] if len(values) == len(split.shares) else 0.0
    arms = [(branch_test(split, b, features), v) for b, v in values.items() if v != otherwise]
    return case([(is_missing(features[split.feature]), shared), *arms], otherwise)
