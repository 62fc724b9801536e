"""A numeric target's few wild values, such as 999,999,999 for "unknown"."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from sqltree.engines.base import Engine
from sqltree.model.columns import Column
from sqltree.prepare.profile import Profile
from sqltree.sqlkit.build import Expr, all_of, case, named, ref, sql
from sqltree.sqlkit.values import as_double, cast, position, value

FEWEST_ORDINARY = 10  # so many rows are never wild, unless their value is a code
FARTHER = 30  # times as far from the median as any other row
FEWEST_OTHERS = 30  # rows off the median: fewer do not show what is ordinary
FEWEST_EXPLAINED = 3  # fewer wild rows could share a rare value by chance
COLUMNS_PER_QUERY = 200
_CODE = re.compile(r"9{3,}(\.9+)?|214748364[78]|4294967295")  # nines, or where 32 bits end


def tamed(engine: Engine, profile: Profile, median: float) -> Profile:
    """The profile, with its `target_range` narrowed and a note if the target has wild values."""
    low, high = profile.target_range
    farthest = _farthest(engine, profile, profile.sample, median)
    if profile.sample is not profile.rows:
        # The rest reach at least as far as they do in the sample.
        rows = accumulate(map(_witnesses, farthest))
        ordinary = [y for (y, _), n in zip(farthest, rows, strict=True) if n >= FEWEST_ORDINARY]
        if ordinary and max(high - median, median - low) <= FARTHER * abs(ordinary[0] - median):
            return profile
        farthest = _farthest(engine, profile, profile.rows, median)
    wild = _wild(farthest, median)
    if not wild:
        return profile
    y = as_double(profile.target)
    # Halfway to the nearest wild value, on a scale of ratios, so that no rounding matters.
    reach = abs(wild[-1][0] - median) / FARTHER**0.5
    is_wild = sql("ABS($y - $median) > $reach", y=y, median=median, reach=reach)
    if _is_explained(engine, profile, is_wild, sum(n for _, n in wild)):
        return profile
    query = sql(
        "SELECT MIN($y) AS low, MAX($y) AS high FROM $rows WHERE NOT $is_wild",
        y=y,
        rows=profile.rows,
        is_wild=is_wild,
    )
    [(low, high)] = engine.fetch(query, "Find the range of the target's other values")
    notes = [
        _note(profile.target, values, end)
        for values, end in (
            ([(y, n) for y, n in wild if y > high], high),
            ([(y, n) for y, n in wild if y < low], low),
        )
        if values
    ]
    return replace(profile, target_range=(low, high), tamed=True, notes=(*profile.notes, *notes))


def _farthest(
    engine: Engine, profile: Profile, rows: Expr, median: float
) -> list[tuple[float, float]]:
    """(value, rows) for the values farthest from the median, in that order."""
    query = sql(
        """SELECT y, n FROM (SELECT $y AS y, SUM($n) AS n FROM $rows GROUP BY 1) AS value_counts
        WHERE y <> $median ORDER BY ABS(y - $median) DESC, y LIMIT $limit""",
        y=as_double(profile.target),
        n=profile.frequency(),
        rows=rows,
        median=median,
        limit=FEWEST_ORDINARY + FEWEST_OTHERS,
    )
    return [(y, float(n)) for y, n in engine.fetch(query, "Look for outliers in the target")]


def _witnesses(counted: tuple[float, float]) -> float:
    """The rows that vouch for a value. Repeats do not make a code for "unknown" more real."""
    y, n = counted
    return 1 if _CODE.fullmatch(f"{abs(y):.15g}") else n


def _wild(farthest: Sequence[tuple[float, float]], median: float) -> Sequence[tuple[float, float]]:
    """The most values that are few, and far beyond all the rest."""
    for count in reversed(range(1, len(farthest))):
        wild, rest = farthest[:count], farthest[count:]
        few = sum(map(_witnesses, wild)) < FEWEST_ORDINARY
        few = few and sum(n for _, n in rest) >= FEWEST_OTHERS
        if few and abs(wild[-1][0] - median) > FARTHER * abs(rest[0][0] - median):
            return wild
    return []


def _is_explained(engine: Engine, profile: Profile, is_wild: Expr, n_wild: float) -> bool:
    """Whether one column picks out the wild rows and few others, as a rare flag would."""
    if n_wild < FEWEST_EXPLAINED:
        return False
    for start in range(0, len(profile.features), COLUMNS_PER_QUERY):
        columns = profile.features[start : start + COLUMNS_PER_QUERY]
        values, ends, counts = [], [], []
        for index, of in enumerate(columns):
            x, low, high = (ref(f"{label}_{index}") for label in ("x", "low", "high"))
            comparable = cast(value(of), "TEXT") if of.categorical else position(of)
            values.append(named(comparable, x.name))
            ends += [named(sql("MIN($x)", x=x.copy()), low.name)]
            ends += [named(sql("MAX($x)", x=x.copy()), high.name)]
            alike = all_of([sql("$x >= $low", x=x.copy(), low=low), sql("$x <= $y", x=x, y=high)])
            wild_rows = case([(sql("wild AND $alike", alike=alike.copy()), ref("n"))], 0)
            other_rows = case([(sql("NOT wild AND $alike", alike=alike), ref("n"))], 0)
            counts += [sql("SUM($n)", n=wild_rows), sql("SUM($n)", n=other_rows)]
        query = sql(
            """
            WITH marked AS (SELECT $is_wild AS wild, $n AS n, $values FROM $rows),
            ends AS (SELECT $ends FROM marked WHERE wild)
            SELECT $counts FROM marked CROSS JOIN ends
            """,
            is_wild=is_wild.copy(),
            n=profile.frequency(),
            values=values,
            rows=profile.rows,
            ends=ends,
            counts=counts,
        )
        [found] = engine.fetch(query, "See whether a column explains the outliers")
        pairs = zip(found[::2], found[1::2], strict=True)
        if any(wild >= FEWEST_EXPLAINED and others <= wild for wild, others in pairs):
            return True
    return False


def _note(target: Column, values: Sequence[tuple[float, float]], end: float) -> str:
    rows = sum(n for _, n in values)
    listed = ", ".join(f"{y:,.15g}" for y, _ in values)
    return (
        f"{target.name!r} is {listed} in {rows:,.10g} row{'' if rows == 1 else 's'}, far beyond "
        f"all its other values, so in training that counted as {end:,.10g}. If it stands for an "
        "unknown value, make it NULL."
    )
