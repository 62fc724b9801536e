"""A boosted model: trees that are added up, a round at a time."""

from sqltree.export.pictures.colours import MEAN
from sqltree.export.presenters.base import Presenter, Sections
from sqltree.export.report import parts
from sqltree.export.report.charts import Axis, Plot, round_axis, round_ticks
from sqltree.export.report.findings import Findings
from sqltree.export.text.ensemble_text import ensemble_lines, mean_leaves
from sqltree.export.text.lines import Line
from sqltree.export.words import amount, counted, metric_name
from sqltree.losses import trained_loss
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted


class BoostedPresenter(Presenter):
    def __init__(self, fitted: Fitted, ensemble: Ensemble) -> None:
        super().__init__(fitted)
        self.ensemble, self.losses = ensemble, ensemble.held_loss
        loss = trained_loss(fitted)
        self.loss_name = metric_name(loss.metric) if loss else "loss"
        # A model that kept no round has one tree, which adds nothing.
        self.rounds = len(ensemble.trees) if ensemble.used_features() else 0

    def size(self) -> list[str]:
        return [counted(len(self.ensemble.trees), "tree")]

    def body(self) -> list[Line]:
        facts = []
        if self._was_measured():
            facts.append(
                f"Held-out {self.loss_name}: {amount(self.losses[self.rounds])} after "
                f"{counted(self.rounds, 'round')}, from {amount(self.losses[0])} before any"
            )
        return ensemble_lines(self.fitted, self.ensemble, facts)

    def sections(self, findings: Findings) -> Sections:
        tried = f"of {len(self.losses) - 1:,} tried" if self._was_measured() else ""
        figures = [
            ("Rounds kept", amount(self.rounds), tried),
            ("Leaves in a tree", mean_leaves(self.ensemble), "on average"),
        ]
        if rate := self.fitted.options.get("learning_rate"):
            figures.append(("Learning rate", str(rate), ""))
        about = f"Each round adds a tree that lowers the {self.loss_name} of those before it."
        content = parts.remark(about) + parts.tiles(figures) + self._loss_chart()
        return Sections([parts.section("Boosting", content, name="ensemble")])

    def _was_measured(self) -> bool:
        return self.rounds < len(self.losses)

    def _loss_chart(self) -> str:
        if not self._was_measured():
            return ""
        last = len(self.losses) - 1
        ticks = {x: words for x, words in round_ticks(0, last, whole=True).items() if x <= last}
        plot = Plot(Axis("round", 0, last, ticks), round_axis(self.loss_name, self.losses))
        plot.line(enumerate(self.losses), MEAN)
        kept = f"Round {self.rounds:,}: {amount(self.losses[self.rounds])}"
        plot.dot((self.rounds, self.losses[self.rounds]), MEAN, kept)
        about = (
            "On training rows that were set aside to choose the rounds. The dot is the last kept."
        )
        return parts.figures([parts.figure("Held-out loss by round", plot.svg(), about)])
