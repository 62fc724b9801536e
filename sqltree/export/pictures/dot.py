"""A tree in Graphviz's DOT language."""

from collections.abc import Iterable

from sqltree.export.pictures.cards import Cards
from sqltree.export.pictures.colours import FAINT, tint
from sqltree.export.text.outline import commonest_classes, outline, tree_heading
from sqltree.export.words import printable
from sqltree.model.fitted import Fitted

LONGEST_LINE = 200  # characters; dot cannot lay out a very wide label


def to_dot(fitted: Fitted) -> str:
    tree = fitted.tree("a DOT graph")
    cards = Cards(fitted, tree)
    lines = [
        f'graph [label={_quoted([tree_heading(fitted, tree)])}, labelloc=t, fontname="Helvetica"]',
        f'node [shape=box, style="rounded,filled", color="{FAINT}", fontname="Helvetica"]',
        f'edge [color="{FAINT}", fontname="Helvetica", fontsize=12]',
    ]
    for entry in outline(fitted, tree):
        if fitted.is_classifier:
            largest = commonest_classes(fitted, entry, 3)
            rates = [cards.rate(entry, k) for k in dict.fromkeys([*largest, *cards.of_interest])]
        else:
            rates = cards.rates(entry)
        words = [f"[{entry.number}] {entry.outcome}", ", ".join(rates), entry.size, entry.test]
        fill = tint(cards.colour(entry.node), cards.tint(entry))
        lines.append(f'{entry.number} [label={_quoted(words)}, fillcolor="{fill}"]')
        if entry.parent is not None:
            lines.append(f"{entry.parent} -> {entry.number} [label={_quoted([entry.label])}]")
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(lines: Iterable[str]) -> str:
    """A label. Graphviz reads backslash escapes in it, and HTML's entities too."""
    half = LONGEST_LINE // 2
    short = (s if len(s) <= LONGEST_LINE else f"{s[:half]}…{s[-half:]}" for s in lines if s)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in short) + '"'
