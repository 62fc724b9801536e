"""What evaluation and segments share: rows whose target is known."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NamedTuple

from sqltree.analysis.scored import as_trained
from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, require
from sqltree.export.sql.inputs import read
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, column, name, named, own, sql
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import cast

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
        n_read, used, weight = (sum(end[index] or 0 for end in ends) for index in range(3))
        require(n_read > 0, "The data has no rows.")
        if self.weight:
            least = min(end[3] or 0 for end in ends)
            start = f"Some weights in {self.weight.name!r} are"
            require(least >= 0, f"{start} negative, such as {least:g}.")
            require(math.isfinite(weight), f"{start} infinite.")
        needs = f"a value of {self.target.name!r}"
        if self.weight:
            needs += " and a weight above 0"
        require(used > 0, f"None of the data's {n_read:,} rows has {needs}.")
        return Sizes(int(n_read), int(used), float(weight))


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


def unchecked(
    fitted: Fitted, rows: Expr, needed: Sequence[Column], dialect: str, *, weighted: bool
) -> Labelled:
    """Rows that cannot be looked at first, with the `needed` columns as training read them."""
    weight_name = fitted.summary.weight_column if weighted else None
    values = {of: read(fitted, of, dialect) for of in needed}
    weight = None
    if weight_name:
        weight = Column(weight_name, Kind.FLOAT, "DOUBLE")
        values[weight] = cast(column(weight_name), "DOUBLE")
    items = [named(value, name(of.name)) for of, value in values.items()] or [own(1)]
    if values:
        # Picked out first, a missing column is reported as missing. Otherwise DuckDB would take
        # its name for that of the item which reads it.
        picked = [column(label) for label in dict.fromkeys(of.name for of in values)]
        rows = subquery(sql("SELECT $picked FROM $rows", picked=picked, rows=rows))
    query = sql("SELECT $items FROM $rows", items=items, rows=rows)
    return Labelled(Source(subquery(query), tuple(values), stable=False), fitted.target, weight)
