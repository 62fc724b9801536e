"""Weights that are not whole are relative, and any scale of them gives the same model."""

import numpy as np
import pandas as pd
import pytest

import sqltree
from sqltree import CART, MARS, SqltreeError
from tests.learners import every_learner, quick


def survey(n):
    rng = np.random.default_rng(0)
    x, kind = rng.random(n), rng.choice(["a", "b", "c"], n)
    y = x + (kind == "a") + rng.normal(size=n) / 2 > 1
    return pd.DataFrame({"x": x, "kind": kind, "y": y, "w": rng.lognormal(size=n) / 2})


def scores(learner, rows, scale, **keywords):
    model = learner.fit(rows.assign(w=rows["w"] * scale), "y", weight="w", **keywords)
    return model.predict(rows, proba=True).iloc[:, -1].to_numpy(dtype=float)


@every_learner
@pytest.mark.slow
@pytest.mark.sample(3)
def test_any_scale_gives_the_same_model(learner):
    rows, learner = survey(500), quick(learner, **{} if learner is MARS else {"max_depth": 3})
    expected = scores(learner, rows, 1 / rows["w"].sum())
    assert len(set(expected)) > 1
    assert scores(learner, rows, 1234.56) == pytest.approx(expected, abs=1e-7)


def test_the_sample_and_the_bins_do_not_follow_the_scale():
    rows, learner = survey(40_000), CART(max_depth=2, max_bins=63, prune=False)
    assert scores(learner, rows, 1e-60) == pytest.approx(scores(learner, rows, 1e20), abs=1e-7)


def test_equal_relative_weights_are_no_weights():
    rows = survey(40).assign(w=1.0)
    plain = scores(CART(), rows, 1)
    assert scores(CART(), rows, 1 / 40) == pytest.approx(plain)
    assert scores(CART(), rows, 1000, weight_type="relative") == pytest.approx(plain)
    assert scores(CART(), rows, 1000) != pytest.approx(plain)


@pytest.mark.parametrize(
    ("w", "weight_type", "total", "scale"),
    [
        ("2", None, 200, 1),
        ("2::DOUBLE", None, 200, 1),
        ("2.00::DECIMAL(9, 2)", None, 200, 1),
        ("2.5", None, 100, 0.4),
        ("2.5", "frequency", 250, 1),
        ("2", "relative", 100, 0.5),
    ],
)
def test_the_summary_records_how_weights_were_taken(con, tmp_path, w, weight_type, total, scale):
    rows = f"SELECT i % 5 AS x, i % 5 > 2 AS y, {w} AS w FROM range(100) r(i)"
    CART().fit(rows, "y", con=con, weight="w", weight_type=weight_type).save(tmp_path / "m.json")
    model = sqltree.load(tmp_path / "m.json")
    summary = model.fitted.summary
    assert (summary.weight_used, summary.weight_scale) == (total, scale)
    assert summary.relative_weights == (scale != 1)
    assert model.fitted.body.nodes[0].weight == total


def test_a_wrong_weight_type_is_refused():
    with pytest.raises(SqltreeError, match="weight_type must be 'frequency' or 'relative'"):
        CART().fit(survey(20), "y", weight="w", weight_type="survey")
    with pytest.raises(SqltreeError, match="needs a weight column"):
        CART().fit(survey(20), "y", weight_type="relative")
