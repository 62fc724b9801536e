"""Lines of text, in colour."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.text import Text

from sqltree.export.pictures.colours import class_colour
from sqltree.export.text.lines import Line, Span
from sqltree.export.words import printable

_STYLES = {"plain": "", "strong": "bold", "faint": "dim", "note": "yellow"}


@dataclass
class OnScreen:
    """What rich prints for a model: the lines that suit the console's width."""

    lines: Callable[[int], list[Line]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterable[Text]:
        yield to_rich(self.lines(options.max_width))


def to_rich(lines: Iterable[Line]) -> Text:
    """A Text is never read as markup."""
    return Text("\n").join(
        Text.assemble(*((printable(span.text), _style(span)) for span in line)) for line in lines
    )


def _style(span: Span) -> str:
    colour = "" if span.class_index is None else class_colour(span.class_index)
    return f"{_STYLES[span.role]} {colour}".strip()
