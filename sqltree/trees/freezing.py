"""From grown sprouts, in codes, to frozen trees, in the source's own values."""

from collections.abc import Sequence

from sqltree.model.tree import Candidate, Cuts, Groups, Node, Tree
from sqltree.prepare.cuts import place_cuts
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth.routing import NO_CUT
from sqltree.trees.nodes import Rule, Sprout

MOST_CANDIDATES = 100  # kept for each node, to explain its split


def write_cuts(data: Dataset, roots: Sequence[Sprout], *, on_a_value: bool = False) -> None:
    """Give every cut its value. Needed before other rows are routed, and before freezing."""
    rules = [node.rule for root in roots for node in root.descend() if node.rule and node.rule.gaps]
    gaps = sorted({(rule.feature, *gap) for rule in rules for gap in rule.gaps})
    placed = place_cuts(data.engine, data.encoding, gaps, on_a_value=on_a_value)
    for rule in rules:
        rule.cuts = tuple(placed[rule.feature, *gap][1] for gap in rule.gaps)
        if rule.cut != NO_CUT:
            rule.cut = placed[rule.feature, *rule.gaps[0]][0]


def freeze(data: Dataset, root: Sprout, explained_by: Criterion | None = None) -> Tree:
    """With a criterion, the tree keeps each node's candidates and reasons."""
    sprouts = list(root.descend())
    numbers = {sprout: number for number, sprout in enumerate(sprouts)}
    inherited: dict[Sprout, tuple[float, ...]] = {}
    nodes = []
    for sprout in sprouts:
        if sprout.weight <= 0:
            value = inherited[sprout]
        else:
            centre = data.encoding.centre
            value = tuple(centre + amount / sprout.weight for amount in sprout.amounts)
        inherited.update((child, value) for child in sprout.children if child.weight <= 0)
        best = sorted(sprout.options, key=explained_by.rank, reverse=True) if explained_by else []
        nodes.append(
            Node(
                rows=sprout.rows,
                weight=sprout.weight,
                value=value,
                split=_split(data, sprout, sprout.rule) if sprout.rule else None,
                children=tuple(numbers[child] for child in sprout.children),
                gain=sprout.gain,
                candidates=tuple(Candidate(o.feature, o.scores) for o in best[:MOST_CANDIDATES]),
                lookahead=tuple(Candidate(*scored) for scored in sprout.lookahead),
                reason=sprout.reason if explained_by else "",
            )
        )
    if not explained_by:
        return Tree(tuple(nodes))
    return Tree(tuple(nodes), explained_by.score_names, explained_by.lookahead_names)


def _split(data: Dataset, sprout: Sprout, rule: Rule) -> Cuts | Groups:
    missing = rule.branch_of.get(0, rule.default)
    categories = data.encoding.profile.categories.get(rule.feature)
    if categories is None:
        return Cuts(
            feature=rule.feature,
            cuts=rule.cuts,
            inclusive=not data.encoding.max_bins,
            missing=missing,
            missing_seen=0 in rule.branch_of,
            shares=rule.shares,
        )
    groups: list[list[str]] = [[] for _ in sprout.children]
    for code, branch in sorted(rule.branch_of.items()):
        if 0 < code <= len(categories.values):
            groups[branch].append(categories.values[code - 1])
    pooled_code = len(categories.values) + 1
    return Groups(
        feature=rule.feature,
        groups=tuple(map(tuple, groups)),
        other=rule.branch_of.get(pooled_code, rule.default),
        other_seen=pooled_code in rule.branch_of,
        missing=missing,
        missing_seen=0 in rule.branch_of,
        shares=rule.shares,
    )
