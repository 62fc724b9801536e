"""A tree's nodes as plain records."""

import math
from collections.abc import Sequence
from typing import Any

from sqltree.export.words import phrase
from sqltree.model.columns import to_python
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree, majority
from sqltree.sqlkit.predicates import Clauses, condition, path_conditions


def prediction(fitted: Fitted, node: Node) -> Any:
    """A node's class, in the target's type, or its mean."""
    if not fitted.is_classifier:
        return node.value[0]
    return to_python(fitted.classes[majority(node.value)], fitted.target.kind)


def true_shares(fitted: Fitted, shares: Sequence[float]) -> Sequence[float]:
    """A node's shares of the reweighted table, as shares of the data before `class_weight`."""
    if not fitted.class_factors:
        return shares
    amounts = [share / factor for share, factor in zip(shares, fitted.class_factors, strict=True)]
    total = sum(amounts)
    return [amount / total for amount in amounts]


def true_weight(fitted: Fitted, node: Node) -> float:
    """A node's weight before `class_weight`."""
    return sum(fitted.class_amounts(node)) if fitted.class_factors else node.weight


def lift_baseline(fitted: Fitted, tree: Tree, index: int) -> float:
    """A class's overall rate, or the mean. NaN if a ratio to it would say nothing."""
    overall = true_shares(fitted, tree.nodes[0].rates)[index]
    comparable = fitted.is_classifier or all(node.rates[0] >= 0 for node in tree.nodes)
    return overall if comparable and overall > 0 else math.nan


def branch_label(fitted: Fitted, parent: Node, branch: int, most_values: int | None = None) -> str:
    assert parent.split
    test = condition(parent.split, branch, fitted.features[parent.split.feature])
    return phrase(test, most_values)


def node_records(fitted: Fitted) -> list[dict[str, Any]]:
    tree, records = fitted.tree("nodes"), []
    clauses = Clauses()
    estimated = bool(fitted.class_factors) or any(node.rates != node.value for node in tree.nodes)
    for number, path in tree.walk():
        node = tree.nodes[number]
        parent, branch = path[-1] if path else (None, 0)
        records.append(
            {
                "node": number,
                "parent": parent,
                "depth": len(path),
                "is_leaf": not node.children,
                "branch": None
                if parent is None
                else branch_label(fitted, tree.nodes[parent], branch),
                "split_on": fitted.features[node.split.feature].name if node.split else None,
                "predicate": clauses.joined(path_conditions(tree, fitted.features, path)),
                "rows": whole_if_so(node.rows),
                "weight": node.weight,
                "prediction": prediction(fitted, node),
                **_by_class(fitted, "p", true_shares(fitted, node.rates)),
                "gain": node.gain,
                "reason": node.reason,
                **(_beside_estimates(fitted, node) if estimated else {}),
            }
        )
    return records


def _by_class(fitted: Fitted, prefix: str, shares: Sequence[float]) -> dict[str, float]:
    return {f"{prefix}_{label}": p for label, p in zip(fitted.classes, shares, strict=False)}


def _beside_estimates(fitted: Fitted, node: Node) -> dict[str, float]:
    """The columns that tell what predict() gives from what training observed."""
    if fitted.is_classifier:
        return _by_class(fitted, "estimate", node.value)
    return {"mean": node.rates[0]}


def whole_if_so(rows: float) -> float:
    return int(rows) if rows.is_integer() else rows
