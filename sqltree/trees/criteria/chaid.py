"""CHAID: merge each column's values by chi-square tests, and split on the most significant."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from sqltree.prepare.target import SLACK
from sqltree.sqlkit.build import Expr, ref, sql, total
from sqltree.sqlkit.relations import Constants
from sqltree.trees.criteria.base import Criterion, Problem, first_best
from sqltree.trees.criteria.chaid_merging import Merging, Tables, merge
from sqltree.trees.criteria.chi_square import (
    Floats,
    Ints,
    gini_fall,
    log_bonferroni,
    log_tail,
    pearson,
)
from sqltree.trees.criteria.formula import Formula, Step
from sqltree.trees.nodes import GrowingNode, SplitCandidate

HUGE_WEIGHT = 100_000
MOST_VALUES, MOST_VALUES_IF_HUGE = 64, 16  # whose every pair is compared


class ChiSquare(Criterion):
    def __init__(
        self,
        problem: Problem,
        *,
        alpha_merge: float = 0.05,
        alpha_split: float = 0.05,
        merge_share: float = 0,
    ) -> None:
        super().__init__(problem, prune=False)
        self.grouped = problem.categorical()
        self.alpha_split = alpha_split
        most = (
            MOST_VALUES_IF_HUGE
            if problem.totals.weight >= HUGE_WEIGHT and merge_share
            else MOST_VALUES
        )
        self.merging = Merging(alpha_merge, merge_share, problem.min_leaf - SLACK, most)
        self._ordered = np.array([feature.ordered for feature in problem.features], bool)

    @cached_property
    def formula(self) -> Formula:
        """Pearson's statistic, for values that are already merged."""
        classes = self.problem.target.sum_names
        expected = {f"expected_{n}": sql(f"weight * node_{n} / node_weight") for n in classes}
        terms = (
            sql(f"COALESCE(POWER({n} - expected_{n}, 2) / NULLIF(expected_{n}, 0), 0)")
            for n in classes
        )
        return Formula(
            branch=[Step("expected", "if the column told nothing of the class", expected)],
            sums=Step("chi_squares", "", {"chi_square": total(terms)}),
            objective="chi_square",
            gain="chi_square",
            scores=("chi_square",),
        )

    @property
    def score_names(self) -> tuple[str, ...]:
        return ("chi_square", "dof", "log10_p")

    def query(self, histograms: Expr, constants: Constants, own_constants: Expr | None) -> Expr:
        """Merging is a loop, which does not suit SQL, so the level's counts come back."""
        target = self.problem.target
        return sql(
            """SELECT node, feature, code, $classes FROM $histograms
            ORDER BY node, feature, code = 0, code""",
            classes=[ref(x) for x in (("target", "weight") if target.sparse else target.sum_names)],
            histograms=histograms,
        )

    def candidates(self, result: list[tuple[Any, ...]]) -> dict[int, list[SplitCandidate]]:
        cells = np.fromiter(chain.from_iterable(result), float).reshape(len(result), -1)
        if self.problem.target.sparse:
            cells = _with_class_columns(cells, self.problem.target.n_keys)
        nodes, features, codes = cells[:, :3].T.astype(np.int64)
        starts = np.flatnonzero(np.diff(nodes, prepend=-1) | np.diff(features, prepend=-1))
        ends = np.append(starts[1:], len(cells))
        ordered = self._ordered[features[starts]]
        amounts = np.ascontiguousarray(cells[:, 3:])
        tables = Tables(amounts, ends - starts, ordered, ordered & (codes[ends - 1] == 0))
        groups, scored = self._score(tables)

        by_node: dict[int, list[SplitCandidate]] = {}
        code_list, group_list = codes.tolist(), groups.tolist()
        places = np.column_stack([nodes[starts], features[starts], starts, ends]).tolist()
        for table, branches, gain, scores in scored:
            node, feature, start, end = places[table]
            branch_of = dict(zip(code_list[start:end], group_list[start:end], strict=True))
            candidate = SplitCandidate(
                feature, branches=branches, gain=gain, scores=scores, groups=branch_of
            )
            by_node.setdefault(node, []).append(candidate)
        return by_node

    def _score(
        self, tables: Tables
    ) -> tuple[Ints, list[tuple[int, int, float, tuple[float, ...]]]]:
        """Each value's group; and (table, branches, gain, scores) where two groups are left."""
        groups, stacks = merge(tables, self.merging)
        branches, dof = np.zeros((2, len(tables.sizes)), np.int64)
        gain, chi_square = np.zeros((2, len(tables.sizes)))
        for members, merged in stacks:
            branches[members] = merged.any(axis=2).sum(axis=1)
            chi_square[members], dof[members] = pearson(merged)
            # Chi-squares of different nodes do not add up, but falls in Gini impurity do.
            gain[members] = gini_fall(merged)
        split = np.flatnonzero(branches > 1)
        shapes = (tables.sizes, branches, tables.ordered, tables.floating)
        multiplier = list(map(log_bonferroni, *(field[split].tolist() for field in shapes)))
        log_p = np.minimum(log_tail(chi_square[split], dof[split]) + multiplier, 0)
        scores = np.column_stack([chi_square[split], dof[split], log_p / math.log(10)])
        columns = split.tolist(), branches[split].tolist(), gain[split].tolist()
        return groups, list(zip(*columns, map(tuple, scores.tolist()), strict=True))

    def rank(self, candidate: SplitCandidate) -> float:
        return -self.score(candidate, "log10_p")

    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        best = first_best(candidates, [self.rank(candidate) for candidate in candidates])
        if self.score(best, "log10_p") > math.log10(self.alpha_split):
            node.reason = f"no split is significant at alpha_split = {self.alpha_split:g}"
            return []
        node.reason = "the most significant split, with the lowest adjusted p"
        return [best]


def _with_class_columns(sparse: Floats, n_classes: int) -> Floats:
    """From sorted rows of (node, feature, code, class, weight) to a row for each cell."""
    begins = np.diff(sparse[:, :3], axis=0, prepend=-1).any(axis=1)
    weights = np.zeros((begins.sum(), n_classes))
    weights[np.cumsum(begins) - 1, sparse[:, 3].astype(int)] = sparse[:, 4]
    return np.hstack([sparse[begins, :3], weights])
