"""What a notebook shows for a model."""

from sqltree.export.pictures.markup import element, escape
from sqltree.export.pictures.svg import to_svg
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree

MOST_LEAVES = 32


def notebook_html(fitted: Fitted, tree: Tree) -> str:
    """The top of a tree, and any notes."""
    picture = to_svg(fitted, max_leaves=MOST_LEAVES)
    notes = [f"Note: {note}" for note in fitted.summary.notes]
    if tree.leaf_counts()[0] > MOST_LEAVES:
        notes.append("Weaker splits are folded. print(model), to_svg() and report() have them all.")
    # The style overrides a notebook's own, which would shrink a wide tree past reading.
    scrolling = element(
        "div", element("div", picture, style="width:max-content"),
        style="overflow:auto;max-height:720px",
    )  # fmt: skip
    paragraphs = "".join(element("p", escape(note)) for note in notes)
    # These classes keep MathJax from reading a pair of dollar signs as a formula.
    return element("div", scrolling + paragraphs, class_="tex2jax_ignore mathjax_ignore")
