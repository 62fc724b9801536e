"""Every algorithm, and what is built on them, gives the same results on every engine."""

import pandas as pd
import pytest

import sqltree
from sqltree import C45, CART, CHAID, ID3, MARS, GrainTree, RandomForest
from sqltree.trees.growth import lookups
from tests import support
from tests.engines.conformance import (
    WITH_TABLES,
    assert_same_tree,
    assert_scores_alike,
    fit_both,
    load,
    on_engines,
)
from tests.learners import TREES

SETS = support.reference_json("datasets") or {"absent": {"classes": True}}
AMOUNTS = [name for name, about in SETS.items() if not about["classes"]]
CHURN = """
    SELECT plan, channel, age, credit, signed_up, tickets, amount > -4.2 AS label, amount,
        1 + logins % 3 AS visits
    FROM bench_mixed(600, 1)
"""


@pytest.fixture(autouse=True)
def _macros(con):
    support.load_bench_macros(con)


def load_churn(db, con, unused="amount, visits"):
    load(db, con, f"SELECT * EXCLUDE ({unused}) FROM ({CHURN})")


@support.needs_reference
@on_engines(
    "name learner",
    [(name, tree) for name in SETS for tree in ([CART] if name in AMOUNTS else TREES)],
    duckdb=[],
    spark=[("weather_nominal", ID3), ("iris", CART)],
    postgres=[("iris", tree) for tree in TREES],
    read_only=[("vote", C45), ("iris", CHAID)],
)
@pytest.mark.slow
def test_single_trees_are_identical_on_the_reference_sets(db, con, name, learner):
    target = support.load_reference(con, name)
    load(db, con, "FROM data")
    model, expected = fit_both(db, con, learner(), target)
    assert support.shape(model) == support.shape(expected)


@support.needs_reference
@on_engines(
    "name", [*AMOUNTS, "diabetes"], duckdb=[], postgres=["diabetes"], spark=[], read_only=[]
)
def test_mars_agrees_on_the_reference_sets(db, con, name):
    target = support.load_reference(con, name)
    load(db, con, "FROM data")
    assert_same_predictions(con, *fit_both(db, con, MARS(degree=2), target))


@support.needs_reference
@on_engines(
    "name", ["vote", "diabetes", "friedman1"], WITH_TABLES, duckdb=[], postgres=["vote"], spark=[]
)
def test_forests_are_as_accurate_on_the_reference_sets(db, con, name):
    target = support.load_reference(con, name)
    load(db, con, "FROM train")
    metric = "r2" if name in AMOUNTS else "auc"
    ours, expected = (
        model.evaluate("test", con=con)[metric]
        for model in fit_both(db, con, RandomForest(n_estimators=50), target)
    )
    assert ours == pytest.approx(expected, abs=0.03)


def assert_same_predictions(con, model, expected):
    ours, theirs = (
        each.predict("t", con=con, proba=bool(each.classes)).iloc[:, -1]
        for each in (model, expected)
    )
    assert theirs.nunique() > 10
    assert list(ours) == pytest.approx(list(theirs), rel=1e-6, abs=1e-6)


@on_engines("learner", TREES, duckdb=[CART], spark=[GrainTree, C45], trino=[CHAID])
@pytest.mark.slow
def test_a_weighted_tree_and_its_scores(db, con, learner):
    load_churn(db, con, "amount")
    model, expected = fit_both(db, con, learner(max_depth=2), "label", weight="visits")
    assert_same_tree(model, expected)
    assert_scores_alike(db, con, model, segments=True)


@on_engines("learner", [CART, ID3, CHAID], duckdb=[], spark=[], read_only=[CART])
@pytest.mark.slow
def test_many_classes(db, con, learner):
    label = "'c' || (3 * LEAST(tickets, 3) + logins // 134)"
    load(db, con, f"SELECT tickets, logins, plan, country, {label} AS y FROM bench_mixed(600, 1)")
    model, expected = fit_both(db, con, learner(max_depth=3), "y")
    assert len(model.classes) == 12
    assert_same_tree(model, expected)


@on_engines(duckdb=[], spark=[], standby=[])
@pytest.mark.slow
def test_a_few_bad_values_among_many(db, con):
    rows = """SELECT 'M' || i % 100 AS merchant, i % 7 AS a,
        uniform(i, 1, 0) < CASE WHEN i % 100 < 2 THEN 0.9 ELSE 0.02 END AS y
        FROM range(2000) r(i)"""
    load(db, con, rows)
    model, expected = fit_both(db, con, CHAID(max_depth=3), "y")
    assert "a few of its many values" in model.explain(0).reason
    assert_same_tree(model, expected)


@on_engines(duckdb=[], spark=[], standby=[])
@pytest.mark.slow
def test_an_idle_column_is_dropped(db, con):
    rows = """SELECT 'A' || i % 1009 AS account, i % 7 AS a, i % 11 AS b,
        a + b + 9 * normal(i, 1, 0) AS y FROM range(40000) r(i)"""
    load(db, con, rows)
    model, expected = fit_both(db, con, CART(max_depth=4, max_bins=20), "y")
    assert "1 of the columns" in model.summary()
    assert_same_tree(model, expected)


@on_engines(spark=[])
def test_a_regression_tree_and_its_evaluation(db, con):
    load_churn(db, con, "label, visits")
    model, expected = fit_both(db, con, CART(max_depth=2), "amount")
    assert_same_tree(model, expected)
    assert dict(model.evaluate("t", con=db.con)) == pytest.approx(
        dict(model.evaluate("t", con=con))
    )


@on_engines("target", ["amount", "label"], spark=["label"], trino=[])
@pytest.mark.slow
def test_mars_and_its_scores(db, con, target):
    load_churn(db, con, "visits, " + ("label" if target == "amount" else "amount"))
    model, expected = fit_both(db, con, MARS(max_terms=7), target)
    assert_same_predictions(con, model, expected)
    assert_scores_alike(db, con, model)


@on_engines("target", ["amount", "label"], WITH_TABLES, spark=["label"])
@pytest.mark.slow
def test_a_forest_and_its_scores(db, con, target):
    load_churn(db, con, "visits, " + ("label" if target == "amount" else "amount"))
    model, expected = fit_both(db, con, RandomForest(n_estimators=20, max_depth=3), target)
    metric = "auc" if model.classes else "r2"
    ours, theirs = (each.evaluate("t", con=con)[metric] for each in (model, expected))
    assert ours == pytest.approx(theirs, abs=0.04)
    assert model.oob_score == pytest.approx(expected.oob_score, abs=0.05)
    assert_scores_alike(db, con, model)


@on_engines()
def test_evaluation_and_segments(db, con):
    load_churn(db, con)
    model = CART(max_depth=3).fit("t", "label", con=con)
    ours, expected = (model.evaluate("t", con=each) for each in (db.con, con))
    assert dict(ours) == pytest.approx(dict(expected))
    assert ours.counts == expected.counts
    pd.testing.assert_frame_equal(ours.lift_table, expected.lift_table)
    pd.testing.assert_frame_equal(model.segments("t", con=db.con), model.segments("t", con=con))


@on_engines(spark=[])
def test_permutation_importances_find_the_same_best_column(db, con):
    load_churn(db, con)
    model = CART(max_depth=1).fit("t", "label", con=con)
    found = model.permutation_importances("t", con=db.con)
    assert list(found[found > 0].index) == [model.nodes()["split_on"][0]]


@on_engines(trino=[])
def test_a_holdout(db, con):
    load_churn(db, con)
    _, held_out = sqltree.fit_with_holdout(CART(max_depth=1, cp=0), "t", "label", 0.25, con=db.con)
    assert sum(held_out.counts.values()) == pytest.approx(150, abs=35)
    assert held_out.auc > 0.55


@on_engines(spark=[])
@pytest.mark.slow
def test_cp_by_cross_validation(db, con):
    load(db, con, "SELECT x0, x1, x2, (x0 > 0.5) <> (x3 < 0.1) AS y FROM bench_num(600, 1)")
    model, expected = fit_both(db, con, CART(cp="cv", max_depth=3), "y")
    assert len(model.nodes()) == 3
    assert_same_tree(model, expected)


@on_engines(
    "learner target",
    [(CART, "label"), (C45, "label"), (CART, "amount")],
    duckdb=[],
    sqlite=[],
    spark=[],
    read_only=[(CART, "label")],
)
@pytest.mark.slow
def test_a_binned_and_packed_table(db, con, learner, target):
    # Few enough rows to be their own sample, so that no engine's hash decides the bins.
    outcome = {"label": "amount > -4.2", "amount": "amount"}[target]
    columns = f"* EXCLUDE (customer_id, label, amount), {outcome} AS {target}"
    load(db, con, f"SELECT {columns} FROM bench_mixed(31_000, 1)")
    model, expected = fit_both(db, con, learner(max_depth=3, max_bins=63), target)
    assert db.read_only or any("codes_0" in query.sql for query in model.queries)
    assert_same_tree(model, expected)


@on_engines(duckdb=[], sqlite=[], trino=[])
@pytest.mark.slow
def test_a_table_so_large_that_counts_are_subtracted(db, con, monkeypatch):
    # So that Spark looks up two levels, rewrites its rows, and looks up again.
    monkeypatch.setattr(lookups, "most_steps", lambda layout: 2)
    load(db, con, "SELECT c0, c2, c15, round(amount / 3) AS x, label FROM bench_cat(300_000, 1)")
    model, expected = fit_both(db, con, CART(max_depth=5, prune=False), "label")
    assert any("lineage" in query.sql for query in model.queries)
    assert_same_tree(model, expected)


@on_engines(sqlite=[], spark=[])
@pytest.mark.slow
def test_sampled_bins_part_the_raw_values_as_they_parted_the_codes(db, con):
    columns = "signed_up, last_seen, spend, credit, amount"
    load(db, con, f"SELECT {columns} FROM bench_mixed(70_000, 1)")
    learner = CART(max_depth=3, prune=False)
    model, expected = fit_both(db, con, learner, "amount")
    leaves = model.nodes().query("is_leaf")
    scored = model.to_sql("t", dialect=db.dialect, segments=True)
    counted = db.rows(f"SELECT leaf, COUNT(*) FROM ({scored}) AS scored GROUP BY leaf")
    assert dict(counted) == dict(zip(leaves["node"], leaves["rows"], strict=True))
    ours, theirs = (each.evaluate("t", con=con).rmse for each in (model, expected))
    assert ours == pytest.approx(theirs, rel=0.005)
