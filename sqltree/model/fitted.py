"""Everything that a fit produces, and all that a model file holds."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from sqltree.errors import SqltreeError, require, unknown
from sqltree.model.assessment import Assessment
from sqltree.model.columns import Column, to_python
from sqltree.model.ensemble import Ensemble
from sqltree.model.grouped import Grouped
from sqltree.model.limits import MANY_CATEGORIES
from sqltree.model.reference import Reference
from sqltree.model.splines import Splines
from sqltree.model.tree import Node, Tree, majority

_AFFIRMATIVE = {"true", "t", "yes", "y", "1", "positive", "pos"}


def class_of_interest(classes: Sequence[str], rates: Sequence[float]) -> int:
    """The default of `Fitted.positive_class`, from each class's share of the training weight."""
    affirmative = [k for k, label in enumerate(classes) if label.lower() in _AFFIRMATIVE]
    if len(classes) == 2 and len(affirmative) == 1:
        return affirmative[0]
    rarity = [-rate for rate in reversed(rates)]
    return len(classes) - 1 - majority(rarity or [0.0])


class Query(Struct, frozen=True, omit_defaults=True):
    """A statement that ran."""

    sql: str
    purpose: str
    seconds: float
    rows: int | None = None  # returned or written, where the engine says
    progress: float = 0  # an estimate of how much of the whole job is done, from 0 to 1
    plan: str = ""
    local: bool = False  # whether it ran in DuckDB, on counts that a server had sent
    stage: str = ""  # what the job was at, such as "depth 3" or "tree 40 of 100"
    before: tuple[str, ...] = ()  # comments for the log's reader, such as the legend
    after: tuple[str, ...] = ()  # and what was decided from the result
    scans: int = 0  # of the source, counted where there are no working tables


class Summary(Struct, frozen=True, forbid_unknown_fields=True):
    """What a fit read, and what it made of it."""

    source: str  # as the user named it; empty for a data frame
    rows_read: int
    rows_used: int
    weight_used: float
    weight_column: str | None
    rows_left_out: dict[str, int]  # by reason
    columns_left_out: dict[str, str]  # the reason for each
    binned: bool
    class_rows: tuple[int, ...] = ()  # unweighted
    notes: tuple[str, ...] = ()
    rates: tuple[float, ...] = ()  # each class's share of the weight, or the target's mean alone
    choices: tuple[str, ...] = ()  # sentences on how the size and the shrinkage were chosen
    relative_weights: bool = False  # if not, they are frequencies
    tamed_to: tuple[float, float] | None = None  # the range that wild targets were held within
    weight_scale: float = 1.0  # the model's weights are the column's times this
    kept_values: dict[str, int] = {}  # by column of many values: how many were not pooled
    scans: int = 0  # of the source, by a fit that had no working tables

    def is_pooled(self, column: Column) -> bool:
        """Whether some of a feature's values were too rare to tell apart."""
        return column.categories > self.kept_values.get(column.name, MANY_CATEGORIES)


class Fitted(Struct, frozen=True, forbid_unknown_fields=True):
    algorithm: str
    options: dict[str, Any]  # as used, with the defaults that depend on size filled in
    target: Column
    classes: tuple[str, ...]  # empty for regression
    features: tuple[Column, ...]
    summary: Summary
    body: Tree | Ensemble | Splines | Grouped
    class_factors: tuple[float, ...] = ()  # what class_weight multiplied each class's rows by
    queries: tuple[Query, ...] = ()  # a record only: never run again
    holdout: Assessment | None = None  # on the rows held out of the fit; void if the body changes
    reference: Reference | None = None  # for drift; older files have none
    exposure: Column | None = None  # the body predicts a rate, which this column multiplies

    @property
    def is_classifier(self) -> bool:
        return self.target.categorical

    def tree(self, purpose: str) -> Tree:
        """The body, for something that only a single tree has."""
        if not isinstance(self.body, Tree):
            raise SqltreeError(f"Only a single tree has {purpose}, and this is {self.body.noun}.")
        return self.body

    @property
    def single_tree(self) -> Tree | None:
        return self.body if isinstance(self.body, Tree) else None

    @property
    def trees(self) -> tuple[Tree, ...]:
        """A single tree, an ensemble's trees, or those of the groups. MARS has none."""
        if isinstance(self.body, Ensemble | Grouped):
            return self.body.trees
        return (self.body,) if isinstance(self.body, Tree) else ()

    def class_amounts(self, node: Node) -> list[float]:
        """Each class's weight at a node, as it was in the data before `class_weight`."""
        factors = self.class_factors or [1.0] * len(node.rates)
        return [share * node.weight / f for share, f in zip(node.rates, factors, strict=True)]

    def training_rates(self) -> tuple[float, ...]:
        """Each class's share of the training weight, or the target's mean alone."""
        if self.summary.rates:
            return self.summary.rates
        # An older file does not record them, so they come from the nearest thing that it has.
        roots = [tree.nodes[0] for tree in self.trees]
        if self.is_classifier:
            amounts: Sequence[float] = self.summary.class_rows
            if roots and (self.summary.weight_column or not amounts):
                amounts = [sum(each) for each in zip(*map(self.class_amounts, roots), strict=True)]
            return tuple(amount / sum(amounts) for amount in amounts)
        if isinstance(self.body, Splines):
            return (self.body.at({each.feature: each.typical for each in self.body.inputs}),)
        return (sum(root.rates[0] for root in roots) / len(roots),)

    def positive_class(self, positive: object = None) -> int:
        """The index of the class of interest.

        Unless it is named, it is the one of two classes that reads as true, yes or 1, and otherwise
        the rarest in training. The last class wins a tie.
        """
        classes = self.classes
        require(self.is_classifier, "positive names a class, but this model predicts a number.")
        if positive is not None:
            for index, label in enumerate(classes):
                if label == str(positive) or to_python(label, self.target.kind) == positive:
                    return index
            raise unknown("class", str(positive), classes)
        return class_of_interest(classes, self.training_rates())

    def feature_index(self, name: str) -> int:
        """Of a column that the user named, in any case."""
        names = [column.name for column in self.features]
        matches = [n for n in names if n == name] or [
            n for n in names if n.lower() == str(name).lower()
        ]
        if not matches:
            raise unknown("feature", name, names)
        return names.index(matches[0])

    def needed_columns(self) -> list[Column]:
        """What scoring reads: the features that the model uses, and any exposure."""
        used = [self.features[index] for index in sorted(self.body.used_features())]
        return [*used, self.exposure] if self.exposure else used

    def importances(self) -> dict[str, float]:
        """Each feature's share of what the model gained, the largest first."""
        gains = [max(gain, 0) for gain in self.body.importances(len(self.features))]
        ranked = sorted(zip(self.features, gains, strict=True), key=lambda pair: -pair[1])
        return {column.name: gain / (sum(gains) or 1) for column, gain in ranked}
