"""Carrying out chosen splits: from a node's grains to its rule and its children."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqltree.trees.criteria import search as scores
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.criteria.search import Chosen
from sqltree.trees.growth.routing import NO_CUT
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import Option, Rule, Sprout, Trial

MOST_EMPTY_BRANCHES = 50  # in C4.5; more absent values than this share one empty leaf


class _Grain(NamedTuple):
    number: int
    sort_key: float
    low: int
    high: int
    statistics: Sequence[float]


def add_up(parts: Iterable[Sequence[float]], width: int) -> list[float]:
    return [sum(column) for column in zip(*parts, strict=True)] or [0.0] * width


def carry_out(
    workspace: Workspace, criterion: Criterion, picks: Sequence[tuple[Sprout, Option]], purpose: str
) -> list[Trial]:
    """A trial for each pick. It has one child if its values cannot fill two branches."""
    shapes, engine = criterion.problem.features, workspace.scorer
    chosen = [
        Chosen(node.number, o.feature, o.code if shapes[o.feature].ordered else NO_CUT, o.ordering)
        for node, o in picks
    ]
    query = scores.chosen_grains(workspace.rows, workspace.counts, chosen, engine.constants)
    grains: list[list[_Grain]] = [[] for _ in picks]
    for row in sorted(engine.fetch(query, purpose)):
        grains[row[0]].append(_Grain(row[1], row[2], row[3], row[4], row[5:]))
    return [
        _trial(criterion, node, option, split.cut, found)
        for (node, option), split, found in zip(picks, chosen, grains, strict=True)
    ]


def _branches(
    criterion: Criterion, node: Sprout, option: Option, cut: int, grains: Sequence[_Grain]
) -> list[list[_Grain]]:
    """The grains of each branch."""
    if option.groups:
        by_label: dict[int, list[_Grain]] = {}
        for grain in grains:
            by_label.setdefault(option.groups[grain.number], []).append(grain)
        return list(by_label.values())
    if cut != NO_CUT:
        left = (1,) if option.ordering == scores.MISSING_LAST else (0, 1)
        return [[g for g in grains if (g.number in left) == side] for side in (True, False)]
    if option.place:
        ordered = sorted(grains, key=lambda grain: grain.sort_key)
        return [ordered[: option.place], ordered[option.place :]]
    groups = criterion.group_values(node, [grain.statistics[2:] for grain in grains])
    return [[grains[index] for index in group] for group in groups]


def _trial(
    criterion: Criterion, node: Sprout, option: Option, cut: int, grains: Sequence[_Grain]
) -> Trial:
    shape, shares = criterion.problem.features[option.feature], criterion.shares_missing
    branches = _branches(
        criterion, node, option, cut, [g for g in grains if g.number or not shares]
    )
    groups = [[grain.number for grain in branch] for branch in branches]
    if shares and not shape.ordered and criterion.search and not criterion.search.merges:
        absent = sorted(set(range(1, shape.top_code + 1)) - {grain.number for grain in grains})
        groups += [[code] for code in absent] if len(absent) <= MOST_EMPTY_BRANCHES else [absent]
    # Branches ascend, and one for missing values alone is last.
    groups.sort(key=lambda group: min(filter(None, group), default=math.inf))
    branch_of = {number: branch for branch, group in enumerate(groups) for number in group}
    known = [grain for grain in grains if grain.number and shape.ordered]
    gaps = tuple(
        (lower.high, upper.low)
        for lower, upper in pairwise(known)
        if branch_of[lower.number] != branch_of[upper.number]
    )
    rule = Rule(option.feature, cut, branch_of, default=0, gaps=gaps)
    children = [Sprout((), node.depth + 1, node.tree) for _ in groups]
    share_out(rule, children, {grain.number: grain.statistics for grain in grains}, shares)
    rule.default = max(range(len(children)), key=lambda branch: round(children[branch].weight, 6))
    if len(children) < option.branches:
        gain = criterion.impurity(node) - sum(map(criterion.impurity, children))
        option = option._replace(branches=len(children), gain=gain)
    return Trial(option, rule, children)


def share_out(
    rule: Rule, children: Sequence[Sprout], grains: dict[int, Sequence[float]], shares_missing: bool
) -> None:
    """Give each child the statistics of its grains, and C4.5's children their shares."""
    if not grains:
        for child in children:
            child.statistics = [0.0] * len(child.statistics)
        return
    parts: list[list[Sequence[float]]] = [[] for _ in children]
    for number, statistics in grains.items():
        branch = rule.branch_of.setdefault(number, rule.default)
        if number or not shares_missing:
            parts[branch].append(statistics)
    width = len(next(iter(grains.values())))
    for child, own in zip(children, parts, strict=True):
        child.statistics = own[0] if len(own) == 1 else add_up(own, width)
    if shares_missing:
        known = sum(child.weight for child in children)
        rule.shares = tuple(
            c.weight / known if known > 1e-6 else 1 / len(children) for c in children
        )
        for child, share in zip(children, rule.shares, strict=True) if 0 in grains else ():
            child.statistics = add_up([child.statistics, [share * x for x in grains[0]]], width)
