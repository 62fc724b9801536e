"""How a model did on rows that it was not trained on: the figures that a report shows."""

import math

from msgspec import Struct

from sqltree.model.tree import Tree

HELD_OUT_NOTE = "Some rows were held out, so counts on the source will be higher."


class Metric(Struct, frozen=True, array_like=True):
    name: str
    value: float | None  # None where it is undefined or infinite, which JSON cannot hold
    baseline: float | None
    meaning: str


class Tenth(Struct, frozen=True, array_like=True):
    """A tenth of the rows, ranked by their scores."""

    predicted: float | None  # the mean probability of the class of interest, or the mean prediction
    actual: float | None


class LeafTotals(Struct, frozen=True, array_like=True):
    """The rows that reached a leaf."""

    rows: int
    weight: float  # times the exposure, if the model has one
    sums: dict[int, float]  # the weight of each class by its index, or {0: the target's sum}

    def rate(self, index: int) -> float:
        """A class's share or, of a numeric target, the mean."""
        return self.sums.get(index, 0.0) / self.weight if self.weight else math.nan

    def __add__(self, other: "LeafTotals") -> "LeafTotals":
        sums = self.sums | {k: self.sums.get(k, 0) + x for k, x in other.sums.items()}
        return LeafTotals(self.rows + other.rows, self.weight + other.weight, sums)


NO_ROWS = LeafTotals(0, 0, {})


class Assessment(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    rows: int
    which: str  # a sentence on which rows they were
    metrics: tuple[Metric, ...]
    baseline: str  # a sentence on what the baseline predicts
    tenths: tuple[Tenth, ...]  # the highest scores first
    notes: tuple[str, ...] = ()
    positive: str | None = None  # the class of interest
    averaged: bool = False  # whether precision, recall, f1 and auc are means over the classes
    classes: tuple[str, ...] = ()  # as shown: the model's, then any that training never saw
    confusion: tuple[tuple[float, ...], ...] = ()  # a row for each actual class; none if too large
    leaves: dict[int, LeafTotals] = {}  # by node, for a single tree

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    def under(self, tree: Tree) -> list[LeafTotals]:
        """For each node, the totals of the leaves at or below it."""
        totals = [self.leaves.get(n, NO_ROWS) for n in range(len(tree.nodes))]
        for number in reversed(range(len(tree.nodes))):
            for child in tree.nodes[number].children:
                totals[number] += totals[child]
        return totals
