"""A node as SVG: its branch's label, its prediction and size, and a bar."""

from dataclasses import dataclass

from sqltree.export.nodes import branch_label
from sqltree.export.pictures.colours import FAINT, LINE, MEAN, TRACK, class_colour, tint
from sqltree.export.pictures.layout import Box
from sqltree.export.pictures.markup import element, escape, shorten, text, text_width, wrap
from sqltree.export.text.outline import Entry, commonest_classes, mean_range
from sqltree.export.words import counted, percent, size
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree, majority

PADDING = 9
LINE_HEIGHT = 16
BAR_HEIGHT = 13
LARGE, SMALL = 12, 10  # font sizes
BOLD = 1.13  # how much wider bold text is
NARROWEST, WIDEST = 116, 204  # for a card's content
THINNEST_SHARE = 0.005  # thinner classes would not be seen


@dataclass
class Card:
    """A node's words, broken into lines, and the room that they need."""

    entry: Entry
    label: list[str]
    outcome: str
    small_print: list[str]
    box: Box


class Cards:
    """Measures and draws the cards of one tree."""

    def __init__(self, fitted: Fitted, tree: Tree) -> None:
        self.fitted = fitted
        self.tree = tree
        self.low, self.high = mean_range(tree)

    def measure(self, entry: Entry) -> Card:
        rows, *weight = size(entry.node).split(", ")
        small_print = [*weight, *wrap(entry.test, WIDEST, SMALL, 2)] if entry.test else weight
        beside_label = text_width(f"#{entry.number}", SMALL) + PADDING
        beside_outcome = text_width(rows, SMALL) + PADDING
        label = wrap(entry.label, WIDEST - beside_label, LARGE, 5)
        outcome = shorten(entry.outcome, WIDEST - beside_outcome, LARGE * BOLD)
        width = max(
            NARROWEST,
            text_width(outcome, LARGE * BOLD) + beside_outcome,
            *(text_width(line, LARGE) + beside_label for line in label),
            *(text_width(line, SMALL) for line in small_print),
        )
        height = (len(label) + 1 + len(small_print)) * LINE_HEIGHT + BAR_HEIGHT
        box = Box(round(width) + 2 * PADDING, height + 2 * PADDING)
        return Card(entry, label, outcome, [rows, *small_print], box)

    def colour(self, node: Node) -> str:
        return class_colour(majority(node.value)) if self.fitted.is_classifier else MEAN

    def fill(self, node: Node) -> str:
        """White for a split. A leaf is tinted by how pure it is, or how high its mean is."""
        if node.children:
            return "#ffffff"
        strength = max(node.value) ** 2 if self.fitted.is_classifier else self._level(node)
        return tint(self.colour(node), 0.04 + 0.2 * strength)

    def draw(self, card: Card) -> str:
        """The card's shapes, with its top left corner at the origin."""
        entry, box = card.entry, card.box
        node, right = entry.node, box.width - PADDING
        rows, *small_print = card.small_print
        faint = {"font_size": SMALL, "fill": FAINT}
        edge = LINE if node.children else tint(self.colour(node), 0.7)
        parts = [
            element("title", "\n".join(map(escape, self.tooltip(entry)))),
            element(
                "rect", width=box.width, height=box.height, rx=6, fill=self.fill(node), stroke=edge
            ),
        ]
        y = PADDING + 10
        parts.append(text(f"#{entry.number}", right, y, text_anchor="end", **faint))
        for line in card.label:
            parts.append(text(line, PADDING, y))
            y += LINE_HEIGHT
        parts.append(text(card.outcome, PADDING, y, font_weight="bold", fill=self.colour(node)))
        parts.append(text(rows, right, y, text_anchor="end", **faint))
        parts.append(self._bar(node, y + 6, box.width - 2 * PADDING))
        y += BAR_HEIGHT + 4
        for line in small_print:
            y += LINE_HEIGHT
            parts.append(text(line, PADDING, y, **faint))
        return "".join(parts)

    def tooltip(self, entry: Entry) -> list[str]:
        """The node at length, for a label that was cut short."""
        label = entry.label
        if entry.parent is not None and "…" in label:
            parent = self.tree.nodes[entry.parent]
            label = branch_label(self.fitted, parent, parent.children.index(entry.number), 100)
        classes = [words for _, words in commonest_classes(self.fitted, entry.node, 10)]
        return [f"Node {entry.number}: {label}", size(entry.node), *(classes or [entry.outcome])]

    def _level(self, node: Node) -> float:
        """Where a mean lies between the tree's lowest, 0, and its highest, 1."""
        return (node.value[0] - self.low) / (self.high - self.low) if self.high > self.low else 1

    def _bar(self, node: Node, top: float, width: float) -> str:
        def piece(left: float, length: float, fill: str) -> str:
            return element("rect", x=left, y=top, width=length, height=BAR_HEIGHT, fill=fill)

        parts = [piece(PADDING, width, TRACK)]
        if not self.fitted.is_classifier:
            return parts[0] + piece(PADDING, 3 + (width - 3) * self._level(node), MEAN)
        left = float(PADDING)
        for index, share in enumerate(node.value):
            length = share * width
            if share >= THINNEST_SHARE:
                parts.append(piece(left, length, class_colour(index)))
                words = percent(share, 0)
                if text_width(words, SMALL) + 2 <= length:
                    middle = left + length / 2
                    style = {"font_size": SMALL, "fill": "#fff", "text_anchor": "middle"}
                    parts.append(text(words, middle, top + 10, **style))
            left += length
        return "".join(parts)


def hidden_leaves(leaves: int) -> str:
    """The mark on a node whose branches are not drawn."""
    return f"+ {counted(leaves, 'leaf', 'leaves')}"
