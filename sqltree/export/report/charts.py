"""Small charts as SVG, with titled axes. The style sheet colours all but their marks."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqltree.export.pictures.markup import element, escape, shorten, text, text_width

WIDTH, HEIGHT = 340, 230
FONT_SIZE = 12
TOP, RIGHT, BELOW = 26, 10, 42  # the room around the plotted area
ROW_HEIGHT = 20

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Mapping[float, str]

    def scale(self, start: float, end: float) -> Callable[[float], float]:
        return lambda x: start + (end - start) * (x - self.low) / (self.high - self.low or 1)


def round_axis(title: str, values: Iterable[float], *, shares: bool = False) -> Axis:
    """An axis that takes in the values, and ends on round numbers."""
    found = list(values)
    ticks = round_ticks(min(found), max(found), shares=shares)
    return Axis(title, min(ticks), max(ticks), ticks)


def round_ticks(
    low: float, high: float, *, shares: bool = False, whole: bool = False, most: int = 5
) -> dict[float, str]:
    """Round values that span the range, with their labels."""
    rough = max((high - low) / most, abs(high) * 1e-12, float(whole)) or 1
    power = math.floor(math.log10(rough))
    step = next(size * 10.0**power for size in (1, 2, 5, 10, 20) if size * 10.0**power >= rough)
    places = max(-math.floor(math.log10(step)) - 2 * shares, 0)
    form = f".{places}%" if shares else f",.{places}f" if -7 < power < 12 else ".6g"
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return {step * index: format(step * index, form) for index in range(first, last + 1)}


class Plot:
    """Lines and dots between two axes."""

    def __init__(self, across: Axis, up: Axis) -> None:
        left = max(text_width(words, FONT_SIZE) for words in up.ticks.values()) + 8
        self.x, self.y = across.scale(left, WIDTH - RIGHT), up.scale(HEIGHT - BELOW, TOP)
        self.label = f"{up.title}, by {across.title}"
        self.parts = [_caption(shorten(up.title, WIDTH, FONT_SIZE), 0, 12, "start")]
        for value, words in up.ticks.items():
            self.parts.append(_grid(f"M{left:.0f} {self.y(value):.1f}H{WIDTH - RIGHT}"))
            self.parts.append(_caption(words, left - 6, self.y(value) + 4, "end"))
        self.parts += _bottom_axis(across, self.x, HEIGHT - BELOW)

    def line(self, points: Iterable[Point], colour: str) -> None:
        self.parts.append(
            element("polyline", points=self._path(points), stroke=colour, class_="series")
        )

    def guide(self, points: Iterable[Point]) -> None:
        """A dashed line to compare with."""
        self.parts.append(element("polyline", points=self._path(points), class_="guide"))

    def dot(self, point: Point, colour: str, tooltip: str) -> None:
        self.parts.append(_dot(self.x(point[0]), self.y(point[1]), colour, tooltip))

    def rug(self, places: Iterable[float]) -> None:
        """Short marks that stand on the bottom axis."""
        marks = "".join(f"M{self.x(x):.1f} {HEIGHT - BELOW}v-7" for x in places)
        self.parts.append(element("path", d=marks, class_="rug"))

    def svg(self) -> str:
        return _svg(self.parts, HEIGHT, self.label)

    def _path(self, points: Iterable[Point]) -> str:
        return " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in points)


def dot_rows(
    rows: Sequence[tuple[str, float | None]],
    across: Axis,
    colour: str,
    write: Callable[[float], str],
) -> str:
    """A labelled row for each category, with a dot at its value. A row without one is a remark."""
    labels = [shorten(label, WIDTH * 0.4, FONT_SIZE) for label, _ in rows]
    left = max(text_width(label, FONT_SIZE) for label in labels) + 12
    room = max(text_width(write(value), FONT_SIZE) for _, value in rows if value is not None) + 12
    x, bottom = across.scale(left, WIDTH - room), len(rows) * ROW_HEIGHT + 4
    parts = _bottom_axis(across, x, bottom)
    for index, (label, (whole_label, value)) in enumerate(zip(labels, rows, strict=True)):
        y = (index + 0.5) * ROW_HEIGHT
        if value is None:
            parts.append(_caption(label, left - 10, y + 4, "end"))
            continue
        parts += [
            _grid(f"M{left:.0f} {y:.0f}H{WIDTH - room:.0f}"),
            text(label, left - 10, y + 4, text_anchor="end", class_="level"),
            _dot(x(value), y, colour, f"{whole_label}: {write(value)}"),
            _caption(write(value), WIDTH, y + 4, "end"),
        ]
    return _svg(parts, bottom + BELOW, f"{across.title}, by category")


def _bottom_axis(axis: Axis, x: Callable[[float], float], y: float) -> list[str]:
    """The ticks, as many labels as keep apart, and the title."""
    parts, taken = [_grid(f"M{x(axis.low):.0f} {y:.0f}H{x(axis.high):.0f}")], -math.inf
    for value, words in axis.ticks.items():
        half = text_width(words, FONT_SIZE) / 2
        middle = min(max(x(value), half), WIDTH - half)
        if middle - half > taken + half / 3:
            parts += [_grid(f"M{x(value):.1f} {y:.0f}v5"), _caption(words, middle, y + 18)]
            taken = middle + half
    return [*parts, _caption(shorten(axis.title, WIDTH, FONT_SIZE), WIDTH / 2, y + 36)]


def _grid(path: str) -> str:
    return element("path", d=path, class_="grid")


def _caption(words: str, x: float, y: float, anchor: str = "middle") -> str:
    return text(words, x, y, text_anchor=anchor, class_="caption")


def _dot(x: float, y: float, colour: str, tooltip: str) -> str:
    return element("circle", element("title", escape(tooltip)), cx=x, cy=y, r=4, fill=colour)


def _svg(parts: Iterable[str], height: float, label: str) -> str:
    return element(
        "svg", "".join(parts), viewBox=f"0 0 {WIDTH} {height}", font_size=FONT_SIZE,
        class_="chart", role="img", aria_label=label,
    )  # fmt: skip
