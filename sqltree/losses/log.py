"""The log loss, for classes. `y` is 1 in a class's own rows, and `p` is its probability."""

from dataclasses import dataclass

from sqltree.losses.base import Loss
from sqltree.sqlkit.build import Expr, sql


@dataclass(frozen=True)
class Log(Loss):
    name = "log"
    metric = "log_loss"
    link = "logit"
    longest_step = 5.0

    def loss(self, y: Expr, p: Expr) -> Expr:
        return sql("-$y * LN(GREATEST($p, 1e-15))", y=y, p=p)

    def gradient(self, y: Expr, p: Expr) -> Expr:
        return sql("$p - $y", y=y, p=p)

    def hessian(self, p: Expr) -> Expr:
        return sql("$p * (1 - $p)", p=p)
