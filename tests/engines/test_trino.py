"""What is Trino's own: its limits on a query, and its URL."""

import pytest

from sqltree import C45, CART
from sqltree.cli.main import main
from tests.engines.conformance import assert_same_tree, fit_both, load

pytestmark = pytest.mark.xdist_group("trino")


def test_more_columns_than_a_query_has_stages_for(trino, con):
    columns = ", ".join(f"'v' || hash(i, {k}) % 2 AS c{k}" for k in range(60))
    load(trino, con, f"SELECT {columns}, c59 = 'v1' AS y FROM range(40) AS r(i)")
    assert_same_tree(*fit_both(trino, con, CART(max_depth=1), "y"))


@pytest.mark.parametrize("learner", [CART, C45])
@pytest.mark.sample(1)
def test_a_tree_too_large_for_one_java_method_scores(trino, con, learner):
    rows = "SELECT hash(i) % 999 / 7 AS a, hash(i, 1) % 999 / 7 AS b, hash(i, 2) % 2 = 0 AS y"
    con.execute(f"CREATE TABLE noise AS {rows}, 'v' || i % 700 AS g FROM range(2100) AS r(i)")
    features = ["a", "b"] if learner is CART else ["g"]
    model = learner(prune=False, min_samples_leaf=1, max_bins=31).fit(
        "noise", "y", con=con, features=features
    )
    assert len(model.nodes()) > 700
    load(trino, con, "SELECT a, NULLIF(g, 'v3') AS g, b FROM noise LIMIT 200")
    ours, expected = (model.predict("t", con=c, proba=True) for c in (trino.con, con))
    assert list(ours.sort_values("id")["p_true"]) == pytest.approx(list(expected["p_true"]))


def test_the_command_line_and_its_password(trino, trino_url, con, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    load(trino, con, "SELECT i % 10 AS x, i % 10 > 3 AS y FROM range(40) AS r(i)")
    CART().fit("t", "y", con=con, exclude="id").save("m.json")
    command = ["predict", "m.json", "SELECT x FROM t WHERE id = 1", "--db"]
    assert main([*command, trino_url]) == 0
    assert capsys.readouterr().out == "x,prediction\n0,False\n"
    # With a password it speaks HTTPS, which this server does not.
    assert main([*command, trino_url.replace("@", ":hunter2@")]) == 1
    assert "hunter2" not in "".join(capsys.readouterr())
