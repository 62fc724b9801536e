"""The scikit-learn estimators."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import sqltree
from sqltree.learners import LEARNERS
from sqltree.sklearn import SqltreeClassifier, SqltreeRegressor
from tests.support import FIXTURES, shape


@pytest.fixture(scope="module")
def customers():
    frame = pd.read_csv(FIXTURES / "customers.csv", parse_dates=["signed_up"], nrows=500)
    return frame.sample(frac=1, random_state=0).drop(columns="customer_id")


@parametrize_with_checks([SqltreeClassifier(max_depth=2), SqltreeRegressor(max_depth=3)])
@pytest.mark.slow
@pytest.mark.sample(40)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("algorithm", LEARNERS)
@pytest.mark.slow
@pytest.mark.sample(3)
def test_it_is_the_learners_own_model(customers, algorithm):
    few = {"n_estimators": 5}
    options = {"forest": few, "boost": few, "mars": {}}.get(algorithm, {"max_depth": 3})
    X, y = customers.drop(columns="churned"), customers["churned"]
    fitted = pickle.loads(pickle.dumps(SqltreeClassifier(algorithm, **options).fit(X, y)))
    model = LEARNERS[algorithm](**options).fit(customers, "churned")
    expected = model.predict(X, proba=True)
    assert list(fitted.classes_) == ["no", "yes"]
    assert list(fitted.predict(X)) == list(expected["prediction"])
    assert fitted.predict_proba(X) == pytest.approx(expected[["p_no", "p_yes"]].to_numpy())
    assert fitted.feature_importances_ == pytest.approx(model.importances[X.columns].to_numpy())


@pytest.mark.slow
def test_pipelines_and_searches():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), SqltreeClassifier())
    grid = {"sqltreeclassifier__max_depth": np.array([1, 3])}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.best_estimator_[-1].model_.options["max_depth"] == 3
    assert search.cv_results_["mean_test_score"][0] < 0.7 < 0.9 < search.best_score_
    assert cross_val_score(SqltreeClassifier("c45"), X, y, cv=2, scoring="roc_auc_ovr").min() > 0.9


def test_weighted_regression_equals_scikit_learns_tree():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(0, 30, (200, 3)), rng.integers(1, 5, 200)
    y = X[:, 0] // 10 + (X[:, 1] > 12) + rng.integers(0, 2, 200)  # few whole numbers: not classes
    ours = SqltreeRegressor(max_depth=2, prune=False).fit(X, y, sample_weight=weights)
    peer = DecisionTreeRegressor(max_depth=2).fit(X, y, sample_weight=weights)
    assert ours.predict(X) == pytest.approx(peer.predict(X))
    assert ours.feature_importances_ == pytest.approx(peer.feature_importances_)


def test_mars_regresses_two_amounts():
    X = np.tile([[0.0], [1.0]], (100, 1))
    y = np.where(np.arange(200) % 10 < 3, 30.0, 10.0)
    assert SqltreeRegressor("mars").fit(X, y).predict(X).mean() == pytest.approx(16, abs=0.1)


def test_boosting_regresses_counts_that_look_like_classes():
    X = np.tile([[0.0], [1.0]], (100, 1))
    y = np.where(np.arange(200) % 10 < 3, 3, 1)  # the means are 1.8 and 1.4
    options = {"n_estimators": 5, "learning_rate": 1, "early_stopping": False, "split_penalty": 0}
    for loss in None, "poisson":
        fitted = SqltreeRegressor("boost", loss=loss, **options).fit(X, y)
        assert fitted.predict(X[:2]) == pytest.approx([1.8, 1.4], abs=1e-3)


def test_a_learner_can_stand_for_the_algorithm(customers):
    X, y = customers.drop(columns="churned"), customers["churned"]
    estimator = clone(SqltreeClassifier(sqltree.ID3(prune=False, max_depth=5))).set_params(
        max_depth=2
    )
    expected = sqltree.ID3(prune=False, max_depth=2).fit(customers, "churned")
    assert shape(estimator.fit(X, y).model_) == shape(expected)


@pytest.mark.parametrize("columns", [["y", "prediction"], ["a", "A"], [3, 1], ["", "p_0"]])
def test_any_column_names(columns):
    X = pd.DataFrame([[0, 0], [0, 1]] * 10, columns=columns)
    fitted = SqltreeClassifier(categorical=[1]).fit(X, [0, 1] * 10)
    assert list(fitted.predict(X[:2])) == [0, 1]
    assert list(fitted.feature_importances_) == [0, 1]
    assert fitted.model_.fitted.features[1].categorical


def test_a_polars_frame(customers):
    X, y = customers.drop(columns="churned"), customers["churned"]
    fitted = SqltreeClassifier(max_depth=2).fit(polars.from_pandas(X), polars.from_pandas(y))
    assert shape(fitted.model_) == shape(sqltree.CART(max_depth=2).fit(customers, "churned"))


def test_a_list_of_mixed_rows_keeps_its_numbers():
    X = [[x, "ab"[x % 2]] for x in (1, 2, 3, 10, 11, 12)] * 3
    fitted = SqltreeClassifier().fit(X, [row[0] > 5 for row in X])
    assert list(fitted.predict([[100, "a"], [2.5, "c"]])) == [True, False]


def test_a_class_without_weight_keeps_its_column():
    X, y = np.repeat([[0], [1], [2]], 5, axis=0), np.repeat([10, 9, 2], 5)
    fitted = SqltreeClassifier().fit(X, y, sample_weight=y != 9)
    assert fitted.predict_proba([[0], [2]]).tolist() == [[0, 0, 1], [1, 0, 0]]


def test_mistakes():
    X, y = [[0], [1]], [0.5, 1.5]
    with pytest.raises(sqltree.SqltreeError, match="Did you mean 'max_depth'"):
        SqltreeRegressor(max_dept=2).fit(X, y)
    with pytest.raises(sqltree.SqltreeError, match="C45 predicts classes"):
        SqltreeRegressor("c45").fit(X, y)
    with pytest.raises(sqltree.SqltreeError, match="no column 4"):
        SqltreeRegressor(categorical=[4]).fit(X, y)
    with pytest.raises(NotFittedError):
        SqltreeRegressor().predict(X)


@pytest.mark.slow
def test_without_scikit_learn_the_error_says_what_to_install():
    script = "import sys; sys.modules['sklearn'] = None; import sqltree.sklearn"
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install '.[sklearn]'" in failed.stderr
