"""A model of many trees."""

from sqltree.export.presenters.base import Presenter
from sqltree.export.report.page import Findings, forest_section
from sqltree.export.text.ensemble_text import forest_text
from sqltree.export.text.lines import Line, lines_of
from sqltree.export.words import counted
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted


class EnsemblePresenter(Presenter):
    def __init__(self, fitted: Fitted, ensemble: Ensemble) -> None:
        super().__init__(fitted)
        self.ensemble = ensemble

    def size(self) -> list[str]:
        return [counted(len(self.ensemble.trees), "tree")]

    def body(self) -> list[Line]:
        return lines_of(forest_text(self.fitted, self.ensemble))

    def sections(self, findings: Findings) -> list[str]:
        return [forest_section(self.fitted, self.ensemble)]
