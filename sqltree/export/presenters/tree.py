"""A single tree."""

from sqltree.export.pictures.notebook import notebook_html
from sqltree.export.presenters.base import Presenter
from sqltree.export.report.explorer import explorer
from sqltree.export.report.page import Findings, segments_section
from sqltree.export.text.lines import Line
from sqltree.export.text.outline import tree_size
from sqltree.export.text.tree_text import screen_lines, tree_lines
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree


class TreePresenter(Presenter):
    has_segments = True

    def __init__(self, fitted: Fitted, tree: Tree) -> None:
        super().__init__(fitted)
        self.tree = tree

    def size(self) -> list[str]:
        return tree_size(self.tree)

    def body(self) -> list[Line]:
        return tree_lines(self.fitted, self.tree)

    def body_on_screen(self, width: int) -> list[Line]:
        return screen_lines(self.fitted, self.tree, width)

    def sections(self, findings: Findings) -> list[str]:
        clauses = {each["leaf"]: each["where"] for each in findings.segments}
        return [
            explorer(self.fitted, self.tree, clauses),
            segments_section(self.fitted, self.tree, findings.segments, findings.positive),
        ]

    def notebook_html(self) -> str:
        return notebook_html(self.fitted, self.tree)
