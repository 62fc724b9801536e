"""What a fit read and how it used each column, in words, for the summary and the report."""

from collections import Counter

from sqltree.export.words import amount, counted, listed, percent, show
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.model.limits import MAX_CATEGORIES
from sqltree.model.splines import Splines

MOST_COLUMNS = 40  # listed one by one; the rest are counted
COLUMN_HEADINGS = ("column", "type", "used as", "missing", "importance")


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
    if summary.weight_column is not None:
        total = amount(summary.weight_used)
        facts.append(("Weight", f"{show(summary.weight_column)}, {total} in all"))
    return facts


def column_rows(fitted: Fitted) -> tuple[list[tuple[str, ...]], str]:
    """The most important features, under COLUMN_HEADINGS, and a line about any others."""
    by_name = {column.name: column for column in fitted.features}
    importances = fitted.importances()
    ranked = [by_name[name] for name in importances]
    rows: list[tuple[str, ...]] = [
        (
            show(column.name),
            column.type,
            _use(fitted, column),
            amount(column.missing),
            percent(importances[column.name]),
        )
        for column in ranked[:MOST_COLUMNS]
    ]
    rest = ranked[MOST_COLUMNS:]
    kinds = Counter(f"as {'categories' if c.categorical else _places(fitted)}" for c in rest)
    kinds["with rare values pooled"] = sum(column.categories > MAX_CATEGORIES for column in rest)
    kinds["with missing values"] = sum(column.missing > 0 for column in rest)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return rows, f"… and {counted(len(rest), 'more column')}: {counts}" if rest else ""


def _use(fitted: Fitted, column: Column) -> str:
    if column.categorical:
        pooled = ", the rare ones pooled" if column.categories > MAX_CATEGORIES else ""
        return counted(column.categories, "category", "categories") + pooled
    bins = fitted.options.get("max_bins")
    places = _places(fitted)
    return f"{places}, at most {bins} bins" if fitted.summary.binned and bins else f"exact {places}"


def _places(fitted: Fitted) -> str:
    """What an ordered column is divided at."""
    return "knots" if isinstance(fitted.body, Splines) else "cuts"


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
