"""A MARS model."""

from sqltree.export.pictures.markup import element, escape
from sqltree.export.presenters.base import Presenter, Sections
from sqltree.export.report import parts
from sqltree.export.report.findings import Findings
from sqltree.export.text.lines import Line, lines_of
from sqltree.export.text.splines_text import splines_text
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Splines

_TERMS = "max(0, x - 5) is how far x is above 5. A test in square brackets is 1 if it holds."
_SCORES = (
    "These scores are of the training rows. R² is the share of their variance that is explained. "
    "GCV is the mean squared error with a charge for each term, and generalised R² has it too."
)


class SplinesPresenter(Presenter):
    divides_at = "knots"
    other_columns = "held at typical values"

    def __init__(self, fitted: Fitted, splines: Splines) -> None:
        super().__init__(fitted)
        self.splines = splines

    def size(self) -> list[str]:
        return []

    def body(self) -> list[Line]:
        return lines_of(splines_text(self.fitted, self.splines))

    def sections(self, findings: Findings) -> Sections:
        lines = "\n".join(map(escape, splines_text(self.fitted, self.splines).split("\n")))
        formula = parts.remark(_TERMS) + element("pre", lines) + parts.remark(_SCORES)
        return Sections([parts.section("The formula", formula, name="formula")])
