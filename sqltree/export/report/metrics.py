"""The report's section on held-out rows: metrics beside baselines, charts and confusion."""

import math
from itertools import accumulate

from sqltree.export.pictures.colours import MEAN, class_colour
from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.charts import Plot, round_axis
from sqltree.export.report.findings import Findings
from sqltree.export.words import amount, percent, show, show_value
from sqltree.model.assessment import Assessment, Metric
from sqltree.model.fitted import Fitted

_NAMES = {"f1": "F1", "auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
# Accuracy says little of a rare class, so it leads only where no class is singled out.
_LEADING = {False: ("auc", "lift", "log_loss"), True: ("accuracy", "auc", "log_loss")}
_RAREST = "Lift, gains and calibration are of the rarest class. For another, name it as positive."


def metric_name(metric: Metric) -> str:
    return _NAMES.get(metric.name) or metric.name.replace("_", " ").capitalize()


def in_order(assessment: Assessment) -> list[Metric]:
    """The most telling first."""
    places = {name: place for place, name in enumerate(_LEADING[assessment.averaged])}
    return sorted(assessment.metrics, key=lambda metric: places.get(metric.name, len(places)))


def metric_figures(findings: Findings, metric: Metric) -> tuple[str, str]:
    """The model's value and the baseline's, as written."""
    value, baseline = (math.nan if x is None else x for x in (metric.value, metric.baseline))
    return findings.write_metric(metric.name, value), findings.write_metric(metric.name, baseline)


def metrics_section(fitted: Fitted, findings: Findings) -> str:
    assessment = findings.assessment
    if assessment is None:
        return ""
    rows = [
        [
            element("th", escape(metric_name(metric)), scope="row"),
            *(parts.cell(words, "number") for words in metric_figures(findings, metric)),
            parts.cell(metric.meaning, "meaning"),
        ]
        for metric in in_order(assessment)
    ]
    return parts.section(
        "How well it predicts",
        parts.remark(" ".join([assessment.which, *assessment.notes, assessment.baseline])),
        parts.table(["metric", "model", "baseline", "what it means"], rows, {1, 2}, "metrics"),
        parts.remark(_RAREST if assessment.averaged else ""),
        parts.figures([*_charts(fitted, assessment), _confusion(assessment)]),
        name="metrics",
    )


def _charts(fitted: Fitted, assessment: Assessment) -> list[str]:
    tenths = [
        (tenth.predicted, tenth.actual)
        for tenth in assessment.tenths
        if tenth.predicted is not None and tenth.actual is not None
    ]
    if not tenths:
        return []
    if assessment.positive is None:
        name, colour = show(fitted.target.name), MEAN
        whole, measure = f"total {name}", f"mean {name}"
    else:
        name = show_value(assessment.positive, fitted.target)
        colour = class_colour(fitted.positive_class(assessment.positive))
        whole, measure = f"{name} rows", f"rate of {name}"
    gains = _gains([actual for _, actual in tenths], whole, colour)
    return [gains, _calibration(fitted, tenths, measure, colour)]


def _gains(actuals: list[float], whole: str, colour: str) -> str:
    if min(actuals) < -1e-9 or sum(actuals) <= 0:  # a share of such a total means nothing
        return ""
    caught = [part / sum(actuals) for part in accumulate(actuals, initial=0)]
    points = [(index / len(actuals), share) for index, share in enumerate(caught)]
    plot = Plot(
        round_axis("share of all rows, highest scores first", [0, 1], shares=True),
        round_axis(f"share of the {whole}", [0, 1], shares=True),
    )
    plot.guide([(0, 0), (1, 1)])
    plot.line(points, colour)
    for point in points[1:]:
        plot.dot(point, colour, f"The top {point[0]:.0%} hold {percent(point[1])}")
    rows, share = points[len(points) // 5]
    about = f"The top {rows:.0%} hold {percent(share)} of the {whole}. The dashed line is chance."
    return parts.figure("Gains", plot.svg(), about)


def _calibration(
    fitted: Fitted, tenths: list[tuple[float, float]], measure: str, colour: str
) -> str:
    shares = fitted.is_classifier
    write = percent if shares else amount
    values = [value for tenth in tenths for value in tenth]
    if shares:
        values.append(0)
    across = round_axis(f"predicted {measure}", values, shares=shares)
    plot = Plot(across, round_axis(f"actual {measure}", values, shares=shares))
    plot.guide([(across.low, across.low), (across.high, across.high)])
    plot.line(tenths, colour)
    for predicted, actual in tenths:
        plot.dot((predicted, actual), colour, f"Predicted {write(predicted)}, was {write(actual)}")
    about = "Each dot is a tenth of the rows. On the dashed line, predictions come true on average."
    if fitted.class_factors:
        about += " Class weights move the predicted probabilities off it."
    return parts.figure("Calibration", plot.svg(), about)


def _confusion(assessment: Assessment) -> str:
    if not assessment.confusion:
        too_many = "The confusion matrix is too large to show; evaluate() gives it."
        return parts.remark(too_many if assessment.classes else "")
    rows = []
    for actual, (name, counts) in enumerate(
        zip(assessment.classes, assessment.confusion, strict=False)
    ):
        row = [element("th", escape(name), scope="row")]
        for guess, count in enumerate(counts):
            kind = "right" if guess == actual else "wrong" if count else "faint"
            shade = f"--share:{40 * count / (sum(counts) or 1):.0f}%"
            row.append(element("td", amount(count), class_=f"number {kind}", style=shade))
        rows.append(row)
    headings = ["actual ↓ predicted →", *assessment.classes]
    matrix = parts.table(headings, rows, range(1, len(headings)), "confusion")
    about = "Green cells are predicted rightly. Each is shaded by its share of the actual class."
    return parts.figure("Confusion matrix", parts.scrolling(matrix, "Confusion matrix"), about)
