"""The losses that a model can be trained on, as SQL."""

from collections.abc import Mapping
from typing import Any

from sqltree.errors import unknown
from sqltree.losses.absolute import Absolute
from sqltree.losses.base import Loss
from sqltree.losses.gamma import Gamma
from sqltree.losses.log import Log
from sqltree.losses.poisson import Poisson
from sqltree.losses.quantile import Quantile
from sqltree.losses.squared import Squared
from sqltree.losses.tweedie import Tweedie
from sqltree.model.fitted import Fitted

__all__ = ["Loss", "loss_of", "trained_loss"]

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (Log, Squared, Absolute, Quantile, Poisson, Gamma, Tweedie)
}


def loss_of(name: str, options: Mapping[str, Any]) -> Loss:
    """The loss of that name, with its parameter from a learner's options."""
    if name not in LOSSES:
        raise unknown("loss", name, LOSSES)
    kind = LOSSES[name]
    given = {each: options.get(each) for each in kind.__dataclass_fields__}
    return kind(**{each: value for each, value in given.items() if value is not None})


def trained_loss(fitted: Fitted) -> Loss | None:
    """The loss that a model's options name, if they name one."""
    name = fitted.options.get("loss") or fitted.options.get("criterion")
    return loss_of(name, fitted.options) if name in LOSSES else None
