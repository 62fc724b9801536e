"""The absolute error, whose best prediction is the median."""

from dataclasses import dataclass

from sqltree.losses.base import Loss
from sqltree.sqlkit.build import Expr, sql


@dataclass(frozen=True)
class Absolute(Loss):
    name = "absolute"
    metric = "mae"

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    def loss(self, y: Expr, p: Expr) -> Expr:
        return sql("ABS($p - $y)", y=y, p=p)

    def gradient(self, y: Expr, p: Expr) -> Expr:
        return sql("SIGN($p - $y)", y=y, p=p)
