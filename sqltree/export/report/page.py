"""The report: one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from sqltree.export.pictures.colours import FAINT, MEAN, class_colour, tint
from sqltree.export.pictures.markup import element, escape
from sqltree.export.report.curves import curve_charts
from sqltree.export.report.tables import bar, cell, number_cell, remark, section, table, tiles
from sqltree.export.text import summary
from sqltree.export.text.outline import class_names, extent, mean_range, mean_writer, title
from sqltree.export.text.splines_text import splines_text
from sqltree.export.words import amount, counted, percent, phrase, show
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Splines
from sqltree.model.tree import Tree
from sqltree.sqlkit.predicates import Condition, path_conditions

MOST_IMPORTANCES = 25
MOST_VALUES = 8  # of a list in a segment's rule


@dataclass(frozen=True)
class Metrics:
    """How the model did on holdout rows."""

    figures: Sequence[tuple[str, str]]  # each one's name and its value, as written
    remarks: Sequence[str]
    classes: Sequence[str] = ()  # of the confusion matrix, as shown
    confusion: Sequence[Sequence[float]] = ()  # a row for each actual class


@dataclass(frozen=True)
class Findings:
    segments: Sequence[Mapping[str, Any]]
    positive: int  # the index of the class of interest
    metrics: Metrics | None


def page(
    fitted: Fitted, findings: Findings, size: Sequence[str], sections: Sequence[str], places: str
) -> str:
    script = _asset("page.js") if findings.segments else ""
    parts = [
        element("h1", escape(title(fitted))),
        remark(extent(fitted, size)),
        *(element("p", escape(note), class_="note") for note in fitted.summary.notes),
    ]
    parts += sections
    parts.append(element("div", _metrics(findings.metrics) + _importances(fitted), class_="pair"))
    parts.append(_summary(fitted, places))

    # The browser itself then refuses any request, and any script but ours.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        element("title", escape(title(fitted))),
        element("style", _asset("page.css")),
        "</head>",
        element("body", "\n".join([*parts, element("script", script)])),
        "</html>\n",
    ]
    return "\n".join(lines)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def segments_section(
    fitted: Fitted, tree: Tree, segments: Sequence[Mapping[str, Any]], positive: int
) -> str:
    if fitted.is_classifier:
        measure, colour, low, high = "rate", class_colour(positive), 0.0, 1.0
        about = f"The rate is the share of rows whose class is {class_names(fitted)[positive]}."
    else:
        measure, colour, (low, high) = "mean", MEAN, mean_range(tree)
        about = f"The mean is of {show(fitted.target.name)}."
    write = percent if fitted.is_classifier else mean_writer(tree)
    writers: dict[str, Callable[[float], str]] = {
        "rows": amount,
        "weight": amount,
        "share": percent,
        measure: write,
        "lift": "{:.2f}×".format,
        "holdout_rows": amount,
        f"holdout_{measure}": write,
    }
    keys = [key for key in writers if key in segments[0]]
    paths = {number: path for number, path in tree.walk() if not tree.nodes[number].children}
    rows = []
    for segment in segments:
        conditions = path_conditions(tree, fitted.features, paths[segment["leaf"]])
        row = [number_cell(segment["leaf"], str), _rule_cell(conditions)]
        for key in keys:
            level = (segment[key] - low) / (high - low or 1)
            drawn = bar(level, colour) if key.endswith(measure) else ""
            row.append(number_cell(segment[key], writers[key], drawn))
        rows.append(row)
    headings = ["leaf", "rule", *(key.replace("_", " ") for key in keys)]
    return section(
        "Segments",
        remark(f"{about} Lift compares it with all training rows. Click a row for its SQL."),
        table(headings, rows, {0, *range(2, len(headings))}),
        name="segments",
    )


def _rule_cell(conditions: Sequence[Condition]) -> str:
    phrases = [phrase(each, MOST_VALUES) for each in conditions] or ["all rows"]
    boxed = (element("span", escape(words), class_="condition") for words in phrases)
    return element("td", " and ".join(boxed))


def forest_section(fitted: Fitted, forest: Ensemble) -> str:
    leaves = sum(tree.leaf_counts()[0] for tree in forest.trees) / len(forest.trees)
    figures = [("trees", amount(len(forest.trees))), ("leaves in a tree", amount(round(leaves, 1)))]
    about = "This forest has no out-of-bag score."
    if found := forest.out_of_bag:
        score = percent(found.score) if fitted.is_classifier else f"{found.score:.3f}"
        figures.insert(0, (f"out-of-bag {'accuracy' if fitted.is_classifier else 'R²'}", score))
        about = (
            f"The out-of-bag score is on {counted(found.rows, 'training row')}, "
            "each predicted by the trees that did not see it."
        )
    return section("Ensemble", tiles(figures), remark(about), name="forest")


def splines_sections(fitted: Fitted, splines: Splines) -> list[str]:
    lines = "\n".join(map(escape, splines_text(fitted, splines).split("\n")))
    formula = section("Formula", element("pre", lines), name="formula")
    charts = curve_charts(fitted, splines)
    if not charts:
        return [formula]
    shown = f"Predicted {show(fitted.target.name)}"
    if fitted.is_classifier:
        shown = f"The probability of {class_names(fitted)[-1]}"
    about = remark(f"{shown} as one column varies, with the others at typical values.")
    grid = element("div", "".join(charts), class_="curves")
    return [section("Curves", about, grid, name="curves"), formula]


def _metrics(metrics: Metrics | None) -> str:
    if metrics is None:
        advice = (
            "No holdout rows were given, so there are no metrics. "
            "Pass rows that training did not see: model.report(path, holdout)."
        )
        return section("Metrics", remark(advice), name="metrics")
    parts = [tiles(metrics.figures), *map(remark, metrics.remarks)]
    if metrics.classes:
        rows = []
        for index, (name, counts) in enumerate(
            zip(metrics.classes, metrics.confusion, strict=True)
        ):
            row = [cell(name)]
            for guess, count in enumerate(counts):
                colour = class_colour(2 if guess == index else 4)  # green if right, else red
                shade = f"background:{tint(colour, 0.35 * count / (sum(counts) or 1))}"
                row.append(element("td", amount(count), class_="number", style=shade))
            rows.append(row)
        headings = ["actual", *(f"predicted {name}" for name in metrics.classes)]
        parts.append(table(headings, rows, range(1, len(headings))))
    return section("Metrics on the holdout rows", *parts, name="metrics")


def _importances(fitted: Fitted) -> str:
    used = [(name, share) for name, share in fitted.importances().items() if share > 0]
    if not used:
        return section("Importances", remark("No column improves the fit."), name="importances")
    rows = [
        [cell(show(name)), number_cell(share, percent, bar(share / used[0][1], FAINT))]
        for name, share in used[:MOST_IMPORTANCES]
    ]
    others = len(used) - len(rows)
    return section(
        "Importances",
        table(["column", "share of the gain"], rows, {1}),
        remark(f"… and {counted(others, 'more column')}" if others else ""),
        name="importances",
    )


def _summary(fitted: Fitted, places: str) -> str:
    facts = summary.data_facts(fitted)
    facts += [("Left out", each) for each in summary.columns_left_out(fitted, 20)]
    facts.append(("Options", ", ".join(summary.options_used(fitted))))
    listed = "".join(element("dt", name) + element("dd", escape(fact)) for name, fact in facts)
    columns, others = summary.column_rows(fitted, places)
    rows = [list(map(cell, row)) for row in columns]
    used = table(summary.COLUMN_HEADINGS, rows, ()) if rows else ""
    return section("Training data", element("dl", listed), used, remark(others), name="summary")
