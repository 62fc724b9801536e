"""What is Trino's own: its limits on a query, and its URL."""

import pytest

from sqltree import CART
from sqltree.cli.main import main
from sqltree.engines import connect
from sqltree.prepare.layout import Rows, named_layout
from sqltree.prepare.target import Classes
from sqltree.sqlkit.build import sql
from sqltree.trees.growth import inline
from tests.engines.conformance import assert_same_tree, fit_both, load

pytestmark = pytest.mark.xdist_group("trino")


def test_more_columns_than_a_query_has_stages_for(trino, con):
    columns = ", ".join(f"'v' || hash(i, {k}) % 2 AS c{k}" for k in range(60))
    load(trino, con, f"SELECT {columns}, c59 = 'v1' AS y FROM range(40) AS r(i)")
    assert_same_tree(*fit_both(trino, con, CART(max_depth=1), "y"))


def test_the_largest_case_compiles(trino, con):
    load(trino, con, "SELECT 0 AS node, 0 AS target, NULLIF(i, 9) AS x FROM range(5) AS r(i)")
    size = inline.MOST_BRANCHES // 2
    forks = {
        n: inline.Fork(0, n, {0: 2 * n + 2, 1: 2 * n + 1, 2: 2 * n + 2}, 0) for n in range(size)
    }
    assert inline.fits(forks)
    with connect(trino.con) as engine:
        rows = Rows(engine.open("t").relation, named_layout(["x"]), Classes((1.0,)), False)
        query = sql("SELECT MAX(node) FROM $rows", rows=inline.routed(rows, forks, size).table)
        assert engine.fetch(query, "Route")[0][0] >= size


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
