"""A tree while it grows: in codes, and open to change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Option(NamedTuple):
    """A feature's best split at a node: a row of scores.best_splits."""

    feature: int
    ordering: int
    code: int
    place: int
    branches: int
    gain: float  # the fall in impurity, times the weight
    scores: tuple[float, ...]
    groups: dict[int, int] | None = None  # each code's branch, if the criterion grouped them


@dataclass(slots=True)
class Rule:
    """A split in terms of codes. See queries.route for grains."""

    feature: int
    cut: int
    branch_of: dict[int, int]  # for the grains that the node's rows were in
    default: int  # the branch for any other grain
    gaps: tuple[tuple[int, int], ...] = ()  # the nearest codes on either side of each cut
    shares: tuple[float, ...] = ()
    cuts: tuple[str, ...] = ()  # the value of each cut, once growth is over


@dataclass(slots=True, eq=False)
class Sprout:
    """A node of a tree that is still growing."""

    statistics: Sequence[float]  # as in Rows.statistics
    depth: int = 0
    tree: int = 0
    number: int = 0  # its `node` in the working tables
    rule: Rule | None = None
    children: list[Sprout] = field(default_factory=list)
    options: Sequence[Option] = ()
    chosen: Option | None = None
    lookahead: Sequence[tuple[int, tuple[float, ...]]] = ()  # (feature, scores)
    forced: bool = False  # the user asked for this split, so pruning keeps it
    reason: str = ""

    @property
    def rows(self) -> float:
        return self.statistics[0]

    @property
    def weight(self) -> float:
        return self.statistics[1]

    @property
    def amounts(self) -> Sequence[float]:
        return self.statistics[2:]

    @property
    def gain(self) -> float:
        return self.chosen.gain if self.chosen and self.children else 0.0

    def make_leaf(self, reason: str) -> None:
        self.rule, self.children, self.reason = None, [], reason

    def descend(self) -> Iterator[Sprout]:
        """This node and all below it, each before its children, without recursion."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def ascend(self) -> Iterator[Sprout]:
        """The same nodes, each after its children."""
        return reversed(list(self.descend()))


class Trial(NamedTuple):
    """A split that has been carried out, but may yet lose to another after looking ahead."""

    option: Option
    rule: Rule
    children: list[Sprout]
