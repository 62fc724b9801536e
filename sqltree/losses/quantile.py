"""The pinball loss, whose best prediction is a quantile."""

from dataclasses import dataclass

from sqltree.losses.base import Loss
from sqltree.sqlkit.build import Expr, sql


@dataclass(frozen=True)
class Quantile(Loss):
    name = "quantile"
    metric = "pinball_loss"

    quantile: float = 0.5

    @property
    def leaf_quantile(self) -> float:
        return self.quantile

    def loss(self, y: Expr, p: Expr) -> Expr:
        return sql("($p - $y) * $slope", y=y, p=p, slope=self.gradient(y, p))

    def gradient(self, y: Expr, p: Expr) -> Expr:
        return sql(
            "CASE WHEN $p > $y THEN $over WHEN $p < $y THEN $under ELSE 0e0 END",
            y=y,
            p=p,
            over=1 - self.quantile,
            under=-self.quantile,
        )
