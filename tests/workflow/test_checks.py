"""Judging a stored model from SQL alone: holdouts, sqltree_metrics, and the macros that check."""

import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import duckdb
import pytest

import sqltree
from sqltree import CART, Holdout, SqltreeError, SqltreeWarning
from sqltree.export.sql.scoring import Wanted
from sqltree.learners import LEARNERS
from sqltree.workflow.recipe import recipe
from tests.support import FIXTURES, load_fixtures, scalar, shape

ROWS = "SELECT * EXCLUDE (customer_id) FROM customers"


def create(con, options="", name="churn", rows=ROWS, algorithm="cart", target="churned"):
    head = f"CREATE OR REPLACE MODEL {name} OPTIONS (algorithm = {algorithm}, target = {target}"
    sqltree.run(f"{head}, {options}) AS {rows}", con=con)
    return sqltree.load(name, con=con)


def macros(con):
    query = "SELECT function_name FROM duckdb_functions() WHERE NOT internal ORDER BY 1"
    return [name for (name,) in con.execute(query).fetchall()]


def assert_same_figures(con, table, evaluation):
    rows = con.execute(f"SELECT metric, value, baseline FROM {table}").fetchall()
    values = {metric: value for metric, value, _ in rows if value is not None}
    baselines = {metric: base for metric, _, base in rows if base is not None}
    for found, expected in (values, evaluation), (baselines, evaluation.baseline):
        assert found == pytest.approx({k: v for k, v in expected.items() if v == v})
    assert len(values) > 3


@pytest.mark.parametrize(
    ("options", "holdout", "judging"),
    [
        ("holdout = 0.2", Holdout(0.2), {}),
        (
            "holdout = 0.3, holdout_key = [age], holdout_seed = 7, positive = 'no'",
            Holdout(0.3, key="age", seed=7),
            {"positive": "no"},
        ),
        (
            "holdout_where = 'age > 50', threshold = 0.1",
            Holdout(where="age > 50"),
            {"threshold": 0.1},
        ),
    ],
)
@pytest.mark.sample(1)
def test_a_holdout_gives_the_model_and_figures_that_python_does(shop, options, holdout, judging):
    stored = create(shop, f"max_depth = 2, prune = false, {options}")
    train, test = holdout.to_sql(ROWS, "churned", con=shop)
    model = CART(max_depth=2, prune=False).fit(
        train, "churned", con=shop, exclude=holdout.key or ()
    )
    evaluation = model.evaluate(test, con=shop, **judging)
    assert shape(stored) == shape(model)
    assert scalar(shop, "SELECT rows FROM sqltree_models") == 2000 - evaluation["rows"] < 2000
    assert_same_figures(shop, "sqltree_metrics", evaluation)


@pytest.mark.slow
def test_earlier_figures_stay_until_the_model_is_dropped(shop):
    create(shop, "holdout = 0.2, max_depth = 1", "other")
    create(shop, "holdout = 0.2, max_depth = 1")
    create(shop, "max_depth = 2")
    create(shop, "holdout = 0.2, max_depth = 3", "CHURN")
    history = """SELECT regexp_extract(statement, 'depth = .'),
            trained_at IN (SELECT trained_at FROM sqltree_models)
        FROM sqltree_metrics WHERE model = 'CHURN' AND metric = 'auc' ORDER BY trained_at"""
    assert shop.execute(history).fetchall() == [("depth = 1", False), ("depth = 3", True)]
    sqltree.run("DROP MODEL churn", con=shop)
    assert scalar(shop, "SELECT list(DISTINCT model) FROM sqltree_metrics") == ["other"]
    assert macros(shop) == ["other", "other_drift", "other_evaluate"]


@pytest.mark.parametrize(
    ("algorithm", "target", "options", "judging"),
    [
        (
            "cart",
            "churned",
            "max_depth = 2, prune = false, threshold = 0.2, prefix = 'm_'",
            {"threshold": 0.2},
        ),
        ("cart", "age", "max_depth = 2, prune = false, weight = logins", {}),
        ("forest", "plan", "n_estimators = 3, max_depth = 3", {}),
        ("mars", "churned", "max_terms = 5, predict_threshold = 0.2", {"threshold": 0.2}),
    ],
)
@pytest.mark.slow
def test_a_plain_client_evaluates_and_checks_drift(tmp_path, algorithm, target, options, judging):
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        load_fixtures(con)
        model = create(con, options, algorithm=algorithm, target=target)
        con.execute("CREATE VIEW later AS FROM customers WHERE age > 40 AND tickets > 0")
        evaluation = model.evaluate("later", con=con, **judging)
        drift = model.drift("later", con=con)
    with duckdb.connect() as con:
        con.execute(f"ATTACH '{tmp_path / 'shop.duckdb'}' AS renamed (READ_ONLY); USE renamed")
        assert_same_figures(con, "churn_evaluate('later')", evaluation)
        found = con.sql("FROM churn_drift('later')").df().set_index("column_name")
    for figure in "psi", "unseen", "missing":
        assert dict(found[figure]) == pytest.approx(dict(drift[figure]), nan_ok=True)
    assert found["psi"].max() > 0.1


def test_every_keyword_of_fit_and_of_scoring_is_an_option():
    about_the_job = {"self", "source", "target", "con", "on_query", "plans"}
    keywords = inspect.signature(CART.fit).parameters.keys() - about_the_job
    base = {"algorithm": "cart", "target": "y"}
    for option in [*keywords, *(field.name for field in fields(Wanted))]:
        assert recipe(base | {option: None}) == recipe(base)


@pytest.mark.parametrize(
    ("macro", "lacking"),
    [("churn_evaluate", "churned"), ("churn_evaluate", "logins"), ("churn_drift", "plan")],
)
def test_a_macro_names_the_column_that_the_table_lacks(shop, macro, lacking):
    create(shop, "max_depth = 2")
    shop.execute(f"CREATE VIEW later AS SELECT * EXCLUDE ({lacking}) FROM customers")
    with pytest.raises(duckdb.BinderException, match=f'column "{lacking}" not found'):
        shop.execute(f"FROM {macro}('later')")


def test_exposure_and_a_mapping_reach_the_learner(shop):
    rows = "SELECT tickets, age, logins, 1 + customer_id % 3 AS years FROM customers"
    options = (
        "loss = poisson, exposure = years, n_estimators = 3, monotone = {'age': -1, logins: 1}"
    )
    stored = create(shop, options, rows=rows, algorithm="boost", target="tickets")
    learner = LEARNERS["boost"](loss="poisson", n_estimators=3, monotone={"age": -1, "logins": 1})
    model = learner.fit(rows, "tickets", con=shop, exposure="years")
    shop.execute(f"CREATE VIEW later AS {rows}")
    scored = shop.sql("FROM churn('later')").df()["prediction"]
    assert list(scored) == pytest.approx(list(model.predict("later", con=shop)["prediction"]))
    assert stored.options == model.options
    assert_same_figures(shop, "churn_evaluate('later')", model.evaluate("later", con=shop))


def test_threshold_is_still_the_option_of_mars():
    found = recipe(
        {"algorithm": "mars", "target": "y", "threshold": 0.01, "predict_threshold": 0.3}
    )
    assert (found.learner, found.wanted.threshold) == (LEARNERS["mars"](threshold=0.01), 0.3)


def test_a_model_that_an_earlier_release_stored_still_works(shop):
    shop.execute((FIXTURES / "models" / "stored_model.sql").read_text())
    scored = shop.execute("SELECT prediction, p_yes FROM play('weather')").fetchall()
    model = sqltree.load("play", con=shop)
    predicted = model.predict("weather", con=shop, proba=True)
    assert list(zip(predicted["prediction"], predicted["p_yes"], strict=True)) == scored
    create(shop, "holdout = 0.2, max_depth = 1")
    assert sqltree.load("play", con=shop) == model
    create(shop, name="play", rows="FROM weather", target="play")
    assert scalar(shop, "SELECT value FROM play_evaluate('weather') WHERE metric = 'rows'") == 14
    sqltree.run("DROP MODEL play; DROP MODEL churn", con=shop)
    assert macros(shop) == []


def test_the_users_own_namesakes_are_spared(shop):
    shop.execute(
        """CREATE MACRO churn_evaluate(t) AS TABLE SELECT 'mine';
        CREATE TABLE sqltree_metrics AS SELECT 'churn' AS model"""
    )
    drifter = create(shop, "max_depth = 1", "churn_drift")
    with pytest.warns(SqltreeWarning, match="churn_(evaluate|drift)"):
        create(shop, "max_depth = 1")
    with pytest.raises(SqltreeError, match="sqltree_metrics"):
        create(shop, "holdout = 0.2")
    sqltree.run("DROP MODEL churn", con=shop)
    assert scalar(shop, "FROM churn_evaluate(0)") == "mine"
    assert scalar(shop, "FROM sqltree_metrics") == "churn"
    assert scalar(shop, "SELECT count(prediction) FROM churn_drift('customers')") == 2000
    assert sqltree.load("churn_drift", con=shop) == drifter


@pytest.mark.parametrize("names", ["abcd", "aaaa"])
@pytest.mark.slow
def test_cursors_store_models_at_once(shop, monkeypatch, names):
    from sqltree.workflow import tables

    together, records = threading.Barrier(len(names)), tables.records

    def wait_for_the_others(*arguments):
        together.wait(60)
        return records(*arguments)

    def store(name):
        script = f"""CREATE OR REPLACE MODEL {name} OPTIONS (algorithm = id3, target = play)
            AS FROM weather"""
        with shop.cursor() as cursor:
            sqltree.run(script, con=cursor)

    monkeypatch.setattr(tables, "records", wait_for_the_others)
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(store, names))
    assert sorted(scalar(shop, "SELECT list(model) FROM sqltree_models")) == sorted(set(names))
