"""Gathers what the HTML report shows."""

from sqltree.analysis.evaluation import evaluate
from sqltree.analysis.results import figure
from sqltree.analysis.segments import segment_records
from sqltree.engines.base import Engine
from sqltree.export.presenters import presenter
from sqltree.export.report.page import Findings, Metrics
from sqltree.export.text.outline import class_names
from sqltree.export.words import show
from sqltree.model.columns import to_python
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.relations import Source

MOST_CLASSES = 30  # in a confusion matrix

_METRIC_NAMES = {
    "f1": "F1",
    "auc": "AUC",
    "log_loss": "log loss",
    "lift": "lift, top tenth",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


def report(fitted: Fitted, opened: tuple[Engine, Source] | None, named: object = None) -> str:
    """The page, with metrics and segments' rates on the `opened` rows, if any."""
    positive = fitted.positive_class(named) if fitted.is_classifier else 0
    metrics = _metrics(fitted, *opened, named) if opened else None
    shown = presenter(fitted)
    segments = segment_records(fitted, opened, named) if shown.has_segments else []
    return shown.report(Findings(segments, positive, metrics))


def _metrics(fitted: Fitted, engine: Engine, holdout: Source, named: object) -> Metrics:
    result = evaluate(engine, fitted, holdout, positive=named)
    notes = list(result.notes)
    if holdout.label and holdout.label == fitted.summary.source:
        notes.append(
            "The holdout has the same name as the training source. "
            "If training saw these rows, the figures flatter the model."
        )
    figures = [(_METRIC_NAMES.get(name, name), figure(name, x)) for name, x in result.items()]
    if not fitted.is_classifier:
        return Metrics(figures, notes)
    known = [to_python(label, fitted.target.kind) for label in fitted.classes]
    names = dict(zip(known, class_names(fitted), strict=True))
    wanted = names[result.positive]
    scope = (
        f"Precision, recall, F1 and AUC are means over the classes, and lift is of {wanted}."
        if result.averaged
        else f"Precision, recall, F1, AUC and lift are of the class {wanted}."
    )
    labels = [record["class"] for record in result.class_records]
    if len(labels) > MOST_CLASSES:
        too_many = "The confusion matrix is too large to show; evaluate() gives it."
        return Metrics(figures, [scope, *notes, too_many])
    return Metrics(
        figures,
        [scope, *notes],
        classes=[names.get(label) or show(str(label)) for label in labels],
        confusion=[
            [result.counts.get((actual, guess), 0) for guess in labels] for actual in labels
        ],
    )
