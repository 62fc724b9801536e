"""What an evaluation found, as numbers, data frames and text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sqltree.analysis.thresholds import Curve
from sqltree.errors import SqltreeError
from sqltree.export.words import aligned, amount, percent, show

if TYPE_CHECKING:
    import pandas as pd

MOST_CLASSES_PRINTED = 12
LOW_RECALL = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """A model's metrics on some rows: `result["auc"]`, `result.auc` or `dict(result)`."""

    metrics: dict[str, float]
    notes: tuple[str, ...] = ()
    baseline: dict[str, float] = field(default_factory=dict)  # a constant prediction's metrics
    meanings: Mapping[str, str] = field(default_factory=dict)  # a plain line on each metric
    baseline_note: str = ""  # what that constant is
    positive: Any = None  # the class of interest
    threshold: float | None = None
    averaged: bool = False  # whether precision, recall, f1 and auc are means over the classes
    counts: dict[tuple[Any, Any], float] = field(default_factory=dict)  # by (actual, predicted)
    class_records: Sequence[dict[str, Any]] = ()
    deciles: Sequence[dict[str, float]] = ()
    curve: Curve | None = None

    def __getitem__(self, metric: str) -> float:
        return self.metrics[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def __getattr__(self, metric: str) -> float:
        metrics: dict[str, float] = vars(self).get("metrics", {})  # empty while unpickling
        if metric not in metrics:
            raise AttributeError(f"There is no metric {metric!r}, only {', '.join(metrics)}.")
        return metrics[metric]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.metrics]

    @property
    def confusion(self) -> pd.DataFrame | None:
        """A row for each actual class and a column for each predicted one."""
        import pandas as pd

        if not self.class_records:
            return None
        labels = [record["class"] for record in self.class_records]
        return pd.DataFrame(
            [[self.counts.get((actual, guess), 0) for guess in labels] for actual in labels],
            index=pd.Index(labels, name="actual"),
            columns=pd.Index(labels, name="predicted"),
        )

    @property
    def per_class(self) -> pd.DataFrame | None:
        """Each class's rows, precision, recall, f1 and auc, against all the others."""
        return _frame(self.class_records, "class")

    @property
    def table(self) -> pd.DataFrame:
        """Each metric's value, its baseline and its meaning."""
        import pandas as pd

        columns = {"value": self.metrics, "baseline": self.baseline, "meaning": self.meanings}
        return pd.DataFrame(columns, index=pd.Index(list(self.metrics), name="metric"))

    @property
    def calibration(self) -> pd.DataFrame | None:
        """The mean predicted and actual rate, or number, in each tenth, the highest first."""
        return _frame(self.deciles, "decile", ["rows", "predicted", "actual"])

    @property
    def lift_table(self) -> pd.DataFrame | None:
        """The class of interest in each tenth of the rows, the highest scores first."""
        columns = ["rows", "rate", "lift", "captured", "cumulative_lift"]
        return _frame(self.deciles, "decile", columns) if self.class_records else None

    @property
    def threshold_records(self) -> list[dict[str, float]]:
        return self.curve.records() if self.curve else []

    @property
    def thresholds(self) -> pd.DataFrame | None:
        """What predicting the class of interest from each probability up would catch and miss."""
        return _frame(self.threshold_records, "threshold")

    def best_threshold(self, *, miss: float, false_alarm: float = 1) -> float:
        """The threshold that costs least on these rows, given the cost of each kind of error."""
        return self.threshold_curve().best(miss, false_alarm)

    def costs(self, *, miss: float, false_alarm: float = 1) -> pd.DataFrame | None:
        """`thresholds`, with the best one among them, and the total `cost` of each."""
        return _frame(self.threshold_curve().costs(miss, false_alarm), "threshold")

    def threshold_curve(self) -> Curve:
        if self.curve is None:
            raise SqltreeError("A threshold is for classes, but this model predicts a number.")
        return self.curve

    def __str__(self) -> str:
        figures = [
            [name, figure(name, value), "" if name == "rows" else figure(name, self.baseline[name])]
            for name, value in self.metrics.items()
        ]
        meanings = ["", *(self.meanings[name] for name in self.metrics)]
        lines = [
            f"{line}  {meaning}".rstrip()
            for line, meaning in zip(
                aligned([["", "model", "baseline"], *figures]), meanings, strict=True
            )
        ]
        if 0 < len(self.class_records) <= MOST_CLASSES_PRINTED:
            labels = {record["class"]: class_name(record["class"]) for record in self.class_records}
            cells = [
                [shown, *(amount(self.counts.get((actual, guess), 0)) for guess in labels)]
                for actual, shown in labels.items()
            ]
            lines += ["", *aligned([["actual \\ predicted", *labels.values()], *cells])]
        return "\n".join([*lines, "", *self._threshold_notes(), self.baseline_note, *self.notes])

    def _threshold_notes(self) -> list[str]:
        wanted = class_name(self.positive)
        if self.threshold is not None:
            return [f"A row is predicted {wanted} at a probability of {self.threshold:g} or more."]
        if len(self.class_records) == 2 and self["recall"] < LOW_RECALL and self["auc"] > 0.5:
            return [f"Most {wanted} rows are missed. A lower threshold would catch more of them."]
        return []

    def calibration_text(self) -> str:
        write = percent if self.class_records else amount
        rows = [
            [str(each["decile"]), write(each["predicted"]), write(each["actual"])]
            for each in self.deciles
        ]
        return "\n".join(aligned([["tenth", "predicted", "actual"], *rows]))

    __repr__ = __str__


def class_name(label: object) -> str:
    """A class for reading, with booleans spelt as in SQL."""
    return show(str(label).lower() if isinstance(label, bool) else str(label))


def figure(metric: str, value: float) -> str:
    """A metric's value, for reading."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else str(value)
    in_units = metric in ("rows", "rmse", "mae", "pinball_loss") or abs(value) >= 1000
    return amount(value) if in_units else f"{value:.4f}"


def thresholds_text(records: Sequence[Mapping[str, float]]) -> str:
    """Records by threshold, with or without their costs, as a table."""
    writers: dict[str, Callable[[float], str]]
    writers = {"threshold": str, "flagged": percent, "precision": percent, "recall": percent}
    rows = [[writers.get(name, amount)(x) for name, x in each.items()] for each in records]
    return "\n".join(aligned([[name.replace("_", " ") for name in records[0]], *rows]))


def _frame(
    records: Sequence[Mapping[str, Any]], index: str, columns: Sequence[str] | None = None
) -> pd.DataFrame | None:
    import pandas as pd

    if not records:
        return None
    return pd.DataFrame(records, columns=[index, *columns] if columns else None).set_index(index)
