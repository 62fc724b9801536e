"""The squared error, whose best prediction is the mean."""

from dataclasses import dataclass

from sqltree.losses.base import Loss
from sqltree.sqlkit.build import Expr, sql


@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
    metric = "mse"

    def loss(self, y: Expr, p: Expr) -> Expr:
        return sql("($p - $y) * ($p - $y)", y=y, p=p)

    def gradient(self, y: Expr, p: Expr) -> Expr:
        return sql("$p - $y", y=y, p=p)
