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
    least = NOISE * abs(why.base)
    ranked: list[Expr] = []
    for rank in range(1, min(count, len(parts)) + 1):
        left = {f: _unranked(f, part, rank - 1) for f, part in parts.items()}
        most, which = f"sqltree_most{rank}", f"sqltree_reason{rank}"
        steps[most] = _greatest([own(least), *(each.copy() for each in left.values())])
        arms = [(own(least), _NONE), *((each, feature) for feature, each in left.items())]
        steps[which] = exp.Case(this=ref(most), ifs=[exp.If(this=x, true=own(f)) for x, f in arms])
        words = [exp.If(this=own(f), true=_words(features[f], named[f].name)) for f in parts]
        ranked.append(exp.Case(this=ref(which), ifs=words))
    ranked += [cast(exp.null(), "TEXT") for _ in range(count - len(ranked))]
    return replace(why, parts=parts, steps=steps), ranked


def _unranked(feature: int, part: Expr, last: int) -> Expr:
    """A feature's part, or 0 if it is among the reasons up to the `last` rank."""
    if not last:
        return part.copy()
    return sql(
        "CASE WHEN $part < $most OR $part = $most AND $which < $feature THEN $part ELSE 0e0 END",
        part=part.copy(),
        most=ref(f"sqltree_most{last}"),
        which=ref(f"sqltree_reason{last}"),
        feature=feature,
    )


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
