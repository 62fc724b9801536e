"""Queries that measure a model against rows whose target is known.

The source is read once, into a tally with a row for each distinct score and actual class. Every
metric is then a sum over that tally.
"""

import sys
from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqltree.model.columns import Column
from sqltree.sqlkit.build import Expr, binary, case, named, pick, ref, sql, union_all, with_steps
from sqltree.sqlkit.values import as_text, literal, value

UNSEEN = -1  # the index of every class that training never saw
DECILES = 10
_LEAST_PROBABILITY = sys.float_info.epsilon  # keeps the log loss finite, as scikit-learn does


def probability(index: int) -> str:
    """The tally's column for a class."""
    return f"p{index}"


def _observed(
    rows: Expr, outputs: Mapping[str, Expr], target: Column, weight: Column | None
) -> Expr:
    """Only our own names leave this step, so none of the source's can clash with them."""
    return sql(
        "SELECT $outputs, $actual AS actual, $weight AS weight FROM $rows",
        outputs=[named(output, label) for label, output in outputs.items()],
        actual=value(target),
        weight=sql("CAST($w AS DOUBLE)", w=value(weight)) if weight else 1.0,
        rows=rows,
    )


def _sizes(weighted: bool) -> list[Expr]:
    """Rows read, rows that count, their weight, and the least weight of any row."""
    used = sql("actual IS NOT NULL AND weight > 0" if weighted else "actual IS NOT NULL")
    n_used = sql("COUNT(CASE WHEN $used THEN 1 END)", used=used)
    weight = sql("COALESCE(SUM(CASE WHEN $used THEN weight END), 0)", used=used)
    return [
        sql("COUNT(*) AS n_read"),
        named(n_used, "n_used"),
        named(weight if weighted else sql("CAST($n AS DOUBLE)", n=n_used), "weight_used"),
        named(sql("MIN(weight)") if weighted else 1.0, "least_weight"),
    ]


def class_tally(
    rows: Expr,
    outputs: Mapping[str, Expr],
    target: Column,
    classes: Sequence[str],
    weight: Column | None,
) -> Expr:
    """The sizes of each distinct combination of the outputs and the actual class."""
    keys = [ref(label) for label in outputs]
    index = case(
        (
            (binary(exp.EQ, ref("actual"), literal(label, target)), k)
            for k, label in enumerate(classes)
        ),
        UNSEEN,
    )
    return with_steps(
        sql(
            """
            SELECT *, CASE WHEN actual_class = $unseen THEN $label END AS new_label
            FROM indexed
            """,
            label=as_text(ref("actual"), target),
            unseen=UNSEEN,
        ),
        observed=_observed(rows, outputs, target, weight),
        indexed=sql(
            """
            SELECT $keys, actual, $index AS actual_class, $sizes
            FROM observed GROUP BY $keys, actual
            """,
            keys=keys,
            index=index,
            sizes=_sizes(bool(weight)),
        ),
    )


def with_leaf_scores(tally: Expr, leaves: Expr) -> Expr:
    """A tally by leaf, with each leaf's scores from `leaves`, which is aliased so."""
    return sql(
        """
        SELECT leaves.*, actual_class, new_label, n_read, n_used, weight_used, least_weight
        FROM ($tally) AS by_leaf JOIN $leaves ON leaves.leaf = by_leaf.leaf
        """,
        tally=tally,
        leaves=leaves,
    )


def confusion(tally: Expr, n_classes: int, limit: int) -> Expr:
    """(actual class, its label if new, predicted class, log loss, *sizes), at most `limit`."""
    given = pick(ref("actual_class"), [ref(probability(k)) for k in range(n_classes)])
    return sql(
        """
        SELECT actual_class, new_label, predicted,
            SUM(-weight_used * LN(GREATEST(
                CASE WHEN actual_class = $unseen THEN 0 ELSE $given END, $least
            ))) AS log_loss,
            SUM(n_read) AS n_read, SUM(n_used) AS n_used, SUM(weight_used) AS weight_used,
            MIN(least_weight) AS least_weight
        FROM $tally GROUP BY actual_class, new_label, predicted LIMIT $limit
        """,
        unseen=UNSEEN,
        given=given,
        least=_LEAST_PROBABILITY,
        tally=tally,
        limit=limit,
    )


def ranking(tally: Expr, classes: Sequence[int], total_weight: float) -> Expr:
    """For each class that occurs, against the rest: (class, rightly ordered pairs, the class's
    weight in the top tenth of the scores, in the top two tenths, …).

    Tied rows have no order, so a tied pair counts a half, and a tie that a decile's edge cuts
    through is shared in proportion.
    """
    by_score = union_all(
        sql(
            """
            SELECT $k AS wanted, $p AS score, SUM(weight_used) AS weight,
                SUM(CASE WHEN actual_class = $k THEN weight_used ELSE 0 END) AS hits
            FROM $tally WHERE n_used > 0 GROUP BY $p
            """,
            k=k,
            p=ref(probability(k)),
            tally=tally,
        )
        for k in classes
    )
    partition = "PARTITION BY wanted" if len(classes) > 1 else ""  # one class sorts faster without
    ranked = sql(
        f"""
        SELECT wanted, weight, hits, SUM(weight) OVER (
            {partition} ORDER BY score DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW
        ) AS weight_so_far
        FROM by_score
        """
    )
    captured = [
        named(
            sql(
                """SUM(CASE WHEN weight_so_far <= $edge THEN hits
                WHEN weight_so_far - weight < $edge
                THEN hits - hits * (weight_so_far - $edge) / weight ELSE 0 END)""",
                edge=total_weight * decile / DECILES,
            ),
            f"top_{decile}",
        )
        for decile in range(1, DECILES)
    ]
    # Mann and Whitney's count: all the rows below each hit, less the pairs of two hits.
    totals = sql(
        """
        SELECT wanted,
            SUM(hits * ($everything - weight_so_far + weight / 2)) - SUM(hits) * SUM(hits) / 2
                AS right_pairs,
            $captured
        FROM ranked WHERE hits > 0 GROUP BY wanted
        """,
        everything=total_weight,
        captured=captured,
    )
    return with_steps(totals, by_score=by_score, ranked=ranked)


def errors(
    rows: Expr, predicted: Expr, target: Column, weight: Column | None, centre: float
) -> Expr:
    """One row: the target's ends, sums of errors and of distances from `centre`, and the sizes.

    Squares are taken about a centre near the mean, because about 0 they could lose every digit.
    """
    residuals = sql(
        """
        SELECT actual, weight, CASE WHEN weight > 0 THEN CAST(actual AS DOUBLE) END AS y, predicted
        FROM observed
        """
    )
    sums = sql(
        """
        SELECT MIN(y) AS least, MAX(y) AS greatest,
            SUM(weight * ABS(y - predicted)) AS absolute_error,
            SUM(weight * (y - predicted) * (y - predicted)) AS squared_error,
            SUM(weight * (y - $centre)) AS distance,
            SUM(weight * (y - $centre) * (y - $centre)) AS squared_distance,
            $sizes
        FROM outcomes
        """,
        centre=centre,
        sizes=_sizes(bool(weight)),
    )
    observed = _observed(rows, {"predicted": predicted}, target, weight)
    return with_steps(sums, observed=observed, outcomes=residuals)


def leaf_totals(
    rows: Expr, leaf: Expr, target: Column, weight: Column | None, positive: str | None
) -> Expr:
    """(leaf, the weight of the positive class or else the target's sum, *sizes)."""
    amount = (
        sql("CAST(actual AS DOUBLE)")
        if positive is None
        else sql("CASE WHEN actual = $label THEN 1 ELSE 0 END", label=literal(positive, target))
    )
    totals = sql(
        """
        SELECT leaf, SUM(CASE WHEN weight > 0 THEN weight * $amount END) AS amount, $sizes
        FROM observed GROUP BY leaf
        """,
        amount=amount,
        sizes=_sizes(bool(weight)),
    )
    return with_steps(totals, observed=_observed(rows, {"leaf": leaf}, target, weight))
