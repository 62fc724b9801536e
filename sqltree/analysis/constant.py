"""The number that a baseline predicts."""

from functools import singledispatch
from statistics import fmean

from sqltree.losses import trained_loss
from sqltree.losses.links import predictions_at
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.tree import Tree


def best_constant(fitted: Fitted) -> float:
    """The training mean; or the rate, with an exposure; or the quantile that a loss aims at."""
    loss = trained_loss(fitted)
    if fitted.exposure or (loss and loss.leaf_quantile is not None):
        return _start(fitted.body)
    return fitted.training_rates()[0]


@singledispatch
def _start(body: object) -> float:
    """What a model predicts before it looks at any feature."""
    raise NotImplementedError(type(body))


@_start.register
def _start_of_tree(tree: Tree) -> float:
    return tree.nodes[0].rates[0]


@_start.register
def _start_of_ensemble(ensemble: Ensemble) -> float:
    if ensemble.boosted:
        return predictions_at(ensemble.link, ensemble.base)[0]
    return fmean(map(_start, ensemble.trees))


@_start.register
def _start_of_groups(grouped: Grouped) -> float:
    return _start(grouped.fallback)
