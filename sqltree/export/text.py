"""A model as text."""

from sqltree.export.nodes import branch_label
from sqltree.export.words import outcome, size
from sqltree.model.fitted import Fitted


def to_text(fitted: Fitted) -> str:
    tree, lines = fitted.tree("text"), []
    for number, path in tree.walk():
        node = tree.nodes[number]
        label = (
            branch_label(fitted, tree.nodes[path[-1][0]], path[-1][1], 8) if path else "all rows"
        )
        lines.append(f"{'|  ' * len(path)}{label}: {outcome(fitted, node)} ({size(node)})")
    return "\n".join(lines)


def summary_text(fitted: Fitted) -> str:
    return str(fitted.summary)
