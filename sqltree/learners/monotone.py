"""The `monotone` option, for every learner that has it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqltree.errors import SqltreeError, require
from sqltree.learners.base import Learner
from sqltree.options import DIRECTIONS, option

if TYPE_CHECKING:
    from sqltree.prepare.profile import Profile
    from sqltree.sqlkit.relations import Source


@dataclass(frozen=True, kw_only=True, repr=False)
class MonotoneLearner(Learner):
    monotone: Mapping[str, float] | None = option(
        None,
        DIRECTIONS.or_(None),
        "Columns with which the prediction, or the probability of the class of interest, may only "
        "rise (1) or only fall (-1).",
    )

    def _directions(self, source: Source, profile: Profile) -> dict[int, int]:
        """By feature: 1 if the prediction, or the second class's probability, may only rise with
        it, and -1 if it may only fall."""
        from sqltree.model.columns import Kind
        from sqltree.model.fitted import class_of_interest

        wanted = {source.column(name).name: int(x) for name, x in (self.monotone or {}).items()}
        classes = profile.classes
        require(
            len(classes) <= 2 or not any(wanted.values()),
            f"monotone needs a numeric target or two classes, but {profile.target.name!r} has "
            f"{len(classes)} classes.",
        )
        sign = -1 if classes and class_of_interest(classes, profile.rates) == 0 else 1
        places = {of.name: index for index, of in enumerate(profile.features)}
        for name in filter(wanted.get, wanted):
            if name not in places:
                reason = profile.columns_left_out.get(name, "it is not among the features")
                raise SqltreeError(f"monotone cannot apply to {name!r}: {reason}.")
            of = profile.features[places[name]]
            advice = " Cast it to a number." if of.kind is Kind.BOOLEAN else ""
            require(
                not of.categorical,
                f"monotone needs a numeric or date column, but {name!r} is split by value.{advice}",
            )
        return {places[name]: sign * direction for name, direction in wanted.items() if direction}
