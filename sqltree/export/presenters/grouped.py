"""A tree for each group."""

from sqltree.export.nodes import true_shares
from sqltree.export.presenters.base import Presenter, Sections
from sqltree.export.report import parts
from sqltree.export.report.findings import Findings
from sqltree.export.text.lines import Line, Span, paragraphs, table
from sqltree.export.text.tree_text import tree_lines
from sqltree.export.words import amount, counted, percent, rule, show, show_value
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.tree import Tree
from sqltree.sqlkit.predicates import path_conditions

GROUPS_ON_SCREEN = 30
FALLBACK = "any other group (the tree of all rows)"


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
        largest = sorted(self.trees[:-1], key=lambda tree: -tree.nodes[0].rows)[:GROUPS_ON_SCREEN]
        shown = [tree for tree in self.trees if not tree.within or tree in largest]
        cells = (
            [[Span(cell)] for cell in row] for row in [self._headings(), *map(self._row, shown)]
        )
        advice = ["For one group's tree, use sqltree show MODEL --group VALUE, or model.group(…)."]
        if len(shown) < len(self.trees):
            advice.insert(0, f"These are the {GROUPS_ON_SCREEN} largest groups.")
        return paragraphs(table(cells, right={1, 2, 3}), [[Span(each, "faint")] for each in advice])

    def sections(self, findings: Findings) -> Sections:
        rows = (
            [
                parts.cell(cell, "number" if 0 < place < 4 else None)
                for place, cell in enumerate(row)
            ]
            for row in map(self._row, self.trees)
        )
        about = "Each group has a tree of its own, grown and sized on that group's rows."
        listed = parts.scrolling(parts.table(self._headings(), rows, {1, 2, 3}), "The groups")
        return Sections([parts.section("The groups", parts.remark(about), listed, name="groups")])

    def _name(self, tree: Tree) -> str:
        return rule(path_conditions(tree, self.fitted.features, ())) if tree.within else FALLBACK

    def _headings(self) -> list[str]:
        fitted, rate = self.fitted, "mean"
        if fitted.is_classifier:
            rate = show_value(fitted.classes[fitted.positive_class()], fitted.target)
        return ["group", "rows", rate, "leaves", "first split"]

    def _row(self, tree: Tree) -> list[str]:
        fitted, root = self.fitted, tree.nodes[0]
        rates = true_shares(fitted, root.rates)
        rate = percent(rates[fitted.positive_class()]) if fitted.is_classifier else amount(rates[0])
        first = show(fitted.features[root.split.feature].name) if root.split else ""
        return [self._name(tree), amount(root.rows), rate, amount(tree.leaf_counts()[0]), first]
