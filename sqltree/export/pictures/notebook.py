"""What a notebook shows for a tree."""

from sqltree.export.pictures.cards import Cards
from sqltree.export.pictures.markup import element, escape
from sqltree.export.pictures.svg import draw_tree, titled
from sqltree.export.text.outline import strongest_splits
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree

MOST_LEAVES = 16
CELL_WIDTH = 1100  # in pixels; a narrower cell scales the picture down
MOST_LEVELS = 8  # of cards side by side in that width


def notebook_html(fitted: Fitted, tree: Tree) -> str:
    """The strongest branches that fit in a cell, and any notes."""
    for depth in range(MOST_LEVELS, 0, -1):
        opened = strongest_splits(tree, MOST_LEAVES, depth)
        drawing = draw_tree(Cards(fitted, tree), opened, widest=CELL_WIDTH)
        if drawing.width <= CELL_WIDTH:
            break
    notes = [f"Note: {note}" for note in fitted.summary.notes]
    if len(opened) < sum(bool(node.children) for node in tree.nodes):
        notes.append("Weaker splits are folded. print(model), to_svg() and report() have them all.")
    picture = titled(fitted, tree, drawing, style="max-width:100%;height:auto")
    scrolling = element("div", picture, style="overflow:auto;max-height:900px")
    paragraphs = "".join(element("p", escape(note)) for note in notes)
    # These classes keep MathJax from reading a pair of dollar signs as a formula.
    return element("div", scrolling + paragraphs, class_="tex2jax_ignore mathjax_ignore")
