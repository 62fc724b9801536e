"""Gathers what the HTML report shows."""

from sqltree.analysis.assessment import assess
from sqltree.analysis.effects import Effect, effects
from sqltree.analysis.evaluation import evaluate
from sqltree.analysis.results import figure
from sqltree.engines.base import Engine
from sqltree.export.nodes import true_shares
from sqltree.export.presenters import presenter
from sqltree.export.report.findings import EffectCurve, Findings, Place
from sqltree.export.words import counted, show_value
from sqltree.inspecting.node_query import NodeQueries
from sqltree.model.assessment import Assessment
from sqltree.model.columns import NUMBERS
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.relations import Source

MOST_EFFECTS = 6
LEAST_IMPORTANCE = 0.01  # of a column whose effect is drawn
MOST_POINTS = 120  # along a chart


def report(fitted: Fitted, opened: tuple[Engine, Source] | None, positive: object = None) -> str:
    """The page, with metrics on the `opened` rows or else on those held out of the fit."""
    shown = presenter(fitted)
    if positive is None and fitted.holdout and not fitted.holdout.averaged:
        positive = fitted.holdout.positive
    wanted = fitted.positive_class(positive) if fitted.is_classifier or positive is not None else 0
    by_own_class = len(fitted.classes) > 2 and positive is None
    paths = shown.recounted_nodes()
    queries = NodeQueries(fitted, None) if paths else None
    findings = Findings(
        positive=wanted,
        by_own_class=by_own_class,
        assessment=_assessed(*opened, fitted, positive) if opened else fitted.holdout,
        warnings=_warnings(fitted, opened[1]) if opened else [],
        write_metric=figure,
        effects=_effects(fitted, None if by_own_class else wanted),
        queries={number: queries.sql(number, path) for number, path in paths.items() if queries},
    )
    return shown.report(findings)


def _assessed(engine: Engine, rows: Source, fitted: Fitted, positive: object) -> Assessment:
    result = evaluate(engine, fitted, rows, positive=positive)
    source = " ".join(rows.label.split()) or "a table in memory"
    which = f"Measured on {counted(result['rows'], 'row')} of the holdout: {source}."
    return assess(engine, fitted, rows, result, which)


def _warnings(fitted: Fitted, holdout: Source) -> list[str]:
    if not holdout.label or holdout.label != fitted.summary.source:
        return []
    return [
        "The holdout has the same name as the training source. "
        "If training saw these rows, the figures flatter the model."
    ]


def _effects(fitted: Fitted, wanted: int | None) -> list[EffectCurve]:
    indexes = {column.name: index for index, column in enumerate(fitted.features)}
    shares = fitted.importances().items()
    ranked = [indexes[name] for name, share in shares if share >= LEAST_IMPORTANCE][:MOST_EFFECTS]
    found = effects(fitted, ranked)
    return [_curve(fitted, found[f], wanted) for f in ranked if found[f].points]


def _curve(fitted: Fitted, effect: Effect, wanted: int | None) -> EffectCurve:
    """Of the `wanted` class or, without one, of the class that the column moves most."""
    if effect.shape != "levels":
        effect = effect.thinned(MOST_POINTS)
    points, of = effect.points, effect.column
    outputs = [true_shares(fitted, point.outputs) for point in points]
    if wanted is None:
        spreads = [max(each) - min(each) for each in zip(*outputs, strict=True)]
        wanted = spreads.index(max(spreads))
    valued = [point for point in points if point.value is not None]
    # Times, and numbers too close for doubles, lie along an axis that is not their own value.
    is_plain = of.categorical or (of.kind in NUMBERS and all(float(p.value) == p.x for p in valued))
    return EffectCurve(
        column=of,
        shape=effect.shape,
        class_index=wanted if fitted.is_classifier else None,
        places=[Place(p.label, p.x, y[wanted]) for p, y in zip(points, outputs, strict=True)],
        missing=true_shares(fitted, effect.missing.outputs)[wanted] if effect.missing else None,
        named_x={} if is_plain else {p.x: show_value(str(p.value), of) for p in valued},
    )
