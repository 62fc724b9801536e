"""Totalling rows of the user's own table as a model's training did."""

from collections.abc import Sequence

from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, Part, product, sql
from sqltree.sqlkit.values import as_double, literal, operand, usable


def usable_rows(fitted: Fitted, target: Column, weight: Column | None) -> list[Expr]:
    """The tests that a row must pass to take part."""
    exposed = [usable(fitted.exposure, fitted.exposure)] if fitted.exposure else []
    return [usable(target, weight), *exposed]


def weight_and_sums(
    fitted: Fitted, target: Column, weight: Column | None, shares: Sequence[Expr]
) -> list[Expr]:
    """Aggregates, without class weights. `shares` say how much of a row C4.5 sent this way."""
    summary = fitted.summary
    factors: list[Part] = [*shares, *([as_double(weight)] if weight else [])]
    exposure = [as_double(fitted.exposure)] if fitted.exposure else []
    scale = summary.weight_scale * (fitted.trees[0].exposure_scale if exposure else 1)
    factors += [scale] if scale != 1 else []
    each = product([*factors, *exposure])
    sums = [sql("SUM($w)", w=each) if factors or exposure else sql("COUNT(*)")]
    for label in fitted.classes:
        has = sql("$y = $c", y=operand(target), c=literal(label, fitted.target))
        sums.append(sql("SUM(CASE WHEN $has THEN $w ELSE 0 END)", has=has, w=each))
    if not fitted.is_classifier:
        sums.append(sql("SUM($x)", x=product([*factors, tamed(fitted, target)])))
    return sums


def tamed(fitted: Fitted, target: Column) -> Expr:
    """A numeric target, with any wild values held within the range of the others."""
    if not fitted.summary.tamed_to:
        return as_double(target)
    low, high = map(float, fitted.summary.tamed_to)
    return sql("LEAST(GREATEST($y, $low), $high)", y=as_double(target), low=low, high=high)
