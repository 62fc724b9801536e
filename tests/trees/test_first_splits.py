"""A split on a few listed values is made only where it can be, and hides nothing else."""

import numpy as np
import pandas as pd
import pytest

from sqltree import C45, CHAID, RandomForest


def with_bad_merchants(rows=6_000):
    random = np.random.default_rng(0)
    a, merchant = random.normal(size=rows), random.integers(0, 100, rows)
    bad = (merchant < 2) | (random.random(rows) < 0.003)
    y = np.where(bad, "bad", np.where(a > 0, "p", "q"))
    return pd.DataFrame({"a": a, "merchant": merchant.astype(str), "half": merchant < 50, "y": y})


def accuracy(model, table):
    return (model.predict(table)["prediction"] == table["y"]).mean()


def test_a_group_without_the_listed_values_still_grows():
    table = with_bad_merchants()
    model = CHAID(max_depth=3).fit(table, "y", by="half")
    assert "many values" in model.group(True).explain(0).reason
    assert accuracy(model, table[~table["half"]]) > 0.9


def test_c45_still_grows_if_the_listed_value_is_a_missing_one():
    table = with_bad_merchants(12_000).drop(columns="half")
    table.loc[table["merchant"].isin(["0", "1"]), "merchant"] = None
    assert accuracy(C45(max_depth=3).fit(table, "y"), table) > 0.9


@pytest.mark.parametrize("learner", [CHAID, RandomForest])
def test_the_minimum_leaf_size_holds(learner):
    options = {"n_estimators": 2} if learner is RandomForest else {}
    model = learner(max_depth=3, min_samples_leaf=500, **options).fit(with_bad_merchants(), "y")
    assert min(node.weight for tree in model.fitted.trees for node in tree.nodes) >= 500


@pytest.mark.slow
def test_forced_levels_are_no_evidence_against_a_column():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 6, (20_000, 40))).add_prefix("x")
    table["y"] = np.where(table["x39"] > 2, "p", "q")
    for k in range(3):
        merchant = random.integers(0, 200, len(table))
        table[f"merchant{k}"] = merchant.astype(str)
        table.loc[merchant < 3, "y"] = f"bad{k}"
    assert accuracy(CHAID(max_depth=9).fit(table, "y"), table) > 0.98
