"""A tree's nodes as plain records."""

from typing import Any

from sqltree.export.words import phrase
from sqltree.model.columns import to_python
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, majority
from sqltree.sqlkit.predicates import Clauses, condition, path_conditions


def prediction(fitted: Fitted, node: Node) -> Any:
    """A node's class, in the target's type, or its mean."""
    if not fitted.is_classifier:
        return node.value[0]
    return to_python(fitted.classes[majority(node.value)], fitted.target.kind)


def branch_label(fitted: Fitted, parent: Node, branch: int, most_values: int | None = None) -> str:
    assert parent.split
    test = condition(parent.split, branch, fitted.features[parent.split.feature])
    return phrase(test, most_values)


def node_records(fitted: Fitted) -> list[dict[str, Any]]:
    tree, records = fitted.tree("nodes"), []
    clauses = Clauses()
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
                "rows": _whole_if_so(node.rows),
                "weight": node.weight,
                "prediction": prediction(fitted, node),
                **{f"p_{label}": p for label, p in zip(fitted.classes, node.value, strict=False)},
                "gain": node.gain,
                "reason": node.reason,
            }
        )
    return records


def _whole_if_so(rows: float) -> float:
    return int(rows) if rows.is_integer() else rows
