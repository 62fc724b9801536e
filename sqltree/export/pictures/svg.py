"""A tree as SVG. It has no style sheet and no ids, so any number can share a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqltree.errors import require
from sqltree.export.pictures.cards import LARGE, SMALL, Card, Cards
from sqltree.export.pictures.colours import FAINT, INK, LINE, MEAN, PAPER, class_colour
from sqltree.export.pictures.layout import LEVEL_GAP, Box, place_down, place_right
from sqltree.export.pictures.markup import FONT, element, shorten, text, text_width
from sqltree.export.text.outline import (
    Entry,
    class_names,
    extent,
    hidden_leaves,
    mean_writer,
    outline,
    predicted_name,
    strongest_splits,
    title,
    tree_heading,
    tree_size,
)
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree
from sqltree.options import whole

DIRECTIONS = ("auto", "down", "right")
WIDEST_DOWN = 1300  # a wider tree is turned on its side, where it grows down the page
MOST_NODES_DOWN = 40
MOST_IN_LEGEND = 24
MARGIN = 16
PORT = 22  # how far below a card's top the lines of a sideways tree meet it
MARK_WIDTH, MARK_HEIGHT = 92, 20  # of the mark on a folded node


@dataclass
class Drawing:
    markup: str
    width: float
    height: float
    direction: str


def to_svg(fitted: Fitted, *, max_leaves: int | None = None, direction: str = "auto") -> str:
    """With `max_leaves`, the weaker splits are folded away. `direction` is where the tree grows."""
    tree = fitted.tree("an SVG picture")
    whole(2).or_(None).check("max_leaves", max_leaves)
    require(direction in DIRECTIONS, f"direction must be auto, down or right, not {direction!r}.")
    drawing = draw_tree(Cards(fitted, tree), strongest_splits(tree, max_leaves), direction)
    return titled(fitted, tree, drawing) + "\n"


def titled(fitted: Fitted, tree: Tree, drawing: Drawing, style: str | None = None) -> str:
    """An SVG document of the drawing, under its title and legend."""
    width = max(drawing.width, 360, min(text_width(title(fitted), 17), 900))
    header, top = _header(fitted, tree, width)
    centring = (width - drawing.width) / 2 if drawing.direction == "down" else 0
    body = element("g", drawing.markup, transform=f"translate({centring:.0f} {top})")
    return frame(header + body, width, top + drawing.height, tree_heading(fitted, tree), style)


def frame(content: str, width: float, height: float, label: str, style: str | None = None) -> str:
    """An SVG document around content of this size."""
    width, height = round(width) + 2 * MARGIN, round(height) + 2 * MARGIN
    paper = element("rect", width="100%", height="100%", fill=PAPER)
    return element(
        "svg", paper + element("g", content, transform=f"translate({MARGIN} {MARGIN})"),
        xmlns="http://www.w3.org/2000/svg", width=width, height=height,
        viewBox=f"0 0 {width} {height}", font_family=FONT, font_size=LARGE, fill=INK,
        role="group", aria_label=label, style=style,
    )  # fmt: skip


def draw_tree(
    painter: Cards,
    opened: set[int],
    direction: str = "auto",
    *,
    widest: float = WIDEST_DOWN,
    foldable: bool = False,
) -> Drawing:
    """The root and the children of the opened nodes. If `foldable`, every split has its mark."""
    tree = painter.tree
    entries = outline(painter.fitted, tree, opened)
    cards = [painter.measure(entry) for entry in entries]
    boxes = {card.entry.number: card.box for card in cards}
    direction = _place(entries, boxes, direction, widest)

    leaves, parts = tree.leaf_counts(), ["\n"]
    width = height = 0.0
    # Lines go first, so that the cards and marks lie over them.
    for entry in entries:
        if entry.parent is not None:
            share = entry.weight / (entries[0].weight or 1)
            parts.append(_line(boxes[entry.parent], boxes[entry.number], share, direction))
    for card in cards:
        number, box = card.entry.number, card.box
        shapes = painter.draw(card)
        marked = bool(card.entry.node.children) and (foldable or number not in opened)
        if marked:
            shapes += _mark(card, leaves[number], direction)
        position = f"translate({box.x:.0f} {box.y:.0f})"
        parts.append(element("g", shapes, class_="node", data_node=number, transform=position))
        width = max(width, box.x + box.width + (marked and direction == "right") * (MARK_WIDTH + 6))
        height = max(height, box.y + box.height + (marked and direction == "down") * MARK_HEIGHT)
    return Drawing("\n".join(parts), width, height, direction)


def _place(
    entries: Sequence[Entry], boxes: Mapping[int, Box], direction: str, widest: float
) -> str:
    """Give each box its place, and say which direction was taken."""
    if direction == "down" or (direction == "auto" and len(entries) <= MOST_NODES_DOWN):
        place_down(entries, boxes)
        if direction == "down" or max(box.x + box.width for box in boxes.values()) <= widest:
            return "down"
    widths: dict[int, float] = {}
    for entry in entries:
        widths[entry.depth] = max(widths.get(entry.depth, 0), boxes[entry.number].width)
    for entry in entries:
        boxes[entry.number].width = widths[entry.depth]
    place_right(entries, boxes)
    return "right"


def _line(parent: Box, child: Box, share: float, direction: str) -> str:
    """A branch, as thick as its share of the rows."""
    if direction == "down":
        x, y = parent.x + parent.width / 2, parent.y + parent.height
        end, middle = child.x + child.width / 2, child.y - LEVEL_GAP / 2
        path = (
            f"M{x:.0f} {y:.0f}C{x:.0f} {middle:.0f} {end:.0f} {middle:.0f} {end:.0f} {child.y:.0f}"
        )
    else:
        x, drop = parent.x + parent.width, child.y - parent.y
        path = f"M{x:.0f} {parent.y + PORT:.0f}h{LEVEL_GAP // 2}v{drop:.0f}H{child.x:.0f}"
    thickness = 1.2 + 9 * share
    return element(
        "path", d=path, fill="none", stroke=LINE, stroke_width=thickness, stroke_linejoin="round"
    )


def _mark(card: Card, leaves: int, direction: str) -> str:
    box = card.box
    if direction == "down":
        x, y = (box.width - MARK_WIDTH) / 2, box.height - 4
    else:
        x, y = box.width + 4, PORT - MARK_HEIGHT / 2
    pill = element("rect", width=MARK_WIDTH, height=MARK_HEIGHT, rx=10, fill=PAPER, stroke=FAINT)
    words = text(hidden_leaves(leaves), MARK_WIDTH / 2, 14, text_anchor="middle", font_size=SMALL)
    return element("g", pill + words, class_="mark", transform=f"translate({x:.0f} {y:.0f})")


def legend(fitted: Fitted, tree: Tree) -> list[tuple[str | None, str]]:
    """The colours and what they stand for."""
    if not fitted.is_classifier:
        write, means = mean_writer(tree), [node.value[0] for node in tree.nodes]
        span = f"bars run from {write(min(means))} to {write(max(means))}"
        return [(MEAN, f"mean of {shorten(predicted_name(fitted), 120, LARGE)}; {span}")]
    names = class_names(fitted)
    largest = sorted(range(len(names)), key=lambda index: -tree.nodes[0].rates[index])
    keys: list[tuple[str | None, str]] = [
        (class_colour(index), shorten(names[index], 340, LARGE))
        for index in sorted(largest[:MOST_IN_LEGEND])
    ]
    others = len(names) - len(keys)
    return [*keys, (None, f"… {others} more")] if others else keys


def _header(fitted: Fitted, tree: Tree, width: float) -> tuple[str, int]:
    """The title and the legend, and the height that they take."""
    parts = [
        text(shorten(title(fitted), width, 17), 0, 14, font_size=15, font_weight="bold"),
        text(extent(fitted, tree_size(tree)), 0, 33, fill=FAINT),
    ]
    x, y = 0.0, 54
    for colour, words in legend(fitted, tree):
        length = 16 + text_width(words, LARGE)
        if x and x + length > width:
            x, y = 0, y + 19
        if colour:
            parts.append(element("rect", x=x, y=y - 10, width=11, height=11, rx=2, fill=colour))
        parts.append(text(words, x + 16, y))
        x += length + 16
    return "".join(parts), y + 18
