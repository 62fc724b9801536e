from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal

from sqltree.errors import require
from sqltree.learners.cart import ImpurityLearner
from sqltree.options import SWITCH, Values, is_number, option, whole

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.ensembles.forest.grow import Plan
    from sqltree.model.fitted import Fitted
    from sqltree.prepare.profile import Request
    from sqltree.sqlkit.relations import Source
    from sqltree.trees.dataset import Dataset

DEFAULT_DRAWS = 250_000
DRAWS_PER_LEAF_ROW = 10_000
MAX_LEAVES = 1_000  # of each tree, by default, on a large table
MOST_DRAWS = 10**9
MOST_TREES = 100_000


def _count_or_share(of: str) -> Values:
    """As in scikit-learn, 1 is one and 1.0 is all."""
    return Values(
        f"a whole number of {of}, or a fraction of them up to 1.0",
        "N",
        lambda v: is_number(v) and v > 0 and (isinstance(v, Integral) or v <= 1),
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class RandomForest(ImpurityLearner):
    """Breiman's random forest: unpruned trees on bootstrap samples, averaged."""

    algorithm = "forest"

    n_estimators: int = option(100, whole(1, MOST_TREES), "The number of trees.")
    max_features: float | Literal["auto", "sqrt", "log2"] | None = option(
        "auto",
        _count_or_share("columns").or_("auto", "sqrt", "log2", None),
        "Columns tried at each split. auto: their square root, or two thirds for regression.",
    )
    max_samples: float | Literal["auto"] | None = option(
        "auto",
        _count_or_share("rows").or_("auto", None),
        f"Rows drawn for each tree. auto: as many as the table has, up to {DEFAULT_DRAWS:,}.",
    )
    oob_score: bool = option(True, SWITCH, "Score rows by the trees that did not draw them.")
    random_state: int = option(0, whole(0, 2**63 - 1), "The seed.")

    def train(self, engine: Engine, source: Source, request: Request) -> Fitted:
        from sqltree.ensembles.forest.grow import PILOT_TREES, grow_forest
        from sqltree.ensembles.forest.notes import forest_notes
        from sqltree.trees.dataset import plant_one
        from sqltree.trees.sizing.shrinkage import shrinkage_in_words

        engine.require_tables(type(self).__name__)
        data = plant_one(self._prepare(engine, source, request, "out-of-bag rows"))
        plan = self._plan(data)
        forest, shrinkage, min_split, scout, predictions = grow_forest(data, plan)
        resolved = {
            "task": data.target.task,
            "criterion": plan.measure,
            "min_samples_leaf": plan.min_leaf,
            "min_samples_split": plan.min_split,
            "max_features": max(plan.columns_per_node, 1),
            "max_samples": plan.draws,
            "max_leaves": plan.max_leaves,
            "shrinkage": shrinkage,
        }
        chosen = (
            f"{shrinkage_in_words(shrinkage)} That best predicted the rows that each tree did not "
            "draw."
        )
        choices = [chosen] if plan.shrinkage is None else []
        if min_split > plan.min_split and plan.n_trees > PILOT_TREES:
            choices.append(
                f"After the first {PILOT_TREES} trees, no node of under {min_split:,.0f} rows was "
                "split: the shrinkage would leave little of such a split."
            )
        return self._fitted(
            engine,
            data.encoding,
            data.features,
            forest,
            resolved=resolved,
            predictions=predictions,
            choices=choices,
            notes=forest_notes(data, plan, forest, scout, shrinkage),
            class_factors=data.class_factors,
        )

    def _plan(self, data: Dataset) -> Plan:
        from sqltree.ensembles.forest.grow import Plan, as_sampled
        from sqltree.trees.decisive import decisive_splits

        draws = self._draws(data.totals.weight)
        regression = data.target.task == "regression"
        sample = as_sampled(data, draws)
        by_size = min(max(draws // DRAWS_PER_LEAF_ROW, 1), sample.default_leaf(1))
        min_leaf = sample.size(self.min_samples_leaf, by_size)
        # Breiman's regression forests split no node of five rows or fewer.
        min_split = max(2 * min_leaf, min(draws // 25, 6) if regression else 0)
        is_bound = sample.large and not self.min_samples_leaf
        first = decisive_splits(data, self.max_depth, lists_values=True) if data.judged_by else []
        given = (self.shrinkage, self.min_samples_split, self.min_samples_leaf)
        return Plan(
            n_trees=self.n_estimators,
            draws=draws,
            columns_per_node=self._columns(len(data.features), regression),
            measure=self._measure(sample.problem(min_leaf)),
            min_leaf=min_leaf,
            min_split=sample.size(self.min_samples_split, min_split),
            max_depth=self.max_depth,
            max_leaves=self.max_leaves or (MAX_LEAVES if is_bound else None),
            shrinkage=self.shrinkage if data.judged_by else self.shrinkage or 0.0,
            first_splits=first,
            may_raise_min_split=all(option is None for option in given),
            seed=self.random_state,
            out_of_bag=self.oob_score,
        )

    def _draws(self, weight: float) -> int:
        wanted = self.max_samples
        if wanted == "auto":
            wanted = min(max(round(weight), 1), DEFAULT_DRAWS)
        draws = wanted if isinstance(wanted, int) else max(round((wanted or 1) * weight), 1)
        require(draws <= MOST_DRAWS, f"A tree can draw {MOST_DRAWS:,} rows: lower max_samples.")
        return draws

    def _columns(self, available: int, regression: bool) -> int:
        wanted = self.max_features
        if wanted == "auto" and regression:
            count = math.ceil(2 * available / 3)
        elif isinstance(wanted, str):
            count = available.bit_length() - 1 if wanted == "log2" else math.isqrt(available)
        else:
            count = wanted if isinstance(wanted, int) else int((wanted or 1) * available + 1e-9)
        return min(max(count, 1), available)
