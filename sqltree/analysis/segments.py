"""A tree's leaves as segments: each one's rule, size and rate, in training and on other rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sqltree.analysis import tallies
from sqltree.analysis.labelled import Labelled, Weight, labelled
from sqltree.engines.base import Engine
from sqltree.export.nodes import lift_baseline, prediction, true_shares, true_weight, whole_if_so
from sqltree.export.sql.leaves import lookup_whole
from sqltree.export.words import rule
from sqltree.model.assessment import NO_ROWS, LeafTotals
from sqltree.model.columns import to_python
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree
from sqltree.sqlkit.build import Expr, own, sql, with_steps
from sqltree.sqlkit.predicates import Clauses, path_conditions
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import as_double, usable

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
    wanted = fitted.positive_class(positive) if fitted.is_classifier or positive is not None else 0
    measure = "rate" if fitted.is_classifier else "mean"
    held_out = leaf_totals(opened[0], fitted, opened[1], weight) if opened else None
    total_weight, baseline = true_weight(fitted, tree.nodes[0]), lift_baseline(fitted, tree, wanted)
    estimated = any(node.rates != node.value for node in tree.nodes)
    clauses = Clauses()
    records = []
    for number, path in tree.walk():
        node = tree.nodes[number]
        if node.children:
            continue
        size = true_weight(fitted, node)
        figure = true_shares(fitted, node.rates)[wanted] if size else math.nan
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
            held = held_out.get(number, NO_ROWS)
            record |= {"holdout_rows": held.rows, f"holdout_{measure}": held.rate(wanted)}
        as_scored = path_conditions(tree, fitted.features, path, unseen=True)
        record["where"] = " AND ".join(clauses.terms(as_scored, bracketed=True)) or "TRUE"
        if estimated:
            record["estimate"] = true_shares(fitted, node.value)[wanted]
        records.append(record)
    # A leaf without training rows has no rate, and comes last.
    return sorted(records, key=lambda r: (-r[measure] if r["share"] else math.inf, -r["share"]))


def leaf_totals(
    engine: Engine, fitted: Fitted, source: Source, weight: Weight = ...
) -> dict[int, LeafTotals]:
    """The totals at each leaf that some rows reach."""
    tree, data = fitted.tree("segments"), labelled(engine, fitted, source, weight)
    found = engine.fetch(_totals_query(fitted, tree, data), "Total the holdout at each leaf")
    data.sizes(found)
    totals: dict[int, LeafTotals] = {}
    for leaf, index, amount, size, _, used, _, _ in found:
        if used and leaf is not None:
            more = LeafTotals(int(used), float(size), {int(index): float(amount)})
            totals[leaf] = totals.get(leaf, NO_ROWS) + more
    return totals


def _totals_query(fitted: Fitted, tree: Tree, data: Labelled) -> Expr:
    """(leaf, a class's index or 0, its weight or the target's sum, what that is out of, sizes…)."""
    rows = data.source.relation
    outputs = {"leaf": lookup_whole(tree, fitted.features, range(len(tree.nodes)), own)}
    if fitted.is_classifier:
        totals = sql("""
            SELECT leaf, actual_class, weight_used AS amount, weight_used AS whole,
                n_read, n_used, weight_used, least_weight
            FROM counted
        """)
        steps = tallies.of_classes(rows, outputs, data.target, fitted.classes, data.weight)
        return with_steps(totals, **steps)
    outputs["exposure"] = own(1.0)
    if fitted.exposure:
        exposure = data.source.column(fitted.exposure.name)
        outputs["exposure"] = as_double(exposure)
        exposed = sql("SELECT * FROM $rows WHERE $test", rows=rows, test=usable(exposure, exposure))
        rows = subquery(exposed, "exposed")
    totals = sql(
        """
        SELECT leaf, 0 AS output,
            SUM(CASE WHEN weight > 0 THEN weight * CAST(actual AS DOUBLE) END) AS amount,
            SUM(CASE WHEN weight > 0 AND actual IS NOT NULL THEN weight * exposure END) AS whole,
            $sizes
        FROM observed GROUP BY leaf
        """,
        sizes=tallies.sizes(bool(data.weight)),
    )
    return with_steps(totals, observed=tallies.observed(rows, outputs, data.target, data.weight))
