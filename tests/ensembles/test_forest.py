import gc
import math
from collections import Counter
from itertools import pairwise
from statistics import fmean

import numpy as np
import pytest

import sqltree
from sqltree import RandomForest, SqltreeError
from sqltree.ensembles.forest import grow as training
from sqltree.ensembles.forest import out_of_bag as forest_oob
from sqltree.export.sql import ensemble_sql as ensemble_sql
from sqltree.export.sql import ensemble_walk as ensemble_walk
from sqltree.sqlkit import draws as sampling
from sqltree.sqlkit.build import ref, render
from tests import support
from tests.ensembles.forest_oracle import records, tree_values
from tests.support import scalar

# Every kind of column, with missing values, infinities, and names that our own tables use.
MIXED = """
    SELECT
        CASE WHEN h(i, 1) % 9 = 0 THEN NULL WHEN h(i, 1) % 9 = 1 THEN 'NaN'::DOUBLE
            WHEN h(i, 1) % 31 = 2 THEN '-inf'::DOUBLE ELSE h(i, 2) % 1000 / 7 END AS "low",
        (h(i, 3) % 50 / 3)::FLOAT AS "tree",
        NULLIF(h(i, 4) % 6, 0) + (1::BIGINT << 60) AS "node",
        (h(i, 5) % 900 / 100)::DECIMAL(38, 10) AS "x""y",
        DATE '2026-01-01' + (h(i, 6) % 300)::INT AS "order",
        TIMESTAMP '2026-01-01' + to_seconds(h(i, 7) % 99999) AS "年龄",
        ['O''Brien', 'a\\b', '', 'NULL', 'x"y', NULL, 'n' || i // 300][1 + h(i, 8) % 7] AS "child",
        CASE WHEN h(i, 9) % 5 > 0 THEN h(i, 10) % 2 = 0 END AS "flag",
        h(i, 3) % 50 / 10 + 2 * (h(i, 8) % 7 < 2)::INT + 2 * (h(i, 4) % 6 = 0)::INT
            + h(i, 11) % 100 / 70 AS amount,
        ['a', 'b', 'c'][1 + (amount > 3)::INT + (amount > 5)::INT] AS three,
        amount > 4 AS two
    FROM range({}, {}) AS r(i)
"""
TARGETS = ("amount", "three", "two")


@pytest.fixture
def mixed(con):
    con.execute("CREATE MACRO h(i, k) AS (hash(i * 100 + k) >> 8)::BIGINT")
    con.execute(f"CREATE TABLE mixed AS {MIXED.format(0, 200)}")
    con.execute(f"CREATE TABLE unseen AS {MIXED.format(300, 400)}")
    return con


def fit_mixed(con, target, source="mixed", weight=None, **options):
    others = [name for name in TARGETS if name != target]
    learner = RandomForest(**{"n_estimators": 6} | options)
    return learner.fit(source, target, con=con, exclude=others, weight=weight)


def splits(model):
    return [[(node.split, node.rows) for node in tree.nodes] for tree in model.fitted.body.trees]


def notes(model):
    return " ".join(model.fitted.summary.notes)


@pytest.mark.parametrize(("target", "max_bins"), [("amount", None), ("three", 8), ("two", None)])
@pytest.mark.slow
def test_both_forms_of_sql_average_the_trees(mixed, monkeypatch, target, max_bins):
    model = fit_mixed(mixed, target, max_bins=max_bins, min_samples_leaf=1)
    for most_nodes, unrolled in (0, 2), (0, 99), (math.inf, 2):
        monkeypatch.setattr(ensemble_walk, "MOST_UNROLLED", unrolled)
        monkeypatch.setattr(ensemble_sql, "MOST_CASE_NODES", most_nodes)
        query = model.to_sql("FROM mixed UNION ALL FROM unseen", proba=bool(model.classes))
        assert ("LIST_TRANSFORM" in query) == (most_nodes == 0)
        assert ("LIST_REDUCE" in query) == (most_nodes == 0 and unrolled == 2)
        rows = records(mixed, query)
        expected = tree_values(model, rows).mean(axis=1)
        names = [f"p_{label}" for label in model.fitted.classes] or ["prediction"]
        np.testing.assert_allclose([[row[n] for n in names] for row in rows], expected, atol=1e-12)
        if model.classes:
            winners = [model.classes[k] for k in expected.round(9).argmax(axis=1)]
            assert [row["prediction"] for row in rows] == winners


@pytest.mark.parametrize(
    "x",
    [
        "(1::HUGEINT << 100) + i",
        "(1e27::DECIMAL(38, 10) + i * 0.0000000001)::DECIMAL(38, 10)",
        "TIMESTAMPTZ '2026-03-29 00:30:00+00' + to_minutes(20 * i)",
        "make_timestamp_ns(i)",
        "TIME '12:00:00' + to_microseconds(i)",
        "to_days(i) + to_hours(1)",
        "CASE WHEN i = 3 THEN DATE 'infinity' ELSE DATE '2026-01-01' + i::INT END",
        "['a', 'b', 'c', 'd'][i + 1]::ENUM ('d', 'c', 'b', 'a')",
        "('00000000-0000-0000-0000-00000000000' || i)::UUID",
    ],
)
@pytest.mark.sample(4)
def test_the_walk_tells_neighbouring_values_apart(con, monkeypatch, x):
    monkeypatch.setattr(ensemble_sql, "MOST_CASE_NODES", 0)
    con.execute(f"CREATE TABLE t AS SELECT {x} AS x, i % 2 AS y FROM range(4) r(i), range(20)")
    model = RandomForest(n_estimators=1, oob_score=False).fit("t", "y", con=con)
    assert scalar(con, f"SELECT bool_and(prediction = y) FROM ({model.to_sql('t')})")


@pytest.mark.parametrize("n_values", [6, 7, 8, 15, 150])
@pytest.mark.sample(2)
def test_the_walk_finds_any_value_in_its_set(con, monkeypatch, n_values):
    monkeypatch.setattr(ensemble_sql, "MOST_CASE_NODES", 0)
    rows = """SELECT 'v' || NULLIF(i % {n}, 0) AS a, 'w' || i % 3 AS b,
        (hash(i % {n}) % 100 + i % 3) / 7 AS y FROM range(1000) r(i)"""
    learner = RandomForest(n_estimators=3, max_depth=4, oob_score=False)
    model = learner.fit(rows.format(n=n_values + 1), "y", con=con)
    query = model.to_sql(rows.format(n=n_values + 4))
    assert "GET_BIT" in query
    scored = records(con, query)
    expected = tree_values(model, scored).mean(axis=1)
    np.testing.assert_allclose([[row["prediction"]] for row in scored], expected, atol=1e-12)


def test_other_dialects_get_plain_cases(mixed, monkeypatch):
    monkeypatch.setattr(ensemble_sql, "MOST_CASE_NODES", 0)
    model = fit_mixed(mixed, "two", max_depth=2)
    assert "LIST_" not in model.to_sql("mixed", dialect="postgres")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_threads_row_order_and_batches_change_nothing(mixed, monkeypatch, target):
    mixed.execute("INSERT INTO mixed FROM mixed LIMIT 50")
    mixed.execute("SET threads = 1")
    first = fit_mixed(mixed, target, max_depth=5, max_features=1)
    mixed.execute("SET threads = 8")
    monkeypatch.setattr(training, "BATCH_NODES", 100)
    shuffled = "FROM mixed ORDER BY hash(rowid)"
    second = fit_mixed(mixed, target, shuffled, max_depth=5, max_features=1)
    assert len(second.queries) > 1.3 * len(first.queries)
    assert splits(first) == splits(second)
    assert first.oob_score == pytest.approx(second.oob_score)


def test_another_seed_gives_another_forest(mixed):
    forests = [fit_mixed(mixed, "two", max_depth=2, random_state=seed) for seed in (0, 1)]
    assert not any(tree in splits(forests[1]) for tree in splits(forests[0]))


@pytest.mark.slow
def test_more_trees_cost_no_more_statements(shop):
    few, many = (
        RandomForest(n_estimators=n, max_depth=2, max_features=None).fit(
            "customers", "churned", con=shop
        )
        for n in (training.PILOT_TREES + 1, 60)
    )
    assert len(few.queries) == len(many.queries)


@pytest.mark.parametrize("mean", [0.05, 1.0, 2.5, 40.0])
@pytest.mark.parametrize("constant", [True, False])
def test_counts_are_poisson(con, mean, constant):
    count = sampling.poisson(ref("u"), mean if constant else ref("m"))
    evenly = f"SELECT (i + 0.5) / 20000 AS u, {mean}::DOUBLE AS m FROM range(20000) AS r(i)"
    counts = con.sql(f"SELECT {render(count)} AS k FROM ({evenly})").df()["k"]
    assert (counts.mean(), counts.var()) == pytest.approx((mean, mean), rel=0.04)
    assert (counts == 0).mean() == pytest.approx(math.exp(-mean), abs=0.01)


@pytest.mark.parametrize("weighted", [False, True])
def test_repeats_of_a_row_are_drawn_independently(con, weighted):
    con.execute("CREATE TABLE t AS SELECT 1 AS x, 'a' AS y, 1 AS w FROM range(400)")
    source = "SELECT x, y, SUM(w) AS w FROM t GROUP BY ALL" if weighted else "t"
    model = RandomForest(n_estimators=400).fit(source, "y", con=con, weight="w")
    sizes = np.array([tree.nodes[0].weight for tree in model.fitted.body.trees])
    assert sizes.mean() == pytest.approx(400, abs=4)
    assert sizes.std() == pytest.approx(20, rel=0.15)  # drawn together, they would vary by 400


@pytest.mark.parametrize(("target", "max_bins"), [("amount", None), ("three", None), ("two", 8)])
@pytest.mark.sample(1)
def test_oob_score_is_that_of_the_trees_that_left_each_row_out(mixed, target, max_bins):
    """Each row is known by its weight, and the logged statements tell who drew it."""
    mixed.execute("CREATE TABLE t AS SELECT *, 0.5 + (rowid + 0.5) / 200 AS w FROM mixed")
    kept = []

    def keep_bags(query):
        if query.purpose.startswith("Draw the rows of trees"):
            everything = query.sql.split(" AS\n", 1)[1].replace("target,", "weight AS w,", 1)
            kept.extend(mixed.execute(f"SELECT node, w FROM ({everything})").fetchall())

    others = [name for name in TARGETS if name != target]
    model = RandomForest(n_estimators=7, max_bins=max_bins).fit(
        "t", target, con=mixed, exclude=others, weight="w", weight_type="frequency",
        on_query=keep_bags,
    )  # fmt: skip
    rows = records(mixed, "FROM t")
    out = np.array([[(tree, row["w"]) not in set(kept) for tree in range(7)] for row in rows])
    assert 0.3 < out.mean() < 0.45
    scored = out.any(axis=1)
    votes = (tree_values(model, rows) * out[..., None]).sum(axis=1)[scored]
    votes /= out.sum(axis=1)[scored, None]
    actual, weights = (np.array([row[name] for row in rows])[scored] for name in (target, "w"))
    if model.classes:
        right = np.array(model.classes)[votes.round(6).argmax(axis=1)] == actual
        expected = np.average(right, weights=weights)
    else:
        spread = np.average((actual - np.average(actual, weights=weights)) ** 2, weights=weights)
        expected = 1 - np.average((actual - votes[:, 0]) ** 2, weights=weights) / spread
    assert model.oob_score == pytest.approx(expected)
    assert model.fitted.body.out_of_bag.rows == scored.sum()


def test_counted_rows_score_out_of_bag_as_their_repeats_would(con):
    counted = "FROM (VALUES ('a', 1, 900), ('a', 0, 100), ('b', 1, 1), ('b', 0, 999)) t(x, y, n)"
    model = RandomForest(n_estimators=30).fit(counted, "y", con=con, weight="n")
    assert model.oob_score == pytest.approx(1899 / 2000)


def test_only_a_forest_has_an_oob_score(shop):
    for learner in (sqltree.CART(), RandomForest(n_estimators=2, oob_score=False)):
        with pytest.raises(SqltreeError, match="out-of-bag score"):
            _ = learner.fit("weather", "play", con=shop).oob_score


SMOOTH = """SELECT CASE WHEN i % 7 > 0 THEN hash(i, 1) % 9973 END AS a, hash(i, 2) % 991 / 7 AS b,
    hash(i, 3) % 5003 AS c, COALESCE(a, 0) / 9973 + b / 140 + hash(i, 4) % 100 / {} AS y
    FROM range(600) AS r(i)"""


def test_a_narrow_band_is_found(con):
    rows = """SELECT hash(i, 1) % 1000 AS a, hash(i, 2) % 997 AS b, hash(i, 3) % 991 AS c,
        hash(i, 4) % 983 AS d, a BETWEEN 380 AND 420 AS y FROM range({}, {}) AS r(i)"""
    model = RandomForest(n_estimators=20).fit(rows.format(0, 800), "y", con=con)
    assert model.evaluate(rows.format(800, 3000), con=con)["accuracy"] > 0.993


@pytest.mark.slow
def test_later_trees_skip_splits_that_would_be_cut_back(con, monkeypatch):
    monkeypatch.setattr(training, "PILOT_TREES", 8)
    forest = RandomForest(n_estimators=12, max_leaves=50, max_features=None, shrinkage=1)
    spared = forest.fit(SMOOTH.format(50), "y", con=con)
    monkeypatch.setattr(training, "_least_gain", lambda *_: -math.inf)
    whole = forest.fit(SMOOTH.format(50), "y", con=con)

    def scored(model):
        return sum(query.rows for query in model.queries if "score each" in query.purpose)

    assert scored(spared) < scored(whole)
    for own, other in zip(splits(spared), splits(whole), strict=True):
        assert (Counter(own) & Counter(other)).total() > 0.8 * len(other)


@pytest.mark.parametrize(("given", "smallest"), [({}, 30), ({"min_samples_split": 6}, 6)])
def test_later_trees_are_small_on_a_noisy_table(con, monkeypatch, given, smallest):
    monkeypatch.setattr(training, "PILOT_TREES", 4)
    model = RandomForest(n_estimators=6, max_depth=6, **given).fit(SMOOTH.format(5), "y", con=con)
    later = [n.rows for tree in model.fitted.trees[4:] for n in tree.nodes if n.children]
    assert smallest <= min(later) < 2 * smallest
    assert ("no node of under 30 rows" in model.summary()) == (not given)


def test_a_later_tree_with_room_makes_even_a_weak_split(con, monkeypatch):
    monkeypatch.setattr(training, "PILOT_TREES", 2)
    forest = RandomForest(n_estimators=20, max_leaves=2, max_features=1)
    trees = forest.fit(SMOOTH.format(500), "y", con=con).fitted.trees
    assert [len(tree.nodes) for tree in trees] == [3] * 20


@pytest.mark.slow
def test_the_limit_of_nodes_is_judged_by_the_later_trees(con, monkeypatch):
    monkeypatch.setattr(training, "PILOT_TREES", 4)
    monkeypatch.setattr(training, "MAX_NODES", 4000)
    trees = RandomForest(n_estimators=20).fit(SMOOTH.format(5), "y", con=con).fitted.trees
    assert 20 * len(trees[0].nodes) > 4000


def test_a_node_keeps_looking_past_constant_columns(con):
    constants = ", ".join(f"1.5::DOUBLE AS c{k}" for k in range(8))
    source = f"SELECT {constants}, i % 4 AS x, i % 2 = 0 AS y FROM range(200) AS r(i)"
    model = RandomForest(n_estimators=10, max_features=1).fit(source, "y", con=con)
    assert set(model.predict(source, con=con, proba=True)["p_true"]) == {0, 1}


def test_columns_are_drawn_evenly_and_ties_favour_none(con):
    twins = ", ".join(f"i % 2 AS c{k}" for k in range(4))
    source = f"SELECT {twins}, i % 2 = 0 AS y FROM range(40) AS r(i)"
    model = RandomForest(n_estimators=400).fit(source, "y", con=con)
    assert list(model.importances) == pytest.approx([0.25] * 4, abs=0.06)


@pytest.mark.parametrize(
    ("target", "given", "used"),
    [("two", "auto", 2), ("amount", "auto", 6), ("two", "log2", 3), ("two", 1, 1),
     ("two", 1.0, 8), ("two", 0.5, 4), ("two", None, 8), ("two", 99, 8)],
)  # fmt: skip
def test_max_features(mixed, target, given, used):
    learner = RandomForest(n_estimators=1, max_depth=1, max_features=given, oob_score=False)
    source = f"SELECT * EXCLUDE (amount, three, two), {target} FROM mixed LIMIT 4"
    assert learner.fit(source, target, con=mixed).options["max_features"] == used


@pytest.mark.parametrize(
    "wrong",
    [{"n_estimators": 0}, {"max_features": 1.5}, {"max_samples": 0}, {"random_state": None}],
)
def test_wrong_options_are_refused(wrong):
    with pytest.raises(SqltreeError, match=f"{next(iter(wrong))} must be"):
        RandomForest(**wrong)


@pytest.mark.slow
def test_a_large_table_is_sampled(con, monkeypatch):
    monkeypatch.setattr("sqltree.learners.forest.DEFAULT_DRAWS", 12_000)
    monkeypatch.setattr(forest_oob, "MOST_ROWS", 2_000)
    support.load_bench_macros(con)
    con.execute("CREATE TABLE t AS SELECT * EXCLUDE (amount) FROM bench_cat(40000, 1)")
    model = RandomForest(n_estimators=8, max_depth=5).fit("t", "label", con=con)
    assert (model.options["max_samples"], model.options["min_samples_leaf"]) == (12_000, 1)
    for tree in model.fitted.body.trees:
        assert tree.nodes[0].rows == pytest.approx(12_000, abs=450)
    assert model.fitted.body.out_of_bag.rows == pytest.approx(2_000, abs=180)
    scored = model.predict("FROM bench_cat(5000, 2)", con=con)
    assert model.oob_score == pytest.approx((scored.label == scored.prediction).mean(), abs=0.04)
    assert model.oob_score > 0.7
    assert "12,000 rows" in notes(model)


def test_class_weights_move_the_probabilities(con):
    source = "SELECT 1 AS x, i % 10 = 0 AS y FROM range(1000) AS r(i)"
    model = RandomForest(class_weight="balanced").fit(source, "y", con=con)
    assert model.predict(source, con=con, proba=True)["p_true"][0] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("source", "prediction", "why"),
    [
        ("SELECT i % 5 AS x, 'a' AS y FROM range(20) AS r(i)", "a", "one value"),
        ("SELECT 1 AS x, 'a' AS y", "a", "one value"),
        ("SELECT [i] AS x, i > 2 AS y FROM range(20) AS r(i)", True, "no usable column"),
    ],
)
def test_nothing_to_learn_gives_single_leaves(con, source, prediction, why):
    model = RandomForest(n_estimators=20).fit(source, "y", con=con)
    assert set(model.predict(source, con=con)["prediction"]) == {prediction}
    assert why in str(model)


@pytest.mark.parametrize("target", ["3 * a + 0.5", "a > 90"])
@pytest.mark.sample(1)
def test_a_leak_is_pointed_out(mixed, target):
    columns = ", ".join(f"h(i, {k}) % 1000 / 10 AS {name}" for k, name in enumerate("cbade"))
    source = f"SELECT {columns}, {target} AS y FROM range(300) AS r(i)"
    learner = RandomForest(n_estimators=1, max_depth=1)
    assert "'a' nearly decides 'y'" in notes(learner.fit(source, "y", con=mixed))
    deep = RandomForest(n_estimators=2).fit(source, "y", con=mixed, features=["b"])
    assert "leak" not in notes(deep)


def test_1200_stumps_save_load_and_score(shop, tmp_path):
    model = RandomForest(n_estimators=1200, max_depth=1).fit("weather", "play", con=shop)
    model.save(tmp_path / "forest.json")
    loaded = sqltree.load(tmp_path / "forest.json")
    assert loaded == model
    rows = records(shop, loaded.to_sql("weather", proba=True))
    expected = tree_values(model, rows).mean(axis=1)[:, 1]
    np.testing.assert_allclose([row["p_yes"] for row in rows], expected)


@pytest.mark.slow
def test_1500_columns(con):
    columns = ", ".join(f"(i + {k}) % {2 + k % 3} AS c{k}" for k in range(1500))
    con.execute(f"CREATE TABLE t AS SELECT {columns}, i % 2 = 0 AS y FROM range(24) AS r(i)")
    model = RandomForest(n_estimators=5, max_depth=1).fit("t", "y", con=con)
    assert scalar(con, f"SELECT bool_and(prediction = y) FROM ({model.to_sql('t')})")


def test_too_many_nodes_are_refused_after_the_first_batch(mixed, monkeypatch):
    monkeypatch.setattr(training, "BATCH_NODES", 200)
    with pytest.raises(SqltreeError, match="100,000 such trees"):
        fit_mixed(mixed, "three", n_estimators=100_000, min_samples_leaf=1)
    assert gc.isenabled()
    assert scalar(mixed, "SELECT count(*) FROM duckdb_tables() WHERE temporary") == 0


def test_progress_only_rises(mixed, monkeypatch):
    monkeypatch.setattr(training, "BATCH_NODES", 8)
    progress = [query.progress for query in fit_mixed(mixed, "two", max_depth=2).queries]
    assert all(0 <= before <= after <= 1 for before, after in pairwise(progress))
    assert progress[-1] > 0.9


@support.needs_reference
@pytest.mark.slow
@pytest.mark.full
def test_as_accurate_as_scikit_learn(con):
    ahead = []
    for name, peers in support.reference_json("holdout").items():
        target = support.load_reference(con, name)
        model = RandomForest(oob_score=False).fit("train", target, con=con)
        scored = model.predict("test", con=con)
        if model.classes:
            ahead.append((scored[target] == scored.prediction).mean() - peers["sklearn_forest"])
        else:
            rmse = math.sqrt(((scored[target] - scored.prediction) ** 2).mean())
            assert rmse < 1.05 * peers["sklearn_forest"], name
    assert fmean(ahead) > -0.01
