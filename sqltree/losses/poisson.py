"""The Poisson deviance, for counts."""

from dataclasses import dataclass

from sqltree.losses.base import RateLoss
from sqltree.sqlkit.build import Expr, sql


@dataclass(frozen=True)
class Poisson(RateLoss):
    name = "poisson"
    metric = "poisson_deviance"

    def loss(self, y: Expr, p: Expr) -> Expr:
        return sql("2 * (CASE WHEN $y > 0 THEN $y * LN($y / $p) ELSE 0e0 END - $y + $p)", y=y, p=p)

    def gradient(self, y: Expr, p: Expr) -> Expr:
        return sql("$p - $y", y=y, p=p)

    def hessian(self, p: Expr) -> Expr:
        return p
