"""A source made ready for growing trees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, unknown
from sqltree.model.columns import Column, to_python
from sqltree.prepare.encoding import Encoding, MaxBins, bins_to_use, encode
from sqltree.prepare.layout import Rows
from sqltree.prepare.profile import Profile, Request, Task, profile
from sqltree.sqlkit.relations import Source
from sqltree.trees.criteria.base import FeatureShape, Problem
from sqltree.trees.growth import counts
from sqltree.trees.growth.counts import NodeRange
from sqltree.trees.growth.workspace import Workspace

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None

LARGE_WEIGHT = 10_000  # from here the least leaf grows with the table
LEAF_FRACTION = 0.0005
MOST_WEIGHT_SPREAD = 1e10  # the table's weight over its lightest row's


@dataclass(frozen=True)
class Dataset:
    """The encoded rows, all at node 0."""

    workspace: Workspace  # with that node's counts, for one tree to grow from
    encoding: Encoding
    rows: Rows
    features: tuple[Column, ...]
    shapes: tuple[FeatureShape, ...]
    statistics: tuple[float, ...]
    squared_error: float

    @property
    def engine(self) -> Engine:
        return self.workspace.engine

    @property
    def weight(self) -> float:
        return self.statistics[1]

    @property
    def is_regression(self) -> bool:
        return not self.rows.class_weights

    def feature_index(self, name: str) -> int:
        for index, column in enumerate(self.features):
            if column.name == name:
                return index
        reason = self.encoding.profile.columns_left_out.get(name, "it is not among the features")
        raise SqltreeError(f"The tree cannot split on {name!r}: {reason}.")

    def size(self, option: float | None, default: float) -> float:
        """An option that is in rows, or a fraction of the table, as a weight."""
        if option is None:
            return default
        return option * self.weight if option < 1 else option

    def default_leaf(self, textbook: int, *, gradual: bool = False) -> int:
        """The textbook's least leaf, and on a large table a fraction of it. A `gradual` one does
        not jump, but rises to meet that fraction from 400 rows on."""
        if self.weight >= LARGE_WEIGHT:
            return max(textbook, round(self.weight * LEAF_FRACTION))
        return max(textbook, min(int(self.weight // 200), 5) if gradual else 0)

    def problem(self, min_leaf: float) -> Problem:
        return Problem(
            features=self.shapes,
            class_totals=() if self.is_regression else self.statistics[2:],
            weight=self.weight,
            squared_error=self.squared_error,
            large=self.weight >= LARGE_WEIGHT,
            min_leaf=float(min_leaf),
        )


def prepare(
    engine: Engine,
    source: Source,
    request: Request,
    *,
    task: Task | None = None,
    only_classes: str = "",
    max_bins: MaxBins = "auto",
    class_weight: ClassWeight = None,
) -> Dataset:
    with engine.snapshot():
        described = profile(engine, source, request, task, only_classes)
        engine.log.progress = 0.1
        encoding = encode(engine, described, bins_to_use(described, max_bins))
    engine.log.progress = 0.3
    rows, squared_error = encoding.rows, 0.0
    if class_weight or not described.classes or not described.features:
        totals = _totals(engine, rows)
        if class_weight:
            rows = replace(rows, class_weights=_class_weights(described, class_weight, totals[2:]))
        if not described.classes:
            squared_error = _totals(engine, rows, centre=totals[2] / totals[1])[-1]
    lightest = described.least_weight * min(rows.class_weights, default=1)
    rows = replace(rows, subtractable=described.weight_used < MOST_WEIGHT_SPREAD * lightest)
    workspace = Workspace(engine, rows)
    if not described.features:
        totals = _totals(engine, rows)[: len(rows.statistics)]
        return Dataset(workspace, encoding, rows, (), (), totals, squared_error)

    workspace.count(NodeRange(0, 1, described.rows_used, True), "Depth 0: count every column")
    census = workspace.scorer.fetch(counts.census(rows, workspace.counts), "Total the counts")
    features = tuple(
        msgspec.structs.replace(column, missing=row[1])
        for column, row in zip(described.features, census, strict=True)
    )
    shapes = workspace.shapes = tuple(
        FeatureShape(not column.categorical, row[2], column.missing > 0)
        for column, row in zip(features, census, strict=True)
    )
    return Dataset(workspace, encoding, rows, features, shapes, census[0][3:], squared_error)


def _totals(engine: Engine, rows: Rows, centre: float = 0.0) -> tuple[float, ...]:
    return engine.fetch(counts.node_statistics(rows, centre), "Total the target")[0][1:]


def _class_weights(
    described: Profile, wanted: ClassWeight, totals: tuple[float, ...]
) -> tuple[float, ...]:
    """A factor for each class, scaled so that the table's total weight stays the same."""
    if not described.classes:
        raise SqltreeError("class_weight needs classes, but the target is an amount.")
    factors = [1 / total if wanted == "balanced" else 1.0 for total in totals]
    if isinstance(wanted, Mapping):
        spellings = {text: index for index, text in enumerate(described.classes)}
        values = {to_python(text, described.target.kind): i for text, i in spellings.items()}
        for label, factor in wanted.items():
            index = values.get(label, spellings.get(str(label)))
            if index is None:
                raise unknown("class", label, spellings)
            factors[index] = factor
    scale = sum(totals) / sum(f * total for f, total in zip(factors, totals, strict=True))
    return tuple(factor * scale for factor in factors)
