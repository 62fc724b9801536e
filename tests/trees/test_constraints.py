"""Monotone columns, and counts with an exposure."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import sqltree


@pytest.mark.parametrize("kind", ["number", "class"])
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (sqltree.CART, {}),
        (sqltree.CART, {"prune": False, "max_depth": 6}),
        (sqltree.RandomForest, {"n_estimators": 5, "max_depth": 6}),
    ],
)
@pytest.mark.sample(2)
def test_predictions_follow_each_direction_on_a_grid(learner, options, kind):
    random = np.random.default_rng(len(options))
    rows = pd.DataFrame(random.random((1200, 3)), columns=["up", "down", "free"])
    y = rows["up"] + np.sin(9 * rows["up"]) / 3 - rows["down"] * rows["free"] * 2
    y += random.normal(0, 0.3, len(rows))
    rows["y"] = y if kind == "number" else y > 0.4
    rows.loc[::9, "up"] = None
    model = learner(monotone={"up": 1, "down": -1}, **options).fit(rows, "y")
    axis = np.linspace(0, 1, 21)
    grid = pd.MultiIndex.from_product([axis] * 3, names=["up", "down", "free"]).to_frame(False)
    scores = model.predict(grid, proba=kind == "class").iloc[:, -1].to_numpy().reshape(21, 21, 21)
    rises, falls = np.diff(scores, axis=0), -np.diff(scores, axis=1)
    assert min(rises.min(), falls.min()) >= -1e-12
    assert min(rises.max(), falls.max()) > 0.05


def claims(rows):
    random = np.random.default_rng(rows)
    table = pd.DataFrame({"a": random.random(rows), "b": random.random(rows)})
    table["years"] = random.uniform(0.1, 3, rows)
    rate = np.exp(2 * (table["a"] > 0.5) - table["b"] - 1)
    return table.assign(y=random.poisson(rate * table["years"])), rate


def test_poisson_splits_are_scikit_learns():
    rows, _ = claims(700)
    learner = sqltree.CART(criterion="poisson", prune=False, max_depth=3)
    model = learner.fit(rows, "y", exposure="years")
    peer = DecisionTreeRegressor(criterion="poisson", max_depth=3)
    peer.fit(rows[["a", "b"]], rows["y"] / rows["years"], sample_weight=rows["years"])
    expected = peer.predict(rows[["a", "b"]]) * rows["years"]
    assert list(model.predict(rows)["prediction"]) == pytest.approx(list(expected))


@pytest.mark.parametrize("learner", [sqltree.CART(), sqltree.RandomForest(n_estimators=10)])
@pytest.mark.slow
def test_default_rates_are_positive_and_near_the_truth(learner):
    rows, rate = claims(3000)
    options = {"criterion": "poisson", "task": None}
    model = type(learner)(**vars(learner) | options).fit(rows, "y", exposure="years")
    found = model.predict(rows)["prediction"] / rows["years"]
    assert found.min() > 0
    assert np.mean((found - rate) ** 2) < 0.1 * rate.var()
    assert "poisson_deviance" in model.evaluate(rows)


def test_a_negative_count_is_refused():
    with pytest.raises(sqltree.SqltreeError, match="goes down to -1"):
        sqltree.CART(criterion="poisson").fit(pd.DataFrame({"x": [1, 2], "y": [-1, 2]}), "y")
