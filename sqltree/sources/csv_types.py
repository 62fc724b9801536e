"""The type of each CSV column: DuckDB's own finding, unless that would misread it."""

from collections.abc import Mapping
from typing import NamedTuple

from sqltree.errors import SqltreeError, require
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.sources.csv_cells import Shape
from sqltree.sqlkit.types import describe


class Cells(NamedTuple):
    total: int
    example: str


Shapes = Mapping[Shape, Cells]  # empty for a column that DuckDB could type, or that has no values

_NUMERIC = {Shape.WHOLE, Shape.NUMBER}
_DATES = {Shape.DATE, Shape.TIMESTAMP, Shape.ZONED}
_TYPE_OF = (
    ({Shape.BOOLEAN}, "BOOLEAN"),
    ({Shape.WHOLE}, "BIGINT"),
    (_NUMERIC, "DOUBLE"),
    ({Shape.DATE}, "DATE"),
    ({Shape.DATE, Shape.TIMESTAMP}, "TIMESTAMP"),
    (_DATES, "TIMESTAMP WITH TIME ZONE"),
)


def own_type(sniffed: Column, shapes: Shapes) -> Column:
    fitting = (type_name for allowed, type_name in _TYPE_OF if shapes.keys() <= allowed)
    return describe(sniffed.name, next(fitting, "VARCHAR")) if shapes else sniffed


def models_type(own: Column, shapes: Shapes, wanted: Column) -> Column:
    """The type for scoring a column that the model knows."""
    if wanted.kind in NUMBERS:
        _require_only(own, shapes, _NUMERIC | {Shape.CODE}, "numbers")
    elif wanted.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        _require_only(own, shapes, _DATES, "dates")
        require(
            own.kind not in NUMBERS,
            f"The model learnt {own.name!r} as dates, but the file has numbers there. Save them "
            "as dates, or set the file options types and date_format.",
        )
    if wanted.kind is Kind.INTEGER and own.kind in NUMBERS:
        return own  # a cast would round 2.5, and a narrow type might overflow
    if wanted.kind is Kind.INTEGER and Shape.NUMBER in shapes:
        return describe(own.name, "DOUBLE")
    return describe(own.name, "VARCHAR" if wanted.kind is Kind.TEXT else wanted.type)


def _require_only(column: Column, shapes: Shapes, allowed: set[Shape], what: str) -> None:
    refuse_ambiguous(column, shapes)
    for shape, cells in shapes.items():
        if shape not in allowed:
            raise SqltreeError(
                f"The model learnt {column.name!r} as {what}, but the file has "
                f"{cells.example!r} there. If that means no value, list it in the file option "
                "missing."
            )


def refuse_ambiguous(column: Column, shapes: Shapes) -> None:
    """Numbers and dates that can be read in two ways need the user's word."""
    for unclear, clear, what, advice in (
        (Shape.MARKED, _NUMERIC, "numbers", "decimal or thousands to the marks that it uses"),
        (Shape.SPELLED, _DATES, "dates", "date_format, such as '%d/%m/%Y' or '%m/%d/%Y'"),
    ):
        if unclear in shapes and _share(shapes, {unclear, *clear}) >= 0.9:
            raise SqltreeError(
                f"The column {column.name!r} has {what} such as {shapes[unclear].example!r}, and "
                f"sqltree does not guess how to read them. Set the file option {advice}, or "
                "give the column the type text in the option types."
            )


def text_note(column: Column, shapes: Shapes) -> str | None:
    """A warning for a column that is read as text, though most of it is something else."""
    if column.kind is not Kind.TEXT or not shapes:
        return None
    for usual, what in (_NUMERIC, "numbers"), (_DATES, "dates"):
        odd = [cells for shape, cells in shapes.items() if shape not in {*usual, Shape.CODE}]
        if odd and _share(shapes, usual) > 0.5:
            return (
                f"{column.name!r} is mostly {what}, but was read as text because of "
                f"{sum(cells.total for cells in odd):,} of its values, such as {odd[0].example!r}. "
                "Correct them, or list those that mean no value in the file option missing."
            )
    if _share(shapes, {Shape.AMOUNT}) > 0.5:
        return (
            f"{column.name!r} was read as text, because its numbers have units, as in "
            f"{shapes[Shape.AMOUNT].example!r}. To split it by size, remove them."
        )
    return None


def _share(shapes: Shapes, among: set[Shape]) -> float:
    chosen = sum(cells.total for shape, cells in shapes.items() if shape in among)
    return chosen / sum(cells.total for cells in shapes.values())
