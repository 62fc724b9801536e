"""The report's table of leaves. segments.js sorts it, and changes the class that it rates."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from sqltree.export.nodes import lift_baseline
from sqltree.export.pictures.colours import class_colour
from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.outline import Entry, class_names, mean_range, predicted_name
from sqltree.export.words import amount, percent
from sqltree.model.tree import majority

ROWS_AT_FIRST = 20


class _Figure(NamedTuple):
    key: str  # by which the script finds its cells
    heading: str
    of: Callable[[Entry], float]
    write: Callable[[float], str]


def segments_section(view: TreeView) -> parts.Section:
    fitted, figures = view.fitted, _figures(view)
    leaves = sorted(
        (entry for entry in view.entries if not entry.node.children),
        key=lambda entry: _place(view, entry),
    )
    headings = [_heading("leaf", "leaf"), _heading("rule", "rule")]
    if fitted.is_classifier:
        headings.append(_heading("predicts", "predicts"))
    ranking = "estimate" if any(each.key == "estimate" for each in figures) else "rate"
    order = "share" if view.findings.by_own_class else ranking
    headings += [_heading(each.key, each.heading, "number", each.key == order) for each in figures]
    low, high = (0.0, 1.0) if fitted.is_classifier else mean_range(view.tree)
    rows = []
    for place, entry in enumerate(leaves):
        link = element(
            "button", str(entry.number), class_="link", aria_label=f"Leaf {entry.number}"
        )
        cells = [element("td", link), element("td", parts.rule_chips(view.conditions(entry)))]
        if fitted.is_classifier:
            cells.append(parts.cell(entry.outcome))
        for each in figures:
            value = each.of(entry)
            content = element("span", escape(parts.written(value, each.write)))
            if each.key == "rate":
                content += parts.bar((value - low) / (high - low or 1), view.colour(entry))
            exact = None if math.isnan(value) else str(value)
            cells.append(element("td", content, class_="number", data_value=exact))
        later = "later" if place >= ROWS_AT_FIRST else None
        rows.append(element("tr", "".join(cells), data_reveal=entry.number, class_=later))
    table = element("thead", element("tr", "".join(headings))) + element("tbody", "\n".join(rows))
    labels = ["leaf", "", *(["predicts"] if fitted.is_classifier else [])]
    labels += [each.heading for each in figures]
    return parts.section(
        "Segments",
        parts.remark(_about(view, figures)),
        parts.paragraph(
            "Choose a row to find it in the tree, or a heading to sort: click, or Tab and Enter.",
            "hint",
        ),
        _class_choice(view),
        element("table", table, style=_label_variables(labels)),
        _more(len(leaves)),
        parts.data_script(_script_data(view, leaves) | {"ranking": ranking}, "segment-data"),
        name="segments",
    )


def _place(view: TreeView, entry: Entry) -> tuple[float, float]:
    """The highest estimate first, or few rows would lead by luck. Of many classes, the largest."""
    if view.findings.by_own_class or not entry.weight:
        return math.inf, -entry.weight
    return -entry.estimates[view.findings.positive], -entry.weight


def _figures(view: TreeView) -> list[_Figure]:
    root, held_out, write, measure = view.entries[0], view.held_out, view.write, view.measure
    baselines = [lift_baseline(view.fitted, view.tree, k) for k in range(len(root.rates))]

    def rate(entry: Entry) -> float:
        return entry.rates[view.rated_class(entry)] if entry.weight else math.nan

    def estimate(entry: Entry) -> float:
        return entry.estimates[view.rated_class(entry)]

    def lift(entry: Entry) -> float:
        return rate(entry) / baselines[view.rated_class(entry)]

    figures = [_Figure("rows", "rows", lambda entry: entry.node.rows, amount)]
    if root.is_weighted:
        figures.append(_Figure("weight", "weight", lambda entry: entry.weight, amount))
    figures.append(_Figure("share", "share", lambda entry: entry.weight / root.weight, percent))
    figures.append(_Figure("rate", measure, rate, write))
    if any(entry.rates != entry.estimates for entry in view.entries):
        figures.append(_Figure("estimate", "estimate", estimate, write))
    if not all(map(math.isnan, baselines)):
        figures.append(_Figure("lift", "lift", lift, "{:.2f}×".format))
    if held_out:

        def held_rate(entry: Entry) -> float:
            return held_out[entry.number].rate(view.rated_class(entry))

        figures += [
            _Figure("heldRows", "holdout rows", lambda entry: held_out[entry.number].rows, amount),
            _Figure("heldRate", f"holdout {measure}", held_rate, write),
        ]
    return figures


def _heading(key: str, words: str, kind: str | None = None, is_sorted: bool = False) -> str:
    button, order = element("button", words), "descending" if is_sorted else None
    return element("th", button, scope="col", data_key=key, class_=kind, aria_sort=order)


def _label_variables(labels: Iterable[str]) -> str:
    """A narrow screen has no columns, so the style sheet puts each heading above its figure."""
    return ";".join(f"--label{place}:'{label}'" for place, label in enumerate(labels, 1))


def _about(view: TreeView, figures: Sequence[_Figure]) -> str:
    keys = {each.key for each in figures}
    sentences = ["Each leaf is a segment."]
    if view.fitted.is_classifier:
        sentences.append("Its rate is the share of its training rows in the chosen class.")
    else:
        sentences.append(f"Its mean is of {predicted_name(view.fitted)} in its training rows.")
    if "estimate" in keys:
        sentences.append("The estimate is what to expect of new rows: it trusts few rows less.")
    if "lift" in keys:
        sentences.append("Lift compares it with all training rows.")
    return " ".join(sentences)


def _class_choice(view: TreeView) -> str:
    if not view.fitted.is_classifier:
        return ""
    chosen = "own" if view.findings.by_own_class else view.findings.positive
    choices = [("own", "each leaf's predicted class"), *enumerate(class_names(view.fitted))]
    options = "".join(
        element("option", escape(words), value=value, selected="" if value == chosen else None)
        for value, words in choices
    )
    choice = element("select", options, id="rated", autocomplete="off")
    return element("p", element("label", f"Rates of {choice}"), id="rated-choice")


def _more(leaves: int) -> str:
    if leaves <= ROWS_AT_FIRST:
        return ""
    count = element("span", f"These are the first {ROWS_AT_FIRST} of {leaves:,} segments. ")
    return element("p", count + element("button", "Show all"), id="more", class_="faint")


def _script_data(view: TreeView, leaves: Sequence[Entry]) -> dict[str, Any]:
    data: dict[str, Any] = {"rowsAtFirst": ROWS_AT_FIRST}
    if not view.fitted.is_classifier:
        return data
    classes = range(len(view.fitted.classes))

    def of_leaf(entry: Entry) -> dict[str, Any]:
        held = view.held_out[entry.number] if view.held_out else None
        return {
            "own": majority(entry.node.value),
            "rate": _short(entry.rates) if entry.weight else None,
            "estimate": _short(entry.estimates),
            "heldRate": _short(map(held.rate, classes)) if held and held.rows else None,
        }

    return data | {
        "overall": _short(view.entries[0].rates),
        "colours": list(map(class_colour, classes)),
        "leaves": {entry.number: of_leaf(entry) for entry in leaves},
    }


def _short(shares: Iterable[float]) -> list[float]:
    return [float(f"{share:.7g}") or 0 for share in shares]
