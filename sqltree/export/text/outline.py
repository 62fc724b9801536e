"""What every printout and picture says of a model and of each node."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from sqltree.export.nodes import branch_label
from sqltree.export.words import amount, counted, outcome, p_value, percent, show, show_value
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree

WHOLE_LABEL_WIDTH, CUT_LABEL_WIDTH = 68, 56  # in terminal cells

_ALGORITHMS = {
    "grain": "Grain tree",
    "id3": "ID3 tree",
    "c45": "C4.5 tree",
    "cart": "CART tree",
    "chaid": "CHAID tree",
    "mars": "MARS model",
    "forest": "Random forest",
    "boost": "Boosted trees",
}


class Entry(NamedTuple):
    """A node, in words."""

    number: int
    node: Node
    parent: int | None
    depth: int
    label: str  # the condition of the branch that leads here
    outcome: str
    test: str  # the significance of the node's split, for CHAID


def title(fitted: Fitted) -> str:
    algorithm = _ALGORITHMS.get(fitted.algorithm) or show(fitted.algorithm)
    return f"{algorithm} for {show(fitted.target.name)}"


def extent(fitted: Fitted, size: Sequence[str]) -> str:
    """Such as "2,000 rows, 5 leaves, depth 3"."""
    facts = [counted(fitted.summary.rows_used, "row"), *size]
    if fitted.class_factors:
        facts.append("classes reweighted")
    return ", ".join(facts)


def tree_size(tree: Tree) -> list[str]:
    return [counted(tree.leaf_counts()[0], "leaf", "leaves"), f"depth {tree.depth}"]


def tree_heading(fitted: Fitted, tree: Tree) -> str:
    return f"{title(fitted)}: {extent(fitted, tree_size(tree))}"


def class_names(fitted: Fitted) -> list[str]:
    return [show_value(label, fitted.target) for label in fitted.classes]


def commonest_classes(fitted: Fitted, node: Node, most: int) -> list[tuple[int, str]]:
    """The node's largest classes: the index of each, and words such as "yes: 21.6%"."""
    ranked = sorted(range(len(fitted.classes)), key=lambda index: -node.value[index])
    return [
        (index, f"{show_value(fitted.classes[index], fitted.target)}: {percent(node.value[index])}")
        for index in ranked[:most]
        if node.value[index] > 0
    ]


def outline(fitted: Fitted, tree: Tree) -> list[Entry]:
    """An entry for each node, in the order of their numbers."""
    entries: list[Entry] = []
    write_mean = mean_writer(tree)
    for number, path in tree.walk():
        node = tree.nodes[number]
        parent, branch = path[-1] if path else (None, 0)
        label = "all rows" if parent is None else _label(fitted, tree.nodes[parent], branch)
        predicted = outcome(fitted, node) if fitted.is_classifier else write_mean(node.value[0])
        entries.append(Entry(number, node, parent, len(path), label, predicted, _test(tree, node)))
    return entries


def mean_range(tree: Tree) -> tuple[float, float]:
    means = [node.value[0] for node in tree.nodes]
    return min(means), max(means)


def mean_writer(tree: Tree) -> Callable[[float], str]:
    """Writes all of a tree's means to the same place, fine enough to tell them apart."""
    low, high = mean_range(tree)
    if not (1e-6 < high - low < 1e15):
        return amount
    least = min(abs(node.value[0]) for node in tree.nodes)
    # Skewed targets: the least mean still gets two figures, within reason.
    finest = min(high - low, max(10 * least, (high - low) / 1000))
    places = max(2 - math.floor(math.log10(finest)), 0)
    return lambda mean: f"{mean:z,.{places}f}"


def _label(fitted: Fitted, parent: Node, branch: int) -> str:
    """A list is whole if it fits, and otherwise has as many of its values as do."""
    label = branch_label(fitted, parent, branch)
    if cell_len(label) > WHOLE_LABEL_WIDTH:
        for most in 12, 9, 6, 4, 3, 2, 1:
            label = branch_label(fitted, parent, branch, most)
            if cell_len(label) <= CUT_LABEL_WIDTH:
                break
    return label


def _test(tree: Tree, node: Node) -> str:
    if node.split and tree.score_names == ("chi_square", "dof", "log10_p"):
        for candidate in node.candidates:
            if candidate.feature == node.split.feature:
                chi_square, dof, log10_p = candidate.scores
                return f"χ² = {amount(chi_square)}, df = {dof:.0f}, p = {p_value(log10_p)}"
    return ""
