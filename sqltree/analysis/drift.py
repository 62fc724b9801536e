"""How far new rows have moved from the training rows: in each column, and in the prediction."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace
from sqlglot import exp

from sqltree.analysis.labelled import Weight, unchecked, weight_column
from sqltree.analysis.reference import prediction_distribution, watched_score
from sqltree.analysis.scored import as_trained
from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, require
from sqltree.export.sql.lists import join_long_lists
from sqltree.export.words import aligned, percent, show
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.model.reference import SCORE, Distribution, Reference
from sqltree.sqlkit.build import Expr, case, named, own, pick, ref, sql, text, with_steps
from sqltree.sqlkit.predicates import Condition, Members, Range, predicate
from sqltree.sqlkit.relations import Source, free_name, subquery
from sqltree.sqlkit.values import as_double, is_known, is_missing

if TYPE_CHECKING:
    import pandas as pd

MISSING, UNSEEN = -1, -2  # bins beside a distribution's own
LEAST_SHARE = 1e-4  # stands in for an empty bin's, whose logarithm is infinite
MODERATE, LARGE = 0.1, 0.25  # the customary readings of a PSI


class Shift(NamedTuple):
    psi: float
    unseen: float | None  # None where training had too many values to keep their names
    missing: float


def drift(engine: Engine, fitted: Fitted, source: Source, weight: Weight = ...) -> dict[str, Shift]:
    """By column, and last for the prediction. The source may lack columns that are not used."""
    _reference(fitted)
    present, used = {c.name.lower() for c in source.columns}, fitted.body.used_features()
    features = [k for k, c in enumerate(fitted.features) if k in used or c.name.lower() in present]
    weights = weight_column(fitted, source, weight)
    source = as_trained(engine, fitted, source, [fitted.features[k] for k in features])
    query = _query(fitted, source, features, weights, engine.dialect)
    found = engine.fetch(query, "Compare each column and the prediction with training")
    needs = f" with a weight above 0 in {weights.name!r}" if weights else ""
    require(found[0][1] is not None, f"The data has no rows{needs}.")
    require(not math.isnan(found[0][1]), "Some weights are infinite.")
    return {name: Shift(*figures) for name, *figures in found}


def drift_query(fitted: Fitted, rows: Expr, *, weighted: bool = False) -> Expr:
    """One DuckDB SELECT of (column_name, psi, unseen, missing), which reads `rows` once.

    The rows must have every feature and, if `weighted`, any column that weighted training.
    """
    data = unchecked(fitted, rows, fitted.features, "duckdb", weighted=weighted)
    return _query(fitted, data.source, range(len(fitted.features)), data.weight, "duckdb")


def _reference(fitted: Fitted) -> Reference:
    if fitted.reference is None:
        raise SqltreeError(
            "This model was saved before sqltree recorded the training rows' distributions. "
            "It must be trained again to measure drift."
        )
    require(
        not (fitted.single_tree and fitted.single_tree.within),
        "Drift cannot be measured for one group's tree. Measure it on the whole model.",
    )
    return fitted.reference


def _query(
    fitted: Fitted, source: Source, features: Sequence[int], weight: Column | None, dialect: str
) -> Expr:
    reference = _reference(fitted)
    watched = [(fitted.features[k], reference.features[k]) for k in features]
    names = [of.name for of, _ in watched]
    label = "prediction"
    while label in names:
        label += "_"
    rows, score = watched_score(fitted, source, dialect)
    watched_column = replace(SCORE, name=free_name("score", source.columns))
    watched.append((watched_column, prediction_distribution(fitted)))
    scored = sql("SELECT *, $score FROM $rows", score=named(score, watched_column.name), rows=rows)

    binned = sql(
        "SELECT $bins, $weight AS weight FROM $rows",
        bins=[named(_bin(*each), f"bin_{place}") for place, each in enumerate(watched)],
        weight=as_double(weight) if weight else 1.0,
        rows=subquery(scored, "watched"),
    )
    if dialect == "duckdb":
        join_long_lists(binned)
    if weight:
        binned.set("where", exp.Where(this=_counts(weight)))
    counted = sql(
        """
        SELECT place, $bin AS bin, SUM(weight) AS weight
        FROM binned CROSS JOIN $places GROUP BY 1, 2
        """,
        bin=pick(ref("place"), [ref(f"bin_{place}") for place in range(len(watched))]),
        places=exp.values([(place,) for place in range(len(watched))], "places", ["place"]),
    )
    training = [
        exp.Tuple(expressions=[own(place), text(name), own(index), own(float(share))])
        for place, (name, (_, each)) in enumerate(zip([*names, label], watched, strict=True))
        for index, share in _expected(each).items()
    ]
    compared = sql(
        """
        SELECT training.place, column_name, training.bin, expected,
            COALESCE(weight, 0) / SUM(weight) OVER (PARTITION BY training.place) AS actual
        FROM $training
        LEFT JOIN counted ON counted.place = training.place AND counted.bin = training.bin
        """,
        training=exp.values(training, "training", ["place", "column_name", "bin", "expected"]),
    )
    shifts = sql(
        """
        SELECT column_name,
            SUM((actual - expected) * LN(GREATEST(actual, $least) / GREATEST(expected, $least)))
                AS psi,
            SUM(CASE WHEN bin = $unseen THEN actual END) AS unseen,
            SUM(CASE WHEN bin = $missing THEN actual END) AS missing
        FROM compared GROUP BY place, column_name ORDER BY place
        """,
        least=LEAST_SHARE,
        unseen=UNSEEN,
        missing=MISSING,
    )
    return with_steps(shifts, binned=binned, counted=counted, compared=compared)


def _counts(weight: Column) -> Expr:
    return sql("$known AND $w > 0", known=is_known(weight), w=as_double(weight))


def _expected(distribution: Distribution) -> dict[int, float]:
    unseen = {} if distribution.pooled else {UNSEEN: 0.0}
    return dict(enumerate(distribution.shares)) | {MISSING: distribution.missing} | unseen


def _bin(of: Column, distribution: Distribution) -> Expr:
    tests: list[Range | Members]
    otherwise = len(distribution.shares) - 1
    if not of.categorical:
        tests = [Range(None, cut, inclusive=True) for cut in distribution.cuts]
    else:
        tests = [Members((value,)) for value in distribution.common]
        if not distribution.pooled:
            tests += [Members(distribution.rare)] if distribution.rare else []
            otherwise = UNSEEN
    arms = [(predicate(Condition(of, test, missing=False)), k) for k, test in enumerate(tests)]
    return case([(is_missing(of), MISSING), *arms], otherwise)


def drift_frame(found: Mapping[str, Shift]) -> pd.DataFrame:
    import pandas as pd

    index = pd.Index(list(found), name="column")
    return pd.DataFrame(list(found.values()), index, list(Shift._fields), dtype=float)


def drift_text(found: Mapping[str, Shift]) -> str:
    """The prediction first, and then the columns that moved most."""
    *columns, prediction = found.items()
    ordered = [prediction, *sorted(columns, key=lambda pair: -pair[1].psi)]
    rows = [
        [show(name), f"{psi:.3f}", "n/a" if unseen is None else percent(unseen), percent(missing)]
        for name, (psi, unseen, missing) in ordered
    ]
    head, *lines = aligned([["", "psi", "unseen", "missing"], *rows])
    lines = [line + _reading(each.psi) for line, (_, each) in zip(lines, ordered, strict=True)]
    key = f"A PSI below {MODERATE} is commonly read as no shift, and above {LARGE} as a large one."
    return "\n".join([head, *lines, "", key])


def _reading(psi: float) -> str:
    if psi > LARGE:
        return "  large shift"
    return "  moderate shift" if psi >= MODERATE else ""
