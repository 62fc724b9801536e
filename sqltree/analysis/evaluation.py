"""A model's metrics, computed in SQL with one scan of the rows."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from sqltree.analysis import metrics as queries
from sqltree.analysis.labelled import Labelled, Sizes, Weight, labelled, positive_class, root_node
from sqltree.analysis.metrics import DECILES, UNSEEN
from sqltree.analysis.results import Evaluation, class_name
from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.export.sql import tree_sql
from sqltree.export.sql.scoring import OWN_PREFIX, Wanted, scoring_query
from sqltree.model.columns import Column, Kind, canonical, to_python
from sqltree.model.fitted import Fitted
from sqltree.model.limits import MAX_CLASSES
from sqltree.model.splines import Splines
from sqltree.model.tree import Tree, majority
from sqltree.sqlkit.build import Expr, column, own
from sqltree.sqlkit.relations import Source, subquery

__all__ = ["Evaluation", "evaluate"]


def evaluate(
    engine: Engine, fitted: Fitted, source: Source, *, weight: Weight = ..., positive: object = None
) -> Evaluation:
    """Metrics on the rows that have a target.

    `weight` is by default the column that weighted the training rows, if the source has it.
    `positive` is the class that precision, recall, f1, auc and lift describe.
    """
    if not fitted.is_classifier and positive is None:
        return _of_amounts(engine, fitted, labelled(engine, fitted, source, weight))
    wanted = positive_class(fitted, positive)
    data = labelled(engine, fitted, source, weight)
    return _of_classes(engine, fitted, data, wanted, positive is None and len(fitted.classes) > 2)


def _scored(engine: Engine, fitted: Fitted, data: Labelled) -> tuple[Expr, list[Expr]]:
    """The scored rows, fit for FROM, and their columns: the prediction, then any probabilities."""
    wanted, existing = Wanted(fitted.is_classifier, prefix=OWN_PREFIX), data.source.columns
    rows = scoring_query(
        fitted, data.source.relation, wanted, [c.name for c in existing], engine.dialect
    )
    labels = ["prediction", *(f"p_{label}" for label in fitted.classes)]
    return subquery(rows, "scored"), [column(OWN_PREFIX + label) for label in labels]


def _notes(fitted: Fitted, data: Labelled, sizes: Sizes) -> list[str]:
    notes = []
    if data.weight:
        notes.append(f"Rows are weighted by {data.weight.name!r}.")
    elif fitted.summary.weight_column:
        notes.append(f"Rows are not weighted, as they were by {fitted.summary.weight_column!r}.")
    if sizes.used < sizes.read:
        lacks = "a target or a weight above 0" if data.weight else "a target"
        notes.append(
            f"Left out {sizes.read - sizes.used:,} of {sizes.read:,} rows without {lacks}."
        )
    return notes


def _of_amounts(engine: Engine, fitted: Fitted, data: Labelled) -> Evaluation:
    rows, [predicted] = _scored(engine, fitted, data)
    query = queries.errors(rows, predicted, data.target, data.weight, _typical_target(fitted))
    [found] = engine.fetch(query, "Score the rows and total the errors")
    sizes = data.sizes([found])
    least, greatest, absolute, squared, distance, squared_distance = found[:6]
    finite = math.isfinite(least) and math.isfinite(greatest)
    require(finite, f"The target {data.target.name!r} is infinite in some rows.")
    spread = squared_distance - distance * distance / sizes.weight
    metrics = {
        "rmse": math.sqrt(squared / sizes.weight),
        "mae": absolute / sizes.weight,
        "r2": 1 - squared / spread if least < greatest and spread > 0 else math.nan,
        "rows": sizes.used,
    }
    return Evaluation(metrics, tuple(_notes(fitted, data, sizes)))


def _typical_target(fitted: Fitted) -> float:
    if isinstance(fitted.body, Splines):
        return fitted.body.at({each.feature: each.typical for each in fitted.body.inputs})
    root = root_node(fitted)
    return root.value[0] if root else 0.0


def _tally(engine: Engine, fitted: Fitted, data: Labelled) -> Expr:
    """The query for the tally: see queries.metrics."""
    tree, indices = fitted.body, range(len(fitted.classes))
    names = ["predicted", *map(queries.probability, indices)]
    if isinstance(tree, Tree) and not tree_sql.shares_rows(tree):
        # The leaf settles every score, so one walk down the tree serves all the classes.
        leaf = tree_sql.lookup(tree, fitted.features, range(len(tree.nodes)), own)
        by_leaf = queries.class_tally(
            data.source.relation, {"leaf": leaf}, data.target, fitted.classes, data.weight
        )
        leaves = [
            (number, majority(node.value), *map(float, node.value))
            for number, node in enumerate(tree.nodes)
            if not node.children
        ]
        columns = dict(zip(["leaf", *names], zip(*leaves, strict=True), strict=True))
        return queries.with_leaf_scores(by_leaf, engine.constants("leaves", **columns))
    numbered = replace(
        fitted,
        target=Column(fitted.target.name, Kind.INTEGER, "INTEGER", categorical=True),
        classes=tuple(map(str, indices)),
    )
    rows, scores = _scored(engine, numbered, data)
    outputs = dict(zip(names, scores, strict=True))
    return queries.class_tally(rows, outputs, data.target, fitted.classes, data.weight)


def _of_classes(
    engine: Engine, fitted: Fitted, data: Labelled, wanted: int, averaged: bool
) -> Evaluation:
    n_classes = len(fitted.classes)
    tally = engine.store("tally", _tally(engine, fitted, data), "Score the rows and tally them")
    most_cells = (n_classes + MAX_CLASSES + 1) * n_classes
    cells = engine.fetch(
        queries.confusion(tally, n_classes, most_cells + 1), "Compare predicted and actual classes"
    )
    require(
        len({cell[1] for cell in cells} - {None}) <= MAX_CLASSES,
        f"The target {data.target.name!r} has over {MAX_CLASSES} classes that the model never saw. "
        "Is it the right column?",
    )
    sizes = data.sizes(cells)
    classes = [to_python(label, fitted.target.kind) for label in fitted.classes]
    kind = data.source.column(fitted.target.name).kind
    counts: dict[tuple[Any, Any], float] = {}
    for index, new_label, predicted, _, _, used, weight, _ in cells:
        if used:
            actual = (
                to_python(canonical(new_label, kind), kind) if index == UNSEEN else classes[index]
            )
            pair = actual, classes[predicted]
            counts[pair] = counts.get(pair, 0) + (weight if data.weight else int(used))
    unseen = sorted({actual for actual, _ in counts} - set(classes), key=str)

    # Of two classes, each is ranked as well as the other, unless a third has turned up.
    ranked = [wanted] if n_classes == 2 and not unseen else range(n_classes)
    found = engine.fetch(queries.ranking(tally, ranked, sizes.weight), "Rank the scores")
    engine.drop("tally")
    ranking = {wanted: (0.0,) * DECILES} | {row[0]: row[1:] for row in found}
    right_pairs = {label: ranking.get(k, ranking[wanted])[0] for k, label in enumerate(classes)}
    records = _class_records([*classes, *unseen], counts, right_pairs)
    deciles = _deciles(ranking[wanted][1:], records[wanted]["rows"], sizes.weight)

    present = {label for pair in counts for label in pair}
    described = [r for r in records if r["class"] in present] if averaged else [records[wanted]]
    metrics = {
        "accuracy": sum(counts.get((label, label), 0) for label in classes) / sizes.weight,
        **{name: _mean(described, name) for name in ("precision", "recall", "f1", "auc")},
        "log_loss": sum(cell[3] for cell in cells) / sizes.weight,
        "lift": deciles[0]["lift"],
        "rows": sizes.used,
    }
    notes = _notes(fitted, data, sizes)
    if unseen:
        listed = ", ".join(map(class_name, unseen[:10])) + ", …" * (len(unseen) > 10)
        notes.append(f"Training never saw these classes, so their rows are errors: {listed}.")
    return Evaluation(
        metrics,
        tuple(notes),
        positive=classes[wanted],
        averaged=averaged,
        counts=counts,
        class_records=records,
        deciles=deciles,
    )


def _class_records(
    labels: Sequence[Any], counts: Mapping[tuple[Any, Any], float], right_pairs: Mapping[Any, float]
) -> list[dict[str, Any]]:
    actual: dict[Any, float] = dict.fromkeys(labels, 0)
    predicted = actual.copy()
    for (truth, guess), weight in counts.items():
        actual[truth] += weight
        predicted[guess] += weight
    records = []
    for label in labels:
        hits = counts.get((label, label), 0)
        pairs = actual[label] * sum(weight for other, weight in actual.items() if other != label)
        auc = right_pairs.get(label, math.nan) / (pairs or math.nan)
        records.append(
            {
                "class": label,
                "rows": actual[label],
                "precision": hits / (predicted[label] or 1),
                "recall": hits / (actual[label] or 1),
                "f1": 2 * hits / (actual[label] + predicted[label] or 1),
                "auc": min(max(auc, 0.0), 1.0),  # rounding can overshoot
            }
        )
    return records


def _mean(records: Sequence[Mapping[str, Any]], name: str) -> float:
    """Over the classes for which the figure is defined."""
    return fmean([record[name] for record in records if not math.isnan(record[name])] or [math.nan])


def _deciles(captured: Sequence[float], positives: float, weight: float) -> list[dict[str, float]]:
    """`captured` is the weight of the positives above each edge between deciles."""
    everyone = positives or math.nan
    return [
        {
            "decile": decile,
            "rows": weight / DECILES,
            "rate": (after - before) * DECILES / weight,
            "lift": (after - before) * DECILES / everyone,
            "captured": after / everyone,
            "cumulative_lift": after * DECILES / decile / everyone,
        }
        for decile, (before, after) in enumerate(pairwise([0, *captured, positives]), 1)
    ]
