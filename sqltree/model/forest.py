"""A forest: trees whose values are averaged."""

from collections.abc import Sequence

from msgspec import Struct

from sqltree.errors import require
from sqltree.model.columns import Column
from sqltree.model.tree import Tree


class Forest(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="forest"):
    trees: tuple[Tree, ...]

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
