"""A MARS model: a sum of products of hinges."""

from collections.abc import Sequence

from msgspec import Struct

from sqltree.model.columns import Column


class Splines(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="splines"):
    intercept: float

    def used_features(self) -> set[int]:
        raise NotImplementedError

    def importances(self, n_features: int) -> list[float]:
        raise NotImplementedError

    def check(self, features: Sequence[Column], n_classes: int) -> None:
        raise NotImplementedError
