"""The printed model, in colour."""

from rich.text import Text

from sqltree.export.pictures.colours import class_colour
from sqltree.export.text.printout import Span, model_lines
from sqltree.model.fitted import Fitted

_STYLES = {"plain": "", "strong": "bold", "faint": "dim", "note": "yellow"}


def to_rich(fitted: Fitted) -> Text:
    """The same characters as to_text. A Text is never read as markup."""
    return Text("\n").join(
        Text.assemble(*((span.text, _style(span)) for span in line)) for line in model_lines(fitted)
    )


def _style(span: Span) -> str:
    colour = "" if span.class_index is None else class_colour(span.class_index)
    return f"{_STYLES[span.role]} {colour}".strip()
