"""The sqltree command. Nothing here loads a heavy library until a command runs."""

import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

import click

from sqltree.cli import (
    compare,
    drift,
    edit,
    effect,
    evaluate,
    explain,
    fit,
    predict,
    run,
    segments,
    show,
    sql,
)
from sqltree.cli.common import Commands
from sqltree.errors import SqltreeError, SqltreeWarning
from sqltree.export.text.controls import printable_lines

_PASSWORD = re.compile(r"(://[^/:@\s]*:)\S*(?=@)|(password=)[^&\s]*", re.I)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  sqltree fit cart customers.csv --target churned -o churn.json
  sqltree show churn.json -o churn.html
  sqltree predict churn.json new_customers.csv -o scored.csv
  sqltree sql churn.json --table customers --dialect postgres

Each command has its own --help.""",
)
@click.version_option(package_name="sqltree-learn", prog_name="sqltree")
def sqltree() -> None:
    """Train decision trees, forests, boosting and MARS with SQL, in your database."""


for _command in (
    fit.fit, show.show, segments.segments, explain.explain, effect.effect, predict.predict,
    evaluate.evaluate, drift.drift, compare.compare, edit.collapse, edit.resplit, sql.sql, run.run,
):  # fmt: skip
    sqltree.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A polite kill, or a closed terminal, cleans up as Ctrl-C does. Under nohup, it is ignored.
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {
        stop: signal.signal(stop, signal.default_int_handler)
        for stop in stops
        if signal.getsignal(stop) != signal.SIG_IGN
    }
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        return _fail(error.format_message() + hint, error.exit_code)
    except SqltreeError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    except MemoryError:
        return _fail("Out of memory. Try a lower --memory-limit, so that DuckDB spills to disk.", 1)
    except OSError as error:
        _discard_output()
        if isinstance(error, BrokenPipeError):
            return _fail("The output was closed before it was all written.", 141)
        return _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror}.", 1)
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _dispatch(arguments: list[str]) -> int:
    # Click's own main would report Ctrl-C and a closed pipe in its way, not ours.
    try:
        with warnings.catch_warnings(), sqltree.make_context("sqltree", arguments) as context:
            warnings.simplefilter("default", SqltreeWarning)
            warnings.showwarning = _show_warning
            sqltree.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    sys.stdout.flush()
    return 0


def _show_warning(message: Warning | str, *origin: object, **stream: object) -> None:
    """One line, without the source file that Python would name."""
    print(printable_lines(f"sqltree: warning: {message}"), file=sys.stderr)


def _discard_output() -> None:
    """Or else Python would try again as it exits, and complain."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _fail(message: str, status: int) -> int:
    message = _PASSWORD.sub(r"\1\2***", message)
    print(printable_lines(f"sqltree: {message}"), file=sys.stderr)
    return status
