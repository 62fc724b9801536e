"""A tree while it grows: in codes, and open to change.

A split's test sorts a node's rows into *parts*. With a cut, part 1 is the codes up to it and part 2
the rest; without, each code is a part. Part 0 is always the missing values. A branch takes one or
more parts.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqltree.prepare.cuts import middle
from sqltree.prepare.target import Totals

NO_CUT = -1


class SplitCandidate(NamedTuple):
    """A feature's best split at a node: a row of the scoring query."""

    feature: int
    ordering: int = 0  # how the codes were sorted, for a two-way split
    code: int = NO_CUT  # the last code on the left, in that order
    place: int = 0  # the number of codes on the left
    n_cuts: int = 0  # the two-way splits that it was the best of
    branches: int = 2
    gain: float = 0.0  # the fall in impurity, times the weight
    scores: tuple[float, ...] = ()  # as named by Criterion.score_names
    groups: dict[int, int] | None = None  # each code's branch, if already grouped; by default 0


@dataclass(slots=True)
class Rule:
    """A split in terms of codes."""

    feature: int
    ordered: bool
    cut: int
    branch_of: dict[int, int]  # for the parts that the node's rows were in
    default: int = 0  # the branch for a missing value or a category that they lacked
    gaps: tuple[tuple[int, int], ...] = ()  # the nearest codes on either side of each cut
    shares: tuple[float, ...] = ()  # C4.5: how much of a row without the value takes each branch
    cuts: tuple[str, ...] = ()  # the value of each cut, once growth is over

    def branch(self, part: int) -> int:
        """Where the finished tree will send a part, whether or not the node had rows in it."""
        if part in self.branch_of or not (part and self.ordered):
            return self.branch_of.get(part, self.default)
        if self.cut != NO_CUT:
            return len(self.gaps) if part == 2 else 0
        return bisect_left([middle(gap) for gap in self.gaps], part)


class Contender(NamedTuple):
    candidate: SplitCandidate
    rule: Rule
    branches: int


@dataclass(slots=True, eq=False)
class GrowingNode:
    totals: Totals
    depth: int = 0
    tree: int = 0
    rule: Rule | None = None
    children: list[GrowingNode] = field(default_factory=list)
    candidates: Sequence[SplitCandidate] = ()
    chosen: SplitCandidate | None = None
    contenders: list[Contender] = field(default_factory=list)  # the winner and its nearest rivals
    lookahead: Sequence[tuple[int, tuple[float, ...]]] = ()  # (feature, scores)
    estimate: Sequence[float] = ()  # of its sums for each unit of weight, if not its rows' own
    prior: Totals | None = None  # at a root: imaginary rows with the whole table's rates
    unshrunk: float = 1.0  # the share of its split's gain that its children's estimates keep
    forced: bool = False  # the split is required, so pruning keeps it
    reason: str = ""  # why this split won, or why the node is a leaf

    @property
    def rows(self) -> float:
        return self.totals.rows

    @property
    def weight(self) -> float:
        return self.totals.weight

    @property
    def sums(self) -> Sequence[float]:
        return self.totals.sums

    @property
    def gain(self) -> float:
        return self.chosen.gain if self.chosen and self.children else 0.0

    def n_leaves(self) -> int:
        return sum(not node.children for node in self.descend())

    @property
    def runner_up(self) -> Contender | None:
        rule = self.rule
        losers = (c for c in self.contenders if rule and c.rule.feature != rule.feature)
        return next((loser for loser in losers if loser.branches > 1), None)

    def make_leaf(self, reason: str) -> None:
        self.rule, self.children, self.reason = None, [], reason

    def descend(self) -> Iterator[GrowingNode]:
        """This node and all below it, each before its children, without recursion."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def ascend(self) -> Iterator[GrowingNode]:
        """The same nodes, each after its children."""
        return reversed(list(self.descend()))


class Split(NamedTuple):
    """A candidate that has been worked out. It may yet lose to another, after looking ahead."""

    node: GrowingNode
    candidate: SplitCandidate
    rule: Rule
    children: list[GrowingNode]

    @classmethod
    def of(cls, node: GrowingNode) -> Split:
        assert node.chosen and node.rule
        return cls(node, node.chosen, node.rule, node.children)

    def adopt(self) -> None:
        self.node.chosen, self.node.rule = self.candidate, self.rule
        self.node.children = self.children
