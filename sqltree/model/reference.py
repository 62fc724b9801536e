"""How the training rows were distributed, in a few numbers, so that drift can be measured."""

from collections.abc import Sequence

from msgspec import Struct

from sqltree.errors import require
from sqltree.model.columns import Column, Kind, checked

# The prediction, as a column: the number, the probability of the second of two classes or, of
# more classes, the index of the likeliest.
SCORE = Column("sqltree_score", Kind.FLOAT, "DOUBLE")


class Distribution(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The share of the training weight in each of a few bins.

    An ordered column's bin i reaches up to and including cut i, and the last is open. A categorical
    column has a bin for each of its `common` values, and a last one for all the rest.
    """

    shares: tuple[float, ...]
    missing: float = 0
    cuts: tuple[str, ...] = ()
    common: tuple[str, ...] = ()
    rare: tuple[str, ...] = ()  # the other values that training knew by name
    pooled: float = 0  # the share of the values that were too many to name

    @property
    def values(self) -> tuple[str, ...]:
        return self.common + self.rare

    def check(self, of: Column) -> None:
        """Refuse what no fit could have made, as from an edited file."""
        fits = len(self.shares) == len(self.common if of.categorical else self.cuts) + 1
        fits = fits and all(0 <= share <= 1 for share in (*self.shares, self.missing, self.pooled))
        require(fits, f"the distribution of {of.name!r} does not fit its bins")
        for text in self.cuts + self.values:
            checked(text, of.kind)


class Reference(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    features: tuple[Distribution, ...]
    prediction: Distribution | None = None  # None where a single tree's leaves tell it

    def check(self, features: Sequence[Column]) -> None:
        require(len(self.features) == len(features), "the distributions do not match the features")
        for distribution, of in zip(self.features, features, strict=True):
            distribution.check(of)
        if self.prediction:
            self.prediction.check(SCORE)
