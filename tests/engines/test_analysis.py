"""Evaluation's tables and drift are the same on every engine."""

import pandas as pd
import pytest

from sqltree import CART, MARS
from sqltree.analysis.evaluation import metrics_query
from sqltree.sqlkit import relations
from sqltree.sqlkit.dialects.translate import translate
from tests.engines.conformance import load, on_engines

ROWS = """
SELECT (hash(i) % 97)::DOUBLE AS x, NULLIF('g' || i % 4, 'g3') AS g, i % 5 = 0 AS b,
    DATE '2020-01-01' + (i % 40)::INT AS day, (1 + i % 3)::INT AS w, {} AS y
FROM range(600) AS t(i)
"""
TARGETS = {
    "two": "x + i % 4 * 20 + i % 7 * 9 > 120",
    "three": "'c' || ((x + i % 4 * 20 + i % 7 * 9) // 75)::INT",
    "number": "x + i % 4 * 20 + i % 7 * 9",
}


@on_engines("target", TARGETS, duckdb=[], spark=[])
@pytest.mark.slow
def test_baselines_tables_and_drift(db, con, target):
    load(db, con, ROWS.format(TARGETS[target]))
    learner = MARS(max_terms=5) if target == "number" else CART(max_depth=2)
    model = learner.fit("t", "y", con=db.con, exclude="id", weight="w")
    options = {"threshold": 0.2} if target == "two" else {}
    ours, expected = (model.evaluate("t", con=each, **options) for each in (db.con, con))
    pd.testing.assert_frame_equal(ours.table, expected.table)
    pd.testing.assert_frame_equal(ours.calibration, expected.calibration)
    assert ours.threshold_records == expected.threshold_records

    query = metrics_query(model.fitted, relations.table("t"), dialect=db.dialect, **options)
    found = {metric: value for metric, value, _ in db.rows(translate(query, db.dialect))}
    assert found == pytest.approx(dict(expected))

    assert model.drift("t", con=con)["psi"].max() < 1e-6
    some = "SELECT * FROM t WHERE x > 30 AND b"
    pd.testing.assert_frame_equal(model.drift(some, con=db.con), model.drift(some, con=con))
