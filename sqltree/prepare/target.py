"""What is predicted, and all that growing a tree needs to know about it.

Rows are totalled in two steps. One GROUP BY takes `aggregates` for each value of `keys`, and
another turns those into the `sums` of a histogram's cell. For classes the first is a plain count by
class, and the second gives each class a column, unless they are sparse.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from sqltree.sqlkit.build import Expr, case, own, pick, product, ref, sql

Task = Literal["classification", "regression"]

SLACK = 1e-6  # in comparing weights, which may be sums of fractions
FEW_CLASSES = 8
FILLING_ROWS = 5_000  # a class of so many is in most cells of a level


class Totals(NamedTuple):
    """What is known of some rows: a node's, or a histogram cell's."""

    rows: float
    weight: float
    sums: Sequence[float]  # as named by Target.sum_names

    @classmethod
    def read(cls, columns: Sequence[float]) -> Totals:
        """From a result's columns, in the order of Rows.total_names."""
        rows, weight, *sums = columns
        return cls(rows, weight, sums)

    def means(self) -> list[float]:
        return [total / self.weight for total in self.sums]

    def reweighted(self, factors: Sequence[float]) -> Totals:
        """With each class's rows counting for its factor."""
        sums = [factor * weight for factor, weight in zip(factors, self.sums, strict=False)]
        return Totals(self.rows, sum(sums), sums)

    def scaled(self, share: float) -> Totals:
        return Totals(share * self.rows, share * self.weight, [share * x for x in self.sums])


def add_up(parts: Iterable[Totals]) -> Totals:
    """Of at least one part."""
    rows, weights, sums = zip(*parts, strict=True)
    return Totals(sum(rows), sum(weights), [sum(each) for each in zip(*sums, strict=True)])


def by_class(values: Sequence[float]) -> Expr:
    """The value for a row's class."""
    if len(set(values)) == 1:
        return own(values[0])
    return pick(ref("target"), [own(value) for value in values])


class Target(ABC):
    task: ClassVar[Task]
    keys: ClassVar[tuple[str, ...]] = ()  # a working row's columns that are grouped by
    summed: ClassVar[tuple[str, ...]] = ()  # and those that are added up
    sparse: ClassVar[bool] = False  # whether histograms keep `keys`, with a row for each value

    @property
    def carried(self) -> tuple[str, ...]:
        """The columns that a working row takes along to any node."""
        return (*self.keys, *self.summed)

    @property
    def n_keys(self) -> int:
        """How many values, from 0, `keys` can have."""
        return 1

    @property
    def counts_rows(self) -> bool:
        """Whether the sums are plain counts of rows: exact, and adding up to the weight."""
        return False

    @property
    @abstractmethod
    def sum_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def aggregates(self, weights: Sequence[Expr], table: str | None) -> list[Expr]:
        """The first step's named aggregates, beside the number and weight of the rows."""

    def weighted(self, weight: Expr) -> Expr:
        """The weight that a group of the first step counts for."""
        return weight

    @abstractmethod
    def sums(self, weight: Expr) -> list[Expr]:
        """What a group of the first step adds to each of `sum_names`."""

    @abstractmethod
    def value(self, totals: Totals) -> tuple[float, ...]:
        """What a leaf of these rows predicts."""

    def is_pure(self, totals: Totals) -> bool:
        """Whether the totals alone show that no split could improve on these rows."""
        return False

    def nothing(self) -> Totals:
        return Totals(0.0, 0.0, [0.0] * len(self.sum_names))

    def gather(self, found: Iterable[Sequence[Any]], n_labels: int) -> dict[Any, Totals]:
        """From a result's rows, each some labels and then Rows.total_names: each label's totals."""
        return {
            row[:n_labels]: Totals(row[n_labels], row[n_labels + 1], row[n_labels + 2 :])
            for row in found
        }


@dataclass(frozen=True)
class Classes(Target):
    """`target` is a class's number. The sums are each class's weight."""

    task = "classification"
    keys = ("target",)

    factors: tuple[float, ...]  # what each class's rows count for

    @property
    def n_keys(self) -> int:
        return len(self.factors)

    @cached_property
    def counts_rows(self) -> bool:
        return all(factor == 1 for factor in self.factors)

    @cached_property
    def sum_names(self) -> tuple[str, ...]:
        return tuple(f"class_{k}" for k in range(self.n_keys))

    def aggregates(self, weights: Sequence[Expr], table: str | None) -> list[Expr]:
        return []

    def weighted(self, weight: Expr) -> Expr:
        if self.counts_rows:
            return weight
        return product([weight, by_class(self.factors)])

    def sums(self, weight: Expr) -> list[Expr]:
        return [case([(sql("target = $k", k=k), weight)], 0.0) for k in range(self.n_keys)]

    def value(self, totals: Totals) -> tuple[float, ...]:
        return tuple(totals.means())

    def is_pure(self, totals: Totals) -> bool:
        return max(totals.sums) >= totals.weight - SLACK * min(totals.weight, 1)


@dataclass(frozen=True)
class SparseClasses(Classes):
    """So many that a cell lacks most. Each class that it has gets a row, and none a column."""

    sparse = True

    @cached_property
    def sum_names(self) -> tuple[str, ...]:
        return ()

    def sums(self, weight: Expr) -> list[Expr]:
        return []

    def nothing(self) -> Totals:
        return Totals(0.0, 0.0, [0.0] * self.n_keys)

    def gather(self, found: Iterable[Sequence[Any]], n_labels: int) -> dict[Any, Totals]:
        """Each row has a class between its labels and its totals."""
        rows: dict[Any, float] = defaultdict(float)
        weights: dict[Any, list[float]] = defaultdict(lambda: [0.0] * self.n_keys)
        for row in found:
            k, n_rows, weight = row[n_labels:]
            rows[row[:n_labels]] += n_rows
            weights[row[:n_labels]][k] = weight
        return {labels: Totals(rows[labels], sum(own), own) for labels, own in weights.items()}


def classes_of(factors: tuple[float, ...], n_rows: int) -> Classes:
    """Laid out for the faster scoring. A row costs about as much as FEW_CLASSES columns."""
    is_sparse = len(factors) > max(FEW_CLASSES, n_rows / FILLING_ROWS)
    return (SparseClasses if is_sparse else Classes)(factors)


@dataclass(frozen=True)
class Numeric(Target):
    """`target` is the number less `centre`, so that its sum keeps its precision."""

    task = "regression"
    summed = ("target",)

    centre: float = 0.0

    @property
    def sum_names(self) -> tuple[str, ...]:
        return ("total",)

    def aggregates(self, weights: Sequence[Expr], table: str | None) -> list[Expr]:
        return [sql("SUM($x) AS total", x=product([*weights, ref("target", table)]))]

    def sums(self, weight: Expr) -> list[Expr]:
        return [ref("total")]

    def value(self, totals: Totals) -> tuple[float, ...]:
        return tuple(self.centre + mean for mean in totals.means())
