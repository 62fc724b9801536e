"""What every printout and picture says of a model and of each node."""

import heapq
import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from sqltree.export.nodes import branch_label, true_shares, true_weight
from sqltree.export.words import (
    amount,
    counted,
    outcome,
    p_value,
    percent,
    rule,
    same_places,
    show,
    show_value,
)
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree
from sqltree.sqlkit.predicates import path_conditions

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
    """A node as it is shown. Its figures are the data's own, whatever the class weights."""

    number: int
    node: Node
    parent: int | None
    depth: int
    label: str  # the condition of the branch that leads here
    outcome: str  # the predicted class or number
    weight: float
    rates: Sequence[float]  # as observed in training: each class's share, or the mean alone
    estimates: Sequence[float]  # as expected of new rows
    test: str  # the significance of the node's split, for CHAID

    @property
    def is_weighted(self) -> bool:
        return abs(self.weight - self.node.rows) > 1e-6 * max(self.node.rows, 1)

    @property
    def size(self) -> str:
        rows = counted(self.node.rows, "row")
        return f"{rows}, weight {amount(self.weight)}" if self.is_weighted else rows


def title(fitted: Fitted) -> str:
    algorithm = _ALGORITHMS.get(fitted.algorithm) or show(fitted.algorithm)
    return f"{algorithm} for {predicted_name(fitted)}"


def predicted_name(fitted: Fitted) -> str:
    """The target or, with an exposure, its rate, such as "claims per years"."""
    target = show(fitted.target.name)
    return f"{target} per {show(fitted.exposure.name)}" if fitted.exposure else target


def extent(fitted: Fitted, size: Sequence[str]) -> str:
    """Such as "2,000 rows, 5 leaves, depth 3"."""
    facts = [counted(fitted.summary.rows_used, "row"), *size]
    if fitted.class_factors:
        facts.append("classes reweighted")  # so a node may predict its smaller class
    return ", ".join(facts)


def tree_size(tree: Tree) -> list[str]:
    return [counted(tree.leaf_counts()[0], "leaf", "leaves"), f"depth {tree.depth}"]


def tree_heading(fitted: Fitted, tree: Tree) -> str:
    return f"{title(fitted)}: {extent(fitted, tree_size(tree))}"


def hidden_leaves(leaves: int) -> str:
    """The mark on a node whose branches are not shown."""
    return f"+ {counted(leaves, 'leaf', 'leaves')}"


def class_names(fitted: Fitted) -> list[str]:
    return [show_value(label, fitted.target) for label in fitted.classes]


def class_rate(fitted: Fitted, entry: Entry, index: int) -> str:
    """Such as "yes: 21.6%"."""
    return f"{show_value(fitted.classes[index], fitted.target)}: {percent(entry.rates[index])}"


def commonest_classes(fitted: Fitted, entry: Entry, most: int) -> list[int]:
    """The indexes of the node's largest classes."""
    ranked = heapq.nlargest(most, range(len(fitted.classes)), key=entry.rates.__getitem__)
    return [index for index in ranked if entry.rates[index] > 0]


def outline(fitted: Fitted, tree: Tree, opened: Container[int] | None = None) -> list[Entry]:
    """An entry for the root and each child of an `opened` node, by default all, in order."""
    entries = []
    write_mean = mean_writer(tree)
    everyone = rule(path_conditions(tree, fitted.features, ()))
    for number, path in tree.walk():
        parent, branch = path[-1] if path else (None, 0)
        if path and opened is not None and parent not in opened:
            continue
        node = tree.nodes[number]
        entry = Entry(
            number=number,
            node=node,
            parent=parent,
            depth=len(path),
            label=everyone if parent is None else _label(fitted, tree.nodes[parent], branch),
            outcome=outcome(fitted, node) if fitted.is_classifier else write_mean(node.value[0]),
            weight=true_weight(fitted, node),
            rates=true_shares(fitted, node.rates),
            estimates=true_shares(fitted, node.value),
            test=_test(tree, node),
        )
        entries.append(entry)
    return entries


def strongest_splits(tree: Tree, max_leaves: int | None, max_depth: float = math.inf) -> set[int]:
    """The splits to show within these limits: the root's always, then those that gain most."""
    below = [node.gain for node in tree.nodes]  # the best gain at or below each node
    for number in reversed(range(len(tree.nodes))):
        below[number] = max(below[each] for each in (number, *tree.nodes[number].children))
    opened: set[int] = set()
    waiting, leaves = [(0.0, 0, 0)], 1
    while waiting:
        _, number, depth = heapq.heappop(waiting)
        children = tree.nodes[number].children
        fits = depth < max_depth and leaves + len(children) - 1 <= (max_leaves or math.inf)
        if children and (fits or not opened):
            opened.add(number)
            leaves += len(children) - 1
            for child in children:
                heapq.heappush(waiting, (-below[child], child, depth + 1))
    return opened


def mean_range(tree: Tree) -> tuple[float, float]:
    means = [node.value[0] for node in tree.nodes]
    return min(means), max(means)


def mean_writer(tree: Tree) -> Callable[[float], str]:
    return same_places([node.value[0] for node in tree.nodes])


def _label(fitted: Fitted, parent: Node, branch: int) -> str:
    """A list is whole if it fits, and otherwise has as many of its values as do."""
    label = branch_label(fitted, parent, branch)
    if cell_len(label) <= WHOLE_LABEL_WIDTH:
        return label
    return label_within(fitted, parent, branch, CUT_LABEL_WIDTH, fewest=1)


def label_within(fitted: Fitted, parent: Node, branch: int, width: int, *, fewest: int) -> str:
    """A branch's label, with as many values of its list as fit, or else the `fewest`."""
    labels = (branch_label(fitted, parent, branch, most) for most in (12, 9, 6, 4, 3, 2, 1))
    fitting = (label for label in labels if cell_len(label) <= width)
    return next(fitting, None) or branch_label(fitted, parent, branch, fewest)


def _test(tree: Tree, node: Node) -> str:
    if node.split and tree.score_names == ("chi_square", "dof", "log10_p"):
        for candidate in node.candidates:
            if candidate.feature == node.split.feature:
                chi_square, dof, log10_p = candidate.scores
                return f"χ² = {amount(chi_square)}, df = {dof:.0f}, p = {p_value(log10_p)}"
    return ""
