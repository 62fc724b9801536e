"""One presenter for each kind of model. This is the only place that chooses among them."""

from collections.abc import Callable
from typing import Any

from sqltree.export.presenters.base import Presenter
from sqltree.export.presenters.boosted import BoostedPresenter
from sqltree.export.presenters.forest import ForestPresenter
from sqltree.export.presenters.grouped import GroupedPresenter
from sqltree.export.presenters.splines import SplinesPresenter
from sqltree.export.presenters.tree import TreePresenter
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.splines import Splines
from sqltree.model.tree import Tree


def _of_ensemble(fitted: Fitted, ensemble: Ensemble) -> Presenter:
    return (BoostedPresenter if ensemble.boosted else ForestPresenter)(fitted, ensemble)


_PRESENTERS: dict[type, Callable[[Fitted, Any], Presenter]] = {
    Tree: TreePresenter,
    Ensemble: _of_ensemble,
    Splines: SplinesPresenter,
    Grouped: GroupedPresenter,
}


def presenter(fitted: Fitted) -> Presenter:
    return _PRESENTERS[type(fitted.body)](fitted, fitted.body)
