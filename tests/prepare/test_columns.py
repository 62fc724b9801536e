"""Columns of many values, and columns with names like our own."""

import pytest

import sqltree
from sqltree import CART, MARS
from sqltree.engines import connect
from sqltree.prepare import columns
from sqltree.prepare.profile import Request, profile
from tests.learners import errors, every_learner, quick


def categories(con, source, **keywords):
    with connect(con) as engine:
        return profile(
            engine, engine.open(source), Request("y", ["c"], **keywords), None
        ).categories[0]


@pytest.mark.parametrize("learner", [CART(), MARS()], ids=repr)
def test_thousands_of_values_each_keep_their_own_code(con, tmp_path, learner):
    con.execute("""CREATE TABLE t AS SELECT 'P' || i % 3000 AS c, hash(c) % 3 = 0 AS y
        FROM range(60000) r(i)""")
    learner.fit("t", "y", con=con).save(tmp_path / "m.json")
    model = sqltree.load(tmp_path / "m.json")
    assert errors(con, model, "t") == 0
    assert not model.fitted.summary.is_pooled(model.fitted.features[0])
    assert con.execute("SELECT table_name FROM duckdb_tables()").fetchall() == [("t",)]


@pytest.mark.parametrize("n_common", [10, 1500])
def test_values_of_too_few_rows_are_pooled_alike_for_counts_and_rows(con, n_common):
    con.execute(f"""CREATE TABLE counts AS SELECT 'v' || i AS c, i % 2 = 0 AS y,
        CASE WHEN i < {n_common} THEN 3 + i % 4 ELSE 1 + i % 2 END AS w FROM range(4000) r(i)""")
    expected = sorted(f"v{i}" for i in range(n_common))
    repeated = categories(con, "SELECT c, y FROM counts, range(w)")
    assert repeated.values == categories(con, "counts", weight="w").values == expected
    assert repeated.pooled


def test_past_the_limit_the_commonest_values_stay(con, monkeypatch):
    monkeypatch.setattr(columns, "MAX_CATEGORIES", 1200)
    rows = "SELECT i AS c, i % 2 = 0 AS y FROM range(2000) r(i), range(3 + i // 800)"
    assert categories(con, rows, categorical=["c"]).values == list(map(str, range(800, 2000)))


@pytest.mark.parametrize("n_values", [5, 100, 1100])
def test_the_largest_integers_can_be_categories(con, n_values):
    con.execute(f"""CREATE TABLE t AS SELECT k % 2 = 1 AS y,
        CASE WHEN k > 1 THEN '{2**128 - 1}'::UHUGEINT - k::UHUGEINT ELSE k::UHUGEINT END AS c
        FROM (SELECT i % {n_values} AS k FROM range({n_values * 20}) r(i))""")
    assert errors(con, CART().fit("t", "y", con=con, categorical=["c"]), "t") == 0


@every_learner
@pytest.mark.slow
def test_columns_named_like_our_own_train_like_any_other(con, learner):
    ours = ["feature", "code_0", "code_0_value", "term_1", "weight", "x0", "log_odds", "product_0"]
    values = ["i % 7", "'v' || i % 70", *(f"hash(i + {k}) % 5" for k in range(6))]

    def predictions(prefix):
        items = ", ".join(f"{v} AS {prefix}{n}" for v, n in zip(values, ours, strict=True))
        rows = f"SELECT {items}, 0.5 + i % 2 AS w, i % 7 + i % 10 > 7 AS y FROM range(350) r(i)"
        model = quick(learner, **{} if learner is MARS else {"max_depth": 2}).fit(
            rows, "y", con=con, weight="w"
        )
        return list(model.predict(rows, con=con, proba=True).iloc[:, -1])

    assert predictions("sqltree_") == pytest.approx(predictions("their_"))
