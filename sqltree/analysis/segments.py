"""A tree's leaves as segments: each one's rule, size and rate, in training and on other rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sqltree.analysis import metrics as queries
from sqltree.analysis.labelled import Weight, labelled
from sqltree.engines.base import Engine
from sqltree.export.nodes import prediction, true_shares, true_weight, whole_if_so
from sqltree.export.sql.leaves import lookup_whole
from sqltree.export.words import rule
from sqltree.model.columns import to_python
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node
from sqltree.sqlkit.build import own
from sqltree.sqlkit.predicates import Clauses, path_conditions
from sqltree.sqlkit.relations import Source

if TYPE_CHECKING:
    import pandas as pd

Opened = tuple[Engine, Source]


def segments(
    fitted: Fitted, opened: Opened | None, *, positive: object = None, weight: Weight = ...
) -> pd.DataFrame:
    """`segment_records` as a data frame, with the class of interest in `attrs["positive"]`."""
    import pandas as pd

    frame = pd.DataFrame(segment_records(fitted, opened, positive, weight))
    if fitted.is_classifier:
        label = fitted.classes[fitted.positive_class(positive)]
        frame.attrs["positive"] = to_python(label, fitted.target.kind)
    return frame


def segment_records(
    fitted: Fitted, opened: Opened | None, positive: object = None, weight: Weight = ...
) -> list[dict[str, Any]]:
    """A record for each leaf, the highest rate of the `positive` class, or mean, first."""
    tree = fitted.tree("segments")
    wanted = (
        fitted.positive_class(positive) if fitted.is_classifier or positive is not None else None
    )
    measure = "mean" if wanted is None else "rate"
    held_out = _holdout_figures(fitted, opened, wanted, weight) if opened else None
    total_weight, overall = _figures(fitted, tree.nodes[0], wanted)
    # A ratio to the overall mean says nothing where means can be below zero.
    comparable = overall > 0 and all(node.rates[0] >= 0 for node in tree.nodes)
    baseline = overall if comparable else math.nan
    estimated = any(node.rates != node.value for node in tree.nodes)
    clauses = Clauses()
    records = []
    for number, path in tree.walk():
        node = tree.nodes[number]
        if node.children:
            continue
        size, figure = _figures(fitted, node, wanted)
        as_scored = path_conditions(tree, fitted.features, path, unseen=True)
        record = {
            "leaf": number,
            "rule": rule(path_conditions(tree, fitted.features, path)),
            "rows": whole_if_so(node.rows),
            **({"weight": size} if fitted.summary.weight_column else {}),
            "share": size / total_weight,
            "prediction": prediction(fitted, node),
            measure: figure,
            "lift": figure / baseline,
        }
        if held_out is not None:
            record["holdout_rows"], record[f"holdout_{measure}"] = held_out.get(
                number, (0, math.nan)
            )
        where = " AND ".join(clauses.terms(as_scored, bracketed=True))
        record["where"] = where or "TRUE"
        if estimated:
            record["estimate"] = true_shares(fitted, node.value)[wanted or 0]
        records.append(record)
    # A leaf without training rows has no rate, and comes last.
    return sorted(records, key=lambda r: (-r[measure] if r["share"] else math.inf, -r["share"]))


def _figures(fitted: Fitted, node: Node, wanted: int | None) -> tuple[float, float]:
    """A node's weight, and its rate or mean."""
    if not node.weight and wanted is not None:
        return 0.0, math.nan
    return true_weight(fitted, node), true_shares(fitted, node.rates)[wanted or 0]


def _holdout_figures(
    fitted: Fitted, opened: Opened, wanted: int | None, weight: Weight
) -> dict[int, tuple[int, float]]:
    """The rows, and the rate or mean, at each leaf that some rows reach."""
    engine, tree = opened[0], fitted.tree("segments")
    data = labelled(engine, fitted, opened[1], weight)
    leaf = lookup_whole(tree, fitted.features, range(len(tree.nodes)), own)
    label = None if wanted is None else fitted.classes[wanted]
    query = queries.leaf_totals(data.source.relation, leaf, data.target, data.weight, label)
    found = engine.fetch(query, "Total the holdout at each leaf")
    data.sizes(found)
    return {number: (used, amount / size) for number, amount, _, used, size, _ in found if used}
