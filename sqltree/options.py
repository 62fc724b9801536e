"""What options may be. A learner declares each once, for Python, the command line and SQL."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar, cast

from sqltree.errors import require

T = TypeVar("T")


@dataclass(frozen=True)
class Values:
    """What an option may be."""

    description: str  # completes "… must be"
    metavar: str  # for --help
    accepts: Callable[[Any], bool]

    def check(self, name: str, given: object) -> None:
        require(self.accepts(given), f"{name} must be {self.description}, not {given!r}.")

    def or_(self, *also: str | None) -> "Values":
        listed = "".join(f" or {value!r}" for value in also)
        return Values(
            self.description + listed,
            "|".join([self.metavar, *filter(None, also)]),
            lambda value: (isinstance(value, str | None) and value in also) or self.accepts(value),
        )


def is_number(value: Any) -> bool:
    return (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and -1e300 < cast(float, value) < 1e300
    )


def whole(least: int, most: int = 10**9) -> Values:
    return Values(
        f"a whole number from {least:,} to {most:,}"
        if most < 10**9
        else f"a whole number from {least}",
        "N",
        lambda v: is_number(v) and isinstance(v, Integral) and least <= int(v) <= most,
    )


def between(low: float, high: float, *, ends: bool = True) -> Values:
    return Values(
        f"a number from {low:g} to {high:g}"
        if ends
        else f"a number above {low:g} and below {high:g}",
        "X",
        lambda v: is_number(v) and (low <= v <= high if ends else low < v < high),
    )


def one_of(*choices: str) -> Values:
    return Values(
        " or ".join(map(repr, choices)),
        "|".join(choices),
        lambda v: isinstance(v, str) and v in choices,
    )


SWITCH = Values("True or False", "", lambda v: isinstance(v, bool))
SIZE = Values("a number of rows, or a fraction of the table", "N", lambda v: is_number(v) and v > 0)
NAMES = Values(
    "a list of column names",
    "COLUMN,…",
    lambda v: isinstance(v, Sequence) and all(isinstance(name, str) for name in v),
)
CLASS_WEIGHTS = Values(
    "a mapping from classes to numbers above 0",
    "CLASS=X,…",
    lambda v: isinstance(v, Mapping) and all(is_number(x) and x > 0 for x in v.values()),
)
DIRECTIONS = Values(
    "a mapping from columns to 1 (rising), -1 (falling) or 0 (free)",
    "COLUMN=1|-1,…",
    lambda v: (
        isinstance(v, Mapping)
        and all(isinstance(name, str) and is_number(x) and x in (-1, 0, 1) for name, x in v.items())
    ),
)


def option(default: T, values: Values, help: str) -> T:
    return field(default=default, metadata={"values": values, "help": help})


@dataclass(frozen=True)
class Declared:
    name: str
    default: Any
    values: Values
    help: str


def declared(learner: type[Any]) -> list[Declared]:
    return [
        Declared(f.name, f.default, f.metadata["values"], f.metadata["help"])
        for f in fields(learner)
    ]


def task_option() -> Any:
    return option(
        None,
        one_of("classification", "regression").or_(None),
        "By default text, booleans and two-valued numbers are classes; other numbers are not.",
    )
