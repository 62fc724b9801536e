"""What evaluation and segments share: rows whose target is known."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NamedTuple

from sqltree.analysis.scored import as_trained
from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, require
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr
from sqltree.sqlkit.relations import Source

Weight = str | EllipsisType | None  # `...` is the model's own weight column, if the data has it


class Sizes(NamedTuple):
    read: int
    used: int  # the rows with a target and a weight above 0
    weight: float


@dataclass(frozen=True)
class Labelled:
    """A source that has the model's columns and its target."""

    source: Source
    target: Column
    weight: Column | None

    def sizes(self, groups: Iterable[Sequence[Any]]) -> Sizes:
        """Add up the rows of a metrics query, which end in sizes, and refuse unusable data."""
        ends = [group[-4:] for group in groups]
        read, used, weight = (sum(end[index] or 0 for end in ends) for index in range(3))
        require(read > 0, "The data has no rows.")
        if self.weight:
            least = min(end[3] or 0 for end in ends)
            start = f"Some weights in {self.weight.name!r} are"
            require(least >= 0, f"{start} negative, such as {least:g}.")
            require(math.isfinite(weight), f"{start} infinite.")
        needs = f"a value of {self.target.name!r}"
        if self.weight:
            needs += " and a weight above 0"
        require(used > 0, f"None of the data's {read:,} rows has {needs}.")
        return Sizes(int(read), int(used), float(weight))


def labelled(engine: Engine, fitted: Fitted, source: Source, weight: Weight) -> Labelled:
    try:
        source.column(fitted.target.name)
    except SqltreeError as error:
        raise SqltreeError(f"The data lacks the target to compare with. {error}") from None
    weights = weight_column(fitted, source, weight)
    source = as_trained(engine, fitted, source, [*fitted.needed_columns(), fitted.target])
    found = source.column(fitted.target.name)
    target = found if found.kind is fitted.target.kind else fitted.target
    return Labelled(source, target, weights)


def weight_column(fitted: Fitted, source: Source, weight: Weight) -> Column | None:
    if isinstance(weight, EllipsisType):
        own = fitted.summary.weight_column
        weight = own if own and any(c.name.lower() == own.lower() for c in source.columns) else None
    weights = None if weight is None else source.column(weight)
    if weights and weights.kind not in NUMBERS:
        raise SqltreeError(f"The weight {weights.name!r} must be a number, not {weights.type}.")
    return weights


def unchecked(fitted: Fitted, rows: Expr, *, weighted: bool = True) -> Labelled:
    """Rows that cannot be looked at first, taken to have the columns that training read."""
    name = fitted.summary.weight_column if weighted else None
    weight = Column(name, Kind.FLOAT, "FLOAT") if name else None  # any number can be read so
    columns = (*fitted.features, fitted.target, *filter(None, [weight]))
    return Labelled(Source(rows, columns, stable=False), fitted.target, weight)
