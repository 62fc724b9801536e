"""Thresholds and their costs, against counting the scored rows."""

import json

import numpy as np
import pytest
from sklearn import metrics as oracle

import sqltree
from sqltree.cli.main import main
from tests.analysis.test_evaluation import table


def errors(scored, threshold, label="yes"):
    """The weight of the misses, and of the false alarms."""
    flagged, actual = scored[f"p_{label}"] >= threshold, scored["y"] == label
    return scored["w"][actual & ~flagged].sum(), scored["w"][flagged & ~actual].sum()


@pytest.mark.parametrize(
    ("learner", "classes"),
    [(sqltree.CART(max_depth=4, prune=False), ["no", "yes"]), (sqltree.MARS(), ["no", "yes"]),
     (sqltree.C45(), ["maybe", "no", "yes"])],
)  # fmt: skip
@pytest.mark.sample(1)
def test_the_table_and_the_best_threshold(learner, classes):
    model = learner.fit(table(0, classes=classes), "y", exclude="w")
    rows = table(1, classes=classes).assign(w=1.0)
    scored = model.predict(rows, proba=True)
    result = model.evaluate(rows, positive="yes", threshold=0.25)
    flagged = scored["p_yes"] >= 0.25
    assert result.precision == pytest.approx(oracle.precision_score(scored["y"] == "yes", flagged))
    assert result.confusion["yes"].sum() == flagged.sum()
    assert result.thresholds.loc[0.25, "recall"] == pytest.approx(result.recall)
    for threshold, row in result.thresholds.iterrows():
        assert (row["misses"], row["false_alarms"]) == errors(scored, threshold)
    every = np.array([errors(scored, each) for each in {*scored["p_yes"], 1.0}])
    for miss in 0.001, 0.3, 1, 7, 1000:
        best = result.best_threshold(miss=miss, false_alarm=1)
        assert np.dot(errors(scored, best), [miss, 1]) == pytest.approx(min(every @ [miss, 1]))
        assert result.costs(miss=miss)["cost"][best] == pytest.approx(min(every @ [miss, 1]))


def test_on_many_weighted_rows_the_best_is_within_a_thousandth_of_the_misses():
    model, rows = sqltree.MARS().fit(table(0), "y", exclude="w"), table(1, n=20_000)
    scored = model.predict(rows, proba=True).sort_values("p_yes", ascending=False)
    hit = scored["y"] == "yes"
    all_missed = 5 * scored["w"][hit].sum()
    least = all_missed + (scored["w"] * np.where(hit, -5, 1)).cumsum().min()
    best = model.evaluate(rows, weight="w").best_threshold(miss=5)
    assert -1e-6 <= np.dot(errors(scored, best), [5, 1]) - least <= all_missed / 1000


def test_bad_input():
    model = sqltree.CART(max_depth=1, prune=False).fit(table(0), "y")
    regressor = sqltree.CART(max_depth=1, prune=False).fit(table(0, classes=()), "y")
    for attempt, message in [
        (lambda: model.evaluate(table(1), threshold=10), "threshold must be"),
        (lambda: model.evaluate(table(1)).best_threshold(miss=0), "miss must be"),
        (lambda: model.evaluate(table(1).assign(y="no")).best_threshold(miss=1), "none of the"),
        (lambda: regressor.evaluate(table(1, classes=()), threshold=0.5), "predicts a number"),
        (lambda: regressor.evaluate(table(1, classes=())).costs(miss=1), "predicts a number"),
    ]:
        with pytest.raises(sqltree.SqltreeError, match=message):
            attempt()


def test_the_command(tmp_path, capsys):
    saved, rows = str(tmp_path / "m.json"), str(tmp_path / "rows.parquet")
    model = sqltree.CART(max_depth=3, prune=False).fit(table(0), "y", exclude="w")
    model.save(saved)
    table(1).to_parquet(rows)
    expected = model.evaluate(rows, threshold=0.3)
    best = expected.best_threshold(miss=8, false_alarm=2)
    command = ["evaluate", saved, rows, "--threshold", "0.3", "--tables"]
    command += ["--miss-cost", "8", "--false-alarm-cost", "2"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert str(expected) in printed and f"--threshold {best}" in printed
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["best_threshold"], found["recall"]) == (best, expected.recall)
    assert found["baseline"]["accuracy"] == expected.baseline["accuracy"]
