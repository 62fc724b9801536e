"""Permutation importances of any model: how much its score falls when a column is shuffled."""

import math
from collections.abc import Sequence

import pandas as pd
from msgspec.structs import replace

from sqltree.analysis import shuffles, tallies
from sqltree.analysis.labelled import Labelled, Weight, labelled
from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.export.sql.scoring import outputs, with_values
from sqltree.export.sql.steps import OURS
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.options import whole
from sqltree.sqlkit.build import Expr, column, name, named, sql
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
    falls = dict.fromkeys((feature.name for feature in fitted.features), 0.0)
    needed = fitted.needed_columns()
    columns = [_apart(data.source.column(each.name)) for each in needed]
    affordable = max(MOST_VALUES // max(len(columns), 1) ** 2, FEWEST_DEFAULT_ROWS)
    enough = min(DEFAULT_ROWS, affordable)
    sample, size = _sample(engine, data, needed, max_rows or enough)
    repeats = n_repeats or min(math.ceil(enough / size), MOST_DEFAULT_REPEATS)

    if columns:
        features, exposure = tuple(map(_apart, fitted.features)), fitted.exposure
        reading = replace(fitted, features=features, exposure=exposure and _apart(exposure))
        found = outputs(reading, proba=fitted.is_classifier, dialect=engine.dialect)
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
        for index, each in enumerate(needed):
            if each == fitted.exposure:
                continue
            # Rounding hides the last bits, in which parallel sums vary.
            falls[each.name] = round((losses[index] - losses[shuffles.UNSHUFFLED]) / unit, 10)
    ranked = pd.Series(falls, name="importance", dtype=float)
    return ranked.sort_values(ascending=False, kind="stable")


def _apart(of: Column) -> Column:
    """Under a name that none of our own in these queries has: they all begin with sqltree_."""
    return replace(of, name=f"_{of.name}") if of.name.lower().lstrip("_").startswith(OURS) else of


def _sample(
    engine: Engine, data: Labelled, needed: Sequence[Column], most_rows: int
) -> tuple[Expr, int]:
    """A table of at most so many rows with a target, and its size."""
    target, weight = data.target, data.weight
    columns = [data.source.column(each.name) for each in needed]
    read = {c.name.lower(): c for c in (*columns, target, *filter(None, [weight]))}
    with engine.snapshot():
        source = engine.stabilise(data.source, list(read.values()))
        observed = subquery(tallies.observed(source.relation, {}, target, weight), "observed")
        counting = sql("SELECT $sizes FROM $rows", sizes=tallies.sizes(bool(weight)), rows=observed)
        sizes = data.sizes(engine.fetch(counting, "Count the rows"))
        size = min(most_rows, max(sizes.used, round(sizes.weight)))
        rows = sql(
            "SELECT $items FROM $rows WHERE $usable",
            items=[named(column(c.name), name(_apart(c).name)) for c in read.values()],
            rows=source.relation,
            usable=usable(target, weight),
        )
        query = shuffles.even_sample(
            subquery(rows),
            [_apart(c) for c in columns],
            _apart(target),
            weight and _apart(weight),
            size=size,
            total_weight=sizes.weight,
            constants=engine.constants,
        )
        return engine.store("unshuffled", query, "Pick the rows to shuffle"), size
