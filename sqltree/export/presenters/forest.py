"""A forest: trees that are averaged."""

from sqltree.export.presenters.base import Presenter, Sections
from sqltree.export.report import parts
from sqltree.export.report.findings import Findings
from sqltree.export.text.ensemble_text import ensemble_lines, mean_leaves
from sqltree.export.text.lines import Line
from sqltree.export.words import amount, counted, percent
from sqltree.model.ensemble import Ensemble, OutOfBag
from sqltree.model.fitted import Fitted


class ForestPresenter(Presenter):
    def __init__(self, fitted: Fitted, ensemble: Ensemble) -> None:
        super().__init__(fitted)
        self.ensemble = ensemble

    def size(self) -> list[str]:
        return [counted(len(self.ensemble.trees), "tree")]

    def body(self) -> list[Line]:
        facts = []
        if found := self.ensemble.out_of_bag:
            name, score, _ = self._score(found)
            facts.append(f"{name}: {score}, on {counted(found.rows, 'row')}")
        return ensemble_lines(self.fitted, self.ensemble, facts)

    def sections(self, findings: Findings) -> Sections:
        figures = [
            ("Trees", amount(len(self.ensemble.trees)), ""),
            ("Leaves in a tree", mean_leaves(self.ensemble), "on average"),
        ]
        about = "A forest averages the predictions of its trees."
        if found := self.ensemble.out_of_bag:
            figures.append(self._score(found))
            about += (
                f" The out-of-bag score is on {counted(found.rows, 'training row')}, "
                "each predicted by the trees that did not see it."
            )
        content = parts.remark(about) + parts.tiles(figures)
        return Sections([parts.section("The forest", content, name="ensemble")])

    def _score(self, found: OutOfBag) -> tuple[str, str, str]:
        """Its name, its value and its baseline."""
        if self.fitted.is_classifier:
            baseline = percent(max(self.fitted.training_rates()))
            return "Out-of-bag accuracy", percent(found.score), f"baseline {baseline}"
        return "Out-of-bag R²", f"{found.score:.3f}", "baseline 0"
