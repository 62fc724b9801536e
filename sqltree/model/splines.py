"""A MARS model: a sum of products of hinges."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from sqltree.errors import require
from sqltree.model.columns import Column, Kind, checked

# A number this large counts as infinite, so that no product of hinges overflows.
HUGE = 1e50
# Log-odds are held within this, where a probability is still a hair short of 0 and 1.
MOST_LOG_ODDS = 36.0


class _Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    feature: int  # an index into the model's features


class Hinge(_Part, frozen=True, tag="hinge"):
    """max(0, x - knot) above the knot, max(0, knot - x) below it, or x - knot on both sides."""

    knot: float
    side: Literal["above", "below", "both"]


class Among(_Part, frozen=True, tag="among"):
    """1 for the listed values, and 0 for all others. An ordered column lists none."""

    values: tuple[str, ...] = ()
    missing: bool = False  # whether a missing value gives 1


Factor = Hinge | Among


class Axis(_Part, frozen=True, tag="axis"):
    """An ordered column as a double: a number less its origin, or a time in seconds."""

    low: float  # the least finite training value, which also stands in for -infinity
    typical: float  # about the median; it stands in for a missing value
    high: float
    origin: str = ""  # for exact numbers so close together that doubles would merge them


class Levels(_Part, frozen=True, tag="levels"):
    """A categorical column's values."""

    values: tuple[str, ...]
    typical: str  # the commonest


class Term(Struct, frozen=True, forbid_unknown_fields=True):
    coefficient: float
    factors: tuple[Factor, ...]


class Quality(Struct, frozen=True, forbid_unknown_fields=True):
    """Of the least-squares fit on the training rows. Two classes count as 0 and 1."""

    r2: float
    gcv: float | None  # None where there is too little weight to tell
    generalised_r2: float | None
    forward_terms: int  # before pruning, with the intercept
    stopped: str  # why the forward pass ended
    log_loss: float | None = None  # of the logistic fit


class Splines(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="splines"):
    """The sum is the prediction or, with two classes, the log-odds of the second."""

    intercept: float
    terms: tuple[Term, ...]
    inputs: tuple[Axis | Levels, ...]  # one for each feature that a term uses
    gains: tuple[float, ...]  # for each input, the rise in squared error without its terms
    quality: Quality
    # The least and greatest sum. With them, each input is also held within its axis.
    bounds: tuple[float, float] | None = None

    @property
    def noun(self) -> str:
        return "a MARS model"

    def used_features(self) -> set[int]:
        return {factor.feature for term in self.terms for factor in term.factors}

    def importances(self, n_features: int) -> list[float]:
        gains = {each.feature: gain for each, gain in zip(self.inputs, self.gains, strict=True)}
        return [gains.get(feature, 0.0) for feature in range(n_features)]

    def axes(self) -> dict[int, Axis]:
        return {each.feature: each for each in self.inputs if isinstance(each, Axis)}

    def at(self, point: Mapping[int, float | str]) -> float:
        """The sum, given each input's category or its place on its axis."""
        total = self.intercept + sum(
            term.coefficient * math.prod(_value(f, point[f.feature]) for f in term.factors)
            for term in self.terms
        )
        return min(max(total, self.bounds[0]), self.bounds[1]) if self.bounds else total

    def check(self, features: Sequence[Column], n_classes: int) -> None:
        """Refuse a model that no fit could have made, as from an edited file."""
        require(n_classes <= 2, "a MARS model has at most two classes")
        require(n_classes != 1 or not self.terms, "a model of one class has no terms")
        require(not self.bounds or self.bounds[0] <= self.bounds[1], "the bounds are reversed")
        listed = [each.feature for each in self.inputs]
        require(listed == sorted(self.used_features()), "the inputs do not match the terms")
        require(all(0 <= index < len(features) for index in listed), "a term names no feature")
        gains_fit = len(self.gains) == len(listed) and min(self.gains, default=0) >= 0
        require(gains_fit, "the gains do not match the inputs")
        inputs = dict(zip(listed, self.inputs, strict=True))
        for index, each in inputs.items():
            _check_input(each, features[index])
        for term in self.terms:
            distinct = {factor.feature for factor in term.factors}
            require(0 < len(distinct) == len(term.factors), "a term has wrong factors")
            for factor in term.factors:
                name = features[factor.feature].name
                require(_fits(factor, inputs[factor.feature]), f"a term does not fit {name!r}")


def _value(factor: Factor, x: float | str) -> float:
    if isinstance(factor, Among):
        return float(x in factor.values)
    past = float(x) - factor.knot
    return {"above": max(past, 0), "below": max(-past, 0), "both": past}[factor.side]


def _check_input(described: Axis | Levels, of: Column) -> None:
    if isinstance(described, Levels):
        texts = described.values
        fits = of.categorical and described.typical in texts
    else:
        texts = (described.origin,) if described.origin else ()
        fits = not of.categorical and of.kind not in (Kind.TEXT, Kind.BOOLEAN)
        fits = fits and -HUGE <= described.low <= described.typical <= described.high <= HUGE
        fits = fits and (not texts or of.kind in (Kind.INTEGER, Kind.DECIMAL))
    require(fits, f"the values of {of.name!r} do not fit its type")
    for text in texts:
        checked(text, of.kind)


def _fits(factor: Factor, described: Axis | Levels) -> bool:
    if isinstance(factor, Among):
        known = described.values if isinstance(described, Levels) else ()
        return bool(factor.values or factor.missing) and set(factor.values) <= set(known)
    if isinstance(described, Levels):
        return False
    return factor.side == "both" or described.low <= factor.knot <= described.high
