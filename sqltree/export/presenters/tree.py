"""A single tree."""

from sqltree.export.pictures.notebook import notebook_html
from sqltree.export.presenters.base import Path, Presenter, Sections
from sqltree.export.report.explorer import explorer_section
from sqltree.export.report.findings import Findings
from sqltree.export.report.highlights import strongest_segments
from sqltree.export.report.segments import segments_section
from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.lines import Line
from sqltree.export.text.outline import strongest_splits, tree_size
from sqltree.export.text.tree_text import screen_lines, tree_lines
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree

RECOUNTED_LEAVES = 100  # a query for each of thousands of nodes would swell the report


class TreePresenter(Presenter):
    scripts = ("common.js", "panel.js", "drawing.js", "tree.js", "segments.js")

    def __init__(self, fitted: Fitted, tree: Tree) -> None:
        super().__init__(fitted)
        self.tree = tree

    def size(self) -> list[str]:
        return tree_size(self.tree)

    def body(self) -> list[Line]:
        return tree_lines(self.fitted, self.tree)

    def body_on_screen(self, width: int) -> list[Line]:
        return screen_lines(self.fitted, self.tree, width)

    def sections(self, findings: Findings) -> Sections:
        view = TreeView(self.fitted, self.tree, findings)
        highlights = strongest_segments([view], view)
        return Sections([explorer_section(view), segments_section(view)], highlights)

    def recounted_nodes(self) -> dict[int, Path]:
        opened = strongest_splits(self.tree, RECOUNTED_LEAVES)
        return {n: path for n, path in self.tree.walk() if not path or path[-1][0] in opened}

    def notebook_html(self) -> str:
        return notebook_html(self.fitted, self.tree)
