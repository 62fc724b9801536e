import pytest

from sqltree import CART, ID3, GrainTree
from tests.learners import errors
from tests.support import (
    load_bench_macros,
    load_reference,
    needs_reference,
    reference_json,
    scalar,
)

TEXTBOOK_TREE = {
    ("\"outlook\" = 'overcast'", "yes"),
    ("\"outlook\" = 'rain' AND \"wind\" = 'strong'", "no"),
    ("\"outlook\" = 'rain' AND \"wind\" = 'weak'", "yes"),
    ("\"outlook\" = 'sunny' AND \"humidity\" = 'high'", "no"),
    ("\"outlook\" = 'sunny' AND \"humidity\" = 'normal'", "yes"),
}


def scores(model, branch, name):
    nodes = model.nodes()
    node = nodes.loc[nodes["branch"] == branch, "node"].item() if branch else 0
    return {column: found[name] for column, found in model.explain(node).candidates.items()}


@pytest.mark.parametrize("learner", [GrainTree(), GrainTree(strict=True), ID3(), ID3(prune=False)])
def test_the_weather_table_gives_the_textbook_tree(shop, learner):
    leaves = learner.fit("weather", "play", con=shop).nodes().query("is_leaf")
    assert set(zip(leaves["predicate"], leaves["prediction"], strict=True)) == TEXTBOOK_TREE


@pytest.mark.parametrize("strict", [True, False])
def test_the_worked_powers(shop, strict):
    model = GrainTree(strict=strict).fit("weather", "play", con=shop)
    assert scores(model, None, "power") == {
        "outlook": 9,
        "temperature": 7,
        "humidity": 7,
        "wind": 7,
    }
    assert scores(model, "outlook = sunny", "power") == {
        "humidity": 5,
        "temperature": 4,
        "wind": 2.5,
    }
    assert scores(model, "outlook = rain", "power")["wind"] == 5


def test_the_worked_information_gains(shop):
    model = ID3().fit("weather", "play", con=shop)
    root = {"outlook": 0.247, "humidity": 0.152, "wind": 0.048, "temperature": 0.029}
    sunny = {"humidity": 0.971, "temperature": 0.571, "wind": 0.020}
    assert scores(model, None, "information_gain") == pytest.approx(root, abs=5e-4)
    assert scores(model, "outlook = sunny", "information_gain") == pytest.approx(sunny, abs=5e-4)
    day = "SELECT 'rain' outlook, 'hot' temperature, 'normal' humidity, 'weak' wind"
    assert model.predict(day)["prediction"].item() == "yes"


def test_an_unpruned_entropy_tree_fits_the_ten_rows(con):
    con.execute(
        """CREATE TABLE t AS FROM (VALUES (1,3,2,'yes'), (1,2,2,'yes'), (1,3,1,'no'), (2,3,2,'no'),
        (2,2,1,'no'), (3,3,2,'yes'), (3,2,1,'no'), (3,1,2,'yes'), (2,1,1,'yes'), (1,1,2,'no'))
        v(a, b, c, class)"""
    )
    model = CART(criterion="entropy", prune=False, min_samples_leaf=1).fit("t", "class", con=con)
    assert errors(con, model, "t") == 0


@pytest.mark.parametrize("strict", [True, False])
def test_looking_ahead_finds_a_pair_of_columns_that_decide_together(con, strict):
    con.execute(
        """CREATE TABLE t AS SELECT range % 2 = 0 AS decoy, range // 2 % 2 = 0 AS a,
        range // 4 % 2 = 0 AS b, a <> b AS y FROM range(80)"""
    )
    model = GrainTree(strict=strict, max_depth=2).fit("t", "y", con=con)
    assert errors(con, model, "t") == 0
    powers = {name: found["power"] for name, found in model.explain(0).lookahead.items()}
    assert powers == {"decoy": 40, "a": 80, "b": 80}
    blind = GrainTree(strict=strict, max_depth=2, lookahead=0).fit("t", "y", con=con)
    assert errors(con, blind, "t") == 40


def test_on_a_large_table_values_that_behave_alike_share_a_branch(con):
    con.execute(
        """CREATE TABLE t AS SELECT 'v' || range % 6 AS x,
        range // 6 % 10 < CASE WHEN range % 6 IN (1, 4) THEN 8 ELSE 3 END AS y FROM range(24000)"""
    )
    branches = GrainTree().fit("t", "y", con=con).nodes()["branch"][1:]
    assert list(branches) == ["x in {v0, v2, v3, v5}", "x in {v1, v4}"]
    assert GrainTree(strict=True).fit("t", "y", con=con).nodes()["is_leaf"].sum() == 6


@needs_reference
@pytest.mark.slow
def test_holdout_accuracy_is_within_a_point_of_j48(con):
    peers = {name: each["j48"] for name, each in reference_json("holdout").items() if "j48" in each}
    ours = []
    for name in peers:
        model = GrainTree().fit("train", load_reference(con, name), con=con)
        ours.append(1 - errors(con, model, "test") / scalar(con, "SELECT count(*) FROM test"))
    assert sum(ours) / len(ours) >= sum(peers.values()) / len(peers) - 0.01


@pytest.mark.slow
def test_auc_on_a_noisy_table_is_close_to_carts(con):
    load_bench_macros(con)
    con.execute("CREATE TABLE t AS SELECT * EXCLUDE (amount) FROM bench_mixed(20_000, 1)")
    con.execute("CREATE TABLE unseen AS FROM bench_mixed(20_000, 2)")
    grain, cart = (
        learner.fit("t", "label", con=con).evaluate("unseen", con=con)["auc"]
        for learner in (GrainTree(max_depth=6), CART(max_depth=6))
    )
    assert grain > max(cart - 0.02, 0.65)


def test_looking_ahead_keeps_within_max_leaves(con):
    rows = """SELECT a::TEXT AS a, b::TEXT AS b, c::TEXT AS c, e::TEXT AS e, (b + c) % 2 = 0 AS y
        FROM range(2) a(a), range(6) b(b), range(2) c(c), range(6) e(e)"""
    model = GrainTree(max_leaves=8, prune=False, strict=True, lookahead=4).fit(rows, "y", con=con)
    assert model.nodes()["is_leaf"].sum() <= 8
