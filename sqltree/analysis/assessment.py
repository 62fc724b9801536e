"""Keeps what an evaluation found as a plain record, which a model file can carry."""

import math

from sqltree.analysis.results import Evaluation, class_name
from sqltree.analysis.segments import leaf_totals
from sqltree.engines.base import Engine
from sqltree.export.text.outline import class_names
from sqltree.model.assessment import Assessment, Metric, Tenth
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.relations import Source

MOST_CLASSES = 30  # in a confusion matrix


def assess(
    engine: Engine, fitted: Fitted, rows: Source, result: Evaluation, which: str
) -> Assessment:
    """`result` is the evaluation on these `rows`, and `which` says what rows they are."""
    labels = [record["class"] for record in result.class_records]
    confusion = [
        tuple(float(result.counts.get((actual, guess), 0)) for guess in labels)
        for actual in (labels if len(labels) <= MOST_CLASSES else [])
    ]
    return Assessment(
        rows=int(result["rows"]),
        which=which,
        metrics=tuple(
            Metric(name, _finite(value), _finite(result.baseline[name]), result.meanings[name])
            for name, value in result.items()
            if name != "rows"
        ),
        baseline=result.baseline_note,
        tenths=tuple(Tenth(_finite(t["predicted"]), _finite(t["actual"])) for t in result.deciles),
        notes=result.notes,
        positive=fitted.classes[labels.index(result.positive)] if labels else None,
        averaged=result.averaged,
        classes=(*class_names(fitted), *map(class_name, labels[len(fitted.classes) :])),
        confusion=tuple(confusion),
        leaves=leaf_totals(engine, fitted, rows) if fitted.single_tree else {},
    )


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
