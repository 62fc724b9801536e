"""What the report's sections about a single tree share."""

from collections.abc import Callable

from sqltree.export.pictures.cards import Cards
from sqltree.export.pictures.colours import MEAN, class_colour
from sqltree.export.report.findings import Findings
from sqltree.export.text.outline import Entry, mean_writer, outline
from sqltree.export.words import percent, with_estimate
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree, majority
from sqltree.sqlkit.predicates import Condition, path_conditions


class TreeView:
    def __init__(self, fitted: Fitted, tree: Tree, findings: Findings) -> None:
        self.fitted, self.tree, self.findings = fitted, tree, findings
        self.entries = outline(fitted, tree)
        self.paths = [path for _, path in tree.walk()]
        self.write: Callable[[float], str] = percent if fitted.is_classifier else mean_writer(tree)
        self.cards = Cards(fitted, tree, [] if findings.by_own_class else [findings.positive])
        self.measure = "rate" if fitted.is_classifier else "mean"
        assessment = findings.assessment
        self.held_out = assessment.under(tree) if assessment else None

    def conditions(self, entry: Entry, *, unseen: bool = False) -> list[Condition]:
        path = self.paths[entry.number]
        return path_conditions(self.tree, self.fitted.features, path, unseen=unseen)

    def rated_class(self, entry: Entry) -> int:
        """The index of the class whose rate the node shows, or 0 for its mean."""
        return majority(entry.node.value) if self.findings.by_own_class else self.findings.positive

    def rate(self, entry: Entry) -> str:
        """As training saw it, with the estimate if that differs."""
        if self.fitted.is_classifier:
            return self.cards.rate(entry, self.rated_class(entry))
        return with_estimate(self.write(entry.rates[0]), entry.outcome)

    def colour(self, entry: Entry) -> str:
        return class_colour(self.rated_class(entry)) if self.fitted.is_classifier else MEAN
