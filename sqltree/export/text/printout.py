"""A model as text. Lines are made of spans, each with a role that the terminal can colour."""

import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len

from sqltree.export.text import summary
from sqltree.export.text.outline import Entry, class_names, commonest_classes, heading, outline
from sqltree.export.words import amount, is_weighted, percent, printable
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree, majority

MOST_CLASS_COLUMNS = 4  # with more classes, each node lists its largest
WIDEST_COLUMN = 80  # a longer cell pushes on its own line only
PAGE_WIDTH = 100


class Span(NamedTuple):
    text: str
    role: Literal["plain", "strong", "faint", "note"] = "plain"
    class_index: int | None = None  # the class whose colour it takes


Line = list[Span]


def to_text(fitted: Fitted) -> str:
    return _plain(model_lines(fitted))


def model_lines(fitted: Fitted) -> list[Line]:
    lines = [[Span(heading(fitted), "strong")], [], *_body(fitted)]
    left_out = summary.columns_left_out(fitted, 5)
    ending = [[Span(f"Left out {each}", "faint")] for each in left_out] + _notes(fitted)
    return _safe([*lines, [], *ending] if ending else lines)


def summary_text(fitted: Fitted) -> str:
    lines = [[Span(heading(fitted))], []]
    lines += _table([[Span(name)], [Span(fact)]] for name, fact in summary.data_facts(fitted))
    columns, others = summary.column_rows(fitted)
    if columns:
        cells = ([[Span(cell)] for cell in row] for row in [summary.COLUMN_HEADINGS, *columns])
        lines += [[], *_table(cells, right={3, 4})]
    options = textwrap.wrap(
        "Options: " + ", ".join(summary.options_used(fitted)),
        PAGE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False,
    )  # fmt: skip
    lines += [[Span(others)]] if others else []
    left_out = [[Span(f"Left out {each}")] for each in summary.columns_left_out(fitted, 20)]
    for block in left_out, [[Span(line)] for line in options], _notes(fitted):
        lines += [[], *block] if block else []
    return _plain(_safe(lines))


def body_text(fitted: Fitted) -> str:
    """The tree, forest or formula, without the heading and the notes."""
    return _plain(_safe(_body(fitted)))


def _plain(lines: Iterable[Line]) -> str:
    return "\n".join("".join(span.text for span in line) for line in lines)


def _safe(lines: Iterable[Line]) -> list[Line]:
    """Notes and options come from the model's file too, so they get the same care as values."""
    return [[Span(printable(s.text), s.role, s.class_index) for s in line] for line in lines]


def _notes(fitted: Fitted) -> list[Line]:
    return [[Span(f"Note: {note}", "note")] for note in fitted.summary.notes]


def _body(fitted: Fitted) -> list[Line]:
    body = fitted.body
    if isinstance(body, Tree):
        return _tree(fitted, body)
    if isinstance(body, Ensemble):
        from sqltree.export.text.ensemble_text import forest_text

        text = forest_text(fitted, body)
    else:
        from sqltree.export.text.splines_text import splines_text

        text = splines_text(fitted, body)
    return [[Span(line)] for line in text.split("\n")]


def _tree(fitted: Fitted, tree: Tree) -> list[Line]:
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
    return _table(rows, right={0, *numbers})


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


def _table(rows: Iterable[Sequence[Line]], right: Container[int] = ()) -> list[Line]:
    """Cells in columns, by their width on a terminal. A row may stop short."""
    measured = [[(cell, sum(cell_len(s.text) for s in cell)) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in measured:
        for index, (_, width) in enumerate(row):
            widths[index] = max(widths.get(index, 0), width if width <= WIDEST_COLUMN else 0)
    lines = []
    for row in measured:
        line: Line = []
        gap = 0
        for index, (cell, width) in enumerate(row):
            spare = max(widths[index] - width, 0)
            line += [Span(" " * (gap + spare * (index in right))), *cell]
            gap = 2 + spare * (index not in right)
        lines.append(line)
    return lines
