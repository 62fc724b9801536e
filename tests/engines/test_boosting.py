"""Boosting trains, and scores, alike on every engine."""

import pytest

from sqltree import GradientBoosting
from sqltree.ensembles.boosting import dealing, pool, rounds
from tests.engines.conformance import WITH_TABLES, assert_scores_alike, fit_both, load, on_engines
from tests.ensembles.test_boosting import FEATURES, scores, table

CASES = [("log", "flag"), ("log", "grade"), ("quantile", "number"), ("tweedie", "count")]


def load_table(db, con, n_rows):
    rows = table(0, n_rows).assign(town=lambda t: t["a"].fillna(9) * 9 + t["w"] % 9)
    con.register("made", rows)
    load(db, con, "SELECT * REPLACE ('t' || town AS town) FROM made")


@on_engines("loss target", CASES, engines=WITH_TABLES, duckdb=[], spark=CASES[1:2])
def test_without_held_rows_the_model_is_the_same(db, con, loss, target):
    load_table(db, con, 1_000)
    learner = GradientBoosting(loss=loss, n_estimators=2, max_depth=2, early_stopping=False)
    exposure = "years" if loss == "tweedie" else None
    options = {"features": ["b", "kind", "town"], "weight": "w", "exposure": exposure}
    model, expected = fit_both(db, con, learner, target, **options)
    assert all(len(tree.nodes) > 3 for tree in expected.fitted.body.trees)
    assert scores(model, "t", con=con) == pytest.approx(scores(expected, "t", con=con), abs=1e-5)
    assert_scores_alike(db, con, model)


@on_engines("batched", [False, True], engines=WITH_TABLES, duckdb=[], spark=[])
def test_held_rows_and_batches(db, con, monkeypatch, batched):
    """Each engine's hash deals the rows in its own way."""
    if batched:
        monkeypatch.setattr(pool, "POOL_ROWS", 2_500)
        monkeypatch.setattr(dealing, "SPARE_ROWS", 1_000)
        monkeypatch.setattr(dealing, "BATCH_ROWS", 1_000)
        monkeypatch.setattr(rounds, "ROUNDS_PER_BATCH", 2)
    load_table(db, con, 3_000)
    learner = GradientBoosting(n_estimators=3, max_depth=2, learning_rate=0.5)
    models = fit_both(db, con, learner, "number", features=[*FEATURES, "years"])
    ours, theirs = (each.evaluate("t", con=con).r2 for each in models)
    assert ours == pytest.approx(theirs, abs=0.08)
    assert len(models[0].fitted.body.trees) == 3


@pytest.mark.xdist_group("postgres")
def test_postgres_scores_thousands_of_splits(postgres, con):
    load(
        postgres, con, "SELECT range % 50 AS x, range // 50 AS z, sin(x * z) AS y FROM range(3000)"
    )
    options = {"max_depth": 12, "split_penalty": 0, "early_stopping": False}
    model = GradientBoosting(n_estimators=25, **options).fit("t", "y", con=con, features=["x", "z"])
    assert model.to_sql("t", dialect="postgres").count("WHEN") > 1_700
    assert_scores_alike(postgres, con, model)
