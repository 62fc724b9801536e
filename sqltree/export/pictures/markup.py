"""Writing XML and HTML, and measuring text without a font."""

import html
import unicodedata
from functools import cache

from sqltree.export.words import printable

FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"


def escape(text: str) -> str:
    """Text for an element or an attribute. Runs of spaces survive, as they tell values apart."""
    return html.escape(printable(text)).replace("  ", "\N{NO-BREAK SPACE}" * 2)


def element(name: str, content: str = "", /, **attributes: object) -> str:
    """`content` is markup already. Underscores in names become dashes, and None is left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{written}>{content}</{name}>"


def _attribute(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:.1f}".removesuffix(".0")
    return escape(str(value))


def text(words: str, x: float, y: float, **attributes: object) -> str:
    return element("text", escape(words), x=x, y=y, **attributes)


def text_width(words: str, size: float) -> float:
    """An estimate in pixels, which is enough for the widest of the common sans-serif fonts."""
    return size * sum(map(_ems, words))


@cache
def _ems(character: str) -> float:
    if unicodedata.combining(character):
        return 0
    if character in "mwMW%@…" or unicodedata.east_asian_width(character) in "WF":
        return 1
    if character in " ijlft.,:;'!|I()-":
        return 0.36
    if character in "<>=+#&~^":
        return 0.84
    return 0.72 if character.isupper() else 0.63


def shorten(words: str, width: float, size: float) -> str:
    """Cut out the middle to fit: a label starts with its column and ends with its value."""
    if text_width(words, size) <= width:
        return words
    half = (width - size) / 2
    end = _fitting(words[::-1], half, size)
    return f"{words[: _fitting(words, half, size)]}…{words[len(words) - end :]}"


def wrap(words: str, width: float, size: float, most_lines: int) -> list[str]:
    """Break between values if possible, else between words, else between any two characters."""
    lines: list[str] = []
    while len(lines) < most_lines - 1 and (fits := _fitting(words, width, size)) < len(words):
        breaks = (words.rfind(mark, 0, fits) + len(mark) for mark in (", ", " ", "_"))
        end = next((place for place in breaks if place > max(fits / 2, 1)), fits)
        lines.append(words[:end])
        words = words[end:]
    return [*lines, shorten(words, width, size)]


def _fitting(words: str, width: float, size: float) -> int:
    """How many of the first characters fit."""
    for count, character in enumerate(words):
        width -= size * _ems(character)
        if width < 0:
            return count
    return len(words)
