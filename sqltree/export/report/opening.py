"""The top of the report: what is predicted, and how well against the baseline."""

from collections.abc import Callable
from statistics import fmean

from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.findings import Findings
from sqltree.export.report.metrics import in_order, main_loss, metric_figures, metric_heading
from sqltree.export.report.parts import strong
from sqltree.export.text.outline import class_names
from sqltree.export.words import amount, counted, metric_name, percent, show, show_value
from sqltree.model.assessment import HELD_OUT_NOTE, Assessment, Metric
from sqltree.model.fitted import Fitted

LEAST_GAIN = 0.01  # a loss within this share of the baseline's is no better than it

_ADVICE = (
    "Give the report rows that training did not see: "
    "sqltree show MODEL -o FILE.html --holdout SOURCE, or model.report(path, holdout)."
)


def finding_section(fitted: Fitted, findings: Findings, highlights: str) -> parts.Section:
    """`highlights` is what this kind of model adds, such as a tree's strongest segments."""
    assessment = findings.assessment
    words, tiles = _lead([_subject(fitted, findings), _main_columns(fitted)]), ""
    if assessment is None:
        words += parts.remark(f"{_why_unmeasured(fitted)} {_ADVICE}")
    else:
        words += _lead([_result(fitted, assessment), _verdict(fitted, assessment)])
        tiles = parts.tiles(_tile(findings, metric) for metric in in_order(fitted, assessment)[:3])
    # The page says which rows were held out, and how many are at each node.
    notes = [note for note in fitted.summary.notes if note != HELD_OUT_NOTE]
    return parts.section(
        "The finding",
        element("div", element("div", words) + tiles, class_="opening"),
        *(parts.paragraph(note, "note") for note in (*findings.warnings, *notes)),
        highlights,
        name="finding",
    )


def _tile(findings: Findings, metric: Metric) -> tuple[str, str, str]:
    value, baseline = metric_figures(findings, metric)
    return metric_heading(metric), value, f"baseline {baseline}"


def _why_unmeasured(fitted: Fitted) -> str:
    if "held out" in fitted.summary.rows_left_out:
        return (
            "This model does not carry the metrics of its held-out rows. "
            "A model loses them when it is changed, as by cutting it back or taking one group."
        )
    return "No holdout rows were given, so this page cannot say how the model does on new rows."


def _lead(sentences: list[str]) -> str:
    return element("p", " ".join(filter(None, sentences)), class_="lead")


def _subject(fitted: Fitted, findings: Findings) -> str:
    target = strong(show(fitted.target.name))
    if findings.by_own_class:
        return f"This model predicts {target}, which has {len(fitted.classes):,} classes."
    overall = fitted.training_rates()[findings.positive]
    if fitted.exposure:
        exposure = strong(show(fitted.exposure.name))
        return f"This model predicts {target} as a rate for each unit of {exposure}."
    if not fitted.is_classifier:
        return f"This model predicts {target}, whose mean in training was {amount(overall)}."
    event = strong(f"{show(fitted.target.name)} = {class_names(fitted)[findings.positive]}")
    return f"This model predicts the chance that {event}. The training rate is {percent(overall)}."


def _main_columns(fitted: Fitted) -> str:
    names = [strong(show(name)) for name, share in fitted.importances().items() if share >= 0.05]
    if not names:
        return ""
    *others, last = names[:3]
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"It relies most on {listed}."


def _result(fitted: Fitted, assessment: Assessment) -> str:
    on_rows = f"On {counted(assessment.rows, 'held-out row')},"
    accuracy = assessment.metric("accuracy")
    if assessment.averaged and accuracy and accuracy.value is not None:
        return (
            f"{on_rows} it picks the right class for {strong(percent(accuracy.value))}, "
            f"against {parts.written(accuracy.baseline, percent)} for the baseline."
        )
    actuals = [tenth.actual for tenth in assessment.tenths if tenth.actual is not None]
    if not actuals:
        return ""
    top, overall = actuals[0], fmean(actuals)
    measure = "rate" if fitted.exposure else "mean"
    if assessment.positive is not None:
        measure = f"rate of {escape(show_value(assessment.positive, fitted.target))}"
    write: Callable[[float], str] = percent if fitted.is_classifier else amount
    return (
        f"{on_rows} the {measure} is {strong(write(top))} in the 10% that it scores highest, "
        f"against {write(overall)} overall."
    )


def _verdict(fitted: Fitted, assessment: Assessment) -> str:
    loss = main_loss(fitted, assessment)
    if not loss or loss.value is None or not loss.baseline:
        return ""
    name = escape(metric_name(loss.name))
    gain = 1 - loss.value / loss.baseline
    if abs(gain) < LEAST_GAIN:
        return f"Its error ({name}) is {strong('about the same as')} the baseline's."
    if gain < 0 and fitted.class_factors:
        return "Class weights shift its probabilities, so use them to rank rows, and not as rates."
    side = f"{percent(gain, 0)} below" if gain > 0 else f"{-gain:.0%} above"
    return f"Its error ({name}) is {strong(side)} the baseline's."
