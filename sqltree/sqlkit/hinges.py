"""A MARS model's inputs and hinges in SQL, the same for training and for scoring."""

from sqlglot import exp

from sqltree.model.columns import Column, Kind
from sqltree.model.splines import HUGE, MOST_LOG_ODDS, Hinge
from sqltree.sqlkit.build import Expr, Part, binary, own, sql
from sqltree.sqlkit.values import cast, is_missing, literal, operand, position

# The kinds that have infinities, each with a value that parts the two.
_ZEROS = {
    Kind.FLOAT: "0",
    Kind.DATE: "1970-01-01",
    Kind.TIMESTAMP: "1970-01-01 00:00:00",
    Kind.TIMESTAMPTZ: "1970-01-01 00:00:00+00:00",
}


def place(of: Column, origin: str) -> Expr:
    """A value's place on its axis. It may be missing or infinite."""
    if not origin:
        return position(of)
    # Beyond the origin, the exact difference cannot overflow the column's type.
    x, start = operand(of), literal(origin, of)
    return sql(
        "CASE WHEN $beyond THEN $exact ELSE $rounded END",
        beyond=binary(exp.LTE if origin.startswith("-") else exp.GTE, x, start),
        exact=cast(binary(exp.Sub, x, start), "DOUBLE"),
        rounded=minus(position(of), float(origin)),
    )


def finite_place(of: Column, origin: str, low: float, typical: float, high: float) -> Expr:
    """A value's place, with stand-ins for the infinities and for a missing value."""
    x = place(of, origin)
    if of.kind not in _ZEROS:
        return sql("COALESCE($x, $typical)", x=x, typical=typical)
    return sql(
        """CASE WHEN ABS($x) < $huge THEN $x WHEN $missing THEN $typical
        WHEN $raw > $zero THEN $high ELSE $low END""",
        x=x,
        huge=HUGE,
        missing=is_missing(of),
        raw=operand(of),
        zero=literal(_ZEROS[of.kind], of),
        low=low,
        typical=typical,
        high=high,
    )


def minus(x: Expr, amount: float) -> Expr:
    return binary(exp.Add if amount < 0 else exp.Sub, x, abs(amount)) if amount else x


def hinge(factor: Hinge, x: Expr) -> Expr:
    """`x` is never NULL, on which engines' GREATEST would differ."""
    if factor.side == "both":
        return minus(x, factor.knot)
    above = factor.side == "above"
    return _at_least(minus(x, factor.knot) if above else binary(exp.Sub, factor.knot, x), 0.0)


def indicator(test: Expr) -> Expr:
    return sql("CASE WHEN $test THEN 1e0 ELSE 0e0 END", test=test)


def within(x: Expr, low: float, high: float) -> Expr:
    """`x` is never NULL."""
    return exp.Least(this=_at_least(x, low), expressions=[own(high)], ignore_nulls=True)


def bounded(log_odds: Expr, bounds: tuple[float, float] | None = None) -> Expr:
    """Log-odds that EXP can take: some engines fail on overflow, and on underflow too."""
    low, high = bounds or (-MOST_LOG_ODDS, MOST_LOG_ODDS)
    return within(log_odds, max(low, -MOST_LOG_ODDS), min(high, MOST_LOG_ODDS))


def probability(log_odds: Expr, *, of_second: bool) -> Expr:
    """A class's probability, from bounded log-odds."""
    template = "1e0 / (1e0 + EXP(-$z))" if of_second else "1e0 / (1e0 + EXP($z))"
    return sql(template, z=log_odds)


def _at_least(value: Part, least: float) -> Expr:
    return exp.Greatest(this=own(value), expressions=[own(least)], ignore_nulls=True)
