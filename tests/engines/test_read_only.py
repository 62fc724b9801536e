"""Training with SELECT alone: what it costs, what it refuses, and how it routes rows."""

import os
import signal
import threading
import time

import pandas as pd
import pytest

import sqltree
from sqltree import CART, MARS, GrainTree, RandomForest, SqltreeError
from sqltree.engines import connect, read_only
from sqltree.learners.boosting import GradientBoosting
from sqltree.sqlkit.build import verbatim
from sqltree.trees.growth import inline, plan
from sqltree.trees.sizing import dealing
from tests.engines.conformance import READ_ONLY, assert_same_tree, fit_both, load, on_engines

ROWS = """
SELECT (hash(i, 1) % 11)::INT AS x, NULLIF(hash(i, 2) % 7, 3)::INT AS z, 'g' || i % 5 AS g,
    x + COALESCE(z, 9) + 3 * (g IN ('g1', 'g4'))::INT + hash(i, 3) % 4 > 11 AS y
FROM range({}) AS r(i)
"""
FIRST_ROW = "SELECT * FROM t WHERE id = 1"


@on_engines(engines=READ_ONLY)
def test_only_selects_run_and_each_level_is_one_scan(db, con):
    load(db, con, ROWS.format(300))
    model, expected = fit_both(db, con, CART(max_depth=3, max_bins=15), "y")
    assert_same_tree(model, expected)
    sent = [query for query in model.queries if not query.local]
    assert {query.sql.lstrip("( \n").split()[0] for query in sent} == {"SELECT", "WITH"}
    assert [query.scans for query in sent if query.purpose.startswith("Depth")] == [1, 1, 1]
    scans = sum(query.scans for query in sent)
    assert f"{scans} of the source" in str(model.summary())
    assert not expected.fitted.summary.scans


@on_engines("learner", [RandomForest, GradientBoosting], READ_ONLY, trino=[])
def test_ensembles_say_that_they_need_working_tables(db, con, learner):
    load(db, con, ROWS.format(30))
    with pytest.raises(SqltreeError, match="needs working tables"):
        learner().fit("t", "y", con=db.con)


@pytest.mark.parametrize(("levels", "branches"), [(2, 600), (10, 7)])
def test_a_tree_too_large_for_one_case(sqlite, con, monkeypatch, levels, branches):
    monkeypatch.setattr(inline, "MOST_LEVELS", levels)
    monkeypatch.setattr(inline, "MOST_BRANCHES", branches)
    load(sqlite, con, ROWS.format(300))
    model, expected = fit_both(sqlite, con, CART(max_depth=6, prune=False), "y")
    assert any("_sqltree_rows AS" in query.sql for query in model.queries)
    assert_same_tree(model, expected)


@on_engines(engines=READ_ONLY, trino=[])
def test_a_deep_tree(db, con):
    load(db, con, "SELECT i AS x, 4.0 ** i AS y FROM range(16) AS r(i)")
    model = CART(prune=False, task="regression").fit("t", "y", con=db.con, features=["x"])
    assert model.nodes()["depth"].max() > inline.MOST_LEVELS


@on_engines("learner", [CART, GrainTree], READ_ONLY, read_only=[CART], trino=[])
def test_a_held_out_slice_is_duckdbs(db, con, monkeypatch, learner):
    monkeypatch.setattr(dealing, "SLICE_FROM_ROWS", 1_000)
    monkeypatch.setattr("sqltree.prepare.encoding.PACKED_ROWS", 1_000)
    monkeypatch.setattr(plan, "MANY_ROWS", 500)
    noise = ", ".join(f"(hash(x, z, g, rowid, {k}) % 50)::INT AS n{k}" for k in range(2))
    con.execute(f"CREATE TABLE plain AS {ROWS.format(2_000)}")
    load(db, con, f"SELECT *, {noise} FROM plain")
    model, expected = fit_both(db, con, learner(max_depth=4, max_bins=63), "y")
    assert "held out while it grew" in model.fitted.summary.choices[0]
    assert model.fitted.summary.choices == expected.fitted.summary.choices
    assert not any(query.scans for query in model.queries if query.purpose.startswith("Test on"))
    assert_same_tree(model, expected)


@on_engines(engines=READ_ONLY, trino=[])
def test_a_tree_for_each_group(db, con):
    load(db, con, ROWS.format(600))
    models = fit_both(db, con, CART(max_depth=2), "y", by="g")
    ours, expected = (list(m.predict("t", con=con, proba=True)["p_true"]) for m in models)
    assert ours == pytest.approx(expected)


@on_engines("learner", [CART, MARS], READ_ONLY, read_only=[CART], trino=[])
def test_a_source_that_is_never_the_same_is_an_error(db, con, learner):
    load(db, con, ROWS.format(300))
    draw = "RANDOM()" if db.dialect != "clickhouse" else "randCanonical()"
    with pytest.raises(SqltreeError, match="The source changed"):
        learner().fit(f"SELECT {draw} AS r, x, y FROM t", "y", con=db.con)


@on_engines("undone", [False, True], ["clickhouse", "trino"], trino=[False])
def test_a_change_during_the_fit_is_an_error_even_if_it_is_undone(db, con, undone):
    def change(query):
        if not query.local and query.purpose.startswith("Depth 0"):
            db.rows("INSERT INTO t SELECT * FROM t")
        elif undone and query.purpose.startswith("Depth 1"):
            db.load("t", con.table("t"))

    load(db, con, ROWS.format(300))
    with pytest.raises(SqltreeError, match="The source changed"):
        CART(max_depth=2).fit("t", "y", con=db.con, on_query=change)


@on_engines(engines=["clickhouse"])
def test_a_change_of_values_or_of_a_holdout_is_an_error(db, con):
    def swap(query):
        if query.purpose.startswith(when):
            db.load("t", con.sql("SELECT * REPLACE (z + 100 * (id = 7)::INT + 1 AS z) FROM t"))

    for when in "Depth 0", "Check that the source":  # noqa: B007
        load(db, con, ROWS.format(100))
        with pytest.raises(SqltreeError, match="The source changed"):
            sqltree.fit_with_holdout(CART(max_depth=1), "t", "y", 0.3, con=db.con, on_query=swap)


@on_engines("target", ["y", "x"], READ_ONLY, read_only=["y"], trino=[])
def test_a_long_tally_stays_on_the_server(db, con, monkeypatch, target):
    monkeypatch.setattr(read_only, "MOST_LOCAL_TOTALS", 1)
    load(db, con, ROWS.format(200))
    task = "regression" if target == "x" else None
    model = CART(max_depth=2, task=task, prune=False).fit("t", target, con=con, exclude="id")
    ours, expected = (model.evaluate("t", con=each) for each in (db.con, con))
    pd.testing.assert_frame_equal(ours.table, expected.table)


@on_engines(engines=["sqlite", "clickhouse", "trino"])
def test_scoring_into_a_new_table_but_never_over_an_old_one(db, con):
    load(db, con, ROWS.format(50))
    model = CART(max_depth=1).fit("t", "y", con=con, exclude="id")
    model.predict("t", con=db.con, into="scored", replace=True)
    with pytest.raises(SqltreeError, match="Drop it first"):
        model.predict(FIRST_ROW, con=db.con, into="scored", replace=True)
    assert db.rows("SELECT COUNT(prediction) FROM scored") == [(50,)]
    db.rows("DROP TABLE scored")


@on_engines(engines=["sqlite", "trino"])
def test_ctrl_c_stops_a_long_query(db):
    endless = {
        "sqlite": "WITH RECURSIVE r(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r) "
        "SELECT MAX(i) FROM r",
        "trino": "SELECT MAX(a * b % c) AS endless FROM "
        + ", ".join(f"UNNEST(SEQUENCE(1, 10000)) AS {x} ({x})" for x in "abc"),
    }[db.dialect]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    wait = 3 if db.dialect == "trino" else 0.2
    with pytest.raises(KeyboardInterrupt), connect(db.con) as engine:
        threading.Timer(wait, os.kill, [os.getpid(), signal.SIGINT]).start()
        engine.fetch(verbatim(endless), "Never end")
    signal.signal(signal.SIGINT, handler)
    if db.dialect == "trino":
        time.sleep(1)
        states = "SELECT error_code FROM system.runtime.queries WHERE query LIKE 'SELECT MAX(a *%'"
        assert db.rows(states) == [("USER_CANCELED",)]
