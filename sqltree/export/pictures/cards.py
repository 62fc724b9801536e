"""A node as SVG: its branch's label, its prediction and size, a bar and its rate."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqltree.export.nodes import branch_label
from sqltree.export.pictures.colours import FAINT, LINE, MEAN, TRACK, class_colour
from sqltree.export.pictures.layout import Box
from sqltree.export.pictures.markup import element, escape, shorten, text, text_width, wrap
from sqltree.export.text.outline import Entry, commonest_classes, mean_range, mean_writer
from sqltree.export.words import percent, show_value, with_estimate
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree, majority

PADDING = 9
LINE_HEIGHT = 16
BAR_HEIGHT = 6
LARGE, SMALL = 12, 11  # font sizes
BOLD = 1.13  # how much wider bold text is
NARROWEST, WIDEST = 116, 204  # for a card's content
THINNEST_SHARE = 0.005  # thinner classes would not be seen


@dataclass
class Card:
    """A node's words, broken into lines, and the room that they need."""

    entry: Entry
    label: list[str]
    outcome: str
    rows: str
    small_print: list[str]
    box: Box


class Cards:
    """Measures and draws the cards of one tree.

    Each card has the rates of the classes `of_interest`, by default the model's own one.
    """

    def __init__(
        self, fitted: Fitted, tree: Tree, of_interest: Sequence[int] | None = None
    ) -> None:
        self.fitted = fitted
        self.tree = tree
        self.low, self.high = mean_range(tree)
        self.write_mean = mean_writer(tree)
        if of_interest is None:
            of_interest = [fitted.positive_class()] if fitted.is_classifier else []
        self.of_interest = of_interest

    def measure(self, entry: Entry) -> Card:
        rows, *weight = entry.size.split(", ")
        small_print = [
            line
            for words in filter(None, [*self.rates(entry), *weight, entry.test])
            for line in wrap(words, WIDEST, SMALL, 2)
        ]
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
        return Card(entry, label, outcome, rows, small_print, box)

    def rates(self, entry: Entry) -> list[str]:
        """What training saw of the class of interest and, of many classes, of the predicted one."""
        if not self.fitted.is_classifier:
            mean = self.write_mean(entry.rates[0])
            return [] if mean == entry.outcome else [f"observed mean {mean}"]
        own = [majority(entry.node.value)] if len(self.fitted.classes) > 2 else []
        return [self.rate(entry, index) for index in dict.fromkeys([*own, *self.of_interest])]

    def rate(self, entry: Entry, index: int) -> str:
        """Such as "yes: 25.0% (est. 21.6%)"."""
        rate = with_estimate(percent(entry.rates[index]), percent(entry.estimates[index]))
        return f"{show_value(self.fitted.classes[index], self.fitted.target)}: {rate}"

    def colour(self, node: Node) -> str:
        return class_colour(majority(node.value)) if self.fitted.is_classifier else MEAN

    def tint(self, entry: Entry) -> float:
        """None for a split. A leaf is tinted by how pure it is, or how high its mean is."""
        if entry.node.children:
            return 0
        if self.fitted.is_classifier:
            return 0.04 + 0.2 * entry.rates[majority(entry.node.value)] ** 2
        return 0.04 + 0.2 * self._level(entry.node)

    def draw(self, card: Card) -> str:
        """The card's shapes, with its top left corner at the origin."""
        entry, box = card.entry, card.box
        colour, right = self.colour(entry.node), box.width - PADDING
        faint = {"font_size": SMALL, "fill": FAINT, "text_anchor": "end"}
        # A translucent fill suits the report's dark paper too.
        outline = element(
            "rect", width=box.width, height=box.height, rx=6, fill=colour,
            fill_opacity=f"{self.tint(entry):.2f}", stroke=LINE if entry.node.children else colour,
        )  # fmt: skip
        parts = [element("title", "\n".join(map(escape, self.tooltip(entry)))), outline]
        y = PADDING + 10
        parts.append(text(f"#{entry.number}", right, y, **faint))
        for line in card.label:
            parts.append(text(line, PADDING, y))
            y += LINE_HEIGHT
        parts.append(text(card.outcome, PADDING, y, font_weight="bold", fill=colour))
        parts.append(text(card.rows, right, y, **faint))
        parts.append(self._bar(entry, y + 6, box.width - 2 * PADDING))
        y += BAR_HEIGHT + 5
        for line in card.small_print:
            y += LINE_HEIGHT
            parts.append(text(line, PADDING, y, font_size=SMALL))
        return "".join(parts)

    def tooltip(self, entry: Entry) -> list[str]:
        """The node at length, for a label that was cut short."""
        label = entry.label
        if entry.parent is not None and "…" in label:
            parent = self.tree.nodes[entry.parent]
            label = branch_label(self.fitted, parent, parent.children.index(entry.number), 100)
        classes = [self.rate(entry, index) for index in commonest_classes(self.fitted, entry, 10)]
        return [f"Node {entry.number}: {label}", entry.size, *(classes or [entry.outcome])]

    def _level(self, node: Node) -> float:
        """Where a mean lies between the tree's lowest, 0, and its highest, 1."""
        return (node.value[0] - self.low) / (self.high - self.low) if self.high > self.low else 1

    def _bar(self, entry: Entry, top: float, width: float) -> str:
        def piece(left: float, length: float, fill: str) -> str:
            return element("rect", x=left, y=top, width=length, height=BAR_HEIGHT, fill=fill)

        parts = [piece(PADDING, width, TRACK)]
        if not self.fitted.is_classifier:
            return parts[0] + piece(PADDING, 3 + (width - 3) * self._level(entry.node), MEAN)
        left = float(PADDING)
        for index, share in enumerate(entry.rates):
            if share >= THINNEST_SHARE:
                parts.append(piece(left, share * width, class_colour(index)))
            left += share * width
        return "".join(parts)
