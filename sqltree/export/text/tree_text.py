"""A tree as a table, with a line for each node."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from sqltree.export.text.lines import (
    WIDEST_COLUMN,
    Line,
    Span,
    paragraphs,
    shortened,
    table,
    width_of,
)
from sqltree.export.text.outline import (
    Entry,
    class_names,
    class_rate,
    commonest_classes,
    hidden_leaves,
    label_within,
    mean_writer,
    outline,
    strongest_splits,
)
from sqltree.export.words import amount, percent
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree, majority

MOST_CLASS_COLUMNS = 4  # with more classes, each node lists its largest
LEAVES_ON_SCREEN, DEPTH_ON_SCREEN = 20, 12
NARROWEST_LABEL = 24  # on a screen, optional columns give way before a label gets less


class _Column(NamedTuple):
    heading: str
    cells: list[Line]
    right: bool = False
    optional: bool = False  # whether a narrow screen can do without it

    @property
    def width(self) -> int:
        return max(map(width_of, [[Span(self.heading)], *self.cells]))


def tree_lines(fitted: Fitted, tree: Tree) -> list[Line]:
    """Every node, however long the lines."""
    entries = outline(fitted, tree)
    branches = [[Span(guide, "faint"), Span(entry.label)] for entry, guide in _guided(entries)]
    return _table(entries, branches, _figures(fitted, tree, entries, most_classes=3))


def screen_lines(fitted: Fitted, tree: Tree, width: int) -> list[Line]:
    """The strongest branches, within the width, and how to see any others."""
    for depth in range(DEPTH_ON_SCREEN, 0, -1):
        opened = strongest_splits(tree, LEAVES_ON_SCREEN, depth)
        entries = _without_small_branches(outline(fitted, tree, opened))
        lines = _narrow_table(fitted, tree, entries, opened, width)
        if max(map(width_of, lines)) <= width:
            break
    if len(entries) == len(tree.nodes):
        return lines
    advice = [
        f"These are the strongest branches: {len(entries):,} of {len(tree.nodes):,} nodes.",
        "For all of them, use sqltree show MODEL --all, print(model) or the report.",
    ]
    return paragraphs(lines, [[Span(words, "faint")] for words in advice])


def _narrow_table(
    fitted: Fitted, tree: Tree, entries: Sequence[Entry], opened: Collection[int], width: int
) -> list[Line]:
    """Labels are shortened and optional columns dropped, so far as the width needs."""
    leaves = tree.leaf_counts()

    def branch(entry: Entry, guide: str, room: int, narrowest: int = NARROWEST_LABEL) -> Line:
        folded = entry.node.children and entry.number not in opened
        mark = f"  {hidden_leaves(leaves[entry.number])}" if folded else ""
        label, room = entry.label, max(room - len(guide) - len(mark), narrowest)
        if entry.parent is not None and cell_len(label) > room:
            parent = tree.nodes[entry.parent]
            index = parent.children.index(entry.number)
            label = label_within(fitted, parent, index, room, fewest=0)
        return [Span(guide, "faint"), Span(shortened(label, room)), Span(mark, "faint")]

    figures = _figures(fitted, tree, entries, most_classes=3 if width >= 120 else 1)
    room = width - sum(column.width + 2 for column in (_numbers(entries), *figures))
    needed = max(width_of(branch(entry, guide, 0)) for entry, guide in _guided(entries))
    for column in figures[::-1]:
        if column.optional and room < needed:
            figures.remove(column)
            room += column.width + 2
    # With no level left to fold, only the labels can give way.
    narrowest = NARROWEST_LABEL // (1 if len(opened) > 1 else 3)
    room = min(room, WIDEST_COLUMN)
    branches = [branch(entry, guide, room, narrowest) for entry, guide in _guided(entries)]
    return _table(entries, branches, figures)


def _without_small_branches(entries: list[Entry]) -> list[Entry]:
    """A root with a branch for each of many values would fill the screen by itself."""
    root, *others = entries
    if len(root.node.children) <= LEAVES_ON_SCREEN:
        return entries
    largest = heapq.nlargest(LEAVES_ON_SCREEN, others, key=lambda entry: entry.weight)
    return [root, *sorted(largest, key=lambda entry: entry.number)]


def _table(
    entries: Sequence[Entry], branches: list[Line], figures: Sequence[_Column]
) -> list[Line]:
    columns = [_numbers(entries), _Column("branch", branches), *figures]
    headings = [[Span(column.heading, "faint")] for column in columns]
    rows = zip(*(column.cells for column in columns), strict=True)
    right = {index for index, column in enumerate(columns) if column.right}
    return table([headings, *(row if row[-1] else row[:-1] for row in rows)], right)


def _numbers(entries: Sequence[Entry]) -> _Column:
    return _Column("node", [[Span(str(entry.number), "faint")] for entry in entries], right=True)


def _figures(
    fitted: Fitted, tree: Tree, entries: Sequence[Entry], most_classes: int
) -> list[_Column]:
    """The columns after the branches."""
    sizes = [_Column("rows", [[Span(amount(entry.node.rows))] for entry in entries], right=True)]
    if any(entry.is_weighted for entry in entries):
        weights = [[Span(amount(entry.weight))] for entry in entries]
        sizes.append(_Column("weight", weights, right=True, optional=True))
    if fitted.is_classifier:
        predicted = [
            _outcome(entry, entry.outcome, majority(entry.node.value)) for entry in entries
        ]
        # One rate tells the class if there are two, or if it is the largest class's.
        is_implied = not (2 < len(fitted.classes) <= MOST_CLASS_COLUMNS or fitted.class_factors)
        columns = [_Column("predicts", predicted, optional=is_implied), *sizes]
        columns += [*_rates(fitted, entries, most_classes), *_estimates(fitted, entries)]
    else:
        write = mean_writer(tree)
        means = [_outcome(entry, write(entry.rates[0])) for entry in entries]
        columns = [_Column("mean", means, right=True), *sizes]
        if any(write(entry.rates[0]) != entry.outcome for entry in entries):
            estimates = [[Span(entry.outcome, "faint")] for entry in entries]
            columns.append(_Column("estimate", estimates, right=True))
    if any(entry.test for entry in entries):
        tests = [[Span(entry.test, "faint")] if entry.test else [] for entry in entries]
        columns.append(_Column("its split (p is adjusted)", tests, optional=True))
    return columns


def _outcome(entry: Entry, words: str, class_index: int | None = None) -> Line:
    return [Span(words, "plain" if entry.node.children else "strong", class_index)]


def _rates(fitted: Fitted, entries: Sequence[Entry], most_classes: int) -> list[_Column]:
    if len(fitted.classes) > MOST_CLASS_COLUMNS:
        heading = "largest classes" if most_classes > 1 else "largest class"
        return [_Column(heading, [_largest(fitted, entry, most_classes) for entry in entries])]
    positive = fitted.positive_class()
    return [
        _Column(
            name,
            [[Span(percent(entry.rates[index]), "plain", index)] for entry in entries],
            right=True,
            optional=index != positive,
        )
        for index, name in enumerate(class_names(fitted))
    ]


def _largest(fitted: Fitted, entry: Entry, most: int) -> Line:
    line: Line = []
    for index in commonest_classes(fitted, entry, most):
        line += [Span(", "), Span(class_rate(fitted, entry, index), "plain", index)]
    return line[1:]


def _estimates(fitted: Fitted, entries: Sequence[Entry]) -> list[_Column]:
    """One column at most: for the class of interest or, of many, each node's predicted class."""
    if len(fitted.classes) == 2:
        positive = fitted.positive_class()
        heading, indexes = f"est. {class_names(fitted)[positive]}", [positive] * len(entries)
    else:
        heading, indexes = "estimate", [majority(entry.node.value) for entry in entries]
    pairs = [
        (percent(entry.rates[index]), percent(entry.estimates[index]))
        for entry, index in zip(entries, indexes, strict=True)
    ]
    if all(rate == estimate for rate, estimate in pairs):
        return []
    cells = [[Span(estimate, "faint")] for _, estimate in pairs]
    return [_Column(heading, cells, right=True)]


def _guided(entries: Sequence[Entry]) -> Iterator[tuple[Entry, str]]:
    """Each entry, with the box-drawing lines that go before it."""
    last_children = {entry.parent: entry.number for entry in entries}
    passing: list[str] = []  # for each depth above the node, whether a line passes on down
    for entry in entries:
        if entry.parent is None:
            yield entry, ""
            continue
        last = last_children[entry.parent] == entry.number
        del passing[entry.depth - 1 :]
        yield entry, "".join(passing) + ("└─ " if last else "├─ ")
        passing.append("   " if last else "│  ")
