"""Judging learners on rows that they did not train on."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import TYPE_CHECKING, Any

from sqltree.analysis.evaluation import Evaluation, evaluate
from sqltree.engines import connect
from sqltree.errors import SqltreeError, require
from sqltree.learners import learner_named
from sqltree.learners.base import Learner, hints_of, request_of
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree
from sqltree.trained import Model
from sqltree.validation.holdout import Holdout, Split

if TYPE_CHECKING:
    import pandas as pd

    from sqltree.engines.log import OnQuery

__all__ = ["Holdout", "compare", "cross_validate", "fit_with_holdout"]


def fit_with_holdout(
    learner: Learner | str,
    source: object,
    target: str,
    holdout: Holdout | float | None = None,
    *,
    positive: object = None,
    threshold: float | None = None,
    **fit_options: Any,
) -> tuple[Model, Evaluation]:
    """Train on the rows outside the holdout, by default a fifth, and evaluate on those in it."""
    chosen = as_learner(learner)
    with _splits(source, target, holdout, None, **fit_options) as [split]:
        fitted = split.fit(chosen)
        fitted, result = split.measured(fitted, positive, threshold)
        return Model(fitted), result


def cross_validate(
    learner: Learner | str,
    source: object,
    target: str,
    folds: int = 5,
    *,
    key: str | Sequence[str] | None = None,
    seed: int = 0,
    positive: object = None,
    **fit_options: Any,
) -> pd.DataFrame:
    """A row of metrics for each fold, from a model of the other folds.

    Rows with the same `key` stay in one fold.
    """
    import pandas as pd

    chosen = as_learner(learner)
    require(folds is not None, "folds must be a whole number from 2.")
    with _splits(source, target, Holdout(key=key, seed=seed), folds, **fit_options) as splits:
        judge = _Judge(splits, positive)
        frame = pd.DataFrame(judge.scores(chosen), index=pd.RangeIndex(1, folds + 1, name="fold"))
    frame.attrs["positive"] = judge.positive
    return frame


def compare(
    learners: Iterable[Learner | str] | Mapping[str, Learner | str],
    source: object,
    target: str,
    holdout: Holdout | float | None = None,
    folds: int | None = None,
    *,
    positive: object = None,
    **fit_options: Any,
) -> pd.DataFrame:
    """A row of metrics for each learner, all on one holdout or averaged over the same `folds`.

    With `folds`, the holdout lends only its key and seed. A learner that cannot be trained on this
    target gets the reason in `note`.
    """
    import pandas as pd

    entrants = _entrants(learners)
    records: list[dict[str, Any]] = []
    failures = []
    with _splits(source, target, holdout, folds, **fit_options) as splits:
        judge = _Judge(splits, positive)
        for label, learner in entrants:
            try:
                scores = pd.DataFrame(judge.scores(learner))
            except SqltreeError as error:
                failures.append(error)
                records.append({"model": label, "note": str(error)})
                continue
            record: dict[Any, Any] = {"model": label}
            for metric, values in scores.items():
                record[metric] = values.sum() if metric == "rows" else values.mean()
                if folds and metric in ("accuracy", "auc", "rmse"):
                    record[f"{metric}_std"] = values.std()
            records.append(record | {"note": ""})
    if len(failures) == len(entrants):
        raise failures[0]
    frame = pd.DataFrame(records)
    last = [label for label in ("rows", "leaves", "seconds", "note") if label in frame]
    frame = frame[[*frame.columns.drop(last), *last]].astype({"rows": "Int64"})
    frame.attrs["positive"] = judge.positive
    return frame


class _Judge:
    """Scores learners on the same splits, and for the same class of interest."""

    def __init__(self, splits: Sequence[Split], positive: object) -> None:
        self.splits, self.positive = splits, positive

    def scores(self, learner: Learner) -> list[dict[str, float]]:
        records = []
        for split in self.splits:
            started = time.perf_counter()
            fitted = split.fit(learner)
            seconds = time.perf_counter() - started
            positive = self.positive if fitted.is_classifier else None
            result = evaluate(split.engine, fitted, split.test, positive=positive)
            if len(fitted.classes) == 2:
                # Of two classes of about one size, the rarer may differ from fold to fold.
                self.positive = result.positive
            records.append({**result, **_leaves(fitted), "seconds": seconds})
        return records


def _leaves(fitted: Fitted) -> dict[str, int]:
    return {"leaves": fitted.body.leaf_counts()[0]} if isinstance(fitted.body, Tree) else {}


def as_learner(given: Learner | str) -> Learner:
    if isinstance(given, str):
        return learner_named(given)()
    shown = getattr(given, "__name__", repr(given))
    require(
        isinstance(given, Learner), f"Expected a learner, such as CART() or 'cart', not {shown}."
    )
    return given


def _entrants(
    learners: Iterable[Learner | str] | Mapping[str, Learner | str],
) -> list[tuple[str, Learner]]:
    """Each learner, with the label of its row."""
    if isinstance(learners, Mapping):
        entrants = [(str(label), as_learner(given)) for label, given in learners.items()]
    else:
        listed = [learners] if isinstance(learners, str | Learner) else learners
        entrants = [(str(given), as_learner(given)) for given in listed]
    require(bool(entrants), "Name at least one learner to compare.")
    return entrants


@contextmanager
def _splits(
    source: object,
    target: str,
    holdout: Holdout | float | None,
    folds: int | None,
    *,
    con: object = None,
    on_query: OnQuery | None = None,
    plans: bool = False,
    **columns: Any,
) -> Iterator[list[Split]]:
    """The keywords are those of Learner.fit."""
    others = sorted(columns.keys() - signature(request_of).parameters.keys())
    require(
        not others,
        f"{', '.join(others)} is not a keyword of fit. Options go to the learner, as in "
        "CART(max_depth=4).",
    )
    holdout = holdout if isinstance(holdout, Holdout) else Holdout(holdout)
    request = request_of(target, **columns)
    with connect(con, source, on_query, plans=plans) as engine:
        rows = engine.open(source, hints_of(request))
        if folds is None:
            yield [holdout.split(engine, rows, request)]
        else:
            yield holdout.folds(engine, rows, request, folds)
