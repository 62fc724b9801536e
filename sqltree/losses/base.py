"""What every loss provides.

A model adds up a *score*, and its link turns that into a *prediction*. The formulas here read the
target `y` and the prediction `p`, which includes any exposure. Derivatives are by the score.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from sqltree.errors import require
from sqltree.model.ensemble import Link
from sqltree.sqlkit.build import Expr, Part, own


@dataclass(frozen=True)
class Loss(ABC):
    name: ClassVar[str]  # as the option spells it
    metric: ClassVar[str]  # the name of its mean over rows
    link: ClassVar[Link] = "identity"
    longest_step: ClassVar[float] = math.inf  # of a leaf's score, before the learning rate

    @property
    def leaf_quantile(self) -> float | None:
        """Where a gradient has no size, a leaf steps to this quantile of its residuals."""
        return None

    @abstractmethod
    def loss(self, y: Expr, p: Expr) -> Expr:
        """A row's loss, which is 0 for a perfect prediction."""

    @abstractmethod
    def gradient(self, y: Expr, p: Expr) -> Expr:
        """The slope. Where the loss is a deviance or a square, it is half the slope."""

    def hessian(self, p: Expr) -> Expr | None:
        """The expected slope of the gradient, or None if that is always 1."""
        return None

    def start(self, y: Expr, exposure: Part) -> tuple[Expr, Expr]:
        """Two terms. The ratio of their sums over the rows is the best constant rate."""
        return y, own(exposure)

    def check(self, target: str, least: float, greatest: float) -> None:  # noqa: B027
        """Refuse a target, given its two ends, that this loss cannot take."""


@dataclass(frozen=True)
class RateLoss(Loss):
    """A loss for amounts from 0 up. Its score is a logarithm, and it can take an exposure."""

    link = "log"
    longest_step = 2.0

    def check(self, target: str, least: float, greatest: float) -> None:
        needs = f"The {self.name} loss needs a target"
        require(least >= 0, f"{needs} of 0 or more, but {target!r} goes down to {least:g}.")
        require(greatest > 0, f"{needs} that is sometimes above 0, but {target!r} is always 0.")
