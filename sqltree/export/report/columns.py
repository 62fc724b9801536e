"""The report's section on the columns: how much each matters, and what it does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from sqltree.export.pictures.colours import FAINT, MEAN, class_colour
from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.report.charts import Axis, Plot, dot_rows, round_axis, round_ticks
from sqltree.export.report.findings import EffectCurve
from sqltree.export.text.outline import class_names, predicted_name
from sqltree.export.words import amount, counted, percent, show
from sqltree.model.columns import Kind
from sqltree.model.fitted import Fitted

MOST_IMPORTANCES = 25
MOST_LEVELS = 16  # of more categories, a chart names the highest and the lowest
LEVELS_AT_EACH_END = 6


def importances_section(fitted: Fitted) -> str:
    heading = "Which columns matter"
    used = [(name, share) for name, share in fitted.importances().items() if share > 0]
    if not used:
        nothing = parts.remark("No column improves the fit.")
        return parts.section(heading, nothing, name="importances")
    rows = [
        [
            parts.cell(show(name)),
            element("td", escape(percent(share)), class_="number"),
            element("td", parts.bar(share / used[0][1], FAINT)),
        ]
        for name, share in used[:MOST_IMPORTANCES]
    ]
    others = len(used) - len(rows)
    return parts.section(
        heading,
        parts.remark("Each column's share of what the model gained on the training rows."),
        parts.table(["column", "share", ""], rows, {1}),
        parts.remark(f"… and {counted(others, 'more column')}" if others else ""),
        name="importances",
    )


def effects_section(fitted: Fitted, effects: Sequence[EffectCurve], others_are: str) -> str:
    """A chart for each column, all on one scale. `others_are` says how the rest are held."""
    if not effects:
        return ""
    heights = [place.y for effect in effects for place in effect.places]
    heights += [effect.missing for effect in effects if effect.missing is not None]
    if fitted.is_classifier:
        scale = round_axis("", [0, *heights], shares=True)
    else:
        scale = round_axis(f"predicted {predicted_name(fitted)}", heights)
    about = (
        f"The prediction as one column varies, with the others {others_are}. "
        "It shows what the model does, which need not be cause and effect."
    )
    charts = parts.figures(_chart(fitted, effect, scale) for effect in effects)
    return parts.section("What each column does", parts.remark(about), charts, name="effects")


def _chart(fitted: Fitted, effect: EffectCurve, scale: Axis) -> str:
    write: Callable[[float], str] = amount
    colour, name = MEAN, show(effect.column.name)
    if effect.class_index is not None:
        write, colour = percent, class_colour(effect.class_index)
        scale = replace(scale, title=f"probability of {class_names(fitted)[effect.class_index]}")
    # One cut, as in a column of 0 and 1, reads better as two labelled rows.
    if effect.shape == "levels" or (effect.shape == "steps" and len(effect.places) == 2):
        return parts.figure(name, dot_rows(_levels(effect), scale, colour, write))
    points = [(place.x, place.y) for place in effect.places]
    if effect.shape == "steps":
        points = _steps(points)
    plot = Plot(_x_axis(effect, points[0][0], points[-1][0]), scale)
    plot.line(points, colour)
    for place in effect.places:
        plot.dot((place.x, place.y), "transparent", f"{place.label}: {write(place.y)}")
    missing = "" if effect.missing is None else f"Where it is missing: {write(effect.missing)}."
    return parts.figure(name, plot.svg(), missing)


def _levels(effect: EffectCurve) -> list[tuple[str, float | None]]:
    found = [(place.label, place.y) for place in effect.places]
    if effect.missing is not None:
        found.append(("missing", effect.missing))
    ranked = sorted(found, key=lambda level: -level[1])
    if len(ranked) <= MOST_LEVELS:
        return [*ranked]
    half = LEVELS_AT_EACH_END
    return [*ranked[:half], (f"… {len(ranked) - 2 * half:,} more", None), *ranked[-half:]]


def _steps(starts: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Each step runs to the start of the next. The last is as long as the first."""
    length = starts[1][0] - starts[0][0] if len(starts) > 1 else 1
    last_x, last_y = starts[-1]
    corners = []
    for (x, y), (end, _) in pairwise([*starts, (last_x + length, last_y)]):
        corners += [(x, y), (end, y)]
    return corners


def _x_axis(effect: EffectCurve, low: float, high: float) -> Axis:
    whole = effect.column.kind is Kind.INTEGER
    ticks = effect.named_x or round_ticks(low, high, whole=whole, most=8)
    within = {x: words for x, words in ticks.items() if low <= x <= high}
    if max(-low, high) < 10_000:  # they may be years
        within = {x: words.replace(",", "") for x, words in within.items()}
    return Axis(show(effect.column.name), low, high, within)
