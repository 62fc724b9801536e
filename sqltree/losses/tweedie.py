"""The Tweedie deviance, for amounts that are often 0. It lies between Poisson's and gamma's."""

from dataclasses import dataclass

from sqltree.losses.base import RateLoss
from sqltree.sqlkit.build import Expr, Part, sql


@dataclass(frozen=True)
class Tweedie(RateLoss):
    name = "tweedie"
    metric = "tweedie_deviance"

    tweedie_power: float = 1.5  # the variance grows as this power of the mean

    def loss(self, y: Expr, p: Expr) -> Expr:
        return sql(
            "2 * (POWER($y, $b) / ($a * $b) - $y * POWER($p, $a) / $a + POWER($p, $b) / $b)",
            y=y,
            p=p,
            a=1.0 - self.tweedie_power,
            b=2.0 - self.tweedie_power,
        )

    def gradient(self, y: Expr, p: Expr) -> Expr:
        return sql("($p - $y) * POWER($p, $a)", y=y, p=p, a=1.0 - self.tweedie_power)

    def hessian(self, p: Expr) -> Expr:
        return sql("POWER($p, $b)", p=p, b=2.0 - self.tweedie_power)

    def start(self, y: Expr, exposure: Part) -> tuple[Expr, Expr]:
        return (
            sql("$y * POWER($e, $a)", y=y, e=exposure, a=1.0 - self.tweedie_power),
            sql("POWER($e, $b)", e=exposure, b=2.0 - self.tweedie_power),
        )
