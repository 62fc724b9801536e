"""What decides the target survives preparing, for the learners that are not single trees too."""

import pytest

from sqltree import C45, CART, CHAID, MARS, GradientBoosting, RandomForest
from tests import support
from tests.learners import errors

CASES = {
    "a far tail": "exp(8 * u) AS x, u > 0.999 AS y",
    "one text value": "if(i % 4000 = 0, 'rare', 'k' || i % 41) AS x, x = 'rare' AS y",
    "being missing": "CASE WHEN i % 4000 > 0 THEN u END AS x, x IS NULL AS y",
}
LEARNERS = [CART(), MARS(), GradientBoosting(n_estimators=8, learning_rate=1, max_depth=2)]


@pytest.mark.parametrize("learner", LEARNERS, ids=lambda each: each.algorithm)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.sample(4)
def test_a_rare_class_that_one_column_decides_is_found(con, name, learner):
    support.load_bench_macros(con)
    con.execute(f"""CREATE TABLE t AS SELECT {CASES[name]}
        FROM (SELECT i, uniform(i, 1, 0) AS u FROM range(100000) r(i))""")
    assert errors(con, learner.fit("t", "y", con=con), "t") <= 2


def test_a_few_bad_merchants_among_thousands_are_found_by_mars(con):
    con.execute("""CREATE TABLE t AS SELECT 'M' || i % 5000 AS merchant, i % 5000 < 20 AS bad,
        hash(i) % 100 < CASE WHEN bad THEN 90 ELSE 1 END AS y FROM range(50000) r(i)""")
    model = MARS().fit("t", "y", con=con, features=["merchant"])
    assert support.scalar(con, f"SELECT bool_and(prediction = bad) FROM ({model.to_sql('t')})")


@pytest.mark.parametrize("learner", LEARNERS, ids=lambda each: each.algorithm)
def test_one_wild_price_leaves_the_real_effect_and_is_named(con, learner):
    con.execute("""CREATE TABLE t AS SELECT i % 2 AS x,
        if(i = 7, 999999999, 100 + 200 * x + i % 23) AS y FROM range(5000) r(i)""")
    model = learner.fit("t", "y", con=con)
    found = model.predict("SELECT unnest([0, 1]) AS x", con=con)["prediction"]
    assert list(found) == pytest.approx([111, 311], abs=2)
    assert "999,999,999" in model.summary()


@pytest.mark.parametrize(
    "learner",
    [CART(), C45(), CHAID(), RandomForest(n_estimators=5), GradientBoosting(n_estimators=30)],
    ids=lambda each: each.algorithm,
)
@pytest.mark.slow
def test_a_few_bad_merchants_are_found_beside_a_column_of_noise(con, learner):
    support.load_bench_macros(con)
    con.execute("""CREATE TABLE t AS SELECT 'M' || i % 3000 AS merchant, uniform(i, 1, 0) AS noise,
        i % 3000 < 15 AS bad, uniform(i, 1, 1) < CASE WHEN bad THEN 0.85 ELSE 0.01 END AS y
        FROM range(24000) r(i)""")
    scored = learner.fit("t", "y", con=con, exclude=["bad"]).to_sql("t")
    flagged = dict(
        con.sql(f"SELECT bad, avg(prediction::INT) FROM ({scored}) GROUP BY 1").fetchall()
    )
    assert flagged[True] > 0.85
    assert flagged[False] < 0.001
