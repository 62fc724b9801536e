"""A source made ready for growing trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, unknown
from sqltree.model.columns import Column, to_python
from sqltree.prepare.encoding import Encoding, MaxBins, bins_to_use, encode
from sqltree.prepare.layout import Rows
from sqltree.prepare.profile import Profile, Request, profile
from sqltree.prepare.target import Classes, Target, Task, Totals, add_up
from sqltree.sqlkit.relations import Source
from sqltree.trees.criteria.base import LARGE_WEIGHT, FeatureShape, Problem
from sqltree.trees.growth import counts
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import GrowingNode

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None

LEAF_FRACTION = 0.0005
MOST_WEIGHT_SPREAD = 1e10  # the table's weight over its lightest row's


@dataclass(frozen=True)
class Dataset:
    """The encoded rows, all at node 0."""

    workspace: Workspace  # with that node's histograms, for one tree to grow from
    root: GrowingNode  # that tree
    encoding: Encoding
    rows: Rows
    features: tuple[Column, ...]
    shapes: tuple[FeatureShape, ...]
    totals: Totals
    squared_error: float

    @property
    def engine(self) -> Engine:
        return self.workspace.engine

    @property
    def target(self) -> Target:
        return self.rows.target

    @property
    def class_factors(self) -> tuple[float, ...]:
        """What class_weight multiplied each class's rows by, if anything."""
        target = self.target
        return target.factors if isinstance(target, Classes) and not target.counts_rows else ()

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
        return option * self.totals.weight if option < 1 else option

    def default_leaf(self, textbook: int, *, gradual: bool = False) -> int:
        """The textbook's least leaf, and on a large table a fraction of it. A `gradual` one does
        not jump, but rises to meet that fraction from 400 rows on."""
        weight = self.totals.weight
        if weight >= LARGE_WEIGHT:
            return max(textbook, round(weight * LEAF_FRACTION))
        return max(textbook, min(int(weight // 200), 5) if gradual else 0)

    def problem(self, min_leaf: float) -> Problem:
        return Problem(self.shapes, self.target, self.totals, self.squared_error, float(min_leaf))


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
    """Profile and encode the source, and count the root."""
    with engine.snapshot():
        described = profile(engine, source, request, task, only_classes)
        engine.log.progress = 0.1
        encoding = encode(engine, described, bins_to_use(described, max_bins))
    engine.log.progress = 0.3
    rows, lightest = encoding.rows, described.least_weight
    if class_weight:
        factors = class_factors(described, class_weight, _totals(engine, rows).sums)
        rows, lightest = replace(rows, target=Classes(factors)), lightest * min(factors)
    rows = replace(rows, subtractable=described.weight_used < MOST_WEIGHT_SPREAD * lightest)
    root = GrowingNode(Totals(described.rows_used, described.weight_used, ()))
    workspace = Workspace(engine, rows, [root])
    features, top_codes, root.totals = _census(workspace, root, described)
    rows = replace(rows, layout=replace(rows.layout, top_codes=top_codes))
    workspace.placed.describe(rows)
    shapes = tuple(
        FeatureShape(not column.categorical, top_code, column.missing > 0)
        for column, top_code in zip(features, top_codes, strict=True)
    )
    squared_error = 0.0
    if rows.target.task == "regression":
        query = counts.squared_errors(rows, root.sums[0] / root.weight)
        squared_error = sum(error for _, error in engine.fetch(query, "Total the squared error"))
    return Dataset(workspace, root, encoding, rows, features, shapes, root.totals, squared_error)


def _census(
    workspace: Workspace, root: GrowingNode, described: Profile
) -> tuple[tuple[Column, ...], tuple[int, ...], Totals]:
    """The features with their missing rows, their top codes, and the table's totals."""
    rows = workspace.placed.rows
    if not described.features:
        return (), (), _totals(workspace.engine, rows)
    histograms = workspace.histograms([root])
    found = histograms.engine.fetch(counts.census(rows, histograms.table), "Total the counts")
    found.sort()
    features = tuple(
        msgspec.structs.replace(column, missing=missing)
        for column, (_, _, missing, *_) in zip(described.features, found, strict=True)
    )
    _, _, _, _, *totals = found[0]
    return features, tuple(top_code for _, _, _, top_code, *_ in found), Totals.read(totals)


def _totals(engine: Engine, rows: Rows) -> Totals:
    found = engine.fetch(counts.node_totals(rows), "Total the target")
    return add_up(Totals.read(totals) for _, *totals in found)


def class_factors(
    described: Profile, wanted: ClassWeight, weights: Sequence[float]
) -> tuple[float, ...]:
    """A factor for each class, scaled so that the table's total weight stays the same."""
    if not described.target.categorical:
        raise SqltreeError("class_weight needs classes, but the target is an amount.")
    factors = [1 / weight if wanted == "balanced" else 1.0 for weight in weights]
    if isinstance(wanted, Mapping):
        spellings = {text: index for index, text in enumerate(described.classes)}
        values = {to_python(text, described.target.kind): i for text, i in spellings.items()}
        for label, factor in wanted.items():
            index = values.get(label, spellings.get(str(label)))
            if index is None:
                raise unknown("class", label, spellings)
            factors[index] = factor
    scale = sum(weights) / sum(f * weight for f, weight in zip(factors, weights, strict=True))
    return tuple(factor * scale for factor in factors)
