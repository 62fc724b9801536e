"""An ensemble as SQL expressions over the source's columns."""

from collections.abc import Sequence
from itertools import accumulate, starmap

from sqltree.export.sql.case_text import CaseText, least_length
from sqltree.export.sql.dialects import check_size
from sqltree.export.sql.ensemble_walk import can_walk, walk_steps
from sqltree.export.sql.outputs import Outputs, likeliest_class
from sqltree.export.sql.tree_sql import lookup
from sqltree.losses.links import predicted
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, double, ref, sql, total
from sqltree.sqlkit.values import as_type_of

MOST_CASE_NODES = 2_000  # × the values of a leaf; past this DuckDB is quicker with lists
SHALLOW_FACTOR = 12  # boosting's shallow trees score three times as fast by CASE


def forest_outputs(
    fitted: Fitted, ensemble: Ensemble, *, proba: bool, dialect: str | None = None
) -> Outputs:
    """The trees' values, averaged or added. Without a dialect, in SQL that every engine runs."""
    # The shares add up to 1, so of two classes one is enough.
    wanted = [1] if len(fitted.classes) == 2 else range(len(fitted.classes) or 1)
    if ensemble.boosted:
        steps, sums = sum_trees(fitted, ensemble, range(len(ensemble.base)), dialect)
        scores = [total(pair) for pair in zip(ensemble.base, sums, strict=True)]
        link_steps, means = predicted(ensemble.link, scores)
        steps |= link_steps
    else:
        steps, sums = sum_trees(fitted, ensemble, wanted, dialect)
        means = [sql("$total / $trees", total=each, trees=len(ensemble.trees)) for each in sums]
    if not fitted.is_classifier:
        return Outputs(means[0], steps=steps)
    steps |= {f"sqltree_p{index}": mean for index, mean in zip(wanted, means, strict=True)}
    shares = [ref(f"sqltree_p{index}") for index in wanted]
    if len(fitted.classes) == 2:
        shares.insert(0, sql("1 - $other", other=shares[0].copy()))
    prediction = as_type_of(likeliest_class(fitted, shares), fitted.target)
    return Outputs(prediction, shares if proba else (), steps)


def sum_trees(
    fitted: Fitted, ensemble: Ensemble, wanted: Sequence[int], dialect: str | None
) -> tuple[dict[str, Expr], list[Expr]]:
    """Any steps, and for each wanted place in `Node.value` its sum over a row's leaves."""
    size = sum(len(tree.nodes) for tree in ensemble.trees) * len(wanted)
    most = MOST_CASE_NODES * (SHALLOW_FACTOR if ensemble.boosted else 1)
    if dialect == "duckdb" and size > most and can_walk(fitted.needed_columns()):
        return walk_steps(ensemble, fitted.features, wanted)
    sums = [[(t, [node.value[k] for node in t.nodes]) for t in ensemble.trees] for k in wanted]
    if dialect is None or dialect == "duckdb":
        return {}, [total(lookup(t, fitted.features, v, double) for t, v in each) for each in sums]
    lengths = (least_length(t, fitted.features, v) for each in sums for t, v in each)
    for length in accumulate(lengths):
        check_size(length, dialect)
    as_text = CaseText(fitted.features, dialect)
    return {}, [total(starmap(as_text, each)) for each in sums]
