"""The one error and the one warning that users see."""

import inspect
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

_OURS = ("sqltree", "contextlib")  # the second runs our context managers


class SqltreeError(Exception):
    """A problem that the caller can fix. The message names its cause."""


class SqltreeWarning(UserWarning):
    """The result is as asked for, but something in the data makes it doubtful."""


def warn(message: str) -> None:
    """Issue a SqltreeWarning, at the caller's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SqltreeWarning, stacklevel=level)


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise SqltreeError(complaint)


def unknown(what: str, name: str, known: Iterable[str]) -> SqltreeError:
    """An error for a name that is not among `known`, which suggests the nearest one."""
    by_folded = {option.casefold(): option for option in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return SqltreeError(f"There is no {what} {name!r}. Did you mean {by_folded[nearest[0]]!r}?")
    options = [repr(option) for option in by_folded.values()]
    listed = ", ".join(options[:20]) + (", …" if len(options) > 20 else "")
    return SqltreeError(f"There is no {what} {name!r}. Choose from: {listed or 'none'}.")
