"""What the commands print. Results go to standard output, and all else to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from sqltree.engines.log import OnQuery
    from sqltree.model.fitted import Query
    from sqltree.trained import Model


def tell(message: str) -> None:
    sys.stdout.flush()
    print(message, file=sys.stderr)


def print_model(model: Model) -> None:
    if sys.stdout.isatty():
        from rich.console import Console

        Console().print(model)
    else:
        print(model)


def tell_summary(model: Model) -> None:
    """On a terminal, less the heading and notes that print_model has just shown."""
    shown = set(filter(None, str(model).splitlines())) if sys.stdout.isatty() else set()
    lines = [line for line in model.summary().splitlines() if line not in shown]
    tell("\n" + "\n".join(lines).strip())


def print_table(frame: pd.DataFrame) -> None:
    """Metrics, lined up for reading."""
    print(frame.to_string(index=False, na_rep="", float_format=_figure).replace("<NA>", "    "))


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
        task = bar.add_task(label, total=None)

        def advance(query: Query) -> None:
            # A bar that reached its end would stop its clock.
            bar.update(task, total=1.001, completed=query.progress, description=query.purpose)

        yield advance
