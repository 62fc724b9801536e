"""A model of many trees: a forest averages their values, and boosting adds them up."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sqltree.errors import require
from sqltree.model.columns import Column
from sqltree.model.tree import Tree

# What a score is: the prediction, its logarithm, or log-odds. Two classes have one score, the
# second's log-odds. More have a score each, and their softmax gives the probabilities.
Link = Literal["identity", "log", "logit"]


class OutOfBag(Struct, frozen=True, forbid_unknown_fields=True):
    """How well training rows are predicted by the trees that did not draw them."""

    score: float  # accuracy, or R²
    rows: int


class Ensemble(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="ensemble"):
    """Score k is `base[k]` plus `factor` times the sum of `value[k]` over a row's leaves."""

    trees: tuple[Tree, ...]
    out_of_bag: OutOfBag | None = None
    boosted: bool = False  # whether the trees are added, and not averaged
    base: tuple[float, ...] = ()  # a forest has none
    link: Link = "identity"
    held_loss: tuple[float, ...] = ()  # before any tree and after each round, even those not kept

    @property
    def factor(self) -> float:
        return 1.0 if self.boosted else 1 / len(self.trees)

    @property
    def noun(self) -> str:
        return "a boosted model" if self.boosted else "a forest"

    def used_features(self) -> set[int]:
        return {feature for tree in self.trees for feature in tree.used_features()}

    def importances(self, n_features: int) -> list[float]:
        """What each feature's splits gained, in any unit."""
        each = (tree.importances(n_features) for tree in self.trees)
        return [sum(gains) for gains in zip(*each, strict=True)]

    def check(self, features: Sequence[Column], n_classes: int) -> None:
        """Refuse an ensemble that no fit could have made, as from an edited file."""
        require(bool(self.trees), "the ensemble has no trees")
        n_scores = n_classes if n_classes > 2 else 1
        if self.boosted:
            fits = len(self.base) == n_scores and (self.link == "logit") == (n_classes > 1)
        else:
            fits = not self.base and self.link == "identity"
        require(fits, "the ensemble's base or link does not fit its classes")
        for tree in self.trees:
            if self.boosted:
                _check_scores(tree, features, n_scores)
            else:
                tree.check(features, n_classes)
            two_way = (
                len(node.children) == 2 and not node.split.shares
                for node in tree.nodes
                if node.split
            )
            require(all(two_way), "an ensemble's split must have two branches")


def _check_scores(tree: Tree, features: Sequence[Column], n_scores: int) -> None:
    """Scores are not shares, so the tree is checked as one that predicts a number."""
    require(all(len(node.value) == n_scores for node in tree.nodes), "a node has the wrong scores")
    nodes = tuple(replace(node, value=node.value[:1]) for node in tree.nodes)
    replace(tree, nodes=nodes).check(features, 0)
