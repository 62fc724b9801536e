"""A source made ready for growing trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import truediv
from typing import Any, Literal, NamedTuple

import msgspec

from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, unknown
from sqltree.model.columns import Column, to_python
from sqltree.prepare.encoding import Encoding, MaxBins, encode
from sqltree.prepare.layout import Layout, Rows
from sqltree.prepare.profile import Profile, Request, profile
from sqltree.prepare.target import Classes, Target, Task, Totals, add_up, classes_of
from sqltree.sqlkit.build import ref, sql
from sqltree.sqlkit.relations import Source, subquery
from sqltree.trees.criteria.base import LARGE_WEIGHT, FeatureShape, Problem
from sqltree.trees.growth import counts
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.monotone import Directions
from sqltree.trees.nodes import GrowingNode
from sqltree.trees.rates import as_rates, deviances
from sqltree.trees.sizing.dealing import Deal, deal

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None
Judge = Literal["held-out rows", "out-of-bag rows"]

TEXTBOOK_ROWS = 400  # fewer are too few to hold any out
LEAF_FRACTION = 0.0005
MOST_WEIGHT_SPREAD = 1e10  # the table's weight over its lightest row's


class Trials(NamedTuple):
    held: Rows
    held_totals: dict[GrowingNode, Totals]  # for the root of each tree that those rows test


@dataclass(frozen=True)
class Encoded:
    """A source's rows as codes, and how they are to be read."""

    engine: Engine
    encoding: Encoding
    rows: Rows  # without the columns of `by`
    class_factors: tuple[float, ...]  # what class_weight multiplies each class's rows by
    judged_by: Judge | None
    exposure_scale: float | None  # if the target is a count: what a unit of exposure weighs
    directions: Directions


@dataclass(frozen=True)
class Dataset(Encoded):
    """What one tree grows from. The trees of groups share a workspace."""

    workspace: Workspace  # with the roots' histograms
    root: GrowingNode
    at_roots: Rows  # the rows, back where they started
    features: tuple[Column, ...]
    shapes: tuple[FeatureShape, ...]
    totals: Totals
    squared_error: float
    trials: Trials | None  # if held-out rows will judge the tree
    large: bool  # alike for the trees that share statements
    within: tuple[tuple[int, str | None], ...] = ()  # a group's value of each `by` feature

    @property
    def target(self) -> Target:
        return self.rows.target

    @property
    def reweights_afterwards(self) -> bool:
        """Whether there are class weights that the counts leave out."""
        return bool(self.class_factors) and self.target.counts_rows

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

    def default_leaf(self, textbook: int) -> int:
        """For a tree that no held-out rows will prune: the textbook's minimum leaf size, and on a
        large table a fraction of it. A rare class must still be able to fill a leaf."""
        if self.totals.weight < LARGE_WEIGHT:
            return textbook
        sizes = [self.totals.weight * LEAF_FRACTION]
        if isinstance(self.target, Classes):
            unweighted = map(truediv, self.totals.sums, self.target.factors)
            sizes += [weight / 4 for weight in unweighted if weight]
        return max(min(textbook, 2), round(min(sizes)))

    def problem(self, min_leaf: float) -> Problem:
        return Problem(
            self.shapes, self.target, self.totals, self.squared_error, float(min_leaf),
            self.large, validated=bool(self.judged_by), directions=self.directions,
        )  # fmt: skip


def prepare(
    engine: Engine,
    source: Source,
    request: Request,
    *,
    task: Task | None = None,
    only_classes: str = "",
    max_bins: MaxBins = "auto",
    auto_bins: int | None = None,
    class_weight: ClassWeight = None,
    judged_by: Judge | None = None,
    of_counts: bool = False,
) -> Encoded:
    """Profile and encode the source.

    Where rows will judge the model, each is the same evidence whatever its class. So class weights
    then stay out of the counts, and shift only the finished estimates.
    """
    with engine.snapshot():
        described = profile(engine, source, request, task, only_classes, takes_exposure=of_counts)
        n_features = len(described.features) - len({source.column(name) for name in request.by})
        tame = judged_by is not None
        if described.weight_used < TEXTBOOK_ROWS or not n_features:
            judged_by = None
        engine.log.progress = 0.1
        encoding = encode(
            engine, described, max_bins, auto_bins=auto_bins, centred=not of_counts, tame=tame
        )
    engine.log.progress = 0.3
    described = encoding.profile
    rows, exposure_scale = as_rates(engine, encoding) if of_counts else (encoding.rows, None)
    lightest = described.least_weight
    factors: tuple[float, ...] = ()
    if class_weight:
        weights = counts.node_totals(engine, rows, "Total the target")[0].sums
        factors = class_factors(described, class_weight, weights)
    if factors and not judged_by:
        rows, lightest = replace(rows, target=Classes(factors)), lightest * min(factors)
    if isinstance(rows.target, Classes):
        rows = replace(rows, target=classes_of(rows.target.factors, described.rows_used))
    rows = replace(
        rows,
        layout=rows.layout.first(n_features),
        subtractable=described.weight_used < MOST_WEIGHT_SPREAD * lightest,
    )
    return Encoded(engine, encoding, rows, factors, judged_by, exposure_scale, {})


def plant_one(table: Encoded) -> Dataset:
    """A root for all the rows."""
    described = table.encoding.profile
    size = Totals(described.rows_used, described.weight_used, ())
    return plant(table, [size], table.rows.at_root())[0]


def plant(table: Encoded, sizes: Sequence[Totals], at_roots: Rows) -> list[Dataset]:
    """Count the root of a tree at each of the rows' nodes, which hold about these sizes."""
    engine, rows, n = table.engine, table.rows, len(sizes)
    dealt = None
    if table.judged_by == "held-out rows":
        dealt = deal(engine, rows, table.encoding.profile, [size.weight for size in sizes])
    copies = 1 + max(dealt.folds, 1) if dealt else 1
    roots = [GrowingNode(size, tree=tree) for tree, size in enumerate([*sizes] * copies)]
    workspace = Workspace(engine, dealt.grown if dealt else rows, roots)
    whole = roots if dealt and not dealt.folds else roots[:n]  # whose rows make up the table
    features, layout = _census(workspace, roots, whole, table.encoding.profile)
    shapes = tuple(
        FeatureShape.of(column, top_code)
        for column, top_code in zip(features, layout.top_codes, strict=True)
    )
    totals = [add_up(root.totals for root in whole[tree::n]) for tree in range(n)]
    at_roots = replace(at_roots, layout=layout)
    squared_errors = _squared_errors(table, at_roots, totals)
    trials = _trials(engine, dealt, roots, layout) if dealt else None
    return [
        Dataset(
            **vars(replace(table, rows=replace(rows, layout=layout))),
            workspace=workspace,
            root=roots[tree],
            at_roots=at_roots,
            features=features,
            shapes=shapes,
            totals=totals[tree],
            squared_error=squared_errors[tree],
            trials=trials and Trials(trials.held, dict([*trials.held_totals.items()][tree::n])),
            large=sum(own.weight for own in totals) / n >= LARGE_WEIGHT,
        )
        for tree in range(n)
    ]


def _squared_errors(table: Encoded, rows: Rows, totals: Sequence[Totals]) -> list[float]:
    """Of each root's rows about their mean. For counts, the deviance."""
    if rows.target.task == "classification":
        return [0.0] * len(totals)
    means = table.engine.constants(
        "means", node=range(len(totals)), mean=[own.sums[0] / own.weight for own in totals]
    )
    joined = sql("SELECT * FROM $rows JOIN $means USING (node)", rows=rows.table, means=means)
    measure = counts.squared_errors if table.exposure_scale is None else deviances
    query = measure(replace(rows, table=subquery(joined, "with_means")), ref("mean"))
    return [error for _, error in sorted(table.engine.fetch(query, "Total the squared error"))]


def _census(
    workspace: Workspace,
    roots: Sequence[GrowingNode],
    whole: Sequence[GrowingNode],
    described: Profile,
) -> tuple[tuple[Column, ...], Layout]:
    """Give the roots their totals. Returns the features, with their missing rows and top codes."""
    engine, rows = workspace.engine, workspace.placed.rows
    n_features = len(rows.layout.fields)
    if not n_features:
        for node, totals in counts.node_totals(engine, rows, "Total the target").items():
            roots[node].totals = totals
        return (), rows.layout
    histograms = workspace.histograms(roots)
    counted = histograms.node_totals("Total the counts")
    for node, root in enumerate(roots):
        root.totals = counted.get(node) or rows.target.nothing()
    found = histograms.engine.fetch(counts.census(histograms.table), "Count the missing values")
    missing, top_codes = [0.0] * n_features, [0] * n_features
    for node, feature, n_missing, top_code in sorted(found):
        missing[feature] += n_missing if node < len(whole) else 0
        top_codes[feature] = max(top_codes[feature], top_code)
    layout = replace(rows.layout, top_codes=tuple(top_codes))
    workspace.placed.describe(replace(rows, layout=layout), sum(root.rows for root in roots))
    features = zip(described.features, missing, strict=False)
    return tuple(msgspec.structs.replace(column, missing=n) for column, n in features), layout


def _trials(engine: Engine, dealt: Deal, roots: Sequence[GrowingNode], layout: Layout) -> Trials:
    held, n_kept = replace(dealt.held, layout=layout), len(roots) // (1 + max(dealt.folds, 1))
    kept, others = roots[:n_kept], roots[n_kept:]
    if not dealt.folds:
        return Trials(held, {root: own.totals for root, own in zip(kept, others, strict=True)})
    totals = counts.node_totals(engine, held, "Total each fold")
    nothing = held.target.nothing()
    return Trials(held, {root: totals.get(fold, nothing) for fold, root in enumerate(others)})


def class_factors(
    described: Profile, wanted: ClassWeight, weights: Sequence[float]
) -> tuple[float, ...]:
    """A factor for each class, scaled so that the table's total weight stays the same."""
    if not described.target.categorical:
        raise SqltreeError("class_weight needs classes, but the target is numeric.")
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
