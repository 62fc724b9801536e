"""What a criterion is, and what it gets to see."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from sqltree.model.columns import Column
from sqltree.prepare.target import SLACK, Target, Totals
from sqltree.sqlkit.build import Expr, ref, sql
from sqltree.sqlkit.relations import Constants
from sqltree.trees.criteria.formula import Formula
from sqltree.trees.criteria.impurity import gini
from sqltree.trees.criteria.merging import merge_values
from sqltree.trees.criteria.search import (
    BY_COMMONEST_CLASS,
    BY_RATE,
    MISSING_FIRST,
    MISSING_LAST,
    Search,
    best_splits,
)
from sqltree.trees.nodes import GrowingNode, Split, SplitCandidate

LARGE_WEIGHT = 10_000
MOST_BRANCHES = 64  # in a tree sized on held-out rows, a column of more values splits in two
ALL_SUBSETS_UP_TO = 8  # values, on a small table of three or more classes
RATE_ORDERINGS = 8  # the commonest classes by whose rates other categories are sorted
RELATIVE_TIE = 1e-9  # scores this close are equal, whatever order their sums were added in


class FeatureShape(NamedTuple):
    ordered: bool
    top_code: int
    has_missing: bool

    @classmethod
    def of(cls, column: Column, top_code: int) -> FeatureShape:
        return cls(not column.categorical, top_code, column.missing > 0)


@dataclass(frozen=True)
class Problem:
    """The whole training table, in outline."""

    features: tuple[FeatureShape, ...]
    target: Target
    totals: Totals
    squared_error: float  # about the mean, in regression
    min_leaf: float
    large: bool  # whether a branch for every value would leave too few rows for later splits
    validated: bool = False  # whether rows that did not grow the tree will judge it
    directions: Mapping[int, int] = field(default_factory=dict)  # of the monotone features
    luck_factor: float = 1.0  # noise seems to gain more where a row may be drawn twice

    def cut_orderings(self) -> dict[int, list[int]]:
        """For each ordered feature, the sides that its missing values may take."""
        return {
            index: [MISSING_FIRST, MISSING_LAST] if feature.has_missing else [MISSING_FIRST]
            for index, feature in enumerate(self.features)
            if feature.ordered
        }

    def categorical(self) -> list[int]:
        return [index for index, feature in enumerate(self.features) if not feature.ordered]

    @property
    def branch_charge(self) -> float:
        """½·ln(rows): what a branch must earn, in nats or in rows' worth of a node's impurity."""
        return math.log(max(self.totals.weight, 1)) / 2

    @property
    def variance(self) -> float:
        """A row's squared error under a constant prediction. For classes, the Gini impurity."""
        if self.target.task == "classification":
            return gini(self.totals.sums)
        return self.squared_error / self.totals.weight

    def with_more_values(self, than: int) -> list[int]:
        return [index for index in self.categorical() if self.features[index].top_code > than]

    def subset_orderings(self, index: int) -> list[int]:
        """How to sort a column's categories, so that one cut of the list is a good two-way split.

        Sorting by one rate finds the best subset for two classes, and in regression.
        """
        totals, feature = self.totals.sums, self.features[index]
        if len(totals) <= 2:
            return [BY_RATE + len(totals) - 1]
        n_values = feature.top_code + feature.has_missing
        if n_values <= (4 if self.large else ALL_SUBSETS_UP_TO):
            shift = int(not feature.has_missing)
            return [-(mask << shift) for mask in range(1, 1 << max(n_values - 1, 1))]
        # Rounded, since balanced classes differ only in the last bits of their sums.
        shares = [round(total / self.totals.weight, 9) for total in totals]
        commonest = sorted(range(len(totals)), key=lambda k: -shares[k])
        if len(totals) > RATE_ORDERINGS:
            commonest = commonest[:2] if self.large else commonest[:RATE_ORDERINGS]
        return [BY_COMMONEST_CLASS, *(BY_RATE + k for k in commonest)]


class Criterion(ABC):
    """Scores the splits of a level in SQL, and chooses among each node's best."""

    shares_missing: ClassVar[bool] = False  # whether a row without the value takes every branch
    lookahead_names: ClassVar[tuple[str, ...]] = ()
    no_candidates = "no column can divide its rows into branches that are large enough"
    may_be_exact = False  # whether an estimate may go unshrunk, even if it is 0
    keeps_empty_branches = False  # for the values that a node has no rows of

    def __init__(self, problem: Problem, *, prune: bool) -> None:
        self.problem = problem
        self.prunes = prune
        # The categorical columns whose values are grouped before they are scored.
        self.grouped = problem.with_more_values(MOST_BRANCHES) if problem.validated else []
        # Where groups' trees grow together: each group's own, of which this is the first.
        self.of_groups: Sequence[Criterion] = [self]

    def of(self, node: GrowingNode) -> Criterion:
        """The criterion with the totals of this node's group."""
        return self.of_groups[node.tree % len(self.of_groups)]

    @property
    def differs_by_group(self) -> bool:
        """Whether the query needs each node's constants beside its cells."""
        return len(self.of_groups) > 1 and bool(self.formula.constants)

    @cached_property
    @abstractmethod
    def formula(self) -> Formula:
        """How a split is scored."""

    @property
    def many_way(self) -> list[int]:
        """The columns that are scored with a branch for each value."""
        return [index for index in self.problem.categorical() if index not in self.grouped]

    @property
    def search(self) -> Search:
        """The splits to try: by default a cut for a number, and a branch for each category."""
        problem = self.problem
        subsets = {index: problem.subset_orderings(index) for index in self.grouped}
        return Search(orderings=problem.cut_orderings() | subsets, many_way=self.many_way)

    @property
    def highest_price(self) -> float:
        """A gain that noise cannot reach, so that a split of more needs no held-out evidence.

        A class of a few rows may have none held out. An outlier's gain has no such bound.
        """
        has_classes = self.problem.target.task == "classification"
        return 6 * self.problem.branch_charge if has_classes else math.inf

    @property
    def score_names(self) -> tuple[str, ...]:
        return self.formula.scores

    def query(self, histograms: Expr, constants: Constants, own_constants: Expr | None) -> Expr:
        """`own_constants` is a table with each node's values of the formula's constants."""
        problem, formula = self.problem, self.formula
        if own_constants:
            each = {label: sql("MIN($x)", x=ref(label)) for label in formula.constants}
            formula = replace(formula, constants=each)
        return best_splits(
            problem.target, histograms, self.search, formula, problem.min_leaf, constants,
            own_constants,
        )  # fmt: skip

    def candidates(self, result: list[tuple[Any, ...]]) -> dict[int, list[SplitCandidate]]:
        """Each node's candidates, in column order, from the query's rows."""
        by_node: dict[int, list[SplitCandidate]] = {}
        end = 1 + SplitCandidate._fields.index("scores")
        n_scores = len(self.score_names)  # the gain may be the first of them
        for row in sorted(result):
            candidate = SplitCandidate._make((*row[1:end], row[-n_scores:], None))
            by_node.setdefault(row[0], []).append(candidate)
        return by_node

    def score(self, candidate: SplitCandidate, name: str) -> float:
        return candidate.scores[self.score_names.index(name)]

    def rank(self, candidate: SplitCandidate) -> float:
        """Higher is better: the order in which a node's candidates are shown."""
        return candidate.scores[0]

    @abstractmethod
    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        """None for a leaf, one to split, or several to look ahead on, the favourite first.

        Says why in node.reason.
        """

    def group_values(
        self, node: GrowingNode, weights: Sequence[Sequence[float]]
    ) -> list[list[int]]:
        """The values in each branch of a many-way split, given each value's class weights."""
        return merge_values(weights, self.problem.min_leaf - SLACK, price=0)

    def impurity(self, node: GrowingNode) -> float:
        """Times the weight, in the units of the gain: by default, Gini's."""
        return node.weight * gini(node.sums)

    def look_ahead(self, node: GrowingNode, splits: Sequence[Split]) -> Split:
        """Choose among splits whose children now have candidates of their own."""
        return splits[0]

    def price(self, node: GrowingNode, split: SplitCandidate) -> float:
        """What a split must gain for pruning to keep it on its own merits."""
        return 0.0

    def hopeless(self, node: GrowingNode) -> bool:
        """Whether pruning would remove any subtree here, so that none need be grown."""
        return False

    def removed(self, node: GrowingNode) -> float:
        """What a node's split earns, in the units of `price`."""
        return node.gain


def first_best(
    candidates: Sequence[SplitCandidate], values: Sequence[float], rounding: float = 0.0
) -> SplitCandidate:
    """The candidate of highest value. The earlier column wins a tie."""
    best = max(values)
    floor = best - RELATIVE_TIE * abs(best) - rounding
    return next(each for each, value in zip(candidates, values, strict=True) if value >= floor)


def class_rounding(node: GrowingNode) -> float:
    """How far rounding can move a fall in the impurity of classes."""
    return 1e-13 * node.weight
