"""Splits that are settled before the tree grows, whatever they score."""

from collections.abc import Mapping
from typing import NamedTuple

from sqltree.prepare.target import SLACK
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.growth.histograms import Histograms
from sqltree.trees.growth.splitting import with_gain, work_out
from sqltree.trees.nodes import GrowingNode, Split, SplitCandidate


class FirstSplit(NamedTuple):
    feature: int
    reason: str = "named in first_splits"
    for_class: int | None = None  # only at nodes that have rows of this class
    listed: frozenset[int] = frozenset()  # codes to set apart, in place of the column's best split


def split_off_listed(
    wanted: Mapping[GrowingNode, FirstSplit], histograms: Histograms, criterion: Criterion
) -> list[Split]:
    """Split those of the nodes where the listed values and the rest can each fill a branch."""
    offers = [
        (node, SplitCandidate(first.feature, groups=dict.fromkeys(first.listed, 1)))
        for node, first in wanted.items()
    ]
    least = criterion.problem.min_leaf - SLACK
    splits = [
        with_gain(split, criterion)
        for split in work_out(histograms, criterion, offers)
        if len(split.children) == 2 and min(child.weight for child in split.children) >= least
    ]
    for split in splits:
        node = split.node
        split.adopt()
        node.forced, node.reason = True, wanted[node].reason
        # The column's score was that of another split.
        node.candidates = [each for each in node.candidates if each.feature != split.rule.feature]
    return splits
