"""A model's metrics, computed in SQL with one scan of the rows.

`evaluate` keeps its steps in working tables, to draw more from them. `metrics_query` joins the same
steps into one SELECT.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from sqlglot import exp

from sqltree.analysis import meanings, metrics, ranking, tallies
from sqltree.analysis.constant import best_constant
from sqltree.analysis.labelled import Labelled, Sizes, Weight, labelled, unchecked
from sqltree.analysis.ranking import DECILES
from sqltree.analysis.results import Evaluation, class_name
from sqltree.analysis.scores import probabilities, scores
from sqltree.analysis.tallies import UNSEEN, Steps
from sqltree.analysis.thresholds import SHOWN, Curve, CutPoint
from sqltree.analysis.unseen import warn_of_unseen
from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.export.sql import tree_sql
from sqltree.export.sql.outputs import chosen_class
from sqltree.export.sql.wanted import check_threshold
from sqltree.export.words import listed
from sqltree.losses import trained_loss
from sqltree.model.columns import canonical, to_python
from sqltree.model.fitted import Fitted
from sqltree.model.limits import MAX_CLASSES
from sqltree.model.tree import majority
from sqltree.sqlkit.build import Expr, own, ref, sql, with_steps
from sqltree.sqlkit.relations import Constants, Source, subquery
from sqltree.sqlkit.values import cast, value

__all__ = ["Evaluation", "evaluate", "metrics_query"]


def evaluate(
    engine: Engine,
    fitted: Fitted,
    source: Source,
    *,
    weight: Weight = ...,
    positive: object = None,
    threshold: float | None = None,
) -> Evaluation:
    """Metrics on the rows that have a target. The keywords are those of Model.evaluate."""
    job = _job(fitted, positive, threshold)
    result = job.run(engine, labelled(engine, fitted, source, weight))
    warn_of_unseen(engine, fitted, source)
    return result


def metrics_query(
    fitted: Fitted,
    rows: Expr,
    *,
    positive: object = None,
    threshold: float | None = None,
    weighted: bool = True,
    dialect: str = "duckdb",
) -> Expr:
    """One SELECT of (metric, value, baseline), which reads `rows` once and needs no connection.

    The rows must have the target and, if `weighted`, any column that weighted the training rows.
    """
    job = _job(fitted, positive, threshold)
    needed = [*fitted.needed_columns(), fitted.target]
    return _joined(job.steps(unchecked(fitted, rows, needed, dialect, weighted=weighted), dialect))


def _job(fitted: Fitted, positive: object, threshold: float | None) -> "_OfClasses | _OfNumbers":
    if fitted.is_classifier:
        return _OfClasses(fitted, positive, threshold)
    for name, given in {"positive": positive, "threshold": threshold}.items():
        require(given is None, f"{name} is for classes, but this model predicts a number.")
    return _OfNumbers(fitted)


def _step(name: str) -> Expr:
    return exp.Table(this=exp.Identifier(this=name))


def _joined(steps: Steps) -> Expr:
    """The last step, as a query that has the others before it."""
    *earlier, (_, last) = steps.items()
    return with_steps(last, **dict(earlier))


class _OfClasses:
    def __init__(self, fitted: Fitted, positive: object, threshold: float | None) -> None:
        check_threshold(threshold)
        self.fitted, self.threshold = fitted, threshold
        self.wanted = fitted.positive_class(positive)
        self.indices = range(len(fitted.classes))
        self.averaged = len(fitted.classes) > 2 and positive is None and threshold is None
        self.rates = fitted.training_rates()

    def steps(self, data: Labelled, dialect: str) -> Steps:
        tally, cells, totals = _step("tally"), _step("cells"), _step("totals")
        return {
            **self._tally(data, dialect),
            "cells": metrics.confusion(tally, self.rates),
            "totals": self._totals(cells),
            **self._ranked(tally, self.indices if self.averaged else [self.wanted]),
            **self._per_class(cells, _step("ranked")),
            **metrics.of_classes(_step("per_class"), totals, self.wanted, averaged=self.averaged),
        }

    def _decision(self, shares: Sequence[Expr]) -> Expr:
        """The index of the predicted class."""
        return chosen_class(shares, self.indices, self.wanted, self.threshold)

    def _tally(self, data: Labelled, dialect: str, constants: Constants | None = None) -> Steps:
        fitted, tree = self.fitted, self.fitted.single_tree
        names = [tallies.probability(k) for k in self.indices]
        if constants and tree and not tree_sql.shares_rows(tree):
            # The leaf settles every score, so one walk down the tree serves all the classes.
            leaf = tree_sql.lookup(tree, fitted.features, range(len(tree.nodes)), own)
            steps = self._counted(data, data.source.relation, {"leaf": leaf})
            leaves = [
                (number, *map(float, node.value))
                for number, node in enumerate(tree.nodes)
                if not node.children
            ]
            columns = dict(zip(["node", *names], zip(*leaves, strict=True), strict=True))
            steps["at_leaves"] = sql(
                "SELECT * FROM counted JOIN $leaves ON node = leaf",
                leaves=constants("leaves", **columns),
            )
        else:
            rows, shares = probabilities(fitted, data.source, dialect)
            steps = self._counted(data, rows, dict(zip(names, shares, strict=True)))
        predicted = self._decision([ref(name) for name in names])
        last = _step(list(steps)[-1])
        return steps | {"tally": tallies.class_tally(last, predicted, len(names), data.target)}

    def _counted(self, data: Labelled, rows: Expr, outputs: dict[str, Expr]) -> Steps:
        return tallies.of_classes(rows, outputs, data.target, self.fitted.classes, data.weight)

    def _totals(self, cells: Expr) -> Expr:
        return metrics.class_totals(cells, self._decision([own(float(r)) for r in self.rates]))

    def _ranked(self, tally: Expr, classes: Sequence[int], *, cuts: bool = False) -> Steps:
        return {
            "by_score": ranking.class_scores(tally, classes),
            "ranked": ranking.ranked(_step("by_score"), several=len(classes) > 1, cuts=cuts),
        }

    def _per_class(self, cells: Expr, ranked: Expr) -> Steps:
        totals = _step("totals")
        return {
            "pairs": ranking.pairs(ranked, totals),
            **metrics.per_class(cells, _step("pairs"), totals, self.wanted),
        }

    def run(self, engine: Engine, data: Labelled) -> Evaluation:
        fitted, wanted = self.fitted, self.wanted
        steps = self._tally(data, engine.dialect, engine.constants)
        engine, tally = engine.store_totals("tally", _joined(steps), "Score and tally the rows")
        query = metrics.confusion(tally, self.rates)
        cells = engine.store("cells", query, "Compare predicted and actual classes")
        counts, sizes = self._counts(engine, data, cells)
        classes = [to_python(label, fitted.target.kind) for label in fitted.classes]
        unseen = sorted({actual for actual, _ in counts} - set(classes), key=str)

        query = _joined(self._ranked(tally, [wanted], cuts=True))
        ranked = engine.store("ranked", query, "Rank the scores")
        # Of two classes, each is ranked as well as the other, unless a third has turned up.
        mirrored = len(classes) == 2 and not unseen
        steps = {"totals": self._totals(cells)}
        if mirrored:
            steps |= self._per_class(cells, ranked)
        else:
            steps |= self._ranked(tally, self.indices) | self._per_class(cells, _step("ranked"))
        per_class = engine.store("per_class", _joined(steps), "Measure each class against the rest")
        steps = {"totals": self._totals(cells)}
        steps |= metrics.of_classes(per_class, _step("totals"), wanted, averaged=self.averaged)
        figures, baseline = _figures(engine, steps, sizes)
        records = self._class_records(engine, data, per_class, [*classes, *unseen])
        if mirrored:
            records[1 - wanted]["auc"] = records[wanted]["auc"]

        positives = records[wanted]["rows"]
        shown = sorted({*SHOWN, *([] if self.threshold is None else [float(self.threshold)])})
        points = engine.fetch(ranking.cut_points(ranked, positives, shown), "Try thresholds")
        by_score = sorted(map(CutPoint._make, points), key=lambda point: -point.score)
        deciles = _with_gains(_deciles(engine, ranked, sizes), positives)
        for role in "tally", "ranked":
            engine.drop(role)

        notes = _notes(fitted, data, sizes)
        if unseen:
            names = listed([class_name(label) for label in unseen], 10)
            notes.append(f"Training never saw these classes, so their rows are errors: {names}.")
        return Evaluation(
            figures,
            tuple(notes),
            baseline=baseline,
            meanings=meanings.of_classes(class_name(classes[wanted]), averaged=self.averaged),
            baseline_note=meanings.class_baseline(
                fitted, majority(self.rates) if self.averaged else wanted
            ),
            positive=classes[wanted],
            threshold=self.threshold,
            averaged=self.averaged,
            counts=counts,
            class_records=records,
            deciles=deciles,
            curve=Curve(by_score, shown, positives, sizes.weight),
        )

    def _label(self, data: Labelled, index: int, new_label: str) -> Any:
        if index != UNSEEN:
            return to_python(self.fitted.classes[index], self.fitted.target.kind)
        kind = data.source.column(self.fitted.target.name).kind
        return to_python(canonical(new_label, kind), kind)

    def _counts(
        self, engine: Engine, data: Labelled, cells: Expr
    ) -> tuple[dict[tuple[Any, Any], float], Sizes]:
        """The rows or weight by (actual, predicted) class."""
        most_cells = (len(self.indices) + MAX_CLASSES + 1) * len(self.indices)
        query = sql("SELECT * FROM $cells LIMIT $limit", cells=cells, limit=most_cells + 1)
        found = engine.fetch(query, "Read the confusion matrix")
        require(
            len({cell[1] for cell in found} - {None}) <= MAX_CLASSES,
            f"The target {data.target.name!r} has over {MAX_CLASSES} classes that the model never "
            "saw. Is it the right column?",
        )
        sizes = data.sizes(found)
        counts: dict[tuple[Any, Any], float] = {}
        for index, new_label, predicted, *_, used, weight, _ in found:
            if used:
                pair = self._label(data, index, new_label), self._label(data, predicted, "")
                counts[pair] = counts.get(pair, 0) + (weight if data.weight else int(used))
        return counts, sizes

    def _class_records(
        self, engine: Engine, data: Labelled, per_class: Expr, labels: Sequence[Any]
    ) -> list[dict[str, Any]]:
        query = sql(
            """SELECT class_index, new_label, actual, class_precision, class_recall, class_f1, auc
            FROM $per_class""",
            per_class=per_class,
        )
        found = {
            self._label(data, index, new_label): figures
            for index, new_label, *figures in engine.fetch(query, "Read each class's figures")
        }
        records = []
        for label in labels:
            rows, *rates = found.get(label, (0, 0, 0, 0, None))
            figures = zip(("precision", "recall", "f1", "auc"), map(_number, rates), strict=True)
            size = rows if data.weight else int(rows)
            records.append({"class": label, "rows": size, **dict(figures)})
        return records


class _OfNumbers:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        [self.mean] = fitted.training_rates()
        self.constant = best_constant(fitted)
        self.losses: dict[str, metrics.Loss] = {}
        # RMSE and MAE are there already.
        if (loss := trained_loss(fitted)) and loss.metric not in ("mse", "mae"):
            self.losses[loss.metric] = metrics.defined(loss)

    def steps(self, data: Labelled, dialect: str) -> Steps:
        return {
            **self._tally(data, dialect),
            "totals": self._totals(_step("tally")),
            **metrics.of_numbers(_step("totals"), list(self.losses)),
        }

    def _amounts(self) -> dict[str, Expr]:
        baseline = sql("$constant * exposure", constant=self.constant)
        return metrics.number_amounts(baseline, self.mean, self.losses)

    def _tally(self, data: Labelled, dialect: str) -> Steps:
        rows, predicted = scores(self.fitted, data.source, dialect)
        exposure = self.fitted.exposure
        scale = cast(value(data.source.column(exposure.name)), "DOUBLE") if exposure else own(1.0)
        outputs = {"predicted": predicted, "exposure": scale}
        return tallies.of_numbers(rows, outputs, data.target, data.weight, self._amounts())

    def _totals(self, tally: Expr) -> Expr:
        return metrics.number_totals(tally, list(self._amounts()))

    def run(self, engine: Engine, data: Labelled) -> Evaluation:
        query = _joined(self._tally(data, engine.dialect))
        engine, tally = engine.store_totals("tally", query, "Score the rows and total the errors")
        [totals] = engine.fetch(self._totals(tally), "Check the rows")
        sizes = data.sizes([totals])
        finite = all(math.isfinite(end) for end in totals[:2])
        require(finite, f"The target {data.target.name!r} is infinite in some rows.")
        steps = {"totals": self._totals(tally)}
        steps |= metrics.of_numbers(_step("totals"), list(self.losses))
        figures, baseline = _figures(engine, steps, sizes)
        ranked = ranking.ranked(subquery(ranking.number_scores(tally), "by_score"))
        deciles = _deciles(engine, subquery(ranked, "ranked"), sizes)
        engine.drop("tally")
        return Evaluation(
            figures,
            tuple(_notes(self.fitted, data, sizes)),
            baseline=baseline,
            meanings=meanings.of_numbers(list(self.losses)),
            baseline_note=meanings.number_baseline(self.fitted, self.constant),
            deciles=deciles,
        )


def _number(found: float | None) -> float:
    return math.nan if found is None else float(found)


def _figures(
    engine: Engine, steps: Steps, sizes: Sizes
) -> tuple[dict[str, float], dict[str, float]]:
    """Each metric's value, and its baseline."""
    found = engine.fetch(_joined(steps), "Compute the metrics and their baselines")
    values = {metric: _number(each) for metric, each, _ in found}
    return values | {"rows": sizes.used}, {metric: _number(base) for metric, _, base in found}


def _deciles(engine: Engine, ranked: Expr, sizes: Sizes) -> list[dict[str, float]]:
    """The mean prediction and outcome in each tenth of the rows, the highest scores first."""
    [sums] = engine.fetch(ranking.tenths(ranked, sizes.weight), "Total each tenth of the scores")
    size = sizes.weight / DECILES
    actual, predicted = (
        [(after - before) / size for before, after in pairwise([0, *running])]
        for running in (sums[:DECILES], sums[DECILES:])
    )
    return [
        {"decile": index + 1, "rows": size, "predicted": predicted[index], "actual": actual[index]}
        for index in range(DECILES)
    ]


def _with_gains(deciles: Sequence[dict[str, float]], positives: float) -> list[dict[str, float]]:
    records, captured = [], 0.0
    for each in deciles:
        share = each["actual"] * each["rows"] / (positives or math.nan)
        captured += share
        gains = {
            "rate": each["actual"],
            "lift": share * DECILES,
            "captured": captured,
            "cumulative_lift": captured * DECILES / each["decile"],
        }
        records.append(each | gains)
    return records


def _notes(fitted: Fitted, data: Labelled, sizes: Sizes) -> list[str]:
    notes = []
    if data.weight:
        notes.append(f"Rows are weighted by {data.weight.name!r}.")
    elif fitted.summary.weight_column:
        trained_with = fitted.summary.weight_column
        notes.append(f"Rows are not weighted here, though training weighted by {trained_with!r}.")
    if sizes.used < sizes.read:
        lacks = "a target or a weight above 0" if data.weight else "a target"
        if fitted.exposure:
            lacks += " or an exposure above 0"
        notes.append(
            f"Left out {sizes.read - sizes.used:,} of {sizes.read:,} rows without {lacks}."
        )
    return notes
