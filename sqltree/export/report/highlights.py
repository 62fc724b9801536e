"""For the top of the report: a tree's strongest segments, or a model's strongest effects."""

import math
from collections.abc import Sequence

from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.effects import common_places, effect_colour, effect_writer
from sqltree.export.report.findings import EffectCurve, Findings, Place
from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.outline import Entry, class_names, strongest_splits
from sqltree.export.words import counted, percent, show
from sqltree.model.fitted import Fitted

MOST_LEAVES = 24  # the segments come from the top of the tree, where rules are short
MOST_HIGHLIGHTS = 4

Segment = tuple[TreeView, Entry]


def strongest_segments(views: Sequence[TreeView], whole: TreeView) -> str:
    """Of all these trees. `whole` is the tree of all rows."""
    about = "The segments that differ most from the whole, for their size."
    items = [_segment(*each, whole) for each in _chosen(views, whole.entries[0])]
    return _listed("Strongest segments", about, items)


def strongest_effects(fitted: Fitted, findings: Findings) -> str:
    ends = []
    for effect in findings.effects:
        ranked = sorted(common_places(fitted, effect), key=lambda place: place.y)
        if ranked and ranked[0].y < ranked[-1].y:
            ends.append((effect, ranked[0], ranked[-1]))
    ends.sort(key=lambda each: each[1].y - each[2].y)
    about = "Where one column takes the prediction highest and lowest, among its common values."
    items = [_effect(fitted, *each) for each in ends[:MOST_HIGHLIGHTS]]
    return _listed("Strongest effects", about, items)


def _listed(heading: str, about: str, items: list[str]) -> str:
    listed = element("ol", "".join(items), class_="highlights")
    return parts.subheading(heading) + parts.remark(about) + listed if items else ""


def _item(figure: str, measure: str, colour: str, rule: str, small_print: str) -> str:
    """`rule` and `small_print` are markup."""
    large = parts.strong(figure) + element("span", escape(measure))
    rate = element("div", large, class_="rate", style=f"border-color:{colour}")
    details = element("p", rule) + element("p", small_print, class_="faint")
    return element("li", rate + element("div", details))


def _effect(fitted: Fitted, effect: EffectCurve, lowest: Place, highest: Place) -> str:
    def where(place: Place) -> str:
        column = "" if effect.shape == "steps" else f"{show(effect.column.name)} = "
        return parts.chip(column + place.label)

    write, index = effect_writer(fitted, [lowest.y, highest.y]), effect.class_index
    measure = "predicted" if index is None else class_names(fitted)[index]
    against = f"against {escape(write(lowest.y))} where {where(lowest)}"
    return _item(write(highest.y), measure, effect_colour(effect), where(highest), against)


def _chosen(views: Sequence[TreeView], whole: Entry) -> list[Segment]:
    def strength(segment: Segment) -> float:
        view, entry = segment
        index = view.rated_class(entry)
        return math.sqrt(entry.weight) * (entry.estimates[index] - whole.estimates[index])

    ranked = sorted((end for view in views for end in _ends(view)), key=strength, reverse=True)
    above, findings = [each for each in ranked if strength(each) > 0], views[0].findings
    if findings.by_own_class:
        best_of_class: dict[int, Segment] = {}
        for view, entry in above:
            best_of_class.setdefault(view.rated_class(entry), (view, entry))
        return list(best_of_class.values())[:MOST_HIGHLIGHTS]
    lowest = [each for each in ranked[-1:] if strength(each) < 0]
    chosen = above[: MOST_HIGHLIGHTS - 1] + lowest
    return sorted(chosen, key=lambda each: -each[1].rates[findings.positive])


def _ends(view: TreeView) -> list[Segment]:
    """The leaves of the tree, cut back to its strongest splits."""
    opened = strongest_splits(view.tree, MOST_LEAVES)
    shown = (each for each in view.entries if each.parent is None or each.parent in opened)
    return [(view, each) for each in shown if each.number not in opened]


def _segment(view: TreeView, entry: Entry, whole: TreeView) -> str:
    index, root, write = view.rated_class(entry), whole.entries[0], whole.write
    measure = class_names(view.fitted)[index] if view.fitted.is_classifier else "mean"
    rate, estimate = write(entry.rates[index]), write(entry.estimates[index])
    facts = [
        f"{counted(entry.node.rows, 'row')} ({percent(entry.weight / root.weight)})",
        f"overall {write(root.rates[index])}",
    ]
    if estimate != rate:
        facts.append(f"estimate for new rows {estimate}")
    if view.held_out and (held := view.held_out[entry.number]).rows:
        facts.append(f"{write(held.rate(index))} on {counted(held.rows, 'held-out row')}")
    small_print = escape(" · ".join(facts))
    if view.fitted.single_tree:  # which the page can show the node in
        number = entry.number
        small_print += " " + element("button", f"node {number}", class_="link", data_reveal=number)
    rule = parts.rule_chips(view.conditions(entry))
    return _item(rate, measure, view.colour(entry), rule, small_print)
