"""What is SQLite's own: types that follow from values, its snapshot, and its URL."""

import sqlite3
from contextlib import closing

import pytest

from sqltree import CART, SqltreeError
from sqltree.cli.main import main
from tests.support import shape


@pytest.fixture
def shop(sqlite, con):
    sqlite.load("t", con.sql("SELECT i % 10 AS x, i % 10 > 3 AS y FROM range(60) AS r(i)"))
    return sqlite


def path_of(db):
    return db.rows("PRAGMA database_list")[0][2]


def test_a_read_only_file_trains_and_writes_meanwhile_are_not_seen(shop):
    def write(query):
        with shop.con:
            shop.rows("INSERT INTO t VALUES (9, false)")

    shop.rows("PRAGMA journal_mode = WAL")
    expected = shape(CART().fit("t", "y", con=shop.con))
    with closing(sqlite3.connect(f"file:{path_of(shop)}?mode=ro", uri=True)) as reader:
        reader.row_factory = lambda cursor, row: {"row": row}
        model = CART().fit("t", "y", con=reader, on_query=write)
        assert not reader.in_transaction
    assert (shape(model), model.nodes()["rows"][0]) == (expected, 60)


def test_an_open_transaction_stays_open(shop):
    shop.rows("INSERT INTO t VALUES (9, true)")
    assert CART().fit("t", "y", con=shop.con).nodes()["rows"][0] == 61
    shop.con.rollback()
    assert shop.rows("SELECT COUNT(*) FROM t") == [(60,)]


def test_values_decide_a_columns_type(shop):
    source = """SELECT IIF(x = 0, '', x / 2.0) AS gappy, DATE('2024-01-01', x || ' days') AS day,
        '2024-01-01T0' || x || ':00:00Z' AS moment, IIF(x = 1, 'one', x) AS mixed, y FROM t"""
    model = CART().fit(source, "y", con=shop.con, categorical="y")
    types = {of.name: (of.type, of.missing) for of in model.fitted.features}
    assert types == {"gappy": ("DOUBLE", 6), "day": ("DATE", 0), "moment": ("TIMESTAMP", 0)}
    assert "MIXED" in model.fitted.summary.columns_left_out["mixed"]


def test_a_table_may_share_its_name_with_one_of_our_steps(shop):
    shop.rows("CREATE VIEW listed AS SELECT * FROM t")
    shop.rows("CREATE VIEW counted AS SELECT * FROM t")
    for source in "listed", "SELECT * FROM counted":
        model = CART().fit(source, "y", con=shop.con, categorical="y")
        assert model.evaluate(source, con=shop.con).accuracy == 1


def test_the_command_line(shop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    db = ["--db", "sqlite:///shop.sqlite"]
    assert main(["fit", "cart", "t", "--target", "y", "-o", "m.json", *db]) == 0
    assert main(["predict", "m.json", "t", "--into", "scored", *db]) == 0
    assert shop.rows("SELECT COUNT(*) FROM scored WHERE prediction = y") == [(60,)]
    capsys.readouterr()
    assert main(["predict", "m.json", "SELECT x FROM t LIMIT 1", *db]) == 0
    assert capsys.readouterr().out == "x,prediction\n0,0\n"
    assert main(["predict", "m.json", "t", "--db", "sqlite:///absent.db"]) == 1
    assert not (tmp_path / "absent.db").exists()
    with pytest.raises(SqltreeError, match="not Cursor"):
        CART().fit("t", "y", con=shop.con.cursor())
