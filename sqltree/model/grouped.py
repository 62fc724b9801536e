"""A tree for each group of rows, held as one model."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from sqltree.errors import require
from sqltree.model.columns import Column
from sqltree.model.tree import Tree


class Group(Struct, frozen=True, forbid_unknown_fields=True):
    tree: Tree  # its `within` says which rows are the group's
    options: dict[str, Any]  # those that its own rows settled
    choices: tuple[str, ...] = ()


class Grouped(Struct, frozen=True, forbid_unknown_fields=True, tag="grouped"):
    by: tuple[int, ...]  # the features whose values name a group; no tree splits on them
    groups: tuple[Group, ...]
    fallback: Tree  # of all the rows, for those of a group that was new or too small

    @property
    def noun(self) -> str:
        return "a tree for each group. Take one with model.group(…), or with --group"

    @property
    def trees(self) -> tuple[Tree, ...]:
        """The fallback is tree 0."""
        return (self.fallback, *(group.tree for group in self.groups))

    def weights(self) -> list[float]:
        """The training weight that each of `trees` scores."""
        everything, *own = (tree.nodes[0].weight for tree in self.trees)
        return [max(everything - sum(own), 0.0), *own]

    def used_features(self) -> set[int]:
        return {*self.by, *(feature for tree in self.trees for feature in tree.used_features())}

    def importances(self, n_features: int) -> list[float]:
        """What each feature's splits gained within the groups, in any unit."""
        each = (tree.importances(n_features) for tree in self.trees[1:] or self.trees)
        return [sum(gains) for gains in zip(*each, strict=True)]

    def check(self, features: Sequence[Column], n_classes: int) -> None:
        """Refuse a model that no fit could have made, as from an edited file."""
        fits = bool(self.by) and all(0 <= feature < len(features) for feature in self.by)
        keys = [group.tree.within for group in self.groups]
        fits = fits and all(tuple(feature for feature, _ in key) == self.by for key in keys)
        fits = fits and len(set(keys)) == len(keys) and not self.fallback.within
        require(fits, "the groups do not fit their columns")
        for tree in self.trees:
            tree.check(features, n_classes)
