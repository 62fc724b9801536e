"""With no options, MARS is safe on rows that it has not seen."""

import numpy as np
import pandas as pd
import pytest

from sqltree import MARS
from sqltree.analysis.effects import effects
from tests.mars.tables import TARGETS, hard_table, loss_over_a_constants


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("n", "signal", "degree"), [(120, 0, 2), (500, 0.25, 1)])
@pytest.mark.sample(4)
def test_unseen_rows_lose_no_more_than_to_a_constant(target, n, signal, degree):
    train, unseen = hard_table(TARGETS.index(target), target, n, signal)
    assert loss_over_a_constants(MARS(degree=degree).fit(train, "y"), train, unseen) <= 1.01


@pytest.mark.parametrize(("target", "ratio"), [("normal", 0.6), ("even classes", 0.95)])
def test_caution_keeps_what_is_real(target, ratio):
    train, unseen = hard_table(0, target, 600, 1)
    assert loss_over_a_constants(MARS(degree=2).fit(train, "y"), train, unseen) < ratio


@pytest.mark.slow
def test_dozens_of_terms_that_chase_noise_are_dropped():
    train, unseen = hard_table(48, "spreading", 2500, 1)
    model = MARS(degree=2, max_terms=45).fit(train, "y")
    assert "went because chance" in " ".join(model.summary().split())
    assert loss_over_a_constants(model, train, unseen) < 0.9


def test_the_prediction_stays_within_the_targets_range():
    x, z = np.random.default_rng(0).random((2, 300))
    train = pd.DataFrame({"x": x, "z": z, "y": 5 * (x + z)})[x + z < 1]
    corners = pd.DataFrame({"x": [0.9, 1e9, -1e9], "z": [0.9, 0.0, 0.5]})
    found = MARS().fit(train, "y").predict(corners)["prediction"]
    assert found[0] == train["y"].max()
    assert found[1] == pytest.approx(5 * (train["x"].max() + train["z"].min()), abs=0.05)
    assert found[2] == pytest.approx(5 * (train["x"].min() + 0.5))


@pytest.mark.parametrize(("rare", "usual"), [("bad", "good"), ("spam", "ham")])
def test_the_formula_curves_and_metrics_are_of_one_class(rare, usual):
    rng = np.random.default_rng(0)
    x = rng.random(400)
    rows = pd.DataFrame({"x": x, "y": np.where(6 * x + rng.logistic(size=400) > 5, rare, usual)})
    model = MARS().fit(rows, "y")
    assert f"log-odds(y = {rare})" in str(model)
    assert "\n  + " in str(model)
    assert model.evaluate(rows).positive == rare
    points = effects(model.fitted)[0].points
    assert points[-1].outputs[model.classes.index(rare)] > 0.5


def test_the_advice_on_a_constant_works():
    train, _ = hard_table(0, "normal", 200, 0)
    note, _ = MARS().fit(train, "y").fitted.summary.notes
    assert "set penalty to 0" in note
    assert MARS(penalty=0, max_terms=5).fit(train, "y").fitted.body.terms


def test_the_advice_on_columns_that_matter_only_together_works():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
    rows["y"] = (rows["a"] > 0) ^ (rows["b"] > 0)
    assert "set degree to 2" in MARS().fit(rows, "y").summary()
    assert MARS(degree=2).fit(rows, "y").evaluate(rows)["accuracy"] > 0.85
