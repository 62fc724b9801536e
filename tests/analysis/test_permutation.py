import pytest

from sqltree import C45, CART, MARS, RandomForest, SqltreeError


@pytest.fixture
def sums(con):
    """y = 2a + b, where a, b and noise are independent coins."""
    con.execute(
        """CREATE TABLE t AS
        SELECT i % 2 AS a, i // 2 % 2 AS b, i // 4 % 2 AS noise, 2 * a + b + 0.5::DOUBLE AS y
        FROM range(2000) AS r(i)"""
    )
    return con


@pytest.mark.parametrize(
    "learner", [CART(), MARS(), RandomForest(n_estimators=5, max_features=None)], ids=repr
)
def test_r2_falls_by_twice_the_share_of_variance(sums, learner):
    found = learner.fit("t", "y", con=sums).permutation_importances("t", con=sums)
    assert list(found.index) == ["a", "b", "noise"]
    assert list(found) == pytest.approx([1.6, 0.4, 0], abs=0.05)


@pytest.mark.parametrize(("metric", "fall"), [("accuracy", 0.5), ("r2", 2)])
def test_classes(sums, metric, fall):
    source = """SELECT a AS "Pre diction", noise AS prediction, ['O''B', ''][a + 1] AS y FROM t"""
    model = C45().fit(source, "y", con=sums)
    found = model.permutation_importances(source, con=sums, metric=metric)
    assert found.to_dict() == {"Pre diction": pytest.approx(fall, rel=0.04), "prediction": 0}


def test_a_column_that_only_moves_probabilities_counts(con):
    source = "SELECT i % 2 AS x, i % 2 = 1 AND i % 5 < 2 AS y FROM range(2000) AS r(i)"
    model = CART().fit(source, "y", con=con)
    assert model.permutation_importances(source, con=con, metric="accuracy")["x"] == 0
    assert model.permutation_importances(source, con=con)["x"] == pytest.approx(0.5, abs=0.05)


def test_it_repeats_in_any_row_order_and_follows_the_seed(shop):
    model = RandomForest(n_estimators=4, max_depth=3).fit("customers", "churned", con=shop)
    first = model.permutation_importances("customers", con=shop, max_rows=300)
    shop.execute("SET threads = 1")
    backwards = "FROM customers ORDER BY rowid DESC"
    assert first.equals(model.permutation_importances(backwards, con=shop, max_rows=300))
    other = model.permutation_importances("customers", con=shop, max_rows=300, random_state=1)
    assert not first.equals(other)


def test_a_sample_of_a_table_of_repeats_is_fair(sums):
    model = CART(max_depth=3, prune=False).fit("t", "y", con=sums)
    many = "SELECT t.* FROM t, range(50)"
    found = model.permutation_importances(many, con=sums, max_rows=1000)
    assert list(found) == pytest.approx([1.6, 0.4, 0], abs=0.05)


def test_weights_count_as_rows(con):
    counted = "FROM (VALUES (0, 'a', 900), (1, 'b', 100), (1, NULL, 5000), (1, 'a', 0)) t(x, y, n)"
    model = CART().fit(counted, "y", con=con, weight="n")
    found = model.permutation_importances(counted, con=con, metric="accuracy")
    assert found["x"] == pytest.approx(2 * 0.9 * 0.1, abs=0.01)


def test_a_single_leaf_relies_on_nothing(sums):
    model = CART(max_depth=3, prune=False).fit("t", "y", con=sums, features=["noise"])
    assert model.permutation_importances("t", con=sums).to_dict() == {"noise": 0}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("t", {"metric": "accuracy"}, "metric must be 'r2'"),
        ("t", {"n_repeats": 0}, "n_repeats must be"),
        ("t", {"max_rows": 1.5}, "max_rows must be"),
        ("SELECT a, b FROM t", {}, "lacks the target"),
        ("SELECT a, y FROM t", {}, "lacks a column"),
        ("FROM t LIMIT 0", {}, "no rows"),
        ("FROM t WHERE y = 0.5", {}, "one value"),
        ("SELECT a, b, y / a AS y FROM t", {}, "infinite"),
    ],
)
def test_mistakes_are_named(sums, source, options, message):
    model = CART(max_depth=3, prune=False).fit("t", "y", con=sums)
    with pytest.raises(SqltreeError, match=message):
        model.permutation_importances(source, con=sums, **options)
