"""Multivariate adaptive regression splines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sqltree.learners.base import MAX_BINS, Learner
from sqltree.options import SWITCH, between, option, whole

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.model.fitted import Fitted
    from sqltree.prepare.profile import Request
    from sqltree.sqlkit.relations import Source


@dataclass(frozen=True, kw_only=True, repr=False)
class MARS(Learner):
    """Friedman's MARS: a sum of products of hinges, for a number or for two classes."""

    algorithm = "mars"

    max_bins: int | Literal["auto"] | None = option(
        "auto", MAX_BINS, "Candidate knots for each numeric column. auto is 63; none is all values."
    )
    degree: int = option(
        1, whole(1, 10), "The maximum number of columns in a term; 1 allows no interactions."
    )
    max_terms: int | None = option(
        None,
        whole(3, 1000).or_(None),
        "The maximum number of terms before pruning, with the intercept. By default 21 to 201, "
        "more for more columns.",
    )
    penalty: float | None = option(
        None,
        between(0, 1_000_000).or_(None),
        "What a knot costs in pruning. By default 2, or 3 with interactions, and then terms "
        "must also beat chance.",
    )
    threshold: float = option(
        0.001, between(0, 1), "The search ends when a step raises R² by less than this."
    )
    extrapolate: bool = option(
        False, SWITCH, "Let inputs and predictions go beyond the ranges that training saw."
    )

    def train(self, engine: Engine, source: Source, request: Request) -> Fitted:
        from sqltree.mars.design import make_design
        from sqltree.mars.fit import default_max_terms, fit_splines, prepare
        from sqltree.mars.forward import Settings

        encoding = prepare(engine, source, request, self.max_bins)
        profile = encoding.profile
        max_terms = self.max_terms or default_max_terms(profile)
        penalty = min(self.degree + 1, 3) if self.penalty is None else self.penalty
        design = make_design(engine, encoding)
        cautious = self.penalty is None
        settings = Settings(
            self.degree, max_terms, penalty, self.threshold, cautious, self.extrapolate
        )
        splines, notes, choices = fit_splines(design, encoding, settings)
        resolved = {"max_terms": max_terms, "penalty": penalty}
        return self._fitted(
            engine,
            encoding,
            design.features,
            splines,
            resolved=resolved,
            notes=notes,
            choices=choices,
        )
