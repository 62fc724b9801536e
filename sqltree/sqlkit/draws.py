"""Random draws in SQL that repeat, whatever the order of the rows and the number of threads."""

import math
from itertools import accumulate
from random import Random

from sqltree.sqlkit.build import Expr, Part, case, sql, total

LOTS = 2**31 - 1  # a prime, whose square fits a BIGINT
_DRAWS = 1 << 32
_MOST_EXACT_MEAN = 2
_MOST_EXACT_COUNT = 9  # with that mean, one count in 20,000 would be higher


def stream(seed: int, *purpose: object) -> int:
    """A start for `uniform`. Those of different seeds or purposes lie far apart."""
    return Random(repr((seed, *purpose))).getrandbits(62)


def uniform(row_id: Expr, start: Part) -> Expr:
    """A double from 0 to below 1 for each row, independent between streams."""
    # One argument, because DuckDB combines the hashes of several too weakly.
    return sql(
        "CAST(HASH($row + $start) & $mask AS DOUBLE) / $size",
        row=row_id,
        start=start,
        mask=_DRAWS - 1,
        size=float(_DRAWS),
    )


def lot(number: Expr) -> Expr:
    """A whole number below LOTS that looks random. Unlike HASH, every engine agrees on it."""
    small = sql("($number + 1013904223) % $lots", number=number, lots=LOTS)
    return sql("$x * $x % $lots * 16807 % $lots", x=small, lots=LOTS)


def poisson(draw: Expr, mean: Part) -> Expr:
    """The Poisson count whose quantile is the uniform `draw`."""
    counts = range(_MOST_EXACT_COUNT)
    if isinstance(mean, float) and mean <= _MOST_EXACT_MEAN:
        chances = accumulate(math.exp(-mean) * mean**k / math.factorial(k) for k in counts)
        tests = [sql("$draw < $chance", draw=draw, chance=chance) for chance in chances]
        return case(zip(tests, counts, strict=True), _MOST_EXACT_COUNT)
    terms = [sql("POWER($m, $k) / $orders", m=mean, k=k, orders=math.factorial(k)) for k in counts]
    tests = [
        sql("$draw < EXP(-$m) * $terms", draw=draw, m=mean, terms=total([1, *terms[1 : k + 1]]))
        for k in counts
    ]
    # Tukey's lambda stands in for the normal quantile, and Cornish and Fisher's term adds skew.
    z = sql("491e-2 * (POWER($draw, 14e-2) - POWER(1 - $draw, 14e-2))", draw=draw)
    near = sql("GREATEST(FLOOR($m + SQRT($m) * $z + ($z * $z + 2) / 6), 0)", m=mean, z=z)
    large = sql("$m > $most", m=mean, most=_MOST_EXACT_MEAN)
    return case([(large, near), *zip(tests, counts, strict=True)], _MOST_EXACT_COUNT)
