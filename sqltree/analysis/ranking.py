"""Queries on scores in descending order: AUC's pairs, tenths and thresholds.

`hits` is the weight of a class or, for a numeric target, the target's weighted sum. Tied rows have
no order, so a tied pair counts a half, and a tie that a tenth's edge cuts is shared in proportion.
"""

from collections.abc import Sequence

from sqltree.analysis.tallies import probability
from sqltree.sqlkit.build import Expr, Part, any_of, named, ref, sql, union_all

DECILES = 10
RECALL_STEPS = 1000


def class_scores(tally: Expr, classes: Sequence[int]) -> Expr:
    """For each of these classes, the weight and the hits at each probability."""
    return union_all(
        sql(
            """
            SELECT $k AS class_index, $p AS score, SUM(weight_used) AS weight,
                SUM(CASE WHEN actual_class = $k THEN weight_used ELSE 0 END) AS hits
            FROM $tally WHERE n_used > 0 GROUP BY $p
            """,
            k=k,
            p=ref(probability(k)),
            tally=tally,
        )
        for k in classes
    )


def number_scores(tally: Expr) -> Expr:
    return sql(
        """
        SELECT 0 AS class_index, predicted AS score, weight_used AS weight, amount AS hits
        FROM $tally WHERE n_used > 0
        """,
        tally=tally,
    )


def ranked(scores: Expr, *, several: bool = False, cuts: bool = False) -> Expr:
    """The scores, with the weight down to each. With `cuts`, also what `cut_points` reads."""
    # One class sorts faster without a partition.
    order = "PARTITION BY class_index ORDER BY score DESC" if several else "ORDER BY score DESC"
    so_far = f"OVER ({order} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"
    running = [f"SUM(weight) {so_far} AS weight_so_far"]
    if cuts:
        running += [f"SUM(hits) {so_far} AS hits_so_far", f"LEAD(score) OVER ({order}) AS below"]
    return sql(f"SELECT *, {', '.join(running)} FROM $scores", scores=scores)


def in_top(amount: Expr, edge: Part) -> Expr:
    """The sum of an amount over the highest scores, down to a total weight of `edge`."""
    return sql(
        """SUM(CASE WHEN weight_so_far <= $edge THEN $amount
        WHEN weight_so_far - weight < $edge
        THEN $amount - $amount * (weight_so_far - $edge) / weight ELSE 0 END)""",
        amount=amount,
        edge=edge,
    )


def pairs(ranked: Expr, totals: Expr) -> Expr:
    """For each class that occurs: its AUC against the rest, and its lift in the top tenth."""
    # Mann and Whitney's count: all the rows below each hit, less the pairs of two hits.
    return sql(
        """
        SELECT class_index,
            SUM(hits * (weight_used - weight_so_far + weight / 2)) - SUM(hits) * SUM(hits) / 2
                AS right_pairs,
            $top * $deciles / SUM(hits) AS lift
        FROM $ranked CROSS JOIN $totals WHERE hits > 0 GROUP BY class_index
        """,
        top=in_top(ref("hits"), sql("weight_used / $deciles", deciles=DECILES)),
        deciles=DECILES,
        ranked=ranked,
        totals=totals,
    )


def tenths(ranked: Expr, total_weight: float) -> Expr:
    """One row: the hits in the top tenth, the top two, … and all; then the predicted hits."""
    sums = []
    for label, amount in {"actual": ref("hits"), "predicted": sql("weight * score")}.items():
        for decile in range(1, DECILES + 1):
            top = in_top(amount, total_weight * decile / DECILES)
            whole = sql("SUM($amount)", amount=amount)
            sums.append(named(top if decile < DECILES else whole, f"{label}_{decile}"))
    return sql("SELECT $sums FROM $ranked", sums=sums, ranked=ranked)


def cut_points(ranked: Expr, total_hits: float, shown: Sequence[float]) -> Expr:
    """(score, the next below it, weight so far, hits so far) wherever a threshold may be wanted.

    That is at the top, at each threshold `shown`, and wherever recall reaches a new thousandth.
    """
    crossings = [sql("score >= $t AND COALESCE(below, -1) < $t", t=each) for each in shown]
    return sql(
        """
        SELECT score, below, weight_so_far, hits_so_far FROM $ranked
        WHERE weight_so_far = weight OR $shown OR hits > 0 AND (
            hits_so_far = hits
            OR FLOOR(hits_so_far * $scale + 1e-6) > FLOOR((hits_so_far - hits) * $scale + 1e-6)
        )
        """,
        ranked=ranked,
        shown=any_of(crossings),
        scale=RECALL_STEPS / (total_hits or 1),
    )
