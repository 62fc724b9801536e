"""What the report shows beyond the model itself. analysis/report.py gathers it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqltree.model.assessment import Assessment
from sqltree.model.columns import Column


class Place(NamedTuple):
    """The prediction at one value of a column, or from one cut to the next."""

    label: str
    x: float
    y: float


@dataclass(frozen=True)
class EffectCurve:
    column: Column
    shape: str  # "steps", "curve" or "levels"
    class_index: int | None  # the class whose probability is y
    places: Sequence[Place]
    missing: float | None  # y for a missing value
    named_x: Mapping[float, str]  # labels for the x axis, if x is not the column's own number


@dataclass(frozen=True)
class Findings:
    positive: int  # the index of the class of interest; 0 for a numeric target
    by_own_class: bool  # whether there are many classes, and none was named
    assessment: Assessment | None
    warnings: Sequence[str]  # about the assessment
    write_metric: Callable[[str, float], str]  # as evaluate() prints it
    effects: Sequence[EffectCurve]  # the most important column first
    queries: Mapping[int, str]  # SQL that recounts a node, for some nodes
