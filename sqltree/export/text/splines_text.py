"""A MARS model as a formula."""

import math
from datetime import datetime, timedelta
from decimal import Context, Decimal

from sqltree.export.words import amount, phrase, show, show_value
from sqltree.model.columns import DAY_SECONDS, NUMBERS, Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Among, Axis, Factor, Hinge, Splines
from sqltree.sqlkit.predicates import Condition, Members

MOST_VALUES_SHOWN = 8


def splines_text(fitted: Fitted, splines: Splines) -> str:
    """The formula, a term to a line, and how well it fits."""
    target = show(fitted.target.name)
    labels = [show_value(label, fitted.target) for label in fitted.classes]
    if len(labels) == 1:
        return f"{target} = {labels[0]}"
    # The stored sum is the log-odds of the second class, and the first's is its negative.
    positive = fitted.positive_class() if labels else 1
    sense = 1 if positive else -1
    rows = [(sense * splines.intercept, "")]
    for term in splines.terms:
        timed = [fitted.features[f.feature] for f in term.factors if isinstance(f, Hinge)]
        words = "".join(f" * {_factor(fitted, splines, factor)}" for factor in term.factors)
        rows.append((sense * term.coefficient * math.prod(_unit(of)[1] for of in timed), words))
    sizes = [f"{abs(coefficient):.6g}" for coefficient, _ in rows]
    width = max(map(len, sizes))
    lines = [f"log-odds({target} = {labels[positive]}) =" if labels else f"{target} ="]
    for index, ((coefficient, words), size) in enumerate(zip(rows, sizes, strict=True)):
        sign = "-" if coefficient < 0 else "+" if index else " "
        lines.append(f"  {sign} {size:<{width}}{words}".rstrip())
    lines.append("")
    if splines.bounds:
        low, high = (amount(end) for end in sorted(sense * end for end in splines.bounds))
        lines.append(
            f"Each column is clipped to its training range. The result lies from {low} to {high}."
        )
    return "\n".join([*lines, *_quality(splines)])


def _quality(splines: Splines) -> list[str]:
    quality = splines.quality
    figures = {
        "GCV": quality.gcv,
        "R²": quality.r2,
        "generalised R²": quality.generalised_r2,
        "log loss": quality.log_loss,
    }
    return [
        ", ".join(f"{name} {amount(x)}" for name, x in figures.items() if x is not None),
        f"Kept {len(splines.terms) + 1} of {quality.forward_terms} terms. "
        f"The search ended because {quality.stopped}.",
    ]


def _unit(of: Column) -> tuple[str, int]:
    """The unit that a column's differences are shown in, and its length on the axis."""
    if of.kind in NUMBERS:
        return "", 1
    return ("hours", 3600) if of.kind is Kind.TIME else ("days", DAY_SECONDS)


def _factor(fitted: Fitted, splines: Splines, factor: Factor) -> str:
    of = fitted.features[factor.feature]
    if isinstance(factor, Among):
        test = Condition(of, Members(factor.values), factor.missing)
        return f"[{phrase(test, MOST_VALUES_SHOWN)}]"
    name, knot = show(of.name), axis_label(factor.knot, splines.axes()[factor.feature], of)
    if factor.side == "below":
        difference = f"{knot} - {name}"
    elif knot == "0":
        difference = name
    else:
        difference = f"{name} + {knot[1:]}" if knot.startswith("-") else f"{name} - {knot}"
    unit = _unit(of)[0]
    if factor.side == "both":
        return name if difference == name else f"{unit}({difference})"
    return f"max(0, {unit}({difference}))" if unit else f"max(0, {difference})"


def axis_label(x: float, axis: Axis, of: Column) -> str:
    """A place on an axis, in the column's own terms."""
    if axis.origin:
        exact = Context(prec=60)
        return f"{exact.add(Decimal(axis.origin), Decimal(f'{x:.12g}')).normalize(exact):f}"
    if of.kind in NUMBERS:
        # Values far from 0 need more digits to differ.
        spread = axis.high - axis.low
        shared = math.log10(max(abs(x) / spread, 1)) if spread else 0
        short = float(f"{x:.{6 + int(shared)}g}")
        return repr(x if x.is_integer() and abs(x) < 1e15 else short).removesuffix(".0")
    if of.kind is Kind.INTERVAL:
        return f"{x / DAY_SECONDS:.6g} days"
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=x)
    except OverflowError:  # past Python's years, 1 to 9999
        return f"year {1970 + x / (365.2425 * DAY_SECONDS):.0f}"
    if of.kind is Kind.TIME:
        return str(moment.time()) if x < DAY_SECONDS else "24:00:00"
    words = str(moment.date() if of.kind is Kind.DATE else moment).removesuffix(" 00:00:00")
    return f"{words} UTC" if of.kind is Kind.TIMESTAMPTZ else words
