"""Each leaf's figures, against plain queries on its WHERE clause."""

import math

import pytest

import sqltree
from tests.learners import every_tree


@pytest.fixture
def halves(shop):
    """`train`, and a `test` with categories and NULLs that training never saw."""
    shop.execute("""
        CREATE TABLE train AS SELECT *, 1 + customer_id % 3 AS w FROM customers
        WHERE customer_id % 2 = 0;
        CREATE TABLE test AS SELECT *, 1 + customer_id % 3 AS w FROM customers
        WHERE customer_id % 2 = 1;
        UPDATE test SET plan = 'new' WHERE customer_id % 7 = 0;
        UPDATE test SET logins = NULL WHERE customer_id % 11 = 0;
        UPDATE test SET autopay = NULL WHERE customer_id % 13 = 0;
    """)
    return shop


def assert_counted(con, table, clauses, rows, figures, amount, weight="1"):
    for clause, size, figure in zip(clauses, rows, figures, strict=True):
        [(count, expected)] = con.execute(
            f"SELECT count(*), sum({weight} * ({amount})::DOUBLE) / sum({weight}) "
            f"FROM {table} WHERE {clause}"
        ).fetchall()
        assert size == count
        assert figure == pytest.approx(expected if count else math.nan, nan_ok=True)


@every_tree
@pytest.mark.sample(2)
def test_every_figure_is_that_of_the_where_clause(halves, learner):
    model = learner(max_depth=3).fit("train", "churned", con=halves, exclude=["w", "age"])
    found = model.segments("test", con=halves)
    hit = "churned = 'yes'"
    assert_counted(halves, "train", found["where"], found["rows"], found["rate"], hit)
    assert_counted(halves, "test", found["where"], found.holdout_rows, found.holdout_rate, hit)
    assert found["share"].sum() == pytest.approx(1)
    assert (found["share"] * found["lift"]).sum() == pytest.approx(1)
    assert found["rate"].dropna().is_monotonic_decreasing
    # C4.5 shares a row that lacks a value among several leaves, so it is in none.
    assert (found["holdout_rows"].sum() == 1000) == (learner is not sqltree.C45)


def test_scoring_gives_the_same_leaves(halves):
    model = sqltree.CART(max_depth=4).fit("train", "churned", con=halves)
    scored = model.predict("test", con=halves, segments=True)
    found = model.segments("test", con=halves).query("holdout_rows > 0")
    sizes = scored.groupby(["leaf", "prediction"]).size()
    assert sizes.to_dict() == found.set_index(list(sizes.index.names))["holdout_rows"].to_dict()


def test_weighted_means(halves):
    model = sqltree.CART(max_depth=2).fit("train", "spend", con=halves, weight="w")
    found = model.segments("test", con=halves)
    assert_counted(halves, "train", found["where"], found["rows"], found["mean"], "spend", "w")
    assert_counted(
        halves, "test", found["where"], found.holdout_rows, found.holdout_mean, "spend", "w"
    )
    assert list(found["share"]) == pytest.approx(list(found["weight"] / found["weight"].sum()))


def test_class_weights_do_not_distort_rates_or_shares(halves):
    learner = sqltree.CART(max_depth=3, class_weight="balanced")
    found = learner.fit("train", "churned", con=halves).segments(positive="no")
    assert_counted(halves, "train", found["where"], found["rows"], found["rate"], "churned = 'no'")
    assert list(found["share"]) == pytest.approx(list(found["rows"] / 1000))


def test_conditions_on_one_column_are_merged():
    rows = "SELECT i % 30 AS x, i % 30 BETWEEN 10 AND 19 AS y FROM range(300) AS t(i)"
    top = sqltree.CART().fit(rows, "y").segments().iloc[0]
    assert (top["rule"], top["rate"], top["lift"]) == ("9 < x <= 19", 1, pytest.approx(3))


@pytest.mark.parametrize(
    ("target", "options", "expected"),
    [
        ("i < 90", {}, True),
        ("(i < 90)::INT", {}, 1),
        ("if(i < 90, 'Yes', 'No')", {}, "Yes"),
        ("if(i < 90, 'ok', 'fraud')", {}, "fraud"),
        ("if(i < 90, 'ok', 'fraud')", {"class_weight": "balanced"}, "fraud"),
        ("if(i < 50, 'a', 'b')", {}, "b"),
        ("CASE WHEN i < 50 THEN 'a' WHEN i < 60 THEN 'b' ELSE 'c' END", {}, "b"),
    ],
)
def test_the_default_class_of_interest(target, options, expected):
    rows = f"SELECT i // 10 AS x, {target} AS y FROM range(100) AS t(i)"
    assert sqltree.CART(**options).fit(rows, "y").segments().attrs["positive"] == expected


def test_the_rarest_class_is_judged_by_weight():
    rows = "SELECT * FROM (VALUES (1, 'fraud', 5), (2, 'ok', 95)) AS t(x, y, n)"
    assert sqltree.CART().fit(rows, "y", weight="n").segments().attrs["positive"] == "fraud"


def test_means_on_both_sides_of_zero_have_no_lift():
    rows = "SELECT i % 2 AS x, i % 2 * 3 - 1 + i / 1000 AS y FROM range(100) AS t(i)"
    found = sqltree.CART().fit(rows, "y").segments()
    assert list(found["lift"].isna()) == [True, True]


def test_a_single_leaf(shop):
    found = sqltree.CART(cp=1).fit("weather", "play", con=shop).segments("weather", con=shop)
    expected = {"rule": "all rows", "where": "TRUE", "lift": 1, "holdout_rows": 14}
    assert found[list(expected)].to_dict("records") == [expected]


def test_bad_input(shop):
    model = sqltree.ID3(prune=False).fit("weather", "play", con=shop)
    for holdout, message in (
        ("FROM weather LIMIT 0", "no rows"),
        ("SELECT * EXCLUDE (outlook) FROM weather", "lacks a column.*outlook"),
        ("SELECT * EXCLUDE (play) FROM weather", "lacks the target"),
    ):
        with pytest.raises(sqltree.SqltreeError, match=message):
            model.segments(holdout, con=shop)
    with pytest.raises(sqltree.SqltreeError, match="Only a single tree"):
        sqltree.RandomForest(n_estimators=2).fit("weather", "play", con=shop).segments()
