"""A small chart for each column of a MARS model, all on one scale."""

import math
from collections.abc import Callable, Sequence

from sqltree.export.pictures.cards import LARGE, SMALL
from sqltree.export.pictures.colours import FAINT, MEAN, TRACK, class_colour
from sqltree.export.pictures.markup import element, escape, shorten, text, text_width
from sqltree.export.pictures.svg import frame
from sqltree.export.text.splines_text import Point, curves
from sqltree.export.words import show
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Splines

WIDTH, HEIGHT = 310, 200
TOP, BOTTOM = 26, 180  # of the plotted area
MOST_NAMED_LEVELS = 6

Scale = Callable[[float], float]


def curve_charts(fitted: Fitted, splines: Splines) -> list[str]:
    """The most important column first."""
    found = curves(fitted, splines)
    if not found:
        return []
    heights = [y for points in found.values() for _, _, y in points]
    ticks = _ticks(0 if fitted.is_classifier else min(heights), max(heights), fitted.is_classifier)
    left = max(text_width(words, SMALL) for words in ticks.values()) + 6
    up = _scale(min(ticks), max(ticks), BOTTOM, TOP)
    grid = "".join(
        element("path", d=f"M{left:.0f} {up(y):.1f}H{WIDTH}", stroke=TRACK)
        + _caption(words, left - 6, up(y) + 3, "end")
        for y, words in ticks.items()
    )
    colour = class_colour(1) if fitted.is_classifier else MEAN
    gains, charts = splines.importances(len(fitted.features)), []
    for feature in sorted(found, key=lambda each: -gains[each]):
        column = fitted.features[feature]
        plot = (_dots if column.categorical else _curve)(found[feature], left, up, colour)
        name = text(shorten(show(column.name), WIDTH * 0.88, LARGE), 0, 10, font_weight="bold")
        charts.append(frame(name + grid + plot, WIDTH, HEIGHT, show(column.name)))
    return charts


def _curve(points: Sequence[Point], left: float, up: Scale, colour: str) -> str:
    across = _scale(points[0][1], points[-1][1], left, WIDTH)
    line = " ".join(f"{across(x):.1f},{up(y):.1f}" for _, x, y in points)
    parts = [element("polyline", points=line, fill="none", stroke=colour, stroke_width=2.5)]
    half = (WIDTH - left) / 2
    parts += [
        _caption(shorten(points[0][0], half, SMALL), left, HEIGHT - 4, "start"),
        _caption(shorten(points[-1][0], half, SMALL), WIDTH, HEIGHT - 4, "end"),
    ]
    middle = min(points, key=lambda point: abs(across(point[1]) - left - half))
    if max(text_width(point[0], SMALL) for point in (points[0], middle, points[-1])) < half / 1.6:
        parts.append(_caption(middle[0], across(middle[1]), HEIGHT - 4, "middle"))
    parts += [_dot(point, across(point[1]), up, "transparent") for point in points]
    return "".join(parts)


def _dots(points: Sequence[Point], left: float, up: Scale, colour: str) -> str:
    """Categories from the lowest to the highest. Of many, the two ends are named."""
    ranked, step = sorted(points, key=lambda point: point[2]), (WIDTH - left) / len(points)
    places = [left + step * (index + 0.5) for index in range(len(ranked))]
    parts = [_dot(point, x, up, colour) for point, x in zip(ranked, places, strict=True)]
    if len(ranked) <= MOST_NAMED_LEVELS:
        for (label, _, _), x in zip(ranked, places, strict=True):
            parts.append(_caption(shorten(label, step, SMALL), x, HEIGHT - 4, "middle"))
    else:
        for (label, _, _), x, anchor in (ranked[0], left, "start"), (ranked[-1], WIDTH, "end"):
            parts.append(_caption(shorten(label, WIDTH / 2.5, SMALL), x, HEIGHT - 4, anchor))
    return "".join(parts)


def _dot(point: Point, x: float, up: Scale, fill: str) -> str:
    tooltip = element("title", escape(f"{point[0]}: {point[2]:.6g}"))
    return element("circle", tooltip, cx=x, cy=up(point[2]), r=5, fill=fill)


def _caption(words: str, x: float, y: float, anchor: str) -> str:
    return text(words, x, y, text_anchor=anchor, font_size=SMALL, fill=FAINT)


def _scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (end - start) * (value - low) / (high - low or 1)


def _ticks(low: float, high: float, as_shares: bool) -> dict[float, str]:
    """Round values that span the range, with their labels."""
    rough = max((high - low) / 5, abs(high) * 1e-12) or 1
    power = math.floor(math.log10(rough))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= rough)
    places = max(-math.floor(math.log10(step)) - 2 * as_shares, 0)
    form = f".{places}%" if as_shares else f",.{places}f" if -7 < power < 12 else ".6g"
    values = (step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1))
    return {value: format(value, form) for value in values}
