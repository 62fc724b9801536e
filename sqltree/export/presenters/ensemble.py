"""A model of many trees."""

from sqltree.export.presenters.base import Presenter, Sections
from sqltree.export.report import parts
from sqltree.export.report.findings import Findings
from sqltree.export.text.ensemble_text import forest_text, mean_leaves
from sqltree.export.text.lines import Line, lines_of
from sqltree.export.words import amount, counted, percent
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

    def sections(self, findings: Findings) -> Sections:
        figures = [
            ("Trees", amount(len(self.ensemble.trees)), ""),
            ("Leaves in a tree", mean_leaves(self.ensemble), "on average"),
        ]
        about = "A forest averages the predictions of its trees."
        if found := self.ensemble.out_of_bag:
            if self.fitted.is_classifier:
                baseline = f"baseline {percent(max(self.fitted.training_rates()))}"
                figures.append(("Out-of-bag accuracy", percent(found.score), baseline))
            else:
                figures.append(("Out-of-bag R²", f"{found.score:.3f}", "baseline 0"))
            about += (
                f" The out-of-bag score is on {counted(found.rows, 'training row')}, "
                "each predicted by the trees that did not see it."
            )
        content = parts.remark(about) + parts.tiles(figures)
        return Sections([parts.section("The forest", content, name="ensemble")])
