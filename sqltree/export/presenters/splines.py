"""A MARS model."""

from sqltree.export.presenters.base import Presenter
from sqltree.export.report.page import Findings, splines_sections
from sqltree.export.text.lines import Line, lines_of
from sqltree.export.text.splines_text import splines_text
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Splines


class SplinesPresenter(Presenter):
    divides_at = "knots"

    def __init__(self, fitted: Fitted, splines: Splines) -> None:
        super().__init__(fitted)
        self.splines = splines

    def size(self) -> list[str]:
        return []

    def body(self) -> list[Line]:
        return lines_of(splines_text(self.fitted, self.splines))

    def sections(self, findings: Findings) -> list[str]:
        return splines_sections(self.fitted, self.splines)
