"""The report's tree: its drawing and its buttons. tree.js folds it."""

from sqltree.export.pictures import layout, svg
from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.panel import Panels
from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.outline import strongest_splits, tree_heading

# A tree opens folded to this size, unless it is small enough to stand upright.
LEAVES_AT_FIRST, DEPTH_AT_FIRST = 8, 3
CANVAS_WIDTH = 900

_BUTTONS = {
    "unfold": "Unfold all",
    "fold": "Fold all",
    "zoom-out": "Smaller",
    "zoom-in": "Larger",
    "fit": "Fit width",
}
_HINT = (
    "Click a card to read about it, and its mark to fold or unfold it. With the keyboard, Tab to "
    "the tree: ↑ and ↓ move, ← folds, → unfolds, and Space does either."
)


def explorer_section(view: TreeView) -> parts.Section:
    fitted, tree = view.fitted, view.tree
    opened = strongest_splits(tree, None)
    drawing = svg.draw_tree(view.cards, opened, widest=CANVAS_WIDTH, foldable=True)
    if drawing.direction == "right":
        opened = strongest_splits(tree, LEAVES_AT_FIRST, DEPTH_AT_FIRST)
    picture = svg.frame(drawing.markup, drawing.width, drawing.height, tree_heading(fitted, tree))
    keys = "".join(
        element("span", element("i", style=f"background:{colour or 'none'}") + escape(words))
        for colour, words in svg.legend(fitted, tree)
    )
    buttons = "".join(element("button", words, id=name) for name, words in _BUTTONS.items())
    canvas = element("div", picture, id="canvas", class_=drawing.direction, tabindex=-1)
    panel = element("aside", id="panel", tabindex=0, aria_label="The chosen node")
    data = Panels(view).script_data() | {
        "open": sorted(opened),
        "margin": svg.MARGIN,
        "port": svg.PORT,
        "markWidth": svg.MARK_WIDTH,
        "markHeight": svg.MARK_HEIGHT,
        "rowGap": layout.SIBLING_GAP_RIGHT,
        "levelGap": layout.LEVEL_GAP,
    }
    headings = ["node", "branch", "predicts", "rows", view.measure, ""]
    on_paper = parts.table(headings, [], {0, 3}, "outline")
    return parts.section(
        "The tree",
        parts.paragraph(_HINT, "hint"),
        element("div", element("div", keys, class_="legend") + buttons, class_="toolbar"),
        element("div", canvas + panel, class_="explorer"),
        element("div", on_paper, id="outline"),
        parts.data_script(data, "tree-data"),
        name="tree",
    )
