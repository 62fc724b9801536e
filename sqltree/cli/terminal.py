"""What the commands print. Results go to standard output, and all else to standard error."""

from __future__ import annotations

import math
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from sqltree.export.text.controls import printable_lines

if TYPE_CHECKING:
    import pandas as pd

    from sqltree.engines.log import OnQuery
    from sqltree.model.fitted import Query
    from sqltree.trained import Model


def say(result: object) -> None:
    """Users' text is printed as text: the terminal obeys none of it."""
    print(printable_lines(str(result)))


def say_wrapped(words: str) -> None:
    """For text that is only read. SQL, JSON and CSV must keep their lines."""
    print(_fitted_to(sys.stdout, words))


def tell(message: str) -> None:
    sys.stdout.flush()
    print(_fitted_to(sys.stderr, message), file=sys.stderr)


def _fitted_to(stream: TextIO, words: str) -> str:
    """A terminal would break a long line in the middle of a word."""
    words = printable_lines(words)
    if not stream.isatty():
        return words
    from sqltree.export.text.lines import wrapped

    width = shutil.get_terminal_size().columns
    return "\n".join(wrapped(line, width) for line in words.split("\n"))


def print_model(model: Model, *, whole: bool = False) -> None:
    """On a terminal, in colour and, unless `whole`, shortened to suit the screen."""
    if not sys.stdout.isatty():
        print(model)
        return
    from rich.console import Console

    from sqltree.export.pictures.terminal import to_rich
    from sqltree.export.presenters import presenter

    console = Console()
    lines = presenter(model.fitted).lines(None if whole else console.width)
    console.print(to_rich(lines), soft_wrap=whole)


def tell_summary(model: Model) -> None:
    """On a terminal, less the heading and notes that print_model has just shown."""
    from sqltree.export.presenters import presenter

    shown, width = presenter(model.fitted), shutil.get_terminal_size().columns
    tell("\n" + (shown.facts(width) if sys.stdout.isatty() else shown.summary()))


def print_table(frame: pd.DataFrame) -> None:
    """Metrics, lined up for reading."""
    say(frame.to_string(index=False, na_rep="", float_format=_figure).replace("<NA>", "    "))


def to_csv(frame: pd.DataFrame) -> str:
    """No cell of text is left for a spreadsheet to run as a formula."""
    from sqltree.export.words import spreadsheet_text

    safe = frame.copy()
    for name in frame.select_dtypes(["object", "string"]):
        safe[name] = [spreadsheet_text(x) if isinstance(x, str) else x for x in frame[name]]
    return safe.to_csv(index=False, lineterminator="\n")


def print_csv(frame: pd.DataFrame) -> None:
    """A pipe gets the values as they are, and a terminal gets no control characters."""
    table = to_csv(frame).removesuffix("\n")
    if sys.stdout.isatty():
        say(table)
    else:
        print(table)


def _figure(value: float) -> str:
    if value.is_integer() and abs(value) > 1:
        return f"{value:.0f}"
    return f"{value:.4f}" if not value or abs(value) >= 0.001 else f"{value:.3g}"


@contextmanager
def progress(label: str) -> Iterator[OnQuery]:
    """On a terminal, a bar that follows the statements and then vanishes."""
    if not sys.stderr.isatty():
        yield lambda query: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(24), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task, pace = bar.add_task(label, total=None), Pace()

        def advance(query: Query) -> None:
            left = pace.time_left(query.progress, time.monotonic())
            words = ", ".join(filter(None, [query.stage or label, left]))
            # A bar that reached its end would stop its clock.
            bar.update(task, total=1.001, completed=query.progress, description=words)

        yield advance


class Pace:
    """Tells the time left, at the pace since the work first moved: starting up says little."""

    def __init__(self) -> None:
        self._started, self._done_at_start, self._done = 0.0, 0.0, 0.0

    def time_left(self, done: float, now: float) -> str:
        """Empty until there is enough to go by."""
        if done < self._done or not self._done:  # it falls when another fit begins, as for a fold
            self._started, self._done_at_start = now, done
        self._done = done
        elapsed, moved = now - self._started, done - self._done_at_start
        if elapsed < 2 or moved < 0.02 or done >= 1:
            return ""
        seconds = elapsed * (1 - done) / moved
        if seconds > 90:
            return f"about {round(seconds / 60)} min left"
        return f"about {5 * math.ceil(seconds / 5)} s left"
