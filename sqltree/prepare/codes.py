"""The query that turns a source's values into codes, and those that look values up again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from sqltree.model.columns import Column, Kind
from sqltree.prepare.layout import HALF_WORD_BITS, Layout
from sqltree.sqlkit.build import (
    Expr,
    Part,
    all_of,
    binary,
    case,
    column,
    name,
    named,
    own,
    ref,
    sql,
    total,
    union_all,
)
from sqltree.sqlkit.relations import subquery
from sqltree.sqlkit.values import as_text, cast, is_known, listed_literal, literal, position, value

# Searching a list costs more with every value; past this length a join is faster.
LONGEST_LIST = 64


class Ramp(NamedTuple):
    """Evenly spaced cuts, at each whole multiple of step / divisor."""

    step: float
    divisor: float
    first_multiple: int  # the last one at or below the stretch's start
    divides_cleanly: bool  # whether a quotient's rounding leaves every double on its side of a cut


class Stretch(NamedTuple):
    """A range of values that is one bin or, with a ramp, several that arithmetic finds."""

    start: str  # ignored for the first stretch
    first_code: int
    mass: float
    ramp: Ramp | None = None


def bin_code(of: Column, stretches: Sequence[Stretch]) -> Expr:
    """Find a value's stretch by comparisons, the commonest first, and its bin by arithmetic."""
    first, last = stretches[0], stretches[-1]
    arms: list[tuple[Expr, Part]] = []
    if len(stretches) > 2:  # one test passes over both thin tails
        inner = all_of([_from(of, stretches[1]), _before(of, last)])
        arms.append((inner, _search(of, stretches[1:-1])))
    if len(stretches) > 1:
        arms.append((_before(of, stretches[1]), _ramp_code(of, first)))
    # NULL fails every comparison and NaN sorts last, so both get this far.
    return case([*arms, (is_known(of), _ramp_code(of, last))], 0.0)


def with_extra_cuts(code: Expr, of: Column, cuts: Sequence[str]) -> Expr:
    """Each cut moves the codes above it up by one."""
    past = (sql("$x >= $cut", x=value(of), cut=literal(cut, of)) for cut in cuts)
    return total([code, *(case([(test, 1.0)], 0.0) for test in past)])


def _from(of: Column, stretch: Stretch) -> Expr:
    return sql("$x >= $cut", x=column(of.name), cut=literal(stretch.start, of))


def _before(of: Column, stretch: Stretch) -> Expr:
    return sql("$x < $cut", x=column(of.name), cut=literal(stretch.start, of))


def _search(of: Column, stretches: Sequence[Stretch]) -> Part:
    if len(stretches) == 1:
        return _ramp_code(of, stretches[0])
    half = sum(stretch.mass for stretch in stretches) / 2
    split, mass = 1, stretches[0].mass
    while split < len(stretches) - 1 and mass + stretches[split].mass / 2 < half:
        split, mass = split + 1, mass + stretches[split].mass
    lower, upper = _search(of, stretches[:split]), _search(of, stretches[split:])
    return case([(_before(of, stretches[split]), lower)], upper)


def _ramp_code(of: Column, stretch: Stretch) -> Part:
    """Every operator here is paid for on every value of the source, so none is wasted."""
    if not stretch.ramp:
        return float(stretch.first_code)
    step, divisor, first_multiple, divides_cleanly = stretch.ramp
    x, offset = position(of), float(stretch.first_code - first_multiple)
    scale = divisor / step
    if of.kind is Kind.DECIMAL:
        # Half a last place keeps every value clear of the cuts, however the product rounds.
        nudge = 10.0**-of.places / 2 * scale
        template = "FLOOR($steps + $nudge) + $offset"
        return sql(template, steps=_scaled(exp.Mul, x, scale), nudge=nudge, offset=offset)
    if divides_cleanly or of.kind is not Kind.FLOAT:
        steps = _scaled(exp.Div, x, step / divisor)
        return sql("FLOOR($steps) + $offset", steps=steps, offset=offset)
    # Rounding could put a value on the wrong side of a cut such as 0.3. So take the nearest cut,
    # and compare the value with the very double that the model will hold.
    nearest = sql("FLOOR($x * $scale + 5e-1)", x=x, scale=scale)
    cut = "$k / $scale" if divisor % step == 0 else "$k * $step / $divisor"
    return sql(
        "$nearest + $offset - CAST($x < $cut AS DOUBLE)",
        x=x,
        offset=offset,
        nearest=nearest.copy(),
        cut=sql(cut, k=nearest, scale=scale, step=step, divisor=divisor),
    )


def _scaled(operator: type[exp.Binary], x: Expr, factor: float) -> Expr:
    return x if factor == 1 else binary(operator, x, factor)


def from_zero(place: Expr) -> Expr:
    """A place that counts from 1, less 1."""
    return own(place.this) if isinstance(place, exp.Add) else binary(exp.Sub, place, 1)


def rank_code(of: Column) -> Expr:
    """A code for every distinct value, so that cuts are exact."""
    return sql(
        "CASE WHEN $known THEN DENSE_RANK() OVER (ORDER BY $x NULLS LAST) ELSE 0 END",
        known=is_known(of),
        x=column(of.name),
    )


def dictionary_join(of: Column, categories: Sequence[str], alias: str) -> exp.Join:
    """A join that gives what list_position does, as the column `alias`."""
    rows = [
        exp.Tuple(expressions=[listed_literal(category, of), own(code)])
        for code, category in enumerate(categories, 1)
    ]
    names = [exp.Identifier(this=f"{alias}_value"), exp.Identifier(this=alias)]
    table = exp.TableAlias(this=exp.Identifier(this=f"{alias}_table"), columns=names)
    match = sql("$x = $value", x=value(of), value=ref(f"{alias}_value"))
    return exp.Join(this=exp.Values(expressions=rows, alias=table), side="LEFT", on=match)


def table_join(of: Column, dictionary: Expr, alias: str) -> exp.Join:
    """The same, from a working table of values and codes."""
    renamed = sql(
        "SELECT $value, $code FROM $dictionary",
        value=named(ref("v"), f"{alias}_value"),
        code=named(ref("code"), alias),
        dictionary=dictionary,
    )
    match = sql("$x = $value", x=value(of), value=ref(f"{alias}_value"))
    return exp.Join(this=subquery(renamed, f"{alias}_table"), side="LEFT", on=match)


def category_code(of: Column, place: Expr, pooled_code: int | None) -> Expr:
    rest = case([(is_known(of), pooled_code)], 0) if pooled_code else 0
    return sql("COALESCE($place, $rest)", place=place, rest=rest)


def words(layout: Layout, codes: Sequence[Expr]) -> list[Expr]:
    if not layout.packed:
        return [named(cast(c, "INT"), name(w)) for c, w in zip(codes, layout.words, strict=True)]
    halves: dict[int, dict[int, list[Expr]]] = {}
    for code, field in zip(codes, layout.fields, strict=True):
        base = HALF_WORD_BITS * (field.shift >= HALF_WORD_BITS)
        term = _scaled(exp.Mul, code, float(1 << field.shift - base))
        halves.setdefault(field.word, {}).setdefault(base, []).append(term)
    return [
        named(
            total(
                _scaled(exp.Mul, sql("CAST($half AS BIGINT)", half=total(terms)), 1 << base)
                for base, terms in halves[index].items()
            ),
            name(word),
        )
        for index, word in enumerate(layout.words)
    ]


def kept_value(feature: int) -> str:
    """Beside an exact code, the encoded table keeps the value, to write cuts with later."""
    return f"value of {feature}"


def values_at(
    encoded: Expr, layout: Layout, features: Sequence[Column], codes: Mapping[int, Sequence[int]]
) -> Expr:
    """(feature, code, value) for some exact codes."""
    return union_all(
        sql(
            """SELECT DISTINCT $feature AS feature, $code AS code, $value AS label
            FROM $encoded WHERE $code IN ($codes)""",
            feature=feature,
            code=layout.code(feature),
            value=as_text(column(kept_value(feature)), features[feature]),
            encoded=encoded,
            codes=wanted,
        )
        for feature, wanted in codes.items()
    )


def last_codes_below(
    encoded: Expr, layout: Layout, features: Mapping[int, Column], gaps: Expr
) -> Expr:
    """(gap, code) for the greatest value that is in each gap and not above its `limit_value`."""
    known = union_all(
        sql(
            "SELECT DISTINCT $feature AS feature, $code AS code, $x AS x FROM $encoded",
            feature=feature,
            code=layout.code(feature),
            x=position(Column(kept_value(feature), of.kind, of.type)),
            encoded=encoded,
        )
        for feature, of in features.items()
    )
    return sql(
        """
        SELECT gaps.gap, MAX(known.code) AS code
        FROM ($known) AS known JOIN $gaps ON gaps.feature = known.feature
        WHERE known.code >= gaps.low AND known.code < gaps.high AND known.x <= gaps.limit_value
        GROUP BY 1
        """,
        known=known,
        gaps=gaps,
    )
