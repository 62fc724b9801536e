"""Permutation importances of any model: how much its score falls when a column is shuffled."""

import math
from collections.abc import Sequence

import pandas as pd

from sqltree.analysis import shuffles
from sqltree.analysis.labelled import Labelled, Weight, labelled
from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.export.sql.scoring import outputs, with_values
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.options import whole
from sqltree.prepare import profile_queries as profile
from sqltree.sqlkit.build import Expr
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import usable

DEFAULT_ROWS = 10_000
FEWEST_DEFAULT_ROWS = 500
MOST_ROWS = 1_000_000
MOST_VALUES = 200_000_000  # rows × shuffled columns × the columns that each copy holds
MOST_DEFAULT_REPEATS = 10


def permutation_importances(
    engine: Engine,
    fitted: Fitted,
    source: Source,
    *,
    metric: str = "r2",
    max_rows: int | None = None,
    n_repeats: int | None = None,
    random_state: int = 0,
    weight: Weight = ...,
) -> "pd.Series[float]":
    """The fall in `metric` for each feature, the largest first.

    "r2" is 1 - squared error / variance: of the amount, or of the class probabilities. "accuracy"
    is for classes. At most `max_rows` rows are used, and fewer rows are shuffled more times.
    """
    metrics = ("r2", "accuracy") if fitted.is_classifier else ("r2",)
    require(metric in metrics, f"For this model, metric must be {' or '.join(map(repr, metrics))}.")
    whole(2, MOST_ROWS).or_(None).check("max_rows", max_rows)
    whole(1, 1000).or_(None).check("n_repeats", n_repeats)
    whole(0, 2**63 - 1).check("random_state", random_state)
    data = labelled(engine, fitted, source, weight)
    columns = [data.source.column(needed.name) for needed in fitted.needed_columns()]
    affordable = max(MOST_VALUES // max(len(columns), 1) ** 2, FEWEST_DEFAULT_ROWS)
    enough = min(DEFAULT_ROWS, affordable)
    sample, size = _sample(engine, data, columns, max_rows or enough)
    repeats = n_repeats or min(math.ceil(enough / size), MOST_DEFAULT_REPEATS)

    falls = dict.fromkeys((feature.name for feature in fitted.features), 0.0)
    if columns:
        found = outputs(fitted, proba=fitted.is_classifier, dialect=engine.dialect)
        if metric == "accuracy":
            loss, unit = shuffles.miss(found.prediction), 1.0
        else:
            aims = shuffles.truths(fitted.target, fitted.classes)
            loss = shuffles.squared_error(aims, found.probabilities or [found.prediction])
            [(unit,)] = engine.fetch(shuffles.variance(sample, aims), "Measure the target's spread")
            require(
                math.isfinite(unit), f"The target {data.target.name!r} is infinite in some rows."
            )
            require(unit > 0, f"R² needs {data.target.name!r} to vary, but it has one value here.")
        copies = shuffles.shuffled(sample, columns, repeats, int(random_state), engine.constants)
        query = shuffles.mean_losses(with_values(subquery(copies), found.steps), loss)
        totals = engine.fetch(query, "Score the rows with each column shuffled in turn")
        losses = {row[0]: row[1] for row in totals}
        for index, needed in enumerate(fitted.needed_columns()):
            if needed == fitted.exposure:
                continue
            # Rounding hides the last bits, in which parallel sums vary.
            falls[needed.name] = round((losses[index] - losses[shuffles.UNSHUFFLED]) / unit, 10)
    ranked = pd.Series(falls, name="importance", dtype=float)
    return ranked.sort_values(ascending=False, kind="stable")


def _sample(
    engine: Engine, data: Labelled, columns: Sequence[Column], most_rows: int
) -> tuple[Expr, int]:
    """A table of at most so many rows with a target, and its size."""
    target, weight = data.target, data.weight
    read = {c.name.lower(): c for c in (*columns, target, *filter(None, [weight]))}
    with engine.snapshot():
        source = engine.stabilise(data.source, list(read.values()))
        counting = profile.row_totals(source.relation, target, weight)
        [(n_read, _, used, _, *weights)] = engine.fetch(counting, "Count the rows")
        least_weight, total_weight, *_ = weights or (1, used)
        sizes = data.sizes([(n_read, used, total_weight or 0, least_weight)])
        size = min(most_rows, max(sizes.used, round(sizes.weight)))
        query = shuffles.even_sample(
            source.where(usable(target, weight)).relation,
            columns,
            target,
            weight,
            size=size,
            total_weight=sizes.weight,
            constants=engine.constants,
        )
        return engine.store("unshuffled", query, "Pick the rows to shuffle"), size
