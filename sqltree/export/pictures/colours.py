"""The colours that all pictures share."""

import colorsys

PAPER = "#ffffff"
INK = "#1c2430"
FAINT = "#66707f"
LINE = "#c3cad4"
TRACK = "#e8ebf0"
MEAN = "#1b8a7a"

# Blue and orange come first, as a pair that most colour-blind readers tell apart. White text
# can be read on each, and each can be read on a black or a white terminal.
_CLASSES = (
    "#3f7cc0", "#d96b1a", "#2f9469", "#9264c4", "#d1486b",
    "#1f94a8", "#a3841c", "#8a6a56", "#6f7b8c", "#c25bb0",
)  # fmt: skip


def class_colour(index: int) -> str:
    if index < len(_CLASSES):
        return _CLASSES[index]
    hue = index * 0.618034 % 1  # the golden ratio keeps neighbours far apart
    return _hex(*(255 * part for part in colorsys.hls_to_rgb(hue, 0.45, 0.45)))


def tint(colour: str, strength: float) -> str:
    """The colour thinned with white: strength 1 leaves it as it is."""
    return _hex(*(255 - (255 - part) * strength for part in bytes.fromhex(colour[1:])))


def _hex(*parts: float) -> str:
    return "#" + bytes(map(round, parts)).hex()
