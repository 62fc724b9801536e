"""A tree for each group."""

from sqltree.export.presenters.base import Presenter, Sections
from sqltree.export.report.findings import Findings
from sqltree.export.report.groups import groups_section
from sqltree.export.report.highlights import strongest_segments
from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.groups_text import groups_on_screen
from sqltree.export.text.lines import Line, Span, paragraphs
from sqltree.export.text.tree_text import tree_lines
from sqltree.export.words import counted, show
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped


class GroupedPresenter(Presenter):
    def __init__(self, fitted: Fitted, grouped: Grouped) -> None:
        super().__init__(fitted)
        self.grouped = grouped
        self.trees = [*grouped.trees[1:], grouped.fallback]

    def size(self) -> list[str]:
        by = " and ".join(show(self.fitted.features[feature].name) for feature in self.grouped.by)
        return [f"{counted(len(self.grouped.groups), 'group')} by {by}"]

    def body(self) -> list[Line]:
        *own, fallback = (tree_lines(self.fitted, tree) for tree in self.trees)
        return paragraphs(*own, [[Span("Any other group:", "strong")], *fallback])

    def body_on_screen(self, width: int) -> list[Line]:
        return groups_on_screen(self.fitted, self.trees, width)

    def sections(self, findings: Findings) -> Sections:
        views = [TreeView(self.fitted, tree, findings) for tree in self.trees]
        *own, whole = views
        return Sections([groups_section(views)], strongest_segments(own or views, whole))
