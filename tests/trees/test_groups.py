"""A tree for each group, against separate fits of each group's rows."""

import sqlite3

import duckdb
import pandas as pd
import pytest

import sqltree
from sqltree import C45, CART, CHAID, ID3, GrainTree, SqltreeError
from sqltree.cli.main import main
from tests.learners import every_tree
from tests.support import scalar

# In each region another column decides. One region has no name, and one has too few rows.
SHOPS = """
SELECT
    CASE WHEN i < 20 THEN 'tiny' ELSE ['north', 'south', 'o''west', NULL][i % 4 + 1] END AS region,
    i // 4 % 2 AS wing,
    CASE WHEN i % 11 > 0 THEN i * 7 % 23 END AS a,
    i * 13 % 29 AS b,
    ['p', 'q', 'r'][i // 8 % 3 + 1] AS c,
    (CASE region WHEN 'north' THEN a > 11 WHEN 'south' THEN b > 20 WHEN 'o''west' THEN c = 'p'
        ELSE a < 6 END IS TRUE) <> (i % 19 = 0) AS y
FROM range(4020) t(i)
"""
REGIONS = ["north", "south", "o'west", None]


@pytest.fixture(scope="module")
def shops():
    with duckdb.connect() as con:
        con.execute(f"CREATE TABLE shops AS {SHOPS}")
        yield con


@pytest.fixture(scope="module")
def model(shops):
    return CART().fit("shops", "y", con=shops, by="region")


def rows_of(con, region):
    return con.execute("FROM shops WHERE region IS NOT DISTINCT FROM ?", [region]).df()


@pytest.mark.parametrize(
    "learner",
    [
        C45(),
        CART(cp=0.01),
        CHAID(shrinkage=0, max_bins=None),
        ID3(prune=False, max_depth=2, shrinkage=0),
        GrainTree(strict=True, max_depth=2),
    ],
    ids=repr,
)
@pytest.mark.slow
@pytest.mark.sample(2)
def test_each_groups_tree_is_that_of_its_rows_alone(shops, learner):
    together = learner.fit("shops", "y", con=shops, by="region")
    for region in REGIONS:
        rows = rows_of(shops, region)
        alone = learner.fit(rows, "y", exclude="region")
        expected = alone.predict(rows, proba=True)["p_true"]
        assert list(together.predict(rows, proba=True)["p_true"]) == pytest.approx(list(expected))


@every_tree
@pytest.mark.slow
def test_default_trees_find_each_groups_own_rule(shops, learner):
    model = learner().fit("shops", "y", con=shops, by="region")
    firsts = [model.group(region).importances.index[0] for region in REGIONS]
    assert firsts == ["a", "b", "c", "a"]
    assert model.evaluate("shops", con=shops)["accuracy"] > 0.93


def test_each_group_is_sized_on_its_own_rows(con):
    rows = """SELECT i % 2 AS g, i // 2 % 40 AS x,
        g * (x // 5 % 2) * 10 + md5_number_lower(i::TEXT) % 1000 / 1000 AS y
        FROM range(6000) t(i)"""
    assert list(CART().fit(rows, "y", con=con, by="g").groups["leaves"]) == [1, 8]


@pytest.mark.slow
def test_a_new_or_small_group_gets_the_tree_of_all_rows(shops, model):
    assert set(model.groups.index) == set(REGIONS)
    rows = rows_of(shops, "tiny")
    rows = pd.concat([rows, rows.assign(region="new")], ignore_index=True)
    everyone = CART().fit("shops", "y", con=shops, exclude="region")
    with pytest.warns(sqltree.SqltreeWarning):
        found = model.predict(rows, proba=True)["p_true"]
    assert list(found) == pytest.approx(list(everyone.predict(rows, proba=True)["p_true"]))
    assert "They hold 20 rows" in model.summary()


@pytest.mark.slow
def test_groups_can_be_combinations(shops):
    model = CART().fit("shops", "y", con=shops, by=["region", "wing"])
    assert len(model.groups) == 8
    scored = model.predict("shops", con=shops, segments=True)
    for node in model.group("south", 1).nodes().itertuples():
        assert scalar(shops, f"SELECT count(*) FROM shops WHERE {node.predicate}") == node.rows
        own = (scored["region"] == "south") & (scored["wing"] == 1) & (scored["leaf"] == node.node)
        assert own.sum() == node.rows * node.is_leaf
        assert scored["rule"][own].str.startswith("region = south and wing = 1").all()


@pytest.mark.parametrize("learner", [CART, C45])
@pytest.mark.sample(1)
def test_contributions_add_up_and_the_sql_runs_elsewhere(shops, learner):
    model = learner().fit("shops", "y", con=shops, by="region")
    scored = model.predict("shops", con=shops, proba=True, contributions=True)
    parts = scored.filter(like="contribution_")
    assert list(parts.sum(axis=1)) == pytest.approx(list(scored["p_true"]))
    assert scored.groupby("region")["contribution_region"].std().max() < 1e-12
    with sqlite3.connect(":memory:") as other:
        shops.table("shops").df().to_sql("shops", other, index=False)
        query = model.to_sql("shops", dialect="sqlite", proba=True, contributions=True)
        there = pd.read_sql(query, other)
    assert there[parts.columns].to_numpy() == pytest.approx(parts.to_numpy())


@pytest.mark.slow
def test_it_is_a_model_like_any_other(shops, model, tmp_path):
    model.save(tmp_path / "m.json")
    assert sqltree.load(tmp_path / "m.json") == model
    assert model.drift("shops", con=shops)["psi"].max() < 0.01
    assert len(model.effect("region")) == 4
    assert model.effect("b")["p_true"].is_monotonic_increasing
    assert "region = south" in str(model)
    assert "The groups" in model.report(holdout="shops", con=shops)
    explained = shops.execute(model.group("south").explain().sql).df()
    assert explained["weight"].sum() == 1000
    _, result = sqltree.fit_with_holdout("cart", "shops", "y", con=shops, by="region")
    assert result["accuracy"] > 0.9


def test_create_model_takes_by(con):
    con.execute(f"CREATE TABLE shops AS {SHOPS}")
    sqltree.run(
        "CREATE MODEL m OPTIONS (algorithm = 'cart', target = 'y', by = 'region') AS FROM shops",
        con=con,
    )
    assert len(sqltree.load("m", con=con).groups) == 4
    assert scalar(con, "SELECT avg((prediction = y)::INT) FROM m('shops')") > 0.93


def test_the_command_line_takes_by(shops, tmp_path, capsys):
    rows, saved = str(tmp_path / "shops.csv"), str(tmp_path / "m.json")
    shops.table("shops").write_csv(rows)
    assert main(["fit", "cart", rows, "--target=y", "--by=region", "-o", saved]) == 0
    capsys.readouterr()
    assert main(["show", saved, "--group", "south"]) == 0
    shown = capsys.readouterr().out
    assert "region = south" in shown
    assert "north" not in shown


@pytest.mark.parametrize(
    ("learner", "by", "cause"),
    [
        (sqltree.RandomForest(), "region", "by is for single trees"),
        (CART(), "regoin", "region"),
        (CART(), "y", "target"),
        (CART(cp="cv"), "region", "cp='cv' cannot go with by"),
    ],
)
def test_mistakes_are_named(shops, learner, by, cause):
    with pytest.raises(SqltreeError, match=cause):
        learner.fit("shops", "y", con=shops, by=by)


def test_an_unknown_group_lists_the_known(model):
    with pytest.raises(SqltreeError, match=r"The groups are: .*north"):
        model.group("tiny")


def test_small_groups_of_noise_do_no_worse_than_a_constant(con):
    rows = """SELECT i % 50 AS g, hash(i + {0}e6) % 7 AS x, hash(-i - {0}e7) % 50 = 0 AS y
        FROM range({1}) t(i)"""
    model = CART(max_depth=3).fit(rows.format(1, 3000), "y", con=con, by="g")
    found = model.evaluate(rows.format(2, 20_000), con=con)
    assert found["log_loss"] <= 1.01 * found.baseline["log_loss"]
