"""Links: from a model's scores to its predictions, and back."""

import math
from collections.abc import Sequence

from sqltree.model.ensemble import Link
from sqltree.sqlkit.build import Expr, ref, sql, total

# Past these, some engines raise an error where others round to 0 or infinity.
MOST_LOG_ODDS = 100.0
MOST_LOG = 300.0


def predicted(link: Link, scores: Sequence[Expr]) -> tuple[dict[str, Expr], list[Expr]]:
    """Any steps to compute first, and a prediction for each score."""
    if link == "identity":
        return {}, list(scores)
    if link == "log":
        return {}, [sql("EXP($x)", x=_within(scores[0], MOST_LOG))]
    if len(scores) == 1:
        return {}, [sql("1 / (1 + EXP(-$x))", x=_within(scores[0], MOST_LOG_ODDS))]
    odds = {
        f"sqltree_odds{k}": sql("EXP($x)", x=_within(score, MOST_LOG_ODDS))
        for k, score in enumerate(scores)
    }
    shares = [sql("$own / sqltree_all_odds", own=ref(step)) for step in odds]
    return odds | {"sqltree_all_odds": total(map(ref, odds))}, shares


def predictions_at(link: Link, scores: Sequence[float]) -> tuple[float, ...]:
    """The same for numbers. One score of log-odds gives both classes' probabilities."""
    if link == "identity":
        return tuple(scores)
    if link == "log":
        return (math.exp(min(scores[0], MOST_LOG)),)
    every = [0.0, *scores] if len(scores) == 1 else scores
    odds = [math.exp(score - max(every)) for score in every]
    return tuple(each / sum(odds) for each in odds)


def scores_at(link: Link, predictions: Sequence[float]) -> tuple[float, ...]:
    """The inverse of `predictions_at`."""
    if link == "identity":
        return tuple(predictions)
    logs = tuple(math.log(max(each, 1e-130)) for each in predictions)
    return (logs[1] - logs[0],) if len(logs) == 2 else logs


def _within(score: Expr, limit: float) -> Expr:
    return sql("LEAST(GREATEST($x, $low), $high)", x=score, low=-limit, high=limit)
