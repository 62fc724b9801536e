"""Columns and their values.

A model holds every value as text, with its column's kind to say how to read it. Text keeps
38-digit decimals, 128-bit integers and infinities exact, in JSON and on every engine.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from typing import Any

from msgspec import Struct

from sqltree.errors import SqltreeError

DAY_SECONDS = 86_400


class Kind(StrEnum):
    TEXT = "text"
    BOOLEAN = "boolean"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    TIME = "time"
    INTERVAL = "interval"
    OTHER = "other"  # lists, structs, blobs: never a feature


NUMBERS = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT})
# The types of each kind, in DuckDB's spelling.
TYPES = {
    Kind.TEXT: r"VARCHAR|UUID|ENUM",
    Kind.BOOLEAN: r"BOOLEAN",
    Kind.INTEGER: r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)",
    Kind.DECIMAL: r"DECIMAL(\([0-9]{1,4}, ?[0-9]{1,4}\))?",
    Kind.FLOAT: r"FLOAT|DOUBLE",
    Kind.DATE: r"DATE",
    Kind.TIMESTAMP: r"TIMESTAMP(_S|_MS|_NS)?",
    Kind.TIMESTAMPTZ: r"TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ_NS",
    Kind.TIME: r"TIME(_NS)?",
    Kind.INTERVAL: r"INTERVAL",
}
_NUMBER = re.compile(r"-?(inf|\d+(\.\d+)?(e[-+]?\d+)?)", re.ASCII)


class Cleaning(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What was done to a file's cells on reading. Scoring does the same, to any source."""

    trim: bool = False  # no-break spaces became spaces, and outer spaces were removed
    normalize: bool = False  # accents were joined to their letters (Unicode NFC)
    missing: tuple[str, ...] = ()  # the texts that meant no value
    # A category such as NA, in a column with no missing values. Other readers make it NULL.
    null_as: str | None = None


class Column(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    kind: Kind
    type: str  # as DuckDB spells it
    categorical: bool = False  # split by groups of values, not by cuts
    missing: float = 0  # training rows without a value
    categories: int = 0  # distinct training values of a categorical column, pooled ones included
    cleaning: Cleaning | None = None
    labels: tuple[str, ...] = ()  # an ENUM's values, in the order of its type
    ignores_case: bool = False  # text that its engine compares so, as PostgreSQL's citext

    def __post_init__(self) -> None:
        if self.kind is not Kind.OTHER and not re.fullmatch(TYPES[self.kind], self.type):
            raise SqltreeError(f"Column {self.name!r} has an unknown type, {self.type!r}.")

    @property
    def places(self) -> int:
        """A decimal's digits after the point."""
        return int(self.type.rstrip(")").partition(",")[2] or 0)


def checked(text: str, kind: Kind) -> str:
    """The text of a value. Numbers go into SQL unquoted, so nothing else may pass for one."""
    if kind in NUMBERS and not _NUMBER.fullmatch(text):
        raise SqltreeError(f"{text!r} is not a number.")
    if kind is Kind.BOOLEAN and text not in ("true", "false"):
        raise SqltreeError(f"{text!r} is neither true nor false.")
    return text


def canonical(text: str, kind: Kind) -> str:
    """One spelling for a value, whichever engine and time zone wrote it."""
    if kind is Kind.FLOAT:
        return repr(float(text) + 0.0).removesuffix(".0")  # adding 0.0 turns -0.0 into 0.0
    if kind is Kind.DECIMAL:
        digits = format(Decimal(text), "f")
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    if kind is Kind.TIMESTAMPTZ:
        moment = to_python(text, kind)
        return str(moment.astimezone(UTC)) if isinstance(moment, datetime) else text
    return text


_READERS: dict[Kind, Callable[[str], Any]] = {
    Kind.BOOLEAN: lambda text: text == "true",
    Kind.INTEGER: int,
    Kind.DECIMAL: Decimal,
    Kind.FLOAT: float,
    Kind.DATE: date.fromisoformat,
    Kind.TIMESTAMP: datetime.fromisoformat,
    Kind.TIMESTAMPTZ: datetime.fromisoformat,
    Kind.TIME: time.fromisoformat,
}


def to_python(text: str, kind: Kind) -> Any:
    """The Python value, or the text where Python has none, as for the date 'infinity'."""
    try:
        return _READERS.get(kind, str)(text)
    except ValueError:
        return text


def in_order(texts: list[str], kind: Kind) -> list[str]:
    """Numbers by size, and all else by code point, so that no collation changes a model."""
    return sorted(texts, key=Decimal) if kind in NUMBERS else sorted(texts)


def midpoint(low: str, high: str, kind: Kind) -> str:
    """A readable value that is at least `low` and below `high`, about halfway."""
    if kind is Kind.INTEGER:
        return str((int(low) + int(high)) // 2)
    if kind is Kind.DATE:
        first, last = to_python(low, kind), to_python(high, kind)
        both_finite = isinstance(first, date) and isinstance(last, date)
        return str(first + (last - first) // 2) if both_finite else low
    if kind not in NUMBERS or math.isinf(float(low)) or math.isinf(float(high)):
        return low
    below, above = Decimal(low), Decimal(high)
    middle = (below + above) / 2
    if kind is Kind.DECIMAL:  # with no more places than the values: DECIMAL(38) has none to spare
        places = max(len(text.partition(".")[2]) for text in (low, high))
        scaled = [int(Fraction(text) * 10**places) for text in (low, high)]
        return canonical(f"{sum(scaled) // 2}e-{places}", kind)
    for digits in range(6, 16):
        short = Decimal(f"{middle:.{digits}g}")
        if abs(short - middle) <= (above - below) / 100 and float(short) < float(high):
            return canonical(str(short), kind) if below <= short else low
    return low


def interval_seconds(text: str) -> Decimal:
    """An interval's length, as DuckDB and PostgreSQL compare them. A time is since midnight."""
    days = {"year": 360, "mon": 30, "day": 1}
    units = re.findall(r"(-?\d+) (year|mon|day)", text)
    seconds = Decimal(sum(int(count) * days[unit] * DAY_SECONDS for count, unit in units))
    if clock := re.search(r"(-?)(\d+):(\d+):(\d+(\.\d+)?)", text):
        part = int(clock[2]) * 3600 + int(clock[3]) * 60 + Decimal(clock[4])
        seconds += -part if clock[1] else part
    return seconds
