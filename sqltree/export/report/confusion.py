"""Which classes the held-out rows were taken for."""

from collections.abc import Iterable

from sqltree.export.pictures.colours import FAINT
from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.charts import dot_rows, round_axis
from sqltree.export.words import amount, percent
from sqltree.model.assessment import Assessment


def confusion_matrix(assessment: Assessment) -> str:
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
    about = (
        "Each row is predicted as its likeliest class. "
        "Green cells are right, and a cell's shade is its share of the actual class."
    )
    return parts.figure("Confusion matrix", parts.scrolling(matrix, "Confusion matrix"), about)


def class_charts(assessment: Assessment) -> list[str]:
    """Each class's recall and precision, the largest class first."""
    counts = assessment.confusion
    order = sorted(range(len(counts)), key=lambda index: -sum(counts[index]))

    def chart(name: str, totals: Iterable[float], about: str) -> str:
        of = list(totals)
        rows = [(assessment.classes[k], counts[k][k] / of[k]) for k in order if of[k]]
        picture = dot_rows(rows, round_axis(name, [0, 1], shares=True), FAINT, percent)
        return parts.figure(f"Each class's {name}", picture, about)

    if not counts:
        return []
    predicted = map(sum, zip(*counts, strict=True))
    return [
        chart("recall", map(sum, counts), "How many of its rows are found. The largest is first."),
        chart("precision", predicted, "How often it is right, if it is ever predicted."),
    ]
