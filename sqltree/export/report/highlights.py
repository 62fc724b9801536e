"""A tree's strongest segments, for the top of the report."""

import math

from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.outline import Entry, class_names, strongest_splits
from sqltree.export.words import counted, percent

MOST_LEAVES = 24  # the segments come from the top of the tree, where rules are short
MOST_SEGMENTS = 4


def strongest_segments(view: TreeView) -> str:
    chosen = _chosen(view)
    if not chosen:
        return ""
    items = "".join(element("li", _segment(view, entry)) for entry in chosen)
    about = "The groups of rows that differ most from the whole, for their size."
    return (
        parts.subheading("Strongest segments")
        + parts.remark(about)
        + element("ol", items, class_="highlights")
    )


def _chosen(view: TreeView) -> list[Entry]:
    opened, root = strongest_splits(view.tree, MOST_LEAVES), view.entries[0]

    def strength(entry: Entry) -> float:
        index = view.rated_class(entry)
        return math.sqrt(entry.weight) * (entry.estimates[index] - root.estimates[index])

    ends = [each for each in view.entries if each.parent in opened and each.number not in opened]
    ranked = sorted(ends, key=strength, reverse=True)
    above = [entry for entry in ranked if strength(entry) > 0]
    if view.findings.by_own_class:
        best_of_class: dict[int, Entry] = {}
        for entry in above:
            best_of_class.setdefault(view.rated_class(entry), entry)
        return list(best_of_class.values())[:MOST_SEGMENTS]
    lowest = [entry for entry in ranked[-1:] if strength(entry) < 0]
    chosen = above[: MOST_SEGMENTS - 1] + lowest
    return sorted(chosen, key=lambda entry: -entry.rates[view.findings.positive])


def _segment(view: TreeView, entry: Entry) -> str:
    index, root = view.rated_class(entry), view.entries[0]
    measure = class_names(view.fitted)[index] if view.fitted.is_classifier else "mean"
    rate = parts.strong(view.write(entry.rates[index])) + element("span", escape(measure))
    facts = [
        f"{counted(entry.node.rows, 'row')} ({percent(entry.weight / root.weight)})",
        f"overall {view.write(root.rates[index])}",
    ]
    if view.held_out and (held := view.held_out[entry.number]).rows:
        facts.append(f"{view.write(held.rate(index))} on {counted(held.rows, 'held-out row')}")
    link = element("button", f"node {entry.number}", class_="link", data_reveal=entry.number)
    details = element("p", parts.rule_chips(view.conditions(entry)))
    details += element("p", f"{escape(' · '.join(facts))} {link}", class_="faint")
    border = f"border-color:{view.colour(entry)}"
    return element("div", rate, class_="rate", style=border) + element("div", details)
