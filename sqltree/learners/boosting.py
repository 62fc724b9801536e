from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

from sqltree.errors import SqltreeError, require
from sqltree.learners.monotone import MonotoneLearner
from sqltree.options import (
    CLASS_WEIGHTS,
    SIZE,
    SWITCH,
    Values,
    between,
    is_number,
    one_of,
    option,
    task_option,
    whole,
)

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.ensembles.boosting.dealing import Deal
    from sqltree.ensembles.boosting.plan import Plan
    from sqltree.model.fitted import Fitted
    from sqltree.prepare.profile import Profile, Request
    from sqltree.prepare.target import Task
    from sqltree.sqlkit.relations import Source

RATE_LOSSES = ("poisson", "gamma", "tweedie")
LOSSES = ("log", "squared", "absolute", "quantile", *RATE_LOSSES)
MOST_ROUNDS = 100_000
DEFAULT_ROUNDS = 500
BATCHED_ROUNDS = 100  # also without early stopping
DEFAULT_SQL_BYTES = 950_000  # BigQuery takes 1 MB
DEFAULT_LEAF = 10
MOST_BINS, FEWEST_BINS = 255, 63
BINNED_VALUES = 1_000_000  # rows × columns, up to which the most bins cost little

_RATE = Values("a number above 0, up to 1", "X", lambda v: is_number(v) and 0 < v <= 1)


@dataclass(frozen=True, kw_only=True, repr=False)
class GradientBoosting(MonotoneLearner):
    """Gradient boosting: small trees added up, each correcting those before it."""

    algorithm = "boost"

    max_bins: int | Literal["auto"] = option(
        "auto",
        whole(2, 4095).or_("auto"),
        f"Bins for each numeric column. auto: {MOST_BINS} on small tables, else {FEWEST_BINS}.",
    )
    task: Literal["classification", "regression"] | None = task_option()
    loss: str | None = option(
        None,
        one_of(*LOSSES).or_(None),
        "What to minimise: by default log for classes, and squared for regression.",
    )
    quantile: float | None = option(
        None, between(0, 1, ends=False).or_(None), "The quantile that the quantile loss predicts."
    )
    tweedie_power: float | None = option(
        None,
        between(1, 2, ends=False).or_(None),
        "For the tweedie loss, the power of the mean that the variance grows as: by default 1.5.",
    )
    n_estimators: int | Literal["auto"] = option(
        "auto",
        whole(1, MOST_ROUNDS).or_("auto"),
        f"The maximum number of rounds, of one tree each. auto: {DEFAULT_ROUNDS}, or "
        f"{BATCHED_ROUNDS} on a large table, within 1 MB of SQL.",
    )
    learning_rate: float | Literal["auto"] = option(
        "auto",
        _RATE.or_("auto"),
        "The share of each tree's step that is taken. auto: 0.1, and up to 0.25 on large tables.",
    )
    max_depth: int = option(6, whole(1, 16), "The maximum depth. One split is depth 1.")
    min_samples_leaf: float | None = option(
        None,
        SIZE.or_(None),
        f"The minimum leaf size, in rows or as a fraction: by default up to {DEFAULT_LEAF} rows.",
    )
    smoothing: float = option(
        10,
        between(0, 1e9),
        "Shrink each leaf's step as if it had this many more rows with no error.",
    )
    split_penalty: float = option(
        1, between(0, 1e9), "How much a split must gain, against what chance would. 0: any gain."
    )
    early_stopping: bool = option(True, SWITCH, "Keep only the rounds that help held-out rows.")
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = option(
        None,
        CLASS_WEIGHTS.or_("balanced", None),
        "A factor for the odds of each class.",
    )
    random_state: int = option(0, whole(0, 2**63 - 1), "The seed.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task and self.task != self._implied_task():
            raise SqltreeError(f"The {self.loss} loss is not for {self.task}.")
        for name, loss in ("quantile", "quantile"), ("tweedie_power", "tweedie"):
            require(
                getattr(self, name) is None or self.loss == loss, f"{name} needs loss={loss!r}."
            )

    def _implied_task(self) -> Task | None:
        if self.loss is None:
            return self.task
        return "classification" if self.loss == "log" else "regression"

    def train(self, engine: Engine, source: Source, request: Request) -> Fitted:
        from sqltree.ensembles.boosting.census import counted_features
        from sqltree.ensembles.boosting.dealing import deal
        from sqltree.ensembles.boosting.notes import boosting_choices, boosting_notes
        from sqltree.ensembles.boosting.objective import objective_of, with_class_weights
        from sqltree.ensembles.boosting.pool import draw_pool
        from sqltree.ensembles.boosting.rounds import boost
        from sqltree.losses import loss_of
        from sqltree.prepare.encoding import encode
        from sqltree.prepare.profile import profile
        from sqltree.trees.dataset import class_factors

        engine.require_tables(type(self).__name__)
        task, takes_exposure = self._implied_task(), self.loss in RATE_LOSSES
        with engine.snapshot():
            described = profile(engine, source, request, task, takes_exposure=takes_exposure)
            directions = self._directions(source, described)
            name = self.loss or ("log" if described.classes else "squared")
            loss = loss_of(name, {"quantile": self.quantile, "tweedie_power": self.tweedie_power})
            if not described.classes:
                loss.check(described.target.name, *described.target_range)
            weights = [rate * described.weight_used for rate in described.rates]
            factors = (
                class_factors(described, self.class_weight, weights) if self.class_weight else ()
            )
            engine.log.progress = 0.03
            encoding = encode(
                engine,
                described,
                self.max_bins,
                auto_bins=_auto_bins(described),
                centred=False,
                packed=True,
                tame=self.loss is None,
            )
        engine.log.progress = 0.1
        features = counted_features(engine, encoding)
        dealt = deal(
            draw_pool(engine, encoding, self.random_state),
            self.random_state,
            holds_out=self.early_stopping,
        )
        objective = objective_of(engine, encoding.profile, dealt, loss)
        plan = self._plan(dealt, directions)
        boosted = boost(engine, encoding, features, dealt, objective, plan)
        resolved = {
            "task": encoding.rows.target.task,
            "loss": loss.name,
            **asdict(loss),
            "n_estimators": plan.rounds,
            "learning_rate": plan.learning_rate,
            "min_samples_leaf": plan.min_leaf,
        }
        return self._fitted(
            engine,
            encoding,
            features,
            with_class_weights(boosted.ensemble, factors),
            resolved=resolved,
            notes=boosting_notes(encoding.profile, objective, boosted),
            choices=boosting_choices(encoding.profile, dealt, boosted),
            class_factors=factors,
        )

    def _plan(self, deal: Deal, directions: Mapping[int, int]) -> Plan:
        from sqltree.ensembles.boosting.plan import Plan

        batched, weight = deal.n_batches > 1, deal.batch_weight
        rounds = BATCHED_ROUNDS if batched or not self.early_stopping else DEFAULT_ROUNDS
        min_leaf = self.min_samples_leaf or min(max(int(deal.batch_rows // 20), 1), DEFAULT_LEAF)
        # The more rows a step rests on, the more of it can be trusted.
        rate = 0.25 if batched else 0.2 if deal.is_large else 0.1
        return Plan(
            rounds=rounds if self.n_estimators == "auto" else self.n_estimators,
            most_sql_bytes=DEFAULT_SQL_BYTES if self.n_estimators == "auto" else math.inf,
            learning_rate=rate if self.learning_rate == "auto" else self.learning_rate,
            max_depth=self.max_depth,
            min_leaf=min_leaf * weight if min_leaf < 1 else min_leaf,
            smoothing=self.smoothing,
            split_penalty=self.split_penalty,
            screens=deal.is_large,
            directions=directions,
        )


def _auto_bins(profile: Profile) -> int:
    return MOST_BINS if profile.rows_used * len(profile.features) <= BINNED_VALUES else FEWEST_BINS
