"""The report's section on held-out rows: metrics beside baselines, charts and confusion."""

import math
from itertools import accumulate

from sqltree.export.pictures.colours import MEAN, class_colour
from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.charts import Plot, round_axis
from sqltree.export.report.confusion import class_charts, confusion_matrix
from sqltree.export.report.findings import Findings
from sqltree.export.words import amount, metric_name, percent, show, show_value
from sqltree.losses import trained_loss
from sqltree.model.assessment import Assessment, Metric
from sqltree.model.fitted import Fitted

# Accuracy says little of a rare class, so it leads only where no class is singled out.
_LEADING = {False: ("auc", "lift", "log_loss"), True: ("accuracy", "auc", "log_loss")}
FEWEST_ROWS = 30  # of a class that nobody chose: with fewer, its charts would be noise


def metric_heading(metric: Metric) -> str:
    name = metric_name(metric.name)
    return name[0].upper() + name[1:]


def main_loss(fitted: Fitted, assessment: Assessment) -> Metric | None:
    """The error that the model was trained to lower."""
    loss = trained_loss(fitted)
    own = assessment.metric(loss.metric) if loss else None
    return own or assessment.metric("log_loss") or assessment.metric("rmse")


def in_order(fitted: Fitted, assessment: Assessment) -> list[Metric]:
    """The most telling first."""
    if fitted.is_classifier:
        leading = [assessment.metric(name) for name in _LEADING[assessment.averaged]]
    else:
        leading = [main_loss(fitted, assessment)]
    return list(dict.fromkeys(filter(None, [*leading, *assessment.metrics])))


def metric_figures(findings: Findings, metric: Metric) -> tuple[str, str]:
    """The model's value and the baseline's, as written."""
    value, baseline = (math.nan if x is None else x for x in (metric.value, metric.baseline))
    return findings.write_metric(metric.name, value), findings.write_metric(metric.name, baseline)


def metrics_section(fitted: Fitted, findings: Findings) -> parts.Section | None:
    assessment = findings.assessment
    if assessment is None:
        return None
    rows = [
        [
            element("th", escape(metric_heading(metric)), scope="row"),
            *(parts.cell(words, "number") for words in metric_figures(findings, metric)),
            parts.cell(metric.meaning, "meaning"),
        ]
        for metric in in_order(fitted, assessment)
    ]
    about, charts = "", _charts(fitted, assessment)
    if assessment.averaged:
        about = "Lift, gains and calibration are of the rarest class"
        if assessment.rows * fitted.training_rates()[fitted.positive_class()] < FEWEST_ROWS:
            about, charts = "Lift is of the rarest class, which has too few rows to chart", []
        about += ". For another class, fit with it as positive."
        charts += class_charts(assessment)
    return parts.section(
        "How well it predicts",
        parts.remark(" ".join([assessment.which, *assessment.notes, assessment.baseline])),
        parts.table(["metric", "model", "baseline", "what it means"], rows, {1, 2}, "metrics"),
        parts.remark(about),
        parts.figures([*charts, confusion_matrix(assessment)]),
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
    elif (loss := trained_loss(fitted)) and loss.name in ("absolute", "quantile"):
        about += " This model predicts a quantile and not a mean, so it need not follow the line."
    return parts.figure("Calibration", plot.svg(), about)
