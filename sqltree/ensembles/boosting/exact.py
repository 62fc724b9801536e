"""Sums that do not depend on the order of their terms, and so not on rows' order or on threads.

Each term is rounded to a whole multiple of a *unit*, which is a power of two. A double holds any
sum of fewer than 2^53 units exactly.
"""

import math

from sqltree.sqlkit.build import Expr, sql

BITS = 49  # which leaves room for a sum to outgrow its estimate


def unit_for(largest_sum: float) -> float:
    return 2.0 ** max(round(math.log2(largest_sum or 1)) - BITS, -500)


def rounded(term: Expr, unit: float) -> Expr:
    return sql("FLOOR($x * $scale + 5e-1) * $unit", x=term, scale=1 / unit, unit=unit)


def exact_sum(term: Expr, unit: float) -> Expr:
    return sql("SUM($x)", x=rounded(term, unit))
