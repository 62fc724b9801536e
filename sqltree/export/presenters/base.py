"""What every kind of model shows, and what each kind must say for itself."""

from abc import ABC, abstractmethod

from sqltree.export.report.page import Findings, page
from sqltree.export.text import summary
from sqltree.export.text.lines import Line, Span, paragraphs, plain
from sqltree.export.text.outline import extent, title
from sqltree.model.fitted import Fitted


class Presenter(ABC):
    has_segments = False  # whether the report lists leaves
    divides_at = "cuts"  # what an ordered column is divided at

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    @abstractmethod
    def size(self) -> list[str]:
        """Such as "5 leaves" and "depth 3"."""

    @abstractmethod
    def body(self) -> list[Line]:
        """The printout, between its heading and its notes."""

    @abstractmethod
    def sections(self, findings: Findings) -> list[str]:
        """The report's sections about the model itself, as HTML."""

    def body_on_screen(self, width: int) -> list[Line]:
        """The body, shortened if the model is large."""
        return self.body()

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

    def report(self, findings: Findings) -> str:
        return page(self.fitted, findings, self.size(), self.sections(findings), self.divides_at)

    def _notes(self) -> list[Line]:
        return [[Span(f"Note: {note}", "note")] for note in self.fitted.summary.notes]
