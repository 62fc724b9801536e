"""From grown nodes, in codes, to frozen trees, in the source's own values."""

from collections.abc import Sequence

from msgspec.structs import replace

from sqltree.model.tree import Candidate, ComplexityStep, Cuts, Groups, Node, RunnerUp, Tree
from sqltree.prepare.cuts import place_cuts
from sqltree.prepare.encoding import Encoding
from sqltree.prepare.target import Totals
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.dataset import Dataset
from sqltree.trees.nodes import NO_CUT, GrowingNode, Rule

MOST_CANDIDATES = 100  # kept for each node, to explain its split


def write_cuts(data: Dataset, roots: Sequence[GrowingNode], *, on_a_value: bool = False) -> None:
    """Give every cut its value. Needed before other rows are routed, and before freezing."""
    nodes = [node for root in roots for node in root.descend()]
    rules = [node.rule for node in nodes if node.rule]
    rules += [rival.rule for node in nodes if (rival := node.runner_up)]
    rules = [rule for rule in rules if rule.gaps and not rule.cuts]
    gaps = sorted({(rule.feature, *gap) for rule in rules for gap in rule.gaps})
    placed = place_cuts(data.engine, data.encoding, gaps, on_a_value=on_a_value)
    for rule in rules:
        rule.cuts = tuple(placed[rule.feature, *gap][1] for gap in rule.gaps)
        if rule.cut != NO_CUT:
            rule.cut = placed[rule.feature, *rule.gaps[0]][0]


def freeze(
    data: Dataset,
    root: GrowingNode,
    explained_by: Criterion | None = None,
    complexity: Sequence[ComplexityStep] = (),
) -> Tree:
    """With a criterion, the tree keeps each node's candidates and reasons."""
    numbers = {node: number for number, node in enumerate(root.descend())}
    inherited: dict[GrowingNode, tuple[float, ...]] = {}
    nodes = []
    for node in numbers:
        own, estimate = node.totals, Totals(1, 1, node.estimate)
        if data.reweights_afterwards:
            own, estimate = (each.reweighted(data.class_factors) for each in (own, estimate))
        observed = data.target.value(own) if node.weight > 0 else inherited[node]
        value = data.target.value(estimate) if node.estimate else observed
        inherited.update((child, value) for child in node.children if child.weight <= 0)
        frozen = Node(
            rows=node.rows,
            weight=own.weight,
            value=value,
            observed=observed if node.estimate else (),
            split=frozen_split(data.encoding, node.rule, len(node.children)) if node.rule else None,
            children=tuple(numbers[child] for child in node.children),
            gain=node.gain,
        )
        nodes.append(_explained(data, node, frozen, explained_by) if explained_by else frozen)
    if not explained_by:
        return Tree(tuple(nodes))
    return Tree(
        tuple(nodes),
        explained_by.score_names,
        explained_by.lookahead_names,
        tuple(complexity),
        top_codes=data.rows.layout.top_codes,
        squared_error=data.squared_error,
        validated=data.trials is not None,
        exposure_scale=data.exposure_scale or 1,
        large=data.large,
        within=data.within,
    )


def _explained(data: Dataset, node: GrowingNode, frozen: Node, criterion: Criterion) -> Node:
    best = sorted(node.candidates, key=criterion.rank, reverse=True)[:MOST_CANDIDATES]
    rival = node.runner_up
    return replace(
        frozen,
        candidates=tuple(Candidate(each.feature, each.scores) for each in best),
        lookahead=tuple(Candidate(*scored) for scored in node.lookahead),
        reason=node.reason,
        forced=node.forced and bool(node.children),
        n_cuts=node.chosen.n_cuts if node.chosen and node.children else 0,
        runner_up=rival
        and RunnerUp(
            frozen_split(data.encoding, rival.rule, rival.branches),
            rival.branches,
            rival.candidate.n_cuts,
        ),
    )


def frozen_split(encoding: Encoding, rule: Rule, n_branches: int) -> Cuts | Groups:
    missing = rule.branch_of.get(0, rule.default)
    categories = encoding.profile.categories.get(rule.feature)
    if categories is None:
        return Cuts(
            feature=rule.feature,
            cuts=rule.cuts,
            inclusive=not encoding.max_bins,
            missing=missing,
            missing_seen=0 in rule.branch_of,
            shares=rule.shares,
        )
    groups: list[list[str]] = [[] for _ in range(n_branches)]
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
