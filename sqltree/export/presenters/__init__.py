"""One presenter for each kind of model. This is the only place that chooses among them."""

from collections.abc import Callable
from typing import Any

from sqltree.export.presenters.base import Presenter
from sqltree.export.presenters.ensemble import EnsemblePresenter
from sqltree.export.presenters.splines import SplinesPresenter
from sqltree.export.presenters.tree import TreePresenter
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Splines
from sqltree.model.tree import Tree

_PRESENTERS: dict[type, Callable[[Fitted, Any], Presenter]] = {
    Tree: TreePresenter,
    Ensemble: EnsemblePresenter,
    Splines: SplinesPresenter,
}


def presenter(fitted: Fitted) -> Presenter:
    return _PRESENTERS[type(fitted.body)](fitted, fitted.body)
