"""The report's section on a model that has a tree for each group."""

from collections.abc import Sequence

from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.groups_text import FIGURES, group_name, group_rows, largest
from sqltree.export.text.outline import Entry, hidden_leaves, outline, strongest_splits
from sqltree.export.words import amount

MOST_TREES = 50  # of the largest groups
MOST_LEAVES = 12  # of each tree

_ABOUT = "Each group has a tree of its own, grown and sized on that group's rows."
_ADVICE = (
    "For a group's whole tree and segments, use sqltree show MODEL --group VALUE -o FILE.html, "
    "or model.group(value).report(path)."
)


def groups_section(views: Sequence[TreeView]) -> parts.Section:
    """`views` are of the groups' trees, and last of the tree of all rows."""
    fitted, findings = views[0].fitted, views[0].findings
    trees = [view.tree for view in views]
    headings, *rows = group_rows(
        fitted, trees, None if findings.by_own_class else findings.positive
    )
    listed = parts.table(headings, (parts.cells(row, FIGURES) for row in rows), FIGURES)
    shown = [views[index] for index in largest(trees, MOST_TREES)]
    which = f", for the {MOST_TREES} largest groups" if len(shown) < len(views) else ""
    return parts.section(
        "The groups",
        parts.remark(_ABOUT),
        parts.scrolling(listed, "The groups"),
        parts.subheading("Each group's tree"),
        parts.remark(f"The strongest branches{which}. {_ADVICE}"),
        *(_folded_tree(view, is_open=view is shown[0]) for view in shown),
        name="groups",
    )


def _folded_tree(view: TreeView, *, is_open: bool) -> str:
    opened, leaves = strongest_splits(view.tree, MOST_LEAVES), view.tree.leaf_counts()

    def row(entry: Entry) -> list[str]:
        label = escape(entry.label)
        if entry.node.children and entry.number not in opened:
            label += " " + element("small", hidden_leaves(leaves[entry.number]), class_="faint")
        branch = element("td", label, class_="branch", style=f"--depth:{entry.depth}")
        return [branch, parts.cell(amount(entry.node.rows), "number"), parts.cell(view.rate(entry))]

    rows = map(row, outline(view.fitted, view.tree, opened))
    table = parts.table(["branch", "rows", view.measure], rows, {1}, "outline")
    name = element("summary", escape(group_name(view.fitted, view.tree)))
    return element("details", name + table, open="" if is_open else None)
