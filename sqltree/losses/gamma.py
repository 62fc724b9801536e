"""The gamma deviance, for amounts above 0 whose errors grow in proportion to them."""

from dataclasses import dataclass

from sqltree.errors import require
from sqltree.losses.base import RateLoss
from sqltree.sqlkit.build import Expr, Part, own, sql


@dataclass(frozen=True)
class Gamma(RateLoss):
    name = "gamma"
    metric = "gamma_deviance"

    def loss(self, y: Expr, p: Expr) -> Expr:
        return sql("2 * (LN($p / $y) + $y / $p - 1)", y=y, p=p)

    def gradient(self, y: Expr, p: Expr) -> Expr:
        return sql("1 - $y / $p", y=y, p=p)

    def start(self, y: Expr, exposure: Part) -> tuple[Expr, Expr]:
        return sql("$y / $exposure", y=y, exposure=exposure), own(1.0)

    def check(self, target: str, least: float, greatest: float) -> None:
        advice = " For a target that can be 0, use the tweedie loss." if least == 0 else ""
        found = f"{target!r} goes down to {least:g}"
        require(least > 0, f"The gamma loss needs a target above 0, but {found}.{advice}")
