"""What a criterion is, and what it gets to see."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr
from sqltree.sqlkit.relations import Constants
from sqltree.trees.criteria import search as scores
from sqltree.trees.criteria.merging import merge_values
from sqltree.trees.criteria.search import SLACK, Search
from sqltree.trees.nodes import Option, Sprout, Trial

HUGE_WEIGHT = 100_000
RELATIVE_TIE = 1e-9  # scores this close are equal, whatever order their sums were added in


class FeatureShape(NamedTuple):
    ordered: bool
    top_code: int
    has_missing: bool


@dataclass(frozen=True)
class Problem:
    """The whole training table, in outline."""

    features: tuple[FeatureShape, ...]
    class_totals: tuple[float, ...]  # empty for regression
    weight: float
    squared_error: float  # about the mean, in regression
    large: bool  # whether the rules for large tables apply
    min_leaf: float

    def cut_orderings(self) -> dict[int, list[int]]:
        """For each ordered feature, the sides that its missing values may take."""
        return {
            index: [scores.MISSING_FIRST, scores.MISSING_LAST][: 1 + feature.has_missing]
            for index, feature in enumerate(self.features)
            if feature.ordered
        }

    @property
    def branch_charge(self) -> float:
        """½·ln(rows): what a branch must earn, in nats or in rows' worth of a node's impurity."""
        return math.log(max(self.weight, 1)) / 2

    @property
    def huge(self) -> bool:
        """Whether a pass over the rows costs enough to give up the long shots."""
        return self.weight >= HUGE_WEIGHT

    def categorical(self) -> list[int]:
        return [index for index, feature in enumerate(self.features) if not feature.ordered]


class Criterion(ABC):
    """Scores the splits of a level in SQL, and chooses among each node's best."""

    shares_missing: ClassVar[bool] = False  # whether a row without the value takes every branch
    lookahead_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, problem: Problem, *, prune: bool) -> None:
        self.problem = problem
        self.prunes = prune

    @cached_property
    def search(self) -> Search | None:
        """The splits to try. A criterion without a search overrides `query` and `options`."""
        return None

    @property
    def score_names(self) -> tuple[str, ...]:
        return tuple(self.search.scores) if self.search else ()

    def query(self, rows: Rows, counts: Expr, constants: Constants) -> Expr:
        assert self.search
        return scores.best_splits(rows, counts, self.search, constants)

    def options(self, result: list[tuple[Any, ...]]) -> dict[int, list[Option]]:
        """Each node's options, in column order, from the query's rows."""
        by_node: dict[int, list[Option]] = {}
        for row in sorted(result):
            by_node.setdefault(row[0], []).append(Option._make((*row[1:7], row[7:], None)))
        return by_node

    def rank(self, option: Option) -> float:
        """Higher is better: the order in which a node's options are shown."""
        return option.scores[0]

    @abstractmethod
    def choose(self, node: Sprout, options: Sequence[Option]) -> Sequence[Option]:
        """None for a leaf, one to split, or several to look ahead on, the favourite first.

        Says why in node.reason.
        """

    def group_values(self, node: Sprout, amounts: Sequence[Sequence[float]]) -> list[list[int]]:
        """The values in each branch of a many-way split, given each value's class weights."""
        return merge_values(amounts, self.problem.min_leaf - SLACK, price=0)

    def impurity(self, node: Sprout) -> float:
        """Times the weight, in the units of Option.gain. Needed where values share a branch."""
        raise NotImplementedError

    def look_ahead(self, node: Sprout, trials: Sequence[Trial]) -> Trial:
        """Choose among splits whose children now have options of their own."""
        return trials[0]

    def price(self, node: Sprout, split: Option) -> float:
        """What a split must gain for pruning to keep it on its own merits."""
        return 0.0

    def hopeless(self, node: Sprout) -> bool:
        """Whether pruning would remove any subtree here, so that none need be grown."""
        return False

    def removed(self, node: Sprout) -> float:
        """What a node's split earns, in the units of `price`."""
        return node.gain

    def prune(self, root: Sprout) -> None:
        """Keep a subtree only if its splits together earn more than their prices."""
        worth: dict[Sprout, float] = {}
        for node in root.ascend() if self.prunes else ():
            if node.children and node.chosen:
                price = self.price(node, node.chosen)
                net = self.removed(node) - price + sum(worth.pop(c, 0.0) for c in node.children)
                if net > RELATIVE_TIE * price or node.forced:
                    worth[node] = net
                else:
                    node.make_leaf(
                        "pruned: its splits did not gain enough to pay for their branches"
                    )


def first_best(options: Sequence[Option], values: Sequence[float]) -> Option:
    """The option of highest value. The earlier column wins a tie."""
    best = max(values)
    floor = best - RELATIVE_TIE * abs(best)
    return next(option for option, value in zip(options, values, strict=True) if value >= floor)
