"""A model of many trees: a forest averages their values, and boosting adds them up."""

from collections.abc import Sequence

from msgspec import Struct

from sqltree.errors import require
from sqltree.model.columns import Column
from sqltree.model.tree import Tree


class OutOfBag(Struct, frozen=True, forbid_unknown_fields=True):
    """How well training rows are predicted by the trees that did not draw them."""

    score: float  # accuracy, or R²
    rows: int


class Ensemble(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="ensemble"):
    trees: tuple[Tree, ...]
    out_of_bag: OutOfBag | None = None

    @property
    def noun(self) -> str:
        return "a forest"

    def used_features(self) -> set[int]:
        return {feature for tree in self.trees for feature in tree.used_features()}

    def importances(self, n_features: int) -> list[float]:
        """What each feature's splits gained, in any unit."""
        each = (tree.importances(n_features) for tree in self.trees)
        return [sum(gains) for gains in zip(*each, strict=True)]

    def check(self, features: Sequence[Column], n_classes: int) -> None:
        """Refuse a forest that no fit could have made, as from an edited file."""
        require(bool(self.trees), "the forest has no trees")
        for tree in self.trees:
            tree.check(features, n_classes)
            two_way = (
                len(node.children) == 2 and not node.split.shares
                for node in tree.nodes
                if node.split
            )
            require(all(two_way), "a forest's split must have two branches")
