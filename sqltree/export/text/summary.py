"""What a fit read and how it used each column, in words, for the summary and the report."""

from collections import Counter

from sqltree.export.text.lines import Line, Span, lines_of, paragraphs, table, wrapped
from sqltree.export.words import amount, counted, listed, percent, show
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped

PAGE_WIDTH = 100
MOST_COLUMNS = 40  # listed one by one; the rest are counted
COLUMN_HEADINGS = ("column", "type", "used as", "missing", "importance")


def summary_lines(fitted: Fitted, places: str, width: int = PAGE_WIDTH) -> list[Line]:
    """`places` are what an ordered column is divided at, such as "cuts"."""
    facts = table([[Span(name)], [Span(fact)]] for name, fact in data_facts(fitted))
    columns, others = column_rows(fitted, places)
    cells = ([[Span(cell)] for cell in row] for row in [COLUMN_HEADINGS, *columns])
    used = table(cells, right={3, 4}) if columns else []
    if others:
        used.append([Span(others)])
    left_out = [[Span(f"Left out {each}")] for each in columns_left_out(fitted, 20)]
    choices = [line for each in fitted.summary.choices for line in lines_of(wrapped(each, width))]
    options = lines_of(wrapped(f"Options: {', '.join(options_used(fitted))}", width))
    return paragraphs(facts, used, left_out, choices, options)


def data_facts(fitted: Fitted) -> list[tuple[str, str]]:
    """Named facts about the source, its rows and the target."""
    summary, target = fitted.summary, fitted.target
    rows = [f"{summary.rows_read:,} read", f"{summary.rows_used:,} used"]
    rows += [f"{count:,} left out ({why})" for why, count in summary.rows_left_out.items()]
    classes = listed([show(label) for label in fitted.classes], 10)
    task = f"{counted(len(fitted.classes), 'class', 'classes')}: {classes}"
    facts = [
        ("Source", " ".join(summary.source.split()) or "a table in memory"),
        ("Rows", ", ".join(rows)),
        ("Target", f"{show(target.name)} ({target.type}), {task if classes else 'regression'}"),
    ]
    if summary.scans:
        facts.append(("Scans", f"{summary.scans:,} of the source, with SELECT alone"))
    if summary.weight_column is not None:
        how = f"frequencies, {amount(summary.weight_used)} in all"
        if summary.relative_weights:
            how = "relative, scaled to a mean of 1"
        facts.append(("Weight", f"{show(summary.weight_column)}, {how}"))
    if fitted.exposure:
        facts.append(("Exposure", f"{show(fitted.exposure.name)}, which multiplies the rate"))
    return facts


def column_rows(fitted: Fitted, places: str) -> tuple[list[tuple[str, ...]], str]:
    """The most important features, under COLUMN_HEADINGS, and a line about any others."""
    by_name = {column.name: column for column in fitted.features}
    importances = fitted.importances()
    ranked = [by_name[name] for name in importances]
    rows: list[tuple[str, ...]] = [
        (
            show(column.name),
            column.type,
            _use(fitted, column, places),
            amount(column.missing),
            percent(importances[column.name]),
        )
        for column in ranked[:MOST_COLUMNS]
    ]
    rest = ranked[MOST_COLUMNS:]
    kinds = Counter(f"as {'categories' if c.categorical else places}" for c in rest)
    kinds["with rare values pooled"] = sum(map(fitted.summary.is_pooled, rest))
    kinds["with missing values"] = sum(column.missing > 0 for column in rest)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return rows, f"… and {counted(len(rest), 'more column')}: {counts}" if rest else ""


def _use(fitted: Fitted, column: Column, places: str) -> str:
    if isinstance(fitted.body, Grouped) and fitted.features.index(column) in fitted.body.by:
        return "groups"
    if column.categorical:
        pooled = ", the rare ones pooled" if fitted.summary.is_pooled(column) else ""
        return counted(column.categories, "category", "categories") + pooled
    bins = fitted.options.get("max_bins")
    return f"{places}, at most {bins} bins" if fitted.summary.binned and bins else f"exact {places}"


def columns_left_out(fitted: Fitted, most_names: int) -> list[str]:
    """A line for each reason, with the columns that were left out for it."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in fitted.summary.columns_left_out.items():
        by_reason.setdefault(reason, []).append(show(name))
    return [f"{listed(names, most_names)}: {reason}" for reason, names in by_reason.items()]


def options_used(fitted: Fitted) -> list[str]:
    return [
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in sorted(fitted.options.items())
    ]
