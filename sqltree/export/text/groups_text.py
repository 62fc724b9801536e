"""A model with a tree for each group, as a table of its groups."""

import heapq
from collections.abc import Sequence

from sqltree.export.nodes import true_shares
from sqltree.export.text.lines import Line, Span, paragraphs, shortened, table, width_of
from sqltree.export.text.outline import class_names
from sqltree.export.words import amount, percent, rule, same_places, show
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree, majority
from sqltree.sqlkit.predicates import path_conditions

FIGURES = {1, 2, 3}  # the columns that hold numbers
GROUPS_ON_SCREEN = 30
NARROWEST_NAME = 16


def group_name(fitted: Fitted, tree: Tree) -> str:
    if not tree.within:
        return "any other group (the tree of all rows)"
    return rule(path_conditions(tree, fitted.features, ()))


def largest(trees: Sequence[Tree], most: int) -> list[int]:
    """The indexes of the largest groups, in order, and of the tree of all rows, which is last."""
    last = len(trees) - 1
    return [*sorted(heapq.nlargest(most, range(last), lambda k: trees[k].nodes[0].rows)), last]


def group_rows(fitted: Fitted, trees: Sequence[Tree], rated: int | None) -> list[list[str]]:
    """Headings, and a row for each tree. With no `rated` class, each group has its largest."""
    rates = [true_shares(fitted, tree.nodes[0].rates) for tree in trees]
    names = class_names(fitted)
    if not fitted.is_classifier:
        means = [mean for (mean,) in rates]
        heading, figures = "mean", list(map(same_places(means), means))
    elif rated is None:
        heading = "largest class"
        figures = [f"{names[majority(each)]}: {percent(max(each))}" for each in rates]
    else:
        heading, figures = names[rated], [percent(each[rated]) for each in rates]
    rows = [["group", "rows", heading, "leaves", "first split"]]
    for tree, figure in zip(trees, figures, strict=True):
        root, leaves = tree.nodes[0], amount(tree.leaf_counts()[0])
        first = show(fitted.features[root.split.feature].name) if root.split else ""
        rows.append([group_name(fitted, tree), amount(root.rows), figure, leaves, first])
    return rows


def groups_on_screen(fitted: Fitted, trees: Sequence[Tree], width: int) -> list[Line]:
    shown = [trees[index] for index in largest(trees, GROUPS_ON_SCREEN)]
    rows = group_rows(fitted, shown, fitted.positive_class() if len(fitted.classes) == 2 else None)

    def lines(room: int) -> list[Line]:
        fitting = ([shortened(name, room), *filter(None, others)] for name, *others in rows)
        return table(([[Span(cell)] for cell in row] for row in fitting), right=FIGURES)

    spare = width - max(map(width_of, lines(NARROWEST_NAME)))
    advice = ["For one group's tree, use sqltree show MODEL --group VALUE, or model.group(…)."]
    if len(shown) < len(trees):
        advice.insert(0, f"These are the {GROUPS_ON_SCREEN} largest groups.")
    return paragraphs(lines(NARROWEST_NAME + max(spare, 0)), [[Span(a, "faint")] for a in advice])
