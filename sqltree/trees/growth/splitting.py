"""Working out chosen splits: from a node's parts to its rule and its children."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from sqltree.prepare.cuts import middle
from sqltree.prepare.target import SLACK, Totals, add_up
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.criteria.search import MISSING_LAST
from sqltree.trees.growth.histograms import Histograms, Part, Question
from sqltree.trees.nodes import NO_CUT, GrowingNode, Rule, Split, SplitCandidate

MOST_EMPTY_BRANCHES = 50  # in C4.5; more absent values than this share one empty leaf


def work_out(
    histograms: Histograms,
    criterion: Criterion,
    chosen: Sequence[tuple[GrowingNode, SplitCandidate]],
) -> list[Split]:
    """A split for each candidate. It has one child if its values cannot fill two branches."""
    features = criterion.problem.features
    questions = [
        Question(node, c.feature, c.code if features[c.feature].ordered else NO_CUT, c.ordering)
        for node, c in chosen
    ]
    return [
        _split(criterion.of(question.node), candidate, question, parts)
        for (_, candidate), question, parts in zip(
            chosen, questions, histograms.parts(questions), strict=True
        )
    ]


def _branches(
    criterion: Criterion, candidate: SplitCandidate, question: Question, parts: Sequence[Part]
) -> list[list[int]]:
    """The parts of each branch."""
    if candidate.groups:
        by_label: dict[int, list[int]] = {}
        for part in parts:
            by_label.setdefault(candidate.groups.get(part.number, 0), []).append(part.number)
        return list(by_label.values())
    if question.cut != NO_CUT:
        left = (1,) if candidate.ordering == MISSING_LAST else (0, 1)
        return [[p.number for p in parts if (p.number in left) == side] for side in (True, False)]
    if candidate.place:
        ordered = [part.number for part in sorted(parts, key=lambda part: part.sort_key)]
        return [ordered[: candidate.place], ordered[candidate.place :]]
    groups = criterion.group_values(question.node, [part.totals.sums for part in parts])
    branches = [[parts[index].number for index in group] for group in groups]
    if criterion.keeps_empty_branches:
        codes = range(1, criterion.problem.features[candidate.feature].top_code + 1)
        absent = sorted(set(codes) - {part.number for part in parts})
        branches += [[code] for code in absent] if len(absent) <= MOST_EMPTY_BRANCHES else [absent]
    return branches


def _split(
    criterion: Criterion, candidate: SplitCandidate, question: Question, parts: Sequence[Part]
) -> Split:
    node, problem = question.node, criterion.problem
    ordered, shares = problem.features[candidate.feature].ordered, criterion.shares_missing
    known = [part for part in parts if part.number]
    branches = _branches(criterion, candidate, question, known if shares else parts)
    # Branches ascend, and one for missing values alone is last.
    branches.sort(key=lambda numbers: min(filter(None, numbers), default=math.inf))
    branch_of = {number: branch for branch, numbers in enumerate(branches) for number in numbers}
    gaps = tuple(
        (lower.high, upper.low)
        for lower, upper in pairwise(known if ordered else ())
        if branch_of[lower.number] != branch_of[upper.number]
    )
    cut = middle(gaps[0]) if gaps and question.cut != NO_CUT else question.cut
    rule = Rule(candidate.feature, ordered, cut, branch_of, gaps=gaps)
    found = {part.number: part.totals for part in parts}
    totals = branch_totals(rule, len(branches), found, problem.target.nothing(), shares)
    children = [GrowingNode(own, node.depth + 1, node.tree) for own in totals]
    rule.default = max(range(len(children)), key=lambda branch: round(children[branch].weight, 6))
    split = Split(node, candidate, rule, children)
    return with_gain(split, criterion) if len(children) < candidate.branches else split


def with_gain(split: Split, criterion: Criterion) -> Split:
    """For a split whose branches are not those that were scored."""
    gain = criterion.impurity(split.node) - sum(map(criterion.impurity, split.children))
    return split._replace(
        candidate=split.candidate._replace(branches=len(split.children), gain=gain)
    )


def branch_totals(
    rule: Rule, n_branches: int, parts: Mapping[int, Totals], nothing: Totals, shares_missing: bool
) -> list[Totals]:
    """Add up each branch's parts. The rule learns where new parts go, and C4.5's its shares."""
    taken: list[list[Totals]] = [[] for _ in range(n_branches)]
    for number, totals in parts.items():
        if number not in rule.branch_of:
            rule.branch_of[number] = rule.branch(number)
        if number or not shares_missing:
            taken[rule.branch_of[number]].append(totals)
    branches = [own[0] if len(own) == 1 else add_up(own or [nothing]) for own in taken]
    if not (shares_missing and parts):
        return branches
    known = sum(branch.weight for branch in branches)
    rule.shares = tuple(b.weight / known if known > SLACK else 1 / n_branches for b in branches)
    missing = parts.get(0, nothing)
    return [add_up([b, missing.scaled(s)]) for b, s in zip(branches, rule.shares, strict=True)]
