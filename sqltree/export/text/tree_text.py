"""A tree as a table, with a line for each node."""

from collections.abc import Iterator, Sequence

from sqltree.export.text.lines import Line, Span, table
from sqltree.export.text.outline import Entry, class_names, commonest_classes, outline
from sqltree.export.words import amount, is_weighted, percent
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree, majority

MOST_CLASS_COLUMNS = 4  # with more classes, each node lists its largest


def tree_lines(fitted: Fitted, tree: Tree) -> list[Line]:
    entries = outline(fitted, tree)
    weighted = any(map(is_weighted, tree.nodes))
    by_column = len(fitted.classes) <= MOST_CLASS_COLUMNS
    sizes = ["rows", "weight"] if weighted else ["rows"]
    shares = class_names(fitted) if by_column else ["largest classes"]
    headings = ["node", "branch", "predicts" if fitted.is_classifier else "mean", *sizes, *shares]
    if any(entry.test for entry in entries):
        headings.append("its split (p is adjusted)")

    rows = [[[Span(name, "faint")] for name in headings]]
    for entry, guide in zip(entries, _guides(entries), strict=True):
        node = entry.node
        predicted = majority(node.value) if fitted.is_classifier else None
        row = [
            [Span(str(entry.number), "faint")],
            [Span(guide, "faint"), Span(entry.label)],
            [Span(entry.outcome, "plain" if node.children else "strong", predicted)],
            *([Span(amount(size))] for size in (node.rows, node.weight)[: len(sizes)]),
        ]
        if by_column:
            row += [[Span(percent(node.value[i]), "plain", i)] for i in range(len(shares))]
        else:
            largest = commonest_classes(fitted, node, 3)
            spans = [s for i, words in largest for s in (Span(", "), Span(words, "plain", i))]
            row.append(spans[1:])
        rows.append([*row, [Span(entry.test, "faint")]] if entry.test else row)

    numbers = range(3 if fitted.is_classifier else 2, 3 + len(sizes) + by_column * len(shares))
    return table(rows, right={0, *numbers})


def _guides(entries: Sequence[Entry]) -> Iterator[str]:
    """The box-drawing lines that go before each node."""
    passing: list[str] = []  # for each depth above the node, whether a line passes on down
    for entry in entries:
        if entry.parent is None:
            yield ""
            continue
        last = entries[entry.parent].node.children[-1] == entry.number
        del passing[entry.depth - 1 :]
        yield "".join(passing) + ("└─ " if last else "├─ ")
        passing.append("   " if last else "│  ")
