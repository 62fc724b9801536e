"""The report's section on what each column does to the prediction."""

import math
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from sqltree.export.pictures.colours import MEAN, class_colour
from sqltree.export.report import parts
from sqltree.export.report.charts import Axis, Plot, dot_rows, round_axis, round_ticks
from sqltree.export.report.findings import EffectCurve, Findings, Place
from sqltree.export.text.outline import class_names, predicted_name
from sqltree.export.words import percent, same_places, show, show_value
from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.reference import Distribution

MOST_LEVELS = 16  # of more categories, a chart names the highest and the lowest
LEVELS_AT_EACH_END = 6


def effects_section(fitted: Fitted, findings: Findings, others_are: str) -> parts.Section | None:
    """A chart for each column, all on one scale. `others_are` says how the rest are held."""
    effects = findings.effects
    if not effects:
        return None
    heights = [place.y for effect in effects for place in effect.places]
    heights += [effect.missing for effect in effects if effect.missing is not None]
    if fitted.is_classifier:
        scale = round_axis("", [0, *heights], shares=True)
    else:
        scale = round_axis(f"predicted {predicted_name(fitted)}", heights)
    about = [
        f"The prediction as one column varies, with the others {others_are}.",
        "It shows what the model does, which need not be cause and effect.",
    ]
    if findings.by_own_class:
        about.append("Each chart is of the class that its column moves most.")
    if any(_deciles(fitted, effect) for effect in effects if not _is_rows(effect)):
        about.append("Marks on an axis are the training deciles: few rows lie far beyond them.")
    write = effect_writer(fitted, heights)
    charts = parts.figures(_chart(fitted, effect, scale, write) for effect in effects)
    heading = "What each column does"
    return parts.section(heading, parts.remark(" ".join(about)), charts, name="effects")


def effect_writer(fitted: Fitted, predictions: Sequence[float]) -> Callable[[float], str]:
    return percent if fitted.is_classifier else same_places(predictions)


def effect_colour(effect: EffectCurve) -> str:
    return MEAN if effect.class_index is None else class_colour(effect.class_index)


def common_places(fitted: Fitted, effect: EffectCurve) -> Sequence[Place]:
    """Less rare categories and a number's outer tenths, where a prediction rests on few rows."""
    places, seen = effect.places, _distribution(fitted, effect)
    if seen and effect.shape == "levels":
        common = {show_value(value, effect.column) for value in seen.common}
        return [place for place in places if place.label in common]
    deciles = _deciles(fitted, effect)
    if not deciles or _is_rows(effect):
        return places
    # From the place at or below the first decile, since a step runs on from where it starts.
    first = max((place.x for place in places if place.x <= min(deciles)), default=places[0].x)
    inner = [place for place in places if first <= place.x <= max(deciles)]
    return _by_tenth(effect.column, inner, deciles) if effect.shape == "steps" else inner


def _by_tenth(of: Column, steps: Sequence[Place], deciles: Mapping[float, str]) -> list[Place]:
    """The median step between each two deciles, since one narrow step of a forest is noise."""
    cuts, texts, found = list(deciles), list(deciles.values()), []
    for end, group in groupby(steps, lambda step: bisect(cuts, step.x, 1, len(cuts) - 1)):
        ranked = sorted(group, key=lambda step: step.y)
        if len(ranked) > 2:
            tenth = f"{show(of.name)} from {texts[end - 1]} to {texts[end]}"
            ranked = [ranked[len(ranked) // 2]._replace(label=tenth)]
        found += ranked
    return found


def _distribution(fitted: Fitted, effect: EffectCurve) -> Distribution | None:
    index = fitted.features.index(effect.column)
    return fitted.reference.features[index] if fitted.reference else None


def _deciles(fitted: Fitted, effect: EffectCurve) -> dict[float, str]:
    """Each with its text. Empty unless the chart's axis is the column's own number."""
    seen = _distribution(fitted, effect)
    cuts = seen.cuts if seen and not effect.named_x else ()
    return {float(cut): cut for cut in cuts if math.isfinite(float(cut))}


def _is_rows(effect: EffectCurve) -> bool:
    """One cut, as in a column of 0 and 1, reads better as two labelled rows."""
    return effect.shape == "levels" or (effect.shape == "steps" and len(effect.places) == 2)


def _chart(fitted: Fitted, effect: EffectCurve, scale: Axis, write: Callable[[float], str]) -> str:
    colour, name = effect_colour(effect), show(effect.column.name)
    if effect.class_index is not None:
        scale = replace(scale, title=f"probability of {class_names(fitted)[effect.class_index]}")
    if _is_rows(effect):
        return parts.figure(name, dot_rows(_levels(effect), scale, colour, write))
    points = [(place.x, place.y) for place in effect.places]
    if effect.shape == "steps":
        points = _steps(points)
    deciles = _deciles(fitted, effect)
    low, high = min([points[0][0], *deciles]), max([points[-1][0], *deciles])
    plot = Plot(_x_axis(effect, low, high), scale)
    plot.rug(deciles)
    plot.line([(low, points[0][1]), *points, (high, points[-1][1])], colour)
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
