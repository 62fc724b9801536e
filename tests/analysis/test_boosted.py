"""Evaluation, effects and drift of boosted models, and of rates with an exposure."""

import math
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as oracle

import sqltree
from tests.analysis.test_evaluation import table

Boost = partial(sqltree.GradientBoosting, n_estimators=4, max_depth=2)
tweedie = partial(oracle.mean_tweedie_deviance, power=1.5)


def claims(seed):
    rows = table(seed, n=600, classes=()).eval("years = w + 0.1").drop(columns="w")
    counts = np.random.default_rng(seed).poisson(np.exp(rows["x"] / 2) * rows["years"])
    return rows.assign(y=counts + 0.5)


@pytest.mark.parametrize(
    ("learner", "exposure", "metric", "loss"),
    [
        (Boost(loss="poisson"), "years", "poisson_deviance", oracle.mean_poisson_deviance),
        (Boost(loss="gamma"), None, "gamma_deviance", oracle.mean_gamma_deviance),
        (Boost(loss="tweedie"), "years", "tweedie_deviance", tweedie),
        (Boost(loss="quantile", quantile=0.9), None, "pinball_loss",
         partial(oracle.mean_pinball_loss, alpha=0.9)),
    ],
)  # fmt: skip
@pytest.mark.sample(2)
def test_the_loss_that_was_trained_on(learner, exposure, metric, loss):
    train, rows = claims(0), claims(1)
    model = learner.fit(train, "y", features=["x", "z"], exposure=exposure)
    result = model.evaluate(rows)
    assert result[metric] == pytest.approx(loss(rows["y"], model.predict(rows)["prediction"]))
    # The baseline is near the constant that does best on the training rows.
    constants = np.linspace(0.5, 6, 221)
    best = min(constants, key=lambda c: loss(train["y"], c * train.get(exposure, np.ones(600))))
    expected = loss(rows["y"], best * rows.get(exposure, np.ones(600)))
    assert result.baseline[metric] == pytest.approx(expected, rel=0.03)
    assert metric in str(result)
    if metric != "pinball_loss":
        assert math.isnan(model.evaluate(rows.eval("y = y - 1"))[metric])
    if exposure:
        some = rows.assign(years=[0, None] * 5 + list(rows["years"][10:]))
        assert dict(model.evaluate(some)) == pytest.approx(dict(model.evaluate(rows[10:])))
        assert list(model.permutation_importances(rows).index) == ["x", "z"]
        assert model.drift(train.drop(columns="years"))["psi"].max() < 1e-6


@pytest.mark.parametrize(
    "learner", [Boost(loss="poisson"), sqltree.CART(criterion="poisson", max_depth=2)]
)
def test_a_negative_or_missing_exposure_scores_as_null(learner, con):
    model = learner.fit(claims(0), "y", features=["x"], exposure="years")
    rows = "SELECT 1e0 AS x, UNNEST([-1e0, NULL, 0e0, 1e0, 2e0]) AS years"
    exported = dict(con.sql(model.to_sql(rows)).select("years, prediction").fetchall())
    rate = exported[1]
    assert rate > 0
    assert exported == {-1: None, None: None, 0: 0, 1: rate, 2: 2 * rate}
    predicted = model.predict(rows, con=con)["prediction"]
    assert list(predicted.isna()) == [True, True, False, False, False]


@pytest.mark.parametrize(("classes", "loss"), [("ab", "log"), ("abc", "log"), ("", "poisson")])
def test_effects_and_drift_go_through_the_link(classes, loss):
    rows = table(0, classes=list(classes)) if classes else claims(0)
    model = Boost(loss=loss).fit(rows, "y", features=["x"])
    found = model.effect("x")
    made = found.pop("value").fillna(-9).add(1e-9).to_frame("x")
    scored = model.predict(made, proba=bool(classes))
    assert found.to_numpy() == pytest.approx(scored[found.columns].to_numpy())
    assert model.drift(rows).loc["prediction", "psi"] < 1e-6
    assert model.drift(rows.eval("x = x + 1")).loc["prediction", "psi"] > 0.25
