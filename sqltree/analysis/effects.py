"""How the prediction moves as one column varies. It is read off the model, and needs no data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from msgspec import structs

from sqltree.analysis.dependence import Levels, Steps, dependence, evenly
from sqltree.errors import require
from sqltree.export.text.splines_text import axis_label
from sqltree.export.words import aligned, amount, percent, phrase, show, show_value
from sqltree.losses.links import predictions_at
from sqltree.model import splines
from sqltree.model.columns import DAY_SECONDS, NUMBERS, Column, Kind, to_python
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.tree import Node, Tree
from sqltree.sqlkit.predicates import Condition

if TYPE_CHECKING:
    import pandas as pd

CURVE_STEPS = 48


class Point(NamedTuple):
    label: str
    value: Any  # a category, a point on a curve, or where a step begins; None for the first step
    x: float  # its place along a chart
    outputs: tuple[float, ...]  # each class's probability, or the predicted number alone


@dataclass(frozen=True)
class Effect:
    column: Column
    shape: Literal["steps", "curve", "levels"]
    points: Sequence[Point]
    missing: Point | None  # if training rows lacked the value

    def thinned(self, most: int) -> Effect:
        """With at most so many points, the two ends among them."""
        points = self.points
        if self.shape == "levels" and len(points) > most:
            points = sorted(points, key=lambda point: point.outputs[-1])
        return replace(self, points=[points[index] for index in evenly(len(points), most)])

    def rows(self) -> list[Point]:
        return [*self.points, *filter(None, [self.missing])]


def effects(fitted: Fitted, features: Iterable[int] | None = None) -> dict[int, Effect]:
    """By feature; by default for those that the model uses."""
    wanted = sorted(fitted.body.used_features()) if features is None else list(features)
    return _effects(fitted.body, fitted, wanted)


def effect(fitted: Fitted, column: str) -> Effect:
    feature = fitted.feature_index(column)
    found = effects(fitted, {feature} & fitted.body.used_features())
    require(
        feature in found,
        f"The model does not use {column!r}, so it has no effect on the prediction.",
    )
    return found[feature]


def effect_frame(fitted: Fitted, found: Effect) -> pd.DataFrame:
    import pandas as pd

    rows = found.rows()
    index = pd.Index([point.label for point in rows], name=found.column.name)
    frame = pd.DataFrame([point.outputs for point in rows], index, _output_names(fitted))
    frame.insert(0, "value", [point.value for point in rows])
    return frame


def effect_text(fitted: Fitted, found: Effect) -> str:
    write = percent if fitted.is_classifier else amount
    rows = [[point.label, *map(write, point.outputs)] for point in found.rows()]
    return "\n".join(aligned([[*map(show, [found.column.name, *_output_names(fitted)])], *rows]))


def _output_names(fitted: Fitted) -> list[str]:
    if fitted.is_classifier:
        return [f"p_{label}" for label in fitted.classes]
    return ["rate" if fitted.exposure else "prediction"]


def _missing(of: Column, outputs: Sequence[float]) -> Point | None:
    return Point("missing", None, math.nan, tuple(outputs)) if of.missing else None


def _level(of: Column, index: int, value: str, outputs: Sequence[float]) -> Point:
    return Point(show_value(value, of), to_python(value, of.kind), float(index), tuple(outputs))


@singledispatch
def _effects(body: object, fitted: Fitted, features: Sequence[int]) -> dict[int, Effect]:
    raise NotImplementedError(type(body))


@_effects.register
def _of_tree(tree: Tree, fitted: Fitted, features: Sequence[int]) -> dict[int, Effect]:
    return _of_trees(Ensemble((tree,)), fitted, features)


@_effects.register
def _of_trees(whole: Ensemble, fitted: Fitted, features: Sequence[int]) -> dict[int, Effect]:
    """The partial dependence of the score: the other columns vary as they did in training."""
    splits: dict[int, list[Any]] = {feature: [] for feature in features}
    for tree in fitted.trees:
        for node in tree.nodes:
            if node.split and node.split.feature in splits:
                splits[node.split.feature].append(node.split)
    grids = {feature: _grid(fitted, feature, splits[feature]) for feature in features}
    found = {}
    for feature, totals in dependence(fitted.trees, grids).items():
        of, grid = fitted.features[feature], grids[feature]
        means = np.add(whole.base or 0.0, whole.factor * totals)
        if fitted.is_classifier and not whole.boosted:
            means = means.clip(0, 1)  # rounding can overshoot
        *outputs, lacking = (predictions_at(whole.link, each) for each in means.tolist())
        found[feature] = _grid_effect(of, grid, outputs, _missing(of, lacking))
    return found


@_effects.register
def _of_groups(body: Grouped, fitted: Fitted, features: Sequence[int]) -> dict[int, Effect]:
    """Each tree counts by the rows that it scores. A group's own effect is its tree's mean."""
    weights = np.array(body.weights())
    trees = [
        Tree(tuple(structs.replace(n, value=tuple(v * share for v in n.value)) for n in tree.nodes))
        for tree, share in zip(body.trees, (weights / weights.mean()).tolist(), strict=True)
    ]
    mean = Ensemble(tuple(trees))
    within = [feature for feature in features if feature not in body.by]
    found = _of_trees(mean, structs.replace(fitted, body=mean), within)
    for feature in sorted({*features} & {*body.by}):
        roots: dict[str | None, list[Node]] = {}
        for tree in body.trees[1:]:
            roots.setdefault(dict(tree.within)[feature], []).append(tree.nodes[0])
        means = {
            value: np.average([n.value for n in own], 0, [n.weight for n in own]).tolist()
            for value, own in roots.items()
        }
        of, lacking = fitted.features[feature], means.pop(None, body.fallback.nodes[0].value)
        points = [_level(of, k, str(v), means[v]) for k, v in enumerate(means)]
        if points:
            found[feature] = Effect(of, "levels", points, _missing(of, lacking))
    return found


def _grid(fitted: Fitted, feature: int, splits: Sequence[Any]) -> Steps | Levels:
    of = fitted.features[feature]
    if not of.categorical:
        return Steps(of, splits)
    known = fitted.reference.features[feature].values if fitted.reference else ()
    return Levels(of, splits, known)


def _grid_effect(
    of: Column, grid: Steps | Levels, outputs: Sequence[Sequence[float]], missing: Point | None
) -> Effect:
    if isinstance(grid, Levels):
        levels = enumerate(zip(grid.values, outputs, strict=True))
        return Effect(of, "levels", [_level(of, k, *each) for k, each in levels], missing)
    points = [
        Point(
            phrase(Condition(of, within, missing=False)),
            within.low and to_python(within.low, of.kind),
            x,
            tuple(output),
        )
        for within, x, output in zip(grid.ranges(), grid.places(), outputs, strict=True)
    ]
    return Effect(of, "steps", points, missing)


@_effects.register
def _of_splines(
    body: splines.Splines, fitted: Fitted, features: Sequence[int]
) -> dict[int, Effect]:
    """The other columns are held at their typical values."""
    inputs = {each.feature: each for each in body.inputs}
    typical = {feature: each.typical for feature, each in inputs.items()}

    def outputs(feature: int, value: float | str | None) -> tuple[float, ...]:
        if value is None:
            total = _lacking(body, feature).at(typical)
        else:
            total = body.at(typical | {feature: value})
        return predictions_at("logit" if fitted.is_classifier else "identity", [total])

    found = {}
    for feature in features:
        each, of = inputs[feature], fitted.features[feature]
        missing = _missing(of, outputs(feature, None))
        if isinstance(each, splines.Levels):
            points = [_level(of, k, v, outputs(feature, v)) for k, v in enumerate(each.values)]
            found[feature] = Effect(of, "levels", points, missing)
        else:
            labels = {x: axis_label(x, each, of) for x in _stops(body, each, of)}
            points = [
                Point(label, _on_axis(x, label, each, of), x, outputs(feature, x))
                for x, label in labels.items()
            ]
            found[feature] = Effect(of, "curve", points, missing)
    return found


def _lacking(body: splines.Splines, feature: int) -> splines.Splines:
    """The model for rows that lack a feature. Its hinges then read its typical value."""
    terms = []
    for term in body.terms:
        tests = [f for f in term.factors if f.feature == feature and isinstance(f, splines.Among)]
        if all(test.missing for test in tests):
            others = tuple(factor for factor in term.factors if factor not in tests)
            terms.append(splines.Term(term.coefficient, others))
    return structs.replace(body, terms=tuple(terms))


def _on_axis(x: float, label: str, axis: splines.Axis, of: Column) -> Any:
    if of.kind in NUMBERS:
        return to_python(label, Kind.DECIMAL) if axis.origin else x
    return to_python(label.replace(" UTC", ""), of.kind)


def _stops(body: splines.Splines, axis: splines.Axis, of: Column) -> list[float]:
    """The ends and the knots, and even steps between them for a probability to bend along."""
    knots = [
        factor.knot
        for term in body.terms
        for factor in term.factors
        if isinstance(factor, splines.Hinge)
        and factor.feature == axis.feature
        and factor.side != "both"
    ]
    spread = axis.high - axis.low
    steps = [axis.low + spread * step / CURVE_STEPS for step in range(1, CURVE_STEPS)]
    if of.kind is Kind.INTEGER or (of.kind not in NUMBERS and spread > CURVE_STEPS):
        grain = DAY_SECONDS if of.kind is Kind.DATE else 1
        steps = [float(round(x / grain) * grain) for x in steps]
    return sorted({axis.low, axis.high, *knots, *steps})
