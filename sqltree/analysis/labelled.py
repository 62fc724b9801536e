"""What evaluation and segments share: rows whose target is known, and the class of interest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NamedTuple

from sqltree.analysis.scored import conform
from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, require, unknown
from sqltree.model.columns import NUMBERS, Column, to_python
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree, majority
from sqltree.sqlkit.relations import Source

Weight = str | EllipsisType | None  # `...` is the model's own weight column, if the data has it

_AFFIRMATIVE = {"true", "t", "yes", "y", "1", "positive", "pos"}


class Sizes(NamedTuple):
    read: int
    used: int  # the rows with a target and a weight above 0
    weight: float


@dataclass(frozen=True)
class Labelled:
    """A source that has the model's columns and its target."""

    source: Source
    target: Column
    weight: Column | None

    def sizes(self, groups: Iterable[Sequence[Any]]) -> Sizes:
        """Add up the rows of a metrics query, which end in sizes, and refuse unusable data."""
        ends = [group[-4:] for group in groups]
        read, used, weight = (sum(end[index] for end in ends) for index in range(3))
        require(read > 0, "The data has no rows.")
        if self.weight:
            least = min(end[3] or 0 for end in ends)
            start = f"Some weights in {self.weight.name!r} are"
            require(least >= 0, f"{start} negative, such as {least:g}.")
            require(math.isfinite(weight), f"{start} infinite.")
        needs = f"a value of {self.target.name!r}" + " and a weight above 0" * bool(self.weight)
        require(used > 0, f"None of the data's {read:,} rows has {needs}.")
        return Sizes(int(read), int(used), float(weight))


def labelled(engine: Engine, fitted: Fitted, source: Source, weight: Weight) -> Labelled:
    try:
        source.column(fitted.target.name)
    except SqltreeError as error:
        raise SqltreeError(f"The data lacks the target to compare with. {error}") from None
    if isinstance(weight, EllipsisType):
        own = fitted.summary.weight_column
        weight = own if own and any(c.name.lower() == own.lower() for c in source.columns) else None
    weights = None if weight is None else source.column(weight)
    if weights and weights.kind not in NUMBERS:
        raise SqltreeError(f"The weight {weights.name!r} must be a number, not {weights.type}.")
    source = conform(engine, source, [*fitted.needed_columns(), fitted.target])
    found = source.column(fitted.target.name)
    target = found if found.kind is fitted.target.kind else fitted.target
    return Labelled(source, target, weights)


def root_node(fitted: Fitted) -> Node | None:
    """A node that holds all the training rows, or a sample of them. MARS has none."""
    body = fitted.body.trees[0] if isinstance(fitted.body, Ensemble) else fitted.body
    return body.nodes[0] if isinstance(body, Tree) else None


def class_amounts(fitted: Fitted, node: Node) -> list[float]:
    """Each class's weight at a node, as it was in the data before `class_weight`."""
    factors = fitted.class_factors or [1.0] * len(node.value)
    return [share * node.weight / f for share, f in zip(node.value, factors, strict=True)]


def positive_class(fitted: Fitted, positive: object = None) -> int:
    """The index of the class of interest.

    Unless it is named, it is the one of two classes that reads as true, yes or 1, and otherwise
    the rarest in training. The last class wins a tie.
    """
    classes = fitted.classes
    require(bool(classes), "positive names a class, but this model predicts an amount.")
    if positive is not None:
        for index, label in enumerate(classes):
            if label == str(positive) or to_python(label, fitted.target.kind) == positive:
                return index
        raise unknown("class", str(positive), classes)
    affirmative = [k for k, label in enumerate(classes) if label.lower() in _AFFIRMATIVE]
    if len(classes) == 2 and len(affirmative) == 1:
        return affirmative[0]
    root = root_node(fitted)
    weighted = root and fitted.summary.weight_column
    amounts = class_amounts(fitted, root) if root and weighted else fitted.summary.class_rows
    rarity = [-amount / sum(amounts) for amount in reversed(amounts)] or [0.0]
    return len(classes) - 1 - majority(rarity)
