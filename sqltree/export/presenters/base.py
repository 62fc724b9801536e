"""What every kind of model shows, and what each kind must say for itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from sqltree.export.report.effects import effects_section
from sqltree.export.report.findings import Findings
from sqltree.export.report.highlights import strongest_effects
from sqltree.export.report.importances import importances_section
from sqltree.export.report.metrics import metrics_section
from sqltree.export.report.opening import finding_section
from sqltree.export.report.page import page
from sqltree.export.report.parts import Section
from sqltree.export.report.training import training_section
from sqltree.export.text import summary
from sqltree.export.text.lines import Line, Span, paragraphs, plain
from sqltree.export.text.outline import extent, title
from sqltree.model.fitted import Fitted

Path = Sequence[tuple[int, int]]  # from the root to a node, as Tree.walk gives it


class Sections(NamedTuple):
    """A kind of model's own parts of the report."""

    details: list[Section]
    highlights: str = ""  # for the finding, in place of the columns' strongest effects


class Presenter(ABC):
    divides_at = "cuts"  # what an ordered column is divided at
    other_columns = "varying as they did in training"  # while one column's effect is measured
    scripts: Sequence[str] = ()  # the files in report/assets that its sections need

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    @abstractmethod
    def size(self) -> list[str]:
        """Such as "5 leaves" and "depth 3"."""

    @abstractmethod
    def body(self) -> list[Line]:
        """The printout, between its heading and its notes."""

    @abstractmethod
    def sections(self, findings: Findings) -> Sections:
        """What the report says of the model itself."""

    def body_on_screen(self, width: int) -> list[Line]:
        """The body, shortened if the model is large."""
        return self.body()

    def recounted_nodes(self) -> dict[int, Path]:
        """The nodes for which the report has a query."""
        return {}

    def notebook_html(self) -> str | None:
        """None leaves a notebook to show the printout."""
        return None

    def heading(self) -> str:
        return f"{title(self.fitted)}: {extent(self.fitted, self.size())}"

    def lines(self, width: int | None = None) -> list[Line]:
        """The whole printout or, with a `width`, as much as suits a screen."""
        body = self.body() if width is None else self.body_on_screen(width)
        left_out = summary.columns_left_out(self.fitted, 5)
        ending = [[Span(f"Left out {each}", "faint")] for each in left_out] + self._notes()
        return paragraphs([[Span(self.heading(), "strong")]], body, ending)

    def text(self, width: int | None = None) -> str:
        return plain(self.lines(width))

    def summary(self) -> str:
        facts = summary.summary_lines(self.fitted, self.divides_at)
        return plain(paragraphs([[Span(self.heading())]], facts, self._notes()))

    def facts(self, width: int) -> str:
        """The summary, less the heading and notes that the printout has too."""
        return plain(summary.summary_lines(self.fitted, self.divides_at, width))

    def report(self, findings: Findings) -> str:
        fitted, own = self.fitted, self.sections(findings)
        highlights = own.highlights or strongest_effects(fitted, findings)
        sections = [
            finding_section(fitted, findings, highlights),
            metrics_section(fitted, findings),
            importances_section(fitted),
            effects_section(fitted, findings, self.other_columns),
            *own.details,
            training_section(fitted, self.divides_at),
        ]
        present = list(filter(None, sections))
        return page(title(fitted), extent(fitted, self.size()), present, self.scripts)

    def _notes(self) -> list[Line]:
        return [[Span(f"Note: {note}", "note")] for note in self.fitted.summary.notes]
