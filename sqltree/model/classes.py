"""A classifier's classes as they were in the data, and the class of interest."""

from collections.abc import Sequence

from sqltree.errors import require, unknown
from sqltree.model.columns import to_python
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree, majority

_AFFIRMATIVE = {"true", "t", "yes", "y", "1", "positive", "pos"}


def class_amounts(fitted: Fitted, node: Node) -> list[float]:
    """Each class's weight at a node, as it was in the data before `class_weight`."""
    return [share * node.weight for share in _without_factors(fitted, node.rates)]


def true_shares(fitted: Fitted, shares: Sequence[float]) -> Sequence[float]:
    """Shares of the reweighted table, as shares of the data."""
    if not fitted.class_factors:
        return shares
    amounts = _without_factors(fitted, shares)
    total = sum(amounts)
    return [amount / total for amount in amounts]


def _without_factors(fitted: Fitted, shares: Sequence[float]) -> list[float]:
    factors = fitted.class_factors or [1.0] * len(shares)
    return [share / factor for share, factor in zip(shares, factors, strict=True)]


def positive_class(fitted: Fitted, positive: object = None) -> int:
    """The index of the class of interest.

    Unless it is named, it is the one of two classes that reads as true, yes or 1, and otherwise
    the rarest in training. The last class wins a tie.
    """
    classes = fitted.classes
    require(bool(classes), "positive names a class, but this model predicts a number.")
    if positive is not None:
        for index, label in enumerate(classes):
            if label == str(positive) or to_python(label, fitted.target.kind) == positive:
                return index
        raise unknown("class", str(positive), classes)
    affirmative = [k for k, label in enumerate(classes) if label.lower() in _AFFIRMATIVE]
    if len(classes) == 2 and len(affirmative) == 1:
        return affirmative[0]
    amounts = _training_amounts(fitted)
    rarity = [-amount / sum(amounts) for amount in reversed(amounts)] or [0.0]
    return len(classes) - 1 - majority(rarity)


def _training_amounts(fitted: Fitted) -> Sequence[float]:
    """Each class's weight, where a root node knows it, and otherwise its rows."""
    body = fitted.body.trees[0] if isinstance(fitted.body, Ensemble) else fitted.body
    if fitted.summary.weight_column and isinstance(body, Tree):
        return class_amounts(fitted, body.nodes[0])
    return fitted.summary.class_rows
