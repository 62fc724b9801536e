"""Holdouts, cross-validation and comparisons."""

import hashlib

import duckdb
import pytest

import sqltree
from sqltree import CART, Holdout, SqltreeError, compare, cross_validate, fit_with_holdout
from sqltree.engines import connect
from sqltree.prepare.profile import Request
from tests.support import scalar, shape


def ids(con, query):
    return {row[0] for row in con.execute(f"SELECT customer_id FROM ({query})").fetchall()}


def held_out(con, holdout, source="customers"):
    return ids(con, holdout.to_sql(source, "churned", con=con)[1])


@pytest.mark.parametrize(
    "holdout", [Holdout(), Holdout(0.3, key="customer_id"), Holdout(where="age > 50 -- or NULL?")]
)
@pytest.mark.slow
def test_it_equals_fitting_and_evaluating_the_two_parts(shop, holdout):
    train, test = holdout.to_sql("customers", "churned", con=shop)
    assert sorted([*ids(shop, train), *ids(shop, test)]) == list(range(1, 2001))
    learner = CART(max_depth=3)
    model, result = fit_with_holdout(learner, "customers", "churned", holdout, con=shop)
    by_hand = learner.fit(train, "churned", con=shop)
    assert shape(model) == shape(by_hand)
    assert dict(result) == pytest.approx(dict(by_hand.evaluate(test, con=shop)))
    assert model.fitted.summary.rows_read == 2000
    assert model.fitted.summary.rows_left_out == {"held out": result.rows}
    assert shop.execute("SHOW TABLES").fetchall() == [("customers",), ("weather",)]


@pytest.mark.parametrize("holdout", [Holdout(), Holdout(key=["region", "age"])])
def test_order_and_threads_change_nothing(shop, holdout):
    expected = held_out(shop, holdout)
    for threads in 1, 4:
        shop.execute(f"SET threads = {threads}")
        reordered = f"SELECT spend, * EXCLUDE (spend) FROM customers ORDER BY hash(age, {threads})"
        assert held_out(shop, holdout, reordered) == expected
    assert held_out(shop, Holdout(key=holdout.key, seed=1)) != expected


def test_chance_comes_from_md5_alone(con):
    """So a holdout is the same in every version of every engine."""

    def digest(n):
        return hashlib.md5(f"7|{n}".encode()).hexdigest()

    rows = "SELECT i AS customer_id, 'no' AS churned FROM range(1, 101) AS t(i)"
    by_key = {n for n in range(1, 101) if digest(n) < "4"}
    assert held_out(con, Holdout(0.25, key="customer_id", seed=7), rows) == by_key
    assert held_out(con, Holdout(0.25, seed=7), rows) == {*sorted(range(1, 101), key=digest)[1::4]}


def test_a_fraction_is_exact_for_every_class(shop):
    test = Holdout(0.25).to_sql("customers", "plan", con=shop)[1]
    count = "SELECT count(*) FROM ({}) GROUP BY plan ORDER BY plan"
    whole, part = (shop.execute(count.format(q)).fetchall() for q in ("FROM customers", test))
    assert sum(n for (n,) in part) == 500
    assert all(abs(n / 4 - m) < 1 for (n,), (m,) in zip(whole, part, strict=True))


def test_equal_rows_each_get_their_own_chance(con):
    rows = "SELECT i % 20 AS x, i // 20 % 2 AS y FROM range(4000) AS t(i)"
    test = Holdout().to_sql(rows, "y", con=con)[1]
    sizes = [n for (n,) in con.execute(f"SELECT count(*) FROM ({test}) GROUP BY x, y").fetchall()]
    assert len(sizes) == 40 and 5 < min(sizes) < max(sizes) < 35
    # An even deal would make the holdout an echo of the training rows.
    assert max(sizes) - min(sizes) > 5


def test_a_key_keeps_its_rows_together_and_is_no_feature(shop):
    holdout = Holdout(0.4, key="age")
    train, test = holdout.to_sql("customers", "churned", con=shop)
    both = f"SELECT age FROM ({train}) INTERSECT SELECT age FROM ({test})"
    assert scalar(shop, f"SELECT count(*) FROM ({both})") == 0
    fewer = held_out(shop, holdout, "FROM customers WHERE customer_id <= 900")
    assert fewer == {n for n in ids(shop, test) if n <= 900}
    job = {"source": "customers", "target": "churned", "holdout": holdout, "con": shop}
    assert "age" not in fit_with_holdout(CART(max_depth=1), **job)[0].features
    assert fit_with_holdout(CART(max_depth=1), **job, features="age")[0].features == ["age"]


@pytest.mark.parametrize("holdout", [Holdout(), Holdout(key="k"), Holdout(where="random() < 0.2")])
def test_a_changing_source_is_read_once(con, holdout):
    con.execute("""
        CREATE SEQUENCE reads;
        CREATE VIEW noise AS SELECT nextval('reads') AS k, random() AS x, random() < 0.5 AS y
        FROM range(300)
    """)
    found = compare([CART(max_depth=2)] * 2, "noise", "y", holdout, con=con)
    assert found["log_loss"][0] == pytest.approx(found["log_loss"][1])
    assert scalar(con, "SELECT currval('reads')") == 300


@pytest.mark.parametrize("key", [None, "region"])
def test_folds_part_the_rows(shop, key):
    with connect(shop) as engine:
        splits = Holdout(key=key).folds(engine, engine.open("customers"), Request("churned"), 4)
        parts = [
            [ids(shop, f"FROM {engine.translate(rows.relation)}") for rows in (s.train, s.test)]
            for s in splits
        ]
    everyone = set(range(1, 2001))
    assert sorted(n for _, test in parts for n in test) == sorted(everyone)
    assert all(train == everyone - test for train, test in parts)
    regions = dict(shop.execute("SELECT customer_id, region FROM customers").fetchall())
    for train, test in parts:
        shared = {regions[n] for n in train} & {regions[n] for n in test}
        assert not shared if key else len(test) == 500


@pytest.mark.slow
def test_cross_validation_is_not_fooled_by_memorising(con):
    rows = "SELECT i / 7 AS x, md5(i::TEXT) < '8' AS y FROM range(240) AS t(i)"
    learner = CART(prune=False, max_depth=12)
    assert learner.fit(rows, "y").evaluate(rows).accuracy > 0.7
    found = cross_validate(learner, rows, "y", 3)
    assert list(found["rows"]) == [80, 80, 80]
    assert found["accuracy"].mean() < 0.6


@pytest.mark.slow
def test_a_comparison_equals_each_learner_alone(shop):
    learners = {"stump": CART(max_depth=1), "deeper": sqltree.ID3(max_depth=2)}
    job = {"source": "customers", "target": "churned", "con": shop, "weight": "spend"}
    on_holdout = compare(learners, **job).set_index("model")
    on_folds = compare(learners, folds=2, **job).set_index("model")
    for label, learner in learners.items():
        result = dict(fit_with_holdout(learner, **job)[1])
        assert on_holdout.loc[label, list(result)].to_dict() == pytest.approx(result)
        auc = cross_validate(learner, folds=2, **job)["auc"]
        assert list(on_folds.loc[label, ["auc", "auc_std", "rows"]]) == pytest.approx(
            [auc.mean(), auc.std(), 2000]
        )


def test_an_unsuitable_learner_gets_a_note(shop):
    found = compare(["id3", CART(max_depth=2)], "customers", "spend", con=shop)
    assert list(found["model"]) == ["id3", "CART(max_depth=2)"]
    assert "predicts classes" in found["note"][0] and found["note"][1] == ""
    assert list(found["r2"] > 0.5) == [False, True]


def test_each_model_has_its_own_queries_and_they_replay(shop):
    with connect(shop) as engine:
        split = Holdout().split(engine, engine.open("customers"), Request("churned"))
        first, second = (split.fit(CART(max_depth=2)) for _ in range(2))
    assert [q.purpose for q in first.queries] == [q.purpose for q in second.queries]
    shop.execute(sqltree.Model(second).transcript())


@pytest.mark.parametrize("name", ["observed", "outcomes", "indexed", "numbered", "parted"])
@pytest.mark.sample(2)
def test_a_table_named_like_one_of_our_steps(con, name):
    con.execute(f"CREATE TABLE {name} AS SELECT i % 2 AS x, x / 2 AS y FROM range(50) AS t(i)")
    for task, metric in ("classification", "accuracy"), ("regression", "r2"):
        model, result = fit_with_holdout(CART(task=task), name, "y", con=con)
        assert result[metric] == model.evaluate(name, con=con)[metric] == 1


def test_sql_needs_a_source_that_sql_can_name(shop):
    with pytest.raises(SqltreeError, match="a source with a name"):
        Holdout().to_sql(shop.table("weather").df(), "play")


def test_a_read_only_database(shop, tmp_path):
    shop.execute(f"ATTACH '{tmp_path}/a.db'; CREATE TABLE a.weather AS FROM weather; DETACH a")
    with duckdb.connect(tmp_path / "a.db", read_only=True) as con:
        assert fit_with_holdout("id3", "weather", "play", con=con)[1].rows == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": Holdout(where="false")}, "holdout is empty"),
        ({"holdout": Holdout(0.01)}, "holdout is empty"),
        ({"holdout": Holdout(where="true")}, "none of 14 rows to train on"),
        ({"holdout": Holdout(key="outlok")}, "Did you mean 'outlook'"),
        ({"holdout": Holdout(where="nothing > 1")}, "nothing"),
        ({"holdout": Holdout(where="true"), "folds": 2}, "cannot go with folds"),
        ({"holdout": Holdout(key="wind"), "folds": 3}, "3 folds need 3 keys"),
        ({"holdout": 20}, "fraction must be"),
        ({"folds": 1}, "folds must be"),
        ({"folds": 15}, "15 folds need 15 rows"),
        ({"source": "FROM weather LIMIT 0"}, "no rows"),
        ({"target": "plai"}, "Did you mean 'play'"),
        ({"learners": ["kart"]}, "Did you mean 'cart'"),
        ({"learners": [CART]}, r"such as CART\(\)"),
        ({"learners": []}, "at least one"),
        ({"positive": "maybe"}, "no class 'maybe'"),
        ({"max_depth": 2}, "max_depth"),
    ],
)
def test_bad_input(shop, options, message):
    job = {"learners": ["id3"], "source": "weather", "target": "play", "con": shop}
    with pytest.raises(SqltreeError, match=message):
        compare(**job | options)
    assert shop.execute("SHOW TABLES").fetchall() == [("customers",), ("weather",)]


@pytest.mark.parametrize(
    "options",
    [{"fraction": 0}, {"fraction": 0.2, "where": "x"}, {"where": " "}, {"key": 3}, {"key": []}],
)
def test_bad_holdouts(options):
    with pytest.raises(SqltreeError):
        Holdout(**options)
