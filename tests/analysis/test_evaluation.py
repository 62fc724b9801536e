"""Metrics computed in SQL, against scikit-learn's on the same predictions."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

import sqltree
from sqltree.analysis.evaluation import evaluate, metrics_query
from sqltree.analysis.ranking import RECALL_STEPS
from sqltree.analysis.thresholds import SHOWN
from sqltree.engines import connect
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import render
from tests.learners import quick


def table(seed, n=400, classes=("no", "yes")):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    group = rng.choice(list("abc"), n)
    amount = x + z * (group == "a") + rng.normal(size=n) / 2
    edges = np.linspace(-0.5, 1, len(classes) + 1)[1:-1]
    y = np.array(classes)[np.digitize(amount, edges)] if classes else amount
    z[rng.random(n) < 0.15] = np.nan
    return pd.DataFrame({"x": x, "z": z, "group": group, "w": rng.random(n) * 3, "y": y})


def captured_by_brute_force(hit, score, weight, share):
    """The positives' weight in the top share of rows, when each tie is evenly mixed."""
    room, found = weight.sum() * share, 0.0
    for level in sorted(set(score), reverse=True):
        tied = score == level
        taken = min(room, weight[tied].sum())
        found += taken * np.average(hit[tied], weights=weight[tied])
        room -= taken
    return found


def assert_calibrated(result, actual, score, weight):
    for name, amount in {"actual": actual, "predicted": score}.items():
        sums = [captured_by_brute_force(amount, score, weight, d / 10) for d in range(11)]
        assert list(result.calibration[name]) == pytest.approx(np.diff(sums) * 10 / weight.sum())


def assert_matches_oracle(model, rows, result, weight=None, positive=None):
    scored = model.predict(rows, proba=True)
    y, guess = scored["y"].to_numpy(), scored["prediction"].to_numpy()
    p = scored.iloc[:, -len(model.classes) :].to_numpy()
    w = scored[weight].to_numpy() if weight else np.ones(len(y))
    wanted = model.classes if positive is None else [positive]
    precision, recall, f1, _ = oracle.precision_recall_fscore_support(
        y, guess, labels=wanted, average="macro", sample_weight=w, zero_division=0
    )
    aucs = [
        oracle.roc_auc_score(y == c, p[:, k], sample_weight=w) for k, c in enumerate(model.classes)
    ]
    hit, score = y == result.positive, p[:, model.classes.index(result.positive)]
    captured = [captured_by_brute_force(hit, score, w, d / 10) / w[hit].sum() for d in range(1, 11)]
    assert dict(result) == pytest.approx(
        {
            "accuracy": oracle.accuracy_score(y, guess, sample_weight=w),
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "auc": np.mean([aucs[model.classes.index(c)] for c in wanted]),
            "log_loss": oracle.log_loss(y, p, sample_weight=w, labels=model.classes),
            "lift": captured[0] * 10,
            "rows": len(y),
        }
    )
    assert list(result.per_class["auc"]) == pytest.approx(aucs)
    assert list(result.lift_table["captured"]) == pytest.approx(captured)
    assert_calibrated(result, hit, score, w)
    expected = oracle.confusion_matrix(y, guess, labels=model.classes, sample_weight=w)
    assert result.confusion.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("learner", [sqltree.CHAID, sqltree.C45, sqltree.MARS])
@pytest.mark.sample(1)
def test_two_classes(learner):
    model, rows = quick(learner).fit(table(0), "y", exclude="w"), table(1)
    assert_matches_oracle(model, rows, model.evaluate(rows), positive="yes")
    assert_matches_oracle(model, rows, model.evaluate(rows, weight="w", positive="no"), "w", "no")


@pytest.mark.parametrize(
    ("learner", "classes"), [(sqltree.CART, "abcdefg"), (sqltree.RandomForest, "ABab")]
)
@pytest.mark.sample(1)
def test_many_classes(learner, classes):
    model = quick(learner, max_depth=3).fit(table(2, classes=list(classes)), "y", weight="w")
    rows = table(3, classes=list(classes))
    assert_matches_oracle(model, rows, model.evaluate(rows), "w")
    assert_matches_oracle(model, rows, model.evaluate(rows, weight=None, positive="b"), None, "b")


@pytest.mark.parametrize(("learner", "offset"), [(sqltree.CART, 0), (sqltree.MARS, 1e9)])
def test_amounts(learner, offset):
    train, rows = (table(seed, classes=()).eval(f"y = y + {offset}") for seed in (4, 5))
    model = quick(learner).fit(train, "y", exclude="w")
    guess = model.predict(rows)["prediction"]
    for weight in None, "w":
        given = {"y_true": rows["y"], "y_pred": guess, "sample_weight": rows.get(weight)}
        result = model.evaluate(rows, weight=weight)
        assert dict(result) == pytest.approx(
            {
                "rmse": oracle.root_mean_squared_error(**given),
                "mae": oracle.mean_absolute_error(**given),
                "r2": oracle.r2_score(**given),
                "rows": 400,
            }
        )
        assert result.confusion is None and result.thresholds is None
        w = rows[weight].to_numpy() if weight else np.ones(len(rows))
        assert_calibrated(result, rows["y"].to_numpy(), guess.to_numpy(), w)
        given["y_pred"] = np.full(len(rows), model.fitted.training_rates()[0])
        assert [result.baseline[name] for name in ("rmse", "mae", "r2")] == pytest.approx(
            [
                oracle.root_mean_squared_error(**given),
                oracle.mean_absolute_error(**given),
                oracle.r2_score(**given),
            ],
            abs=1e-6,
        )


@pytest.mark.parametrize(("classes", "threshold"), [("ab", None), ("ab", 0.1), ("abc", None)])
@pytest.mark.sample(1)
def test_the_baseline_is_what_a_single_leaf_scores(classes, threshold):
    train, rows = table(0, classes=list(classes)), table(1, classes=list(classes))
    model = sqltree.CART(max_depth=2, class_weight="balanced").fit(train, "y", weight="w")
    leaf = sqltree.CART().fit(train.assign(same=1), "y", features="same", weight="w")
    rates = train.groupby("y")["w"].sum() / train["w"].sum()
    assert model.fitted.training_rates() == pytest.approx(list(rates))
    expected = dict(leaf.evaluate(rows, threshold=threshold), rows=math.nan)
    found = model.evaluate(rows, threshold=threshold).baseline
    assert found == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("learner", "classes", "options"),
    [
        (sqltree.CART, "ab", {"threshold": 0.2}),
        (sqltree.C45, "abc", {}),
        (sqltree.RandomForest, "abc", {"positive": "b"}),
        (sqltree.MARS, "", {}),
    ],
)
@pytest.mark.sample(2)
def test_one_select_gives_the_same_metrics(con, learner, classes, options):
    model = quick(learner).fit(table(0, classes=list(classes)), "y", weight="w")
    con.from_df(table(1, classes=list(classes))).create("tally")  # also the name of a step
    query = render(metrics_query(model.fitted, relations.table("tally"), **options))
    expected = model.evaluate("tally", con=con, **options).table.drop(columns="meaning")
    pd.testing.assert_frame_equal(con.sql(query).df().set_index("metric"), expected)


@pytest.fixture(scope="module")
def model():
    return sqltree.CART(max_depth=3, prune=False).fit(table(0), "y", exclude="w")


@pytest.fixture(scope="module")
def regressor():
    return sqltree.CART(max_depth=3, prune=False).fit(table(0, classes=()), "y", exclude="w")


def test_rows_without_a_target_or_weight_are_left_out(model, regressor):
    for fitted, rows in (model, table(1)), (regressor, table(1, classes=())):
        rows.loc[:49, "y"] = None
        rows.loc[50:59, "w"] = [0, np.nan] * 5
        result = fitted.evaluate(rows, weight="w")
        assert dict(result) == pytest.approx(dict(fitted.evaluate(rows[60:], weight="w")))
        assert "Left out 60 of 400 rows" in str(result)


def test_a_class_that_training_never_saw_is_an_error_in_every_figure(model):
    rows = table(1)
    rows.loc[:19, "y"] = "O'Brien"
    result, scored = model.evaluate(rows), model.predict(rows, proba=True)
    assert result.accuracy == pytest.approx((scored["y"] == scored["prediction"]).mean())
    assert result.confusion.loc["O'Brien"].sum() == 20
    for label in "no", "yes":
        expected = oracle.roc_auc_score(scored["y"] == label, scored[f"p_{label}"])
        assert result.per_class.loc[label, "auc"] == pytest.approx(expected)
    p = scored.assign(new=0.0)[["new", "p_no", "p_yes"]]
    assert result.log_loss == pytest.approx(oracle.log_loss(scored["y"], p))
    assert "never saw" in str(result)


@pytest.mark.parametrize("learner", [sqltree.CART, sqltree.C45])
def test_the_sources_names_cannot_clash_with_ours(learner):
    names = {"x": "prediction", "z": "actual", "group": "leaf", "w": "weight", "y": 'p0"'}
    plain = learner(max_depth=3).fit(table(0), "y", weight="w").evaluate(table(1))
    train, rows = (table(seed).rename(columns=names) for seed in (0, 1))
    renamed = learner(max_depth=3).fit(train, 'p0"', weight="weight")
    assert dict(renamed.evaluate(rows.assign(p_yes=1))) == pytest.approx(dict(plain))


@pytest.mark.parametrize(
    ("trained", "tested"),
    [
        ("i % 2 = 1", "i % 2"),
        ("i % 2", "(i % 2)::DOUBLE"),
        ("(i % 2 / 10)::FLOAT", None),
        ("(i % 2 / 10)::DECIMAL(38, 10)", None),
        ("(1::BIGINT << 60) + i % 2", None),
        ("DATE '2020-01-01' + (i % 2)::INT", None),
        ("TIMESTAMPTZ '2020-01-01 00:00+00' + INTERVAL (i % 2) HOUR", None),
        ("['', 'NULL'][i % 2 + 1]", "(['', 'NULL'][i % 2 + 1])::ENUM('', 'NULL')"),
    ],
)
def test_targets_of_any_type(con, trained, tested):
    rows = "SELECT i % 2 AS x, {} AS y FROM range(40) AS t(i)"
    model = sqltree.C45().fit(rows.format(trained), "y", con=con)
    result = model.evaluate(rows.format(tested or trained), con=con, positive=model.classes[1])
    assert (result.accuracy, result.auc, result.lift) == (1, 1, 2)
    assert list(result.confusion.index) == model.classes


def test_undefined_figures_are_nan(model, regressor):
    result = model.evaluate(table(1).query("y == 'no'"))
    assert math.isnan(result.auc) and math.isnan(result.lift) and result.recall == 0
    assert "n/a" in str(result)
    assert math.isnan(regressor.evaluate(table(1).assign(y=0.1)).r2)


def test_a_model_of_one_class():
    result = sqltree.CART().fit(table(0).assign(y="no"), "y").evaluate(table(1))
    assert result.accuracy == pytest.approx((table(1)["y"] == "no").mean())
    assert result.auc == pytest.approx(0.5)


@pytest.mark.parametrize("learner", [sqltree.CART, sqltree.C45, sqltree.MARS])
def test_the_source_is_scored_once_and_only_aggregates_return(con, learner):
    fitted = learner().fit(table(0), "y", exclude="w").fitted
    con.from_df(table(1, n=6000)).create("unseen_rows")
    with connect(con) as engine:
        evaluate(engine, fitted, engine.open("unseen_rows"))
    scans = [query for query in engine.log.queries if "never saw" not in query.purpose]
    assert sum(query.sql.count("unseen_rows") for query in scans) == 1
    fetched = [query.rows for query in engine.log.queries if not query.sql.startswith("CREATE")]
    assert max(fetched) <= RECALL_STEPS + len(SHOWN) + 2
    assert con.execute("SHOW TABLES").fetchall() == [("unseen_rows",)]


def test_many_new_values_give_a_warning():
    model = sqltree.CART(first_splits=["group"], max_depth=1).fit(table(0), "y")
    with pytest.warns(sqltree.SqltreeWarning, match="'group'"):
        model.evaluate(table(1).assign(group="A"))


def test_it_is_a_mapping_with_attributes(model):
    result = model.evaluate(table(1))
    assert result.auc == result["auc"] == result.metrics["auc"]
    assert pickle.loads(pickle.dumps(result)) == result
    assert not hasattr(result, "rmse")
    assert f"auc        {result.auc:.4f}    0.5000  chance that a yes row" in str(result)
    assert result.table.loc["auc"].tolist() == [result.auc, 0.5, result.meanings["auc"]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows[:0], {}, "no rows"),
        (lambda rows: rows.assign(y=None), {}, "None of the data's 400 rows has a value of 'y'"),
        (lambda rows: rows.drop(columns="y"), {}, "lacks the target"),
        (lambda rows: rows.drop(columns="x"), {}, "lacks a column.*'x'"),
        (lambda rows: rows.assign(w=-1), {"weight": "w"}, "negative"),
        (lambda rows: rows.assign(w=np.inf), {"weight": "w"}, "infinite"),
        (lambda rows: rows, {"weight": "group"}, "must be a number"),
        (lambda rows: rows, {"positive": "yess"}, "Did you mean 'yes'|predicts a number"),
    ],
)
def test_bad_input(model, regressor, change, options, message):
    for fitted, rows in (model, table(1)), (regressor, table(1, classes=())):
        with pytest.raises(sqltree.SqltreeError, match=message):
            fitted.evaluate(change(rows), **options)


def test_targets_that_cannot_be_right(model, regressor):
    with pytest.raises(sqltree.SqltreeError, match="over 500 classes"):
        model.evaluate(table(1, n=2000).assign(y=[f"id{i}" for i in range(2000)]))
    with pytest.raises(sqltree.SqltreeError, match="infinite"):
        regressor.evaluate(table(1).assign(y=np.inf))
