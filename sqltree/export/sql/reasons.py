"""The columns that raised a row's score most, in words."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from sqltree.export.sql.contributions import Contributions
from sqltree.export.words import bracketed, show
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.sqlkit.build import Expr, case, chain, column, own, ref, sql, text
from sqltree.sqlkit.values import cast, is_missing, number_as_text

MOST_ARGUMENTS = 100  # SQLite allows a function 127
_NONE = -1  # in place of a feature, where no more of them raised the score
NOISE = 1e-12  # a contribution this small beside the base is rounding, and no reason


def reasons(
    why: Contributions, features: Sequence[Column], named: Sequence[Column], count: int
) -> tuple[Contributions, list[Expr]]:
    """The same contributions with more steps, and the reasons. The earlier column wins a tie."""
    steps = why.steps | {f"sqltree_part{feature}": part for feature, part in why.parts.items()}
    parts = {feature: ref(f"sqltree_part{feature}") for feature in why.parts}
    least = NOISE * abs(float(why.base.name))
    ranked: list[Expr] = []
    chosen: list[Expr] = []
    for rank in range(1, min(count, len(parts)) + 1):
        left = {
            feature: case([(_among(feature, chosen), 0.0)], part.copy()) if chosen else part.copy()
            for feature, part in parts.items()
        }
        most = _greatest([own(least), *(each.copy() for each in left.values())])
        arms = [(own(least), _NONE), *((each, feature) for feature, each in left.items())]
        which = f"sqltree_reason{rank}"
        steps[which] = exp.Case(this=most, ifs=[exp.If(this=x, true=own(f)) for x, f in arms])
        chosen.append(ref(which))
        words = [exp.If(this=own(f), true=_words(features[f], named[f].name)) for f in parts]
        ranked.append(exp.Case(this=ref(which), ifs=words))
    ranked += [cast(exp.null(), "TEXT") for _ in range(count - len(ranked))]
    return replace(why, parts=parts, steps=steps), ranked


def _among(feature: int, chosen: Sequence[Expr]) -> Expr:
    return chain(exp.Or, (sql("$which = $f", which=c.copy(), f=feature) for c in chosen), 0)


def _greatest(values: Sequence[Expr]) -> Expr:
    if len(values) > MOST_ARGUMENTS:
        half = len(values) // 2
        values = [_greatest(values[:half]), _greatest(values[half:])]
    return sql("GREATEST($all)", all=values) if len(values) > 1 else values[0]


def _words(of: Column, label: str) -> Expr:
    """Such as "logins = 3" or "age is missing", with the row's own value."""
    start, missing = f"{show(label)} = ", text(bracketed(f"{show(label)} is missing"))
    value = cast(column(of.name), "TEXT")
    if of.kind is Kind.BOOLEAN:
        value = case([(column(of.name), text("true"))], text("false"))
    elif of.kind is Kind.DATE:  # read as a timestamp
        value = sql("REPLACE($value, ' 00:00:00', '')", value=value)
    elif of.kind in NUMBERS:
        value = number_as_text(column(of.name))
    pieces = [text(start), value]
    if bracketed(start) != start:
        pieces = [text(f"({start}"), value, text(")")]
    return case([(is_missing(of), missing)], chain(exp.DPipe, pieces, 0))
