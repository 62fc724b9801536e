"""Gradient boosting: its losses, constraints, stopping and sampling."""

import json
from functools import partial
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

import sqltree
from sqltree import GradientBoosting, SqltreeError
from sqltree.cli.main import main
from sqltree.ensembles.boosting import dealing, pool, rounds, routing
from sqltree.export.sql.dialects import DIALECTS
from sqltree.learners import boosting
from sqltree.losses import LOSSES
from sqltree.sqlkit.build import double, inline, sql
from tests import support
from tests.ensembles import boosting_oracle as oracle
from tests.export.test_dialects import ENGINES, assert_same_scores

Few = partial(GradientBoosting, n_estimators=4, max_depth=3)
Plain = partial(GradientBoosting, smoothing=0, split_penalty=0, early_stopping=False)
FEATURES = ["a", "b", "kind"]
PARAMETERS = {"tweedie": {"tweedie_power": oracle.POWER}, "quantile": {"quantile": oracle.QUANTILE}}


def table(seed, n=400):
    """Features with missing values, a weight, an exposure, and targets of each kind."""
    rng = np.random.default_rng(seed)
    a, b, kind = rng.integers(0, 9, n), rng.integers(0, 6, n), rng.integers(0, 5, n)
    signal = np.sin(a) + (b - 2) * (kind % 2) / 3 + (kind == 2) / 2
    years = rng.uniform(0.5, 2, n)
    return pd.DataFrame(
        {
            "a": np.where(rng.random(n) < 0.1, np.nan, a),
            "b": b.astype(float),
            "kind": np.array(["p", "q", "r", "s", None])[kind],
            "w": rng.integers(1, 30, n),
            "years": years,
            "number": signal + rng.normal(size=n) / 2,
            "count": rng.poisson(np.exp(signal) * years),
            "cost": rng.gamma(4, np.exp(signal) * years / 4),
            "flag": signal + rng.logistic(size=n) / 2 > 0,
            "grade": np.array(list("xyz"))[np.digitize(signal + rng.normal(size=n) / 2, [0, 1])],
        }
    )


def scores(model, rows, **options):
    """A column for each of the model's scores: the prediction, or probabilities."""
    found = model.predict(rows, proba=bool(model.classes), **options)
    return found.iloc[:, -(len(model.classes) if len(model.classes) > 2 else 1) :].to_numpy(float)


@pytest.fixture
def large(monkeypatch):
    """A table of 6,000 rows is sampled, and dealt into batches, as one of millions would be."""
    monkeypatch.setattr(pool, "POOL_ROWS", 4_000)
    monkeypatch.setattr(pool, "PROBE_ROWS", 1_000)
    monkeypatch.setattr(dealing, "SPARE_ROWS", 1_000)
    monkeypatch.setattr(dealing, "BATCH_ROWS", 1_000)
    monkeypatch.setattr(rounds, "ROUNDS_PER_BATCH", 3)


# Losses


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        *product(["log"], ["flag", "grade"]),
        *product(["squared", "absolute", "quantile"], ["number"]),
        *product(["poisson", "tweedie"], ["count"]),
        ("gamma", "cost"),
    ],
)
@pytest.mark.slow
def test_each_loss_agrees_with_brute_force(loss, target):
    rows, rate = table(1), loss in oracle.POWERS
    # With many classes or large leaves, sorting the categories need not find their best grouping.
    features, leaf = (FEATURES[:2], 200) if target == "grade" else (FEATURES, 1)
    options = {"n_estimators": 4, "learning_rate": 0.5, "max_depth": 3, "min_samples_leaf": leaf}
    model = Plain(loss=loss, **options, **PARAMETERS.get(loss, {})).fit(
        rows, target, features=features, weight="w", exposure="years" if rate else None
    )
    y = pd.get_dummies(rows[target]) if target == "grade" else rows[[target]]
    arrays = y.to_numpy(float), rows["w"].to_numpy(), rows["years"].to_numpy()
    expected = oracle.boost(
        loss, rows[features], *arrays, rounds=4, rate=0.5, depth=3, min_leaf=leaf
    )
    assert len(np.unique(expected)) > 30
    assert scores(model, rows) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", sorted(LOSSES.keys() - {"log"}))
def test_a_gradient_is_the_slope_of_its_loss(con, name):
    loss = LOSSES[name](**PARAMETERS.get(name, {}))
    link, step = np.exp if loss.link == "log" else float, 1e-6

    def at(formula, y, score):
        query = sql("SELECT $x", x=formula(double(y), double(link(score))))
        return support.scalar(con, inline(query))

    for y, score in (0.5, 1.2), (7.0, 0.3):
        slope = (at(loss.loss, y, score + step) - at(loss.loss, y, score - step)) / (2 * step)
        halved = 1 if loss.leaf_quantile else 2
        assert at(loss.gradient, y, score) * halved == pytest.approx(slope, rel=1e-5)
        assert at(loss.loss, link(score), score) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("options", "target", "keywords", "message"),
    [
        ({"loss": "poisson"}, "number", {}, "0 or more, but 'number' goes down to -"),
        ({"loss": "gamma"}, "count", {}, "above 0, but 'count' goes down to 0. .* tweedie"),
        ({"loss": "tweedie"}, "zero", {}, "'zero' is always 0"),
        ({"loss": "squared"}, "grade", {}, "'grade'"),
        ({"loss": "log", "task": "regression"}, "flag", {}, "not for regression"),
        ({"quantile": 0.9}, "number", {}, "needs loss='quantile'"),
        ({"loss": "huber"}, "number", {}, "loss"),
        ({"class_weight": "balanced"}, "number", {}, "class_weight"),
        ({}, "count", {"exposure": "years"}, "exposure"),
        ({"loss": "poisson"}, "count", {"exposure": "number"}, "'number'"),
        ({"monotone": {"kind": 1}}, "number", {}, "numeric or date column"),
        ({"monotone": {"a": 1}}, "grade", {}, "has 3 classes"),
    ],
)
def test_mistakes(options, target, keywords, message):
    with pytest.raises(SqltreeError, match=message):
        Few(**options).fit(table(0, 60).assign(zero=0), target, features=FEATURES, **keywords)


def test_a_frequency_is_as_many_rows():
    rows = table(2, 150).eval("w = w % 3 + 1")
    weighted = Few().fit(rows, "flag", features=FEATURES, weight="w")
    repeated = Few().fit(rows.loc[rows.index.repeat(rows["w"])], "flag", features=FEATURES)
    assert weighted.fitted.body.used_features()
    assert scores(weighted, rows) == pytest.approx(scores(repeated, rows))


@pytest.mark.parametrize(("target", "weighted"), [("flag", True), ("grade", "z")])
@pytest.mark.slow
def test_a_class_weight_multiplies_the_odds(target, weighted):
    rows = table(3)
    plain, shifted = (
        scores(Few(class_weight=each).fit(rows, target, features=FEATURES), rows)[:, -1]
        for each in (None, {weighted: 3})
    )
    assert shifted / (1 - shifted) == pytest.approx(3 * plain / (1 - plain))


def test_one_heavy_row_does_not_hide_the_others():
    query = "SELECT range % 2 AS x, x = 1 AS y, IF(range = 0, 1000000, 1) AS w FROM range(10)"
    model = GradientBoosting(learning_rate=1).fit(query, "y", weight="w")
    assert list(model.predict(query)["prediction"]) == [False, True] * 5


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e15, 0), (1, 1e9)])
@pytest.mark.slow
def test_the_targets_unit_does_not_matter(scale, shift):
    rows, fit = table(4), partial(Few(early_stopping=False).fit, features=FEATURES)
    moved = fit(rows.assign(number=rows["number"] * scale + shift), "number")
    expected = scores(fit(rows, "number"), rows)
    assert (scores(moved, rows) - shift) / scale == pytest.approx(expected, abs=1e-4)


# Monotone


@pytest.mark.parametrize(
    ("seed", "loss", "target"),
    [(0, "log", "flag"), (1, "squared", "number"), (2, "quantile", "number"), (3, "gamma", "cost")],
)
@pytest.mark.filterwarnings("ignore:.*new to the model")
@pytest.mark.sample(2)
@pytest.mark.slow
def test_monotone_holds_on_a_grid(seed, loss, target):
    rows, signs = table(seed), np.random.default_rng(seed).choice([-1, 1], 2)
    axes = np.arange(-1, 10, 0.5), np.arange(-1, 7, 0.5), ["p", "q", "r", "s", None, "new"]
    grid = pd.DataFrame(product(*axes), columns=FEATURES)

    def steps(**options):
        learner = Plain(loss=loss, n_estimators=5, learning_rate=0.7, max_depth=4, **options)
        model = learner.fit(rows, target, features=FEATURES)
        found = scores(model, grid).reshape([len(axis) for axis in axes])
        if model.classes and model.fitted.positive_class(None) == 0:
            found = 1 - found
        return np.concatenate([s * np.diff(found, axis=k).ravel() for k, s in enumerate(signs)])

    held = steps(monotone=dict(zip("ab", signs.tolist(), strict=True)))
    assert steps().min() < 0 <= held.min() < held.max()


# The same model every time


@pytest.mark.parametrize(("target", "batched"), [("cost", False), ("flag", True)])
@pytest.mark.slow
def test_row_order_and_threads_do_not_matter(request, target, batched):
    if batched:
        request.getfixturevalue("large")
    rows = table(5, 6_000 if batched else 500).eval("x = number + years")

    def body(order, threads, seed=0):
        with duckdb.connect(config={"threads": threads}) as con:
            con.from_df(rows.sample(frac=1, random_state=order)).create("t")
            learner = Few(random_state=seed)
            model = learner.fit("t", target, con=con, features=[*FEATURES, "x"], weight="years")
        return model.fitted.body

    assert body(0, 1) == body(1, 4) != body(0, 1, seed=1)


# Stopping


def test_noise_gives_a_constant():
    rows = table(6).assign(flag=np.random.default_rng(0).random(400) < 0.3)
    model = GradientBoosting().fit(rows, "flag", features=[*FEATURES, "years"])
    assert scores(model, rows) == pytest.approx(rows["flag"].mean())
    assert "The model is a constant" in str(model)


@pytest.mark.slow
def test_a_small_noisy_table_is_not_overfitted():
    rows, unseen = table(7, 300), table(8, 3_000)
    options = {"features": [*FEATURES, "years"], "target": "flag"}
    stopped = GradientBoosting(learning_rate=0.4).fit(rows, **options)
    endless = Plain(learning_rate=0.4, n_estimators=20).fit(rows, **options)
    losses, result = stopped.fitted.body.held_loss, stopped.evaluate(unseen)
    assert 0 < len(stopped.fitted.body.trees) < len(losses) < 40
    assert result.log_loss < result.baseline["log_loss"] < endless.evaluate(unseen).log_loss
    assert losses[len(stopped.fitted.body.trees)] == pytest.approx(result.log_loss, rel=0.15)


def test_a_many_valued_column_of_noise_does_not_mislead_a_rare_class():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(12_000), "city": rng.integers(0, 500, 12_000)})
    rows["y"] = rng.random(len(rows)) < np.where(rows["x"] > 0.7, 0.1, 0.01)
    learner = GradientBoosting(n_estimators=8, learning_rate=0.3, early_stopping=False)
    assert learner.fit(rows, "y", categorical=["city"]).importances["city"] < 0.05


def test_columns_that_matter_only_together():
    query = "SELECT range % 2 AS a, range // 2 % 2 AS b, a <> b AS y"
    rows = duckdb.sql(f"{query} FROM range(800)").df().sample(600, random_state=0)
    assert Few(learning_rate=1).fit(rows, "y", features=["a", "b"]).evaluate(rows).accuracy == 1


@pytest.mark.parametrize(("n_values", "marked"), [(50, 0), (300, 0), (300, 300)])
def test_training_and_scoring_route_categories_alike(monkeypatch, n_values, marked):
    monkeypatch.setattr(routing, "MARKED_CODES", marked)
    codes = np.arange(3_000) % n_values
    rows = pd.DataFrame({"x": codes, "y": np.random.default_rng(0).normal(size=n_values)[codes]})
    model = Plain(n_estimators=1, learning_rate=1, max_depth=3).fit(rows, "y", categorical=["x"])
    found = scores(model, rows)[:, 0]
    assert len(set(found)) == 8
    assert list(rows["y"].groupby(found).transform("mean")) == pytest.approx(found, abs=1e-4)


def test_a_class_of_a_few_rows_does_not_diverge():
    rows = table(9, 2_000).assign(x=np.arange(2_000.0) % 100)
    rows["grade"] = np.where(rows["x"] == 7, "rare", np.where(rows["b"] > 2, "high", "low"))
    learner = GradientBoosting(learning_rate=1, n_estimators=12, early_stopping=False)
    assert learner.fit(rows, "grade", features=["b", "x"]).evaluate(rows).log_loss < 0.01


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT range AS x, 'a' AS y FROM range(30)", "a"),
        ("SELECT range % 7 AS x, 2.5::DOUBLE AS y FROM range(30)", 2.5),
        ("SELECT 1 AS x, range::DOUBLE AS y FROM range(31)", 15),
        ("SELECT NULL::INT AS x, range % 3 > 0 AS y FROM range(30)", True),
        ("SELECT 1 AS x, 4.5::DOUBLE AS y", 4.5),
    ],
)
def test_nothing_to_learn(query, expected, tmp_path):
    GradientBoosting().fit(query, "y").save(tmp_path / "m.json")
    assert set(sqltree.load(tmp_path / "m.json").predict(query)["prediction"]) == {expected}


# Large tables


def test_a_sample_in_batches_keeps_a_rare_classs_rate(large):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((30_000, 4)), columns=list("abcd"))
    truth = np.where(rows["a"] > 0.5, 0.05, 0.01)
    rows["y"] = rng.random(len(rows)) < truth
    model = GradientBoosting(max_depth=2, n_estimators=12).fit(rows, "y")
    assert "Each tree trained on a batch of about" in model.summary()
    means = pd.Series(scores(model, rows)[:, 0]).groupby(truth).mean()
    assert means.mean() == pytest.approx(rows["y"].mean(), abs=0.003)
    assert means[0.05] > 2 * means[0.01]


def test_a_much_repeated_row_keeps_its_share_of_a_sample(large):
    rows = pd.DataFrame(np.random.default_rng(0).random((12_000, 4)), columns=list("abcy"))
    rows.iloc[:4_000] = 2.0
    for seed in 0, 1:
        model = Few(n_estimators=1, random_state=seed).fit(rows, "y")
        assert model.fitted.body.base[0] == pytest.approx(rows["y"].mean(), abs=0.04)


@pytest.mark.parametrize("target", ["grade", "number"])
def test_a_new_batch_has_the_scores_of_the_trees_so_far(large, target):
    rows = table(10, 6_000)
    learner = GradientBoosting(n_estimators=8, max_depth=3)
    model = learner.fit(rows, target, features=[*FEATURES, "years"])
    losses, result = model.fitted.body.held_loss, model.evaluate(rows)
    assert max(losses[3:]) < losses[2]
    own = result.log_loss if model.classes else result.rmse**2
    assert losses[-1] == pytest.approx(own, rel=0.3)  # on about a hundred held rows


def test_a_column_that_matters_only_later_is_found(large):
    rows = pd.DataFrame(np.random.default_rng(0).random((6_000, 6)), columns=list("abcdef"))
    rows["y"] = 10 * (rows["a"] > 0.5) + (rows["b"] > 0.5)
    learner = GradientBoosting(max_depth=1, n_estimators=30, learning_rate=0.3, task="regression")
    assert learner.fit(rows, "y").evaluate(rows).rmse < 0.1


def test_a_many_valued_column_of_noise_stays_out_where_a_class_is_sampled(con, large):
    rows = """SELECT i % 10 AS x, i AS serial, 'v' || hash(i) % 400 AS noise,
        hash(-i) % 100 < IF(x < 2, 20, 1) AS y FROM range(40_000) t(i)"""
    model = Few().fit(rows, "y", con=con, features=["x", "serial", "noise"])
    assert model.importances["x"] > 0.9


# What a model holds


@pytest.mark.parametrize(("loss", "target"), [("log", "grade"), ("poisson", "count")])
def test_every_dialect_scores_it(con, loss, target):
    con.from_df(table(12, 200).reset_index().astype({"index": "int32"})).create("t")
    exposure = "years" if loss == "poisson" else None
    learner = Plain(loss=loss, n_estimators=2, max_depth=3, learning_rate=1)
    model = learner.fit("t", target, con=con, features=FEATURES, exposure=exposure)
    for dialect in set(DIALECTS) - set(ENGINES):
        assert sqlglot.parse_one(model.to_sql("t", dialect=dialect), dialect).find(sqlglot.exp.Case)
    for dialect in ENGINES:
        assert_same_scores(con, model, dialect, proba=bool(model.classes))


def test_the_command_line_and_create_model_give_the_same_model(con, tmp_path):
    path, saved = str(tmp_path / "t.parquet"), str(tmp_path / "m.json")
    table(13, 200)[[*FEATURES, "years", "count"]].to_parquet(path)
    learner = GradientBoosting(loss="poisson", monotone={"b": 1}, n_estimators=2)
    expected = learner.fit(path, "count", exposure="years").fitted.body
    options = "--target count --loss poisson --exposure years --monotone b=1 --n-estimators 2"
    assert main(["fit", "boost", path, *options.split(), "-o", saved]) == 0
    sqltree.run(
        f"""CREATE MODEL m OPTIONS (algorithm = 'boost', target = 'count', loss = 'poisson',
        exposure = 'years', monotone = {{'b': 1}}, n_estimators = 2) AS FROM '{path}'""",
        con=con,
    )
    assert expected.used_features()
    assert sqltree.load(saved).fitted.body == expected == sqltree.load("m", con=con).fitted.body


def test_the_log_is_short_and_replays(con, tmp_path):
    con.from_df(table(11)).create("t")
    seen = []
    learner = GradientBoosting(n_estimators=20, early_stopping=False, split_penalty=0)
    model = learner.fit("t", "number", con=con, features=FEATURES, on_query=seen.append)
    assert len(model.queries) < 40 < 120 < len(seen)
    assert [query.progress for query in seen] == sorted(query.progress for query in seen)
    assert "round 20 of 20" in {query.stage for query in seen}
    con.execute(model.transcript())
    model.save(tmp_path / "m.json")
    assert sqltree.load(tmp_path / "m.json") == model
    saved = (tmp_path / "m.json").read_text()
    assert sum(len(json.dumps(query.sql)) for query in model.queries) < len(saved) / 2


@pytest.mark.parametrize(("name", "text"), [("x", True), ("a_long_name_" * 8, False)])
def test_the_default_rounds_end_before_the_sql_is_too_long(monkeypatch, name, text):
    monkeypatch.setattr(boosting, "DEFAULT_SQL_BYTES", 40_000)
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 150, 3_000)
    values = np.array([f"l'été n° {code}" if text else code / 7 for code in codes], dtype=object)
    values[codes < 20] = None
    rows = pd.DataFrame({name: values, "y": rng.normal(size=150)[codes]}).infer_objects()
    model = GradientBoosting(early_stopping=False).fit(rows, "y")
    assert "would make the scoring SQL too long" in model.summary()
    assert 10_000 < len(model.to_sql("t", dialect="bigquery").encode()) < 42_000
