"""Weights: frequencies, or relative ones, which are scaled to a mean of 1."""

from collections.abc import Sequence
from typing import NamedTuple

from sqltree.errors import require
from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import Expr, case, column, name, named, sql
from sqltree.sqlkit.relations import subquery
from sqltree.sqlkit.values import as_double, value

MOST_WEIGHT = 1e30
LEAST_MEAN_WEIGHT = 1e-200
DROPPED_BITS = 20  # of a scaled weight's 53


class Weights(NamedTuple):
    """Of the rows that are used, after any scaling."""

    total: float
    least: float
    relative: bool = False
    scale: float = 1.0


def aggregates(weight: Column, usable: Expr) -> list[Expr]:
    """What `read` needs to know."""
    used = sql("CASE WHEN $usable THEN $w END", usable=usable, w=as_double(weight))
    fractional = sql("$w <> FLOOR($w)", w=column(weight.name))
    if weight.kind is Kind.FLOAT:  # past 2⁵³, a double is whole only for want of digits
        fractional = sql("$fractional OR $w > 9e15", fractional=fractional, w=as_double(weight))
    return [
        sql("MIN($w) AS least_weight", w=value(weight)),
        sql("SUM($used) AS weight_used", used=used.copy()),
        sql("MIN($used) AS least_used", used=used.copy()),
        sql(
            "SUM($x) AS fractional_weights",
            x=case([(sql("$usable AND $x", usable=usable.copy(), x=fractional), 1)], 0),
        ),
    ]


def refuse_wrong(weight: Column, found: Sequence[float | None]) -> None:
    least, total, *_ = found
    start = f"Some weights in {weight.name!r} are"
    require((least or 0) >= 0, f"{start} negative, such as {least}.")
    require((total or 0) <= MOST_WEIGHT, f"{start} infinite, or far too large.")


def read(weight: Column, found: Sequence[float], n_rows: int, weight_type: str | None) -> Weights:
    _, total, least, fractional = map(float, found)
    if weight_type == "frequency" or not (weight_type or fractional):
        return Weights(total, least)
    require(total / n_rows >= LEAST_MEAN_WEIGHT, f"The weights in {weight.name!r} are too small.")
    scale = float(f"{n_rows / total:.13g}")  # so that the order of the sum does not show
    return Weights(float(n_rows), least * scale, True, scale)


def scaled(rows: Expr, columns: Sequence[Column], weight: Column, scale: float, label: str) -> Expr:
    """These columns of the rows, and the working weight as `label`.

    Taking away a large multiple and adding it back rounds off the last bits, which would differ
    from scale to scale. Equal weights then become exactly 1.
    """
    working = sql(
        "$w * $large - ($w * $large - $w * $scale)",
        w=as_double(weight),
        scale=scale,
        large=scale * (2**DROPPED_BITS + 1),
    )
    query = sql(
        "SELECT $others, $working FROM $rows",
        others=[column(c.name) for c in columns],
        working=named(working, name(label)),
        rows=rows,
    )
    return subquery(query, "reweighted")
