"""With no options, a model is sized by evidence, and nothing decisive is lost."""

import json

import numpy as np
import pandas as pd
import pytest

import sqltree
from sqltree.ensembles.forest import out_of_bag
from tests.learners import assert_leaves_part_the_rows
from tests.support import ROOT, shape

REAL = ROOT.parent / "shared" / "real"
SIZED = [sqltree.CART, sqltree.GrainTree, sqltree.ID3]


def forest(**options):
    return sqltree.RandomForest(n_estimators=20, **options)


def loss(model, rows, target="y"):
    """Log loss, or squared error."""
    scored = model.predict(rows, proba=bool(model.classes))
    if not model.classes:
        return np.mean((scored[target] - scored["prediction"]) ** 2)
    places = scored[target].map({label: k for k, label in enumerate(model.classes)})
    shares = scored.iloc[:, -len(model.classes) :].to_numpy()
    return -np.log(shares[np.arange(len(rows)), places.to_numpy(int)]).mean()


def constant_loss(train, test):
    if train["y"].dtype != bool:
        return np.mean((test["y"] - train["y"].mean()) ** 2)
    rate = train["y"].mean()
    return -np.log(np.where(test["y"], rate, 1 - rate)).mean()


def noisy_table(seed, rows, kind, signal):
    """`kind` is the rate of a class, or the shape of a number."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": random.normal(size=rows),
            "b": random.lognormal(0, 2, rows),
            "c": random.integers(0, 5, rows).astype(str),
            "d": random.integers(0, 100, rows).astype(str),
        }
    )
    lean = signal * (table["a"] + (table["c"] == "1"))
    if kind == "normal":
        return table.assign(y=lean + random.normal(size=rows))
    if kind == "claims":
        return table.assign(y=(random.random(rows) < 0.1) * random.lognormal(lean, 1.5))
    return table.assign(y=random.logistic(size=rows) < lean + np.log(kind / (1 - kind)))


@pytest.mark.slow
def test_two_neighbouring_outliers_do_not_vouch_for_a_forest():
    train, test = noisy_table(5052, 700, "claims", 0), noisy_table(1, 5000, "claims", 0)
    model = sqltree.RandomForest(n_estimators=16).fit(train, "y")
    assert loss(model, test) < 1.005 * constant_loss(train, test)


@pytest.mark.parametrize("scale", ["1e99", "1e-99"])
@pytest.mark.slow
def test_a_forests_shrinkage_does_not_depend_on_the_targets_unit(scale):
    rows = f"SELECT i % 50 AS a, (a / 50 + hash(i) % 10 / 100) * {scale} AS y FROM range(500) t(i)"
    assert sqltree.RandomForest(n_estimators=4, max_depth=3).fit(rows, "y").options["shrinkage"] < 5


@pytest.mark.parametrize(
    ("learner", "rows", "kind", "signal"),
    [
        (sqltree.CART, 500, 0.5, 0), (sqltree.CART, 3000, 0.02, 0),
        (sqltree.CART, 600, "normal", 0), (sqltree.CART, 2000, "claims", 0.2),
        (sqltree.GrainTree, 500, 0.5, 0),
        (sqltree.GrainTree, 1500, 0.1, 0.3), (sqltree.ID3, 3000, 0.02, 0),
        (sqltree.CHAID, 1500, 0.1, 0.3), (sqltree.CHAID, 600, 0.5, 0), (forest, 500, 0.1, 0),
        (forest, 600, "claims", 0.2),
    ],
)  # fmt: skip
@pytest.mark.sample(4)
@pytest.mark.slow
def test_unseen_rows_lose_no_more_than_to_a_constant(learner, rows, kind, signal):
    train, test = noisy_table(rows, rows, kind, signal), noisy_table(1, 10_000, kind, signal)
    assert loss(learner().fit(train, "y"), test) <= 1.01 * constant_loss(train, test)


def test_a_tree_keeps_no_lucky_split_that_its_trial_trees_lacked():
    assert len(sqltree.CART().fit(noisy_table(2006, 600, 0.02, 0), "y").nodes()) == 1


@pytest.mark.parametrize("learner", [*SIZED, sqltree.CHAID, forest])
@pytest.mark.sample(2)
def test_no_probability_is_0_or_1(learner):
    train = noisy_table(3, 800, 0.5, 30)
    model = learner(max_depth=5).fit(train, "y")
    assert model.predict(train, proba=True)["p_true"].between(0, 1, inclusive="neither").all()
    assert model.evaluate(train)["accuracy"] > 0.9


@pytest.mark.parametrize("learner", SIZED[:2])
@pytest.mark.slow
def test_a_table_of_counts_is_its_repeated_rows(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT i % 7 AS a, 'v' || i % 5 AS b,
            hash(i) % 100 < 10 + 8 * (i % 7) + 20 * (i % 5 = 2)::INT AS y FROM range(5000) r(i);
        CREATE TABLE counts AS SELECT *, count(*) AS n FROM t GROUP BY ALL"""
    )
    repeated = learner().fit("t", "y", con=con)
    counted = learner().fit("counts", "y", weight="n", con=con)
    assert shape(counted) == shape(repeated)
    assert counted.options["shrinkage"] == repeated.options["shrinkage"]
    assert {"a", "b"} <= set(repeated.nodes()["split_on"])


def test_repeats_do_not_vouch_for_noise(con):
    con.execute(
        """CREATE TABLE t AS SELECT i % 6 AS a, i // 6 % 6 AS b, i // 36 % 6 AS c,
        hash(i + 5) % 2 = 0 AS y FROM range(4000) r(i)"""
    )
    assert len(sqltree.CART().fit("t", "y", con=con).nodes()) < 10


@pytest.mark.parametrize("learner", [*SIZED, sqltree.C45, sqltree.CHAID, forest])
@pytest.mark.sample(2)
def test_a_flag_that_decides_a_rare_class_is_found(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT i % 1000 = 0 AS flag, hash(i) % 1000 AS u, hash(-i) % 999 AS v,
            CASE WHEN flag THEN 'rare' WHEN hash(i, 1) % 2000 < 500 + u THEN 'a' ELSE 'b' END AS y
        FROM range(30000) r(i)"""
    )
    model = learner(max_depth=4).fit("t", "y", con=con)
    assert set(model.predict("FROM t WHERE flag", con=con)["prediction"]) == {"rare"}


@pytest.mark.parametrize("max_bins", ["auto", None])
@pytest.mark.slow
def test_a_held_out_slice_is_counted_in_afterwards(con, max_bins):
    con.execute(
        """CREATE TABLE t AS SELECT hash(i) % 100000 AS u, nullif(hash(-i) % 997, 3) AS v,
            'c' || hash(i, 2) % 300 AS c, hash(i, 3) % 40 AS w,
            hash(i, 1) % 200000 < u + 50 * coalesce(v, 0) + 20000 * (c LIKE '%7')::INT AS y
        FROM range(130000) r(i)"""
    )
    model = sqltree.CART(max_depth=4, max_bins=max_bins).fit("t", "y", con=con)
    assert "counted in afterwards" in " ".join(model.summary().split())
    assert_leaves_part_the_rows(con, model, "t")


def test_one_heavy_row_hides_no_split():
    rows = pd.DataFrame({"x": [0, 1] * 5, "w": [1_000_000] + [1] * 9})
    model = sqltree.CART().fit(rows.assign(y=rows["x"] == 1), "y", weight="w")
    assert list(model.predict(rows)["prediction"]) == list(rows["x"] == 1)


@pytest.mark.parametrize("learner", [sqltree.CART, sqltree.CHAID])
@pytest.mark.sample(1)
def test_class_weights_shift_the_estimates_and_not_the_splits(learner):
    train = noisy_table(5, 6000, 0.02, 1)
    plain, balanced = (
        learner(class_weight=w, max_depth=4).fit(train, "y") for w in (None, "balanced")
    )
    assert list(balanced.nodes()["predicate"]) == list(plain.nodes()["predicate"])
    p, q = (m.predict(train, proba=True)["p_true"].to_numpy() for m in (plain, balanced))
    rate = train["y"].mean()
    assert q / (1 - q) == pytest.approx(p / (1 - p) * (1 - rate) / rate)


def test_an_estimate_is_drawn_towards_its_parents():
    rows = pd.DataFrame({"x": [0] * 5 + [1] * 45, "y": [100.0] * 5 + [0.0] * 45})
    model = sqltree.CART(shrinkage=10, task="regression").fit(rows, "y")
    found = model.predict(pd.DataFrame({"x": [0, 1]}))["prediction"]
    assert list(found) == pytest.approx([(5 * 100 + 10 * 10) / 15, 10 * 10 / 55])


def test_the_options_used_give_the_same_tree_again():
    train = noisy_table(7, 3000, "normal", 1).drop(columns="d")
    model = sqltree.CART(max_depth=6).fit(train, "y")
    assert shape(sqltree.CART(**model.options).fit(train, "y")) == shape(model)


def test_max_leaves_keeps_the_splits_that_best_first_growth_would():
    from sklearn.tree import DecisionTreeRegressor

    train = noisy_table(9, 1500, "normal", 1)[["a", "b", "y"]]
    model = sqltree.CART(prune=False, min_samples_leaf=5, max_leaves=23).fit(train, "y")
    peer = DecisionTreeRegressor(min_samples_leaf=5, max_leaf_nodes=23)
    expected = peer.fit(train[["a", "b"]], train["y"]).predict(train[["a", "b"]])
    assert list(model.predict(train)["prediction"]) == pytest.approx(list(expected))


@pytest.mark.slow
def test_a_forest_ranks_a_real_column_above_noise():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"real": random.random(2000) < 0.5, "noise": random.random(2000)})
    model = forest(max_depth=8).fit(
        rows.assign(y=random.random(2000) < 0.4 + 0.2 * rows["real"]), "y"
    )
    assert model.importances["real"] > 2 / 3


@pytest.mark.parametrize("learner", [*SIZED, sqltree.CHAID])
@pytest.mark.sample(2)
@pytest.mark.slow
def test_the_advice_on_a_single_leaf_works(learner):
    rows = noisy_table(11, 600, 0.5, 0).drop(columns="d")
    [note] = learner().fit(rows, "y").fitted.summary.notes
    advised = {"alpha_split": 1} if "alpha_split=1" in note else {"prune": False}
    assert all(f"{option}={value}" in note for option, value in advised.items())
    assert len(learner(max_depth=2, **advised).fit(rows, "y").nodes()) > 1


@pytest.mark.skipif(not REAL.is_dir(), reason="the real tables are not beside this checkout")
@pytest.mark.parametrize("name", ["shuttle", "loans", "crashes", "medical"])
@pytest.mark.slow
def test_as_good_as_a_tuned_tree_on_real_tables(name):
    about = json.loads((REAL / "tables.json").read_text())[name]
    rows, tuned = pd.read_parquet(REAL / f"{name}.parquet"), about["peers"]["sklearn_tree"]
    held = rows.pop("held_out")
    for learner in SIZED[: 1 if "rmse" in tuned else 2]:
        found = learner().fit(rows[~held], about["target"]).evaluate(rows[held])
        metric = "rmse" if "rmse" in tuned else "log_loss"
        assert found[metric] <= 1.01 * tuned[metric]
        assert metric == "rmse" or found["accuracy"] >= tuned["accuracy"] - 0.01


@pytest.mark.slow
def test_a_forced_split_is_made_however_little_the_splits_above_it_gained():
    table = noisy_table(0, 20_000, 0.5, 0.05)
    forced = ["a", "c", "d", "a", "c", "d", "b"]
    model = sqltree.CART(first_splits=forced, min_samples_leaf=20).fit(table, "y")
    leaves = model.nodes().query("depth < 7 and rows > 200")["node"]
    assert all(model.fitted.trees[0].nodes[number].children for number in leaves)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_chance_split_that_chaids_trial_trees_lacked_is_shrunk_away(seed):
    tables = (noisy_table(100 * seed + k, 500, 0.5, 0) for k in range(100))
    fits = ((table, sqltree.CHAID().fit(table, "y")) for table in tables)
    train, model = next(fit for fit in fits if len(fit[1].nodes()) > 1)
    test = noisy_table(1, 10_000, 0.5, 0)
    assert loss(model, test) <= 1.01 * constant_loss(train, test)


def wide_table(seed, rows=12_000):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, 8, (rows, 45))).add_prefix("x")
    table["account"] = random.integers(0, 1500, rows).astype(str)
    return table, random.normal(size=rows)


@pytest.mark.slow
def test_columns_that_show_nothing_are_dropped_and_the_others_kept(con):
    table, noise = wide_table(0)
    table["y"] = table["x40"] + table["x41"] * (table["x40"] > 5) + table["x44"] / 3 + 5 * noise
    model = sqltree.CART(max_depth=6, first_splits=["x40"]).fit(table, "y")
    assert "11 of the columns were no longer tried" in model.summary()
    deep = model.nodes().query("depth == 4")["node"]
    tried = {column for node in deep for column in model.explain(node).candidates}
    assert {"x41", "x44"} <= tried
    assert "account" not in tried
    con.register("t", table)
    assert_leaves_part_the_rows(con, model, "t")


@pytest.mark.slow
def test_a_weak_column_that_a_strong_one_masks_is_not_dropped():
    table, noise = wide_table(1)
    table["strong"] = 1000 * noise.clip(-2, 2).round(0) + 100 * (np.arange(len(table)) % 8)
    table["y"] = table["strong"] + table["x44"]
    model = sqltree.CART(max_depth=10).fit(table, "y")
    assert loss(model, table) < table["x44"].var() / 2


@pytest.mark.slow
def test_a_small_forest_on_noise_predicts_the_tables_own_mean():
    table = noisy_table(5002, 500, "claims", 0)
    predicted = sqltree.RandomForest(n_estimators=3).fit(table, "y").predict(table)["prediction"]
    assert list(predicted) == pytest.approx([table["y"].mean()] * 500, rel=0.01)


@pytest.mark.parametrize("y", ["flag", "1000 * flag::INT + i % 3 / 7"])
@pytest.mark.slow
def test_a_forest_judges_itself_on_rare_targets_too(con, monkeypatch, y):
    monkeypatch.setattr(out_of_bag, "MOST_ROWS", 200)
    monkeypatch.setattr(out_of_bag, "RARE_ROWS", 20)
    rows = f"SELECT i % 1000 = 7 AS flag, i % 97 AS a, {y} AS y FROM range(20000) r(i)"
    for seed in range(3):
        forest = sqltree.RandomForest(n_estimators=4, max_features=None, random_state=seed)
        found = forest.fit(rows, "y", con=con).predict(f"FROM ({rows}) WHERE flag", con=con)
        assert found["prediction"].astype(float).min() > 0.8 * float(found["y"].min())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.sample(1)
@pytest.mark.slow
def test_a_forest_on_few_rows_ranks_a_real_column_above_noise(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"real": random.random(300) < 0.5, "noise": random.normal(size=300)})
    table["y"] = random.random(300) < 0.3 + 0.4 * table["real"]
    assert forest().fit(table, "y").importances["real"] > 0.5


def test_large_whole_weights_get_a_note_whose_advice_works():
    table = noisy_table(0, 800, 0.5, 0).assign(w=1234)
    learner = sqltree.CART(max_depth=3)
    assert (
        "set weight_type to 'relative'"
        in learner.fit(table, "y", weight="w").fitted.summary.notes[0]
    )
    assert len(learner.fit(table, "y", weight="w", weight_type="relative").nodes()) == 1
