"""What an evaluation found, as numbers, data frames and text."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sqltree.export.words import aligned, amount, show

if TYPE_CHECKING:
    import pandas as pd

MOST_CLASSES_PRINTED = 12


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """A model's metrics on some rows: `result["auc"]`, `result.auc` or `dict(result)`."""

    metrics: dict[str, float]
    notes: tuple[str, ...] = ()
    positive: Any = None  # the class of interest
    averaged: bool = False  # whether precision, recall, f1 and auc are means over the classes
    counts: dict[tuple[Any, Any], float] = field(default_factory=dict)  # by (actual, predicted)
    class_records: Sequence[dict[str, Any]] = ()
    deciles: Sequence[dict[str, float]] = ()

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
    def lift_table(self) -> pd.DataFrame | None:
        """The class of interest in each tenth of the rows, the highest scores first."""
        return _frame(self.deciles, "decile")

    def __str__(self) -> str:
        about = {}
        if self.class_records:
            wanted = class_name(self.positive)
            scope = "mean of the classes" if self.averaged else f"of {wanted}"
            about = dict.fromkeys(("precision", "recall", "f1", "auc"), scope)
            about["lift"] = f"of {wanted}, in the top tenth"
        lines = aligned([[name, figure(name, value)] for name, value in self.metrics.items()])
        lines = [
            f"{line}  {about.get(n, '')}".rstrip() for line, n in zip(lines, self, strict=True)
        ]
        if 0 < len(self.class_records) <= MOST_CLASSES_PRINTED:
            labels = {record["class"]: class_name(record["class"]) for record in self.class_records}
            cells = [
                [shown, *(amount(self.counts.get((actual, guess), 0)) for guess in labels)]
                for actual, shown in labels.items()
            ]
            lines += ["", *aligned([["actual \\ predicted", *labels.values()], *cells])]
        return "\n".join([*lines, "", *self.notes] if self.notes else lines)

    __repr__ = __str__


def class_name(label: object) -> str:
    """A class for reading, with booleans spelt as in SQL."""
    return show(str(label).lower() if isinstance(label, bool) else str(label))


def figure(metric: str, value: float) -> str:
    """A metric's value, for reading."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else str(value)
    return amount(value) if metric in ("rows", "rmse", "mae") else f"{value:.4f}"


def _frame(records: Sequence[Mapping[str, Any]], index: str) -> pd.DataFrame | None:
    import pandas as pd

    return pd.DataFrame(records).set_index(index) if records else None
