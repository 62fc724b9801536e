"""Which tree scores a row: the only one, or that of its group."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqltree.model.columns import Column
from sqltree.model.grouped import Grouped
from sqltree.model.tree import Tree
from sqltree.sqlkit.build import Expr, Part, case, pick, ref
from sqltree.sqlkit.predicates import group_condition, predicate

GROUP = "sqltree_group"  # the step that numbers a row's tree; 0 is the tree of all rows
Key = tuple[tuple[int, str | None], ...]


class Choice(NamedTuple):
    trees: Sequence[Tree]
    steps: dict[str, Expr]

    def of_rows_tree(self, write: Callable[[Tree], Expr]) -> Expr:
        """What `write` gives for the tree that scores the row."""
        return pick(ref(GROUP), [write(tree) for tree in self.trees])


def choice(body: Tree | Grouped, features: Sequence[Column]) -> Choice:
    if isinstance(body, Tree) or not body.groups:
        return Choice([body if isinstance(body, Tree) else body.fallback], {})
    numbers = {group.tree.within: number for number, group in enumerate(body.groups, 1)}
    return Choice(body.trees, {GROUP: _number(numbers, features)})


def _number(numbers: dict[Key, int], features: Sequence[Column]) -> Expr:
    """A CASE on the keys' first column, with one on the rest in each of its branches."""
    rests: dict[tuple[int, str | None], dict[Key, int]] = defaultdict(dict)
    for key, number in numbers.items():
        rests[key[0]][key[1:]] = number
    arms: list[tuple[Expr, Part]] = [
        (predicate(group_condition(features[f], value)), rest.get(()) or _number(rest, features))
        for (f, value), rest in rests.items()
    ]
    return case(arms, 0)
