"""to_sql, its other forms, and predict."""

import duckdb
import pandas as pd
import pytest

import sqltree
from sqltree import SqltreeError
from sqltree.cli.main import main
from sqltree.export.sql.scoring import Wanted, export_sql
from tests.support import FIXTURES, scalar


@pytest.fixture(scope="module")
def model():
    return sqltree.CART(max_depth=4, prune=False).fit(FIXTURES / "customers.csv", "churned")


def predictions(con, query):
    return [row[0] for row in con.execute(f"SELECT prediction FROM ({query})").fetchall()]


def test_a_name_a_query_and_a_file_score_alike(shop, model):
    expected = model.predict("customers", con=shop)["prediction"].tolist()
    path = FIXTURES / "customers.csv"
    for source in "main.customers", "FROM customers; -- all", path, str(path), sqltree.File(path):
        assert predictions(shop, model.to_sql(source)) == expected


def test_a_view_and_a_macro_score_alike(shop, model):
    expected = shop.execute(model.to_sql("customers", proba=True)).fetchall()
    wanted = Wanted(proba=True)
    shop.execute(export_sql(model.fitted, "customers", wanted, "duckdb", "view", 'a "view'))
    shop.execute(export_sql(model.fitted, None, wanted, "duckdb", "macro", None))
    assert shop.execute('FROM "a ""view"').fetchall() == expected
    assert shop.execute("FROM predict_churned('customers')").fetchall() == expected


@pytest.mark.parametrize(
    ("source", "dialect", "form", "complaint"),
    [
        (pd.DataFrame({"x": [1]}), "duckdb", "select", "not DataFrame.*use predict"),
        (None, "duckdb", "view", "needs a table's name"),
        (" ", "duckdb", "dbt", "empty"),
        ("rows.csv", "sqlite", "select", "Only DuckDB's SQL reads files"),
        ("FROM a; FROM b", "duckdb", "select", "several statements"),
        ("t", "postgres", "macro", "Only DuckDB has table macros"),
        ("t", "duckdb", "views", "Did you mean 'view'"),
        ("a.b.c", "duckdb", "dbt", "source_name.name"),
    ],
)
def test_what_cannot_be_exported_is_refused(model, source, dialect, form, complaint):
    with pytest.raises(SqltreeError, match=complaint):
        export_sql(model.fitted, source, Wanted(), dialect, form, None)


@pytest.mark.parametrize("taken", ["prediction", "Prediction", "P_YES", "leaf"])
def test_an_old_column_is_never_read_for_a_new_one(shop, model, taken):
    shop.execute(f"CREATE TABLE old AS SELECT *, 'old' AS {taken} FROM customers")
    wanted = {"proba": True, "segments": True}
    with pytest.raises(duckdb.Error, match=f"Set prefix.*{taken}"):
        shop.execute(f"SELECT {taken} FROM ({model.to_sql('old', **wanted)}) LIMIT 0")
    with pytest.raises(SqltreeError, match=f"already has a column named '{taken}'"):
        model.predict("old", con=shop, **wanted)
    both = shop.sql(model.to_sql("old", prefix="new_", **wanted)).columns
    assert both[-6:] == [taken, "new_prediction", "new_p_no", "new_p_yes", "new_leaf", "new_rule"]


def test_the_sources_columns_keep_their_names(con):
    names = ["order", "a.b", 'x"y', "年龄", "c", "source", "steps", "count", "\\1"]
    frame = pd.DataFrame({name: [1.0, 2, 3, 4, None, 6] for name in names} | {"y": list("aaabbb")})
    con.register("t", frame)
    model = sqltree.C45(prune=False).fit("t", "y", con=con, features=["source"])
    con.execute(export_sql(model.fitted, None, Wanted(), "duckdb", "macro", "m"))
    for query in model.to_sql("t"), "FROM m('t')":
        assert con.sql(query).columns == [*names, "y", "prediction"]
        assert predictions(con, query)[:4] == list("aaab")


@pytest.mark.parametrize(("values", "preserved"), [(40, True), (900, True), (4, False)])
def test_predict_keeps_the_order_of_rows(con, values, preserved):
    con.execute(
        f"CREATE TABLE t AS SELECT range AS id, 'v' || hash(id) % {values} AS x, "
        "hash(x) % 2 = 0 AS y FROM range(400_000)"
    )
    model = sqltree.CART(max_depth=1).fit("SELECT x, y FROM t LIMIT 20_000", "y", con=con)
    con.execute(f"SET threads = 4; SET preserve_insertion_order = {preserved}")
    scored = model.predict("t", con=con)
    assert list(scored.columns) == ["id", "x", "y", "prediction"]
    assert scored["id"].is_monotonic_increasing
    assert (scored["prediction"] == scored["y"]).all()


@pytest.mark.parametrize("learner", [sqltree.CART(prune=False), sqltree.CHAID()], ids=repr)
@pytest.mark.parametrize("kind", ["VARCHAR", "kind", "UUID"])
def test_long_lists_send_each_row_to_its_leaf(con, learner, kind):
    con.execute(
        f"""CREATE MACRO code(i) AS '00000000-0000-0000-0000-0000000000' || (10 + i % 40);
        CREATE TYPE kind AS ENUM (SELECT code(range) FROM range(40));
        CREATE TABLE t AS SELECT CASE WHEN range % 41 > 0 THEN code(range)::{kind} END AS x,
            CASE WHEN x IS NULL THEN 'c' ELSE 'abc'[1 + range % 40 // 9 % 3] END AS y
        FROM range(2000)"""
    )
    model = learner.fit("t", "y", con=con)
    scored = model.predict("t", con=con)
    assert (scored["prediction"] == scored["y"]).all()
    assert "LIST_POSITION" not in model.to_sql("t")
    assert scalar(con, f"SELECT bool_and(prediction = y) FROM ({model.to_sql('t')})")


@pytest.mark.parametrize(
    "kind", ["BOOLEAN", "UTINYINT", "HUGEINT", "DECIMAL(9,2)", "FLOAT", "TEXT"]
)
@pytest.mark.parametrize("learner", [sqltree.C45(), sqltree.RandomForest(n_estimators=3)], ids=repr)
@pytest.mark.sample(4)
def test_a_class_keeps_the_targets_type(con, learner, kind):
    con.execute(f"CREATE TABLE t AS SELECT range % 2 AS x, x::{kind} AS y FROM range(40)")
    query = learner.fit("t", "y", con=con).to_sql("t")
    same = "typeof(prediction) = typeof(y) AND prediction = y"
    assert scalar(con, f"SELECT bool_and({same}) FROM ({query})")


def test_into_makes_a_table_or_a_view(shop, model):
    model.predict("customers", con=shop, into="stored")
    model.predict("customers", con=shop, into="live", view=True)
    assert shop.execute("FROM stored").fetchall() == shop.execute("FROM live").fetchall()
    shop.execute("DELETE FROM customers")
    assert scalar(shop, "SELECT [(SELECT count(*) FROM stored), count(*)] FROM live") == [2000, 0]


def test_into_replaces_only_when_asked(shop, model):
    for into in "customers", "WEATHER":
        with pytest.raises(SqltreeError, match=r"already exists.*replace"):
            model.predict("customers", con=shop, into=into)
    assert scalar(shop, "SELECT count(*) FROM weather") == 14
    model.predict("customers", con=shop, into="customers", replace=True)
    assert scalar(shop, "SELECT count(prediction) FROM customers") == 2000


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        ("inner_view", {"into": "inner_view", "view": True}, "cannot replace one it reads"),
        ("outer_view", {"into": "inner_view", "view": True}, "cannot replace one it reads"),
        ("customers", {"into": "customers", "view": True}, "type Table"),
        ("passing", {"into": "passing"}, "temporary table"),
        ("SELECT *, error('late') FROM customers", {"into": "customers"}, "late"),
        ("customers", {"into": "scored.csv"}, "name of a table"),
        (pd.read_csv(FIXTURES / "customers.csv"), {"into": "v", "view": True}, "data frame"),
    ],
)
def test_a_refused_into_loses_nothing(shop, model, source, options, complaint):
    shop.execute(
        "CREATE VIEW inner_view AS FROM customers; CREATE VIEW outer_view AS FROM inner_view;"
        "CREATE TEMP TABLE passing AS FROM customers"
    )
    before = shop.execute("SHOW ALL TABLES").fetchall()
    with pytest.raises(SqltreeError, match=complaint):
        model.predict(source, con=shop, replace=True, **options)
    assert shop.execute("SHOW ALL TABLES").fetchall() == before
    assert scalar(shop, "SELECT count(*) FROM outer_view") == 2000


def test_a_view_cannot_read_a_converted_file(shop, model, tmp_path):
    path = tmp_path / "customers.csv"
    path.write_bytes((FIXTURES / "customers.csv").read_bytes())
    with pytest.raises(SqltreeError, match="converted file"):
        model.predict(sqltree.File(path, encoding="cp1252"), con=shop, into="v", view=True)
    model.predict(path, con=shop, into="v", view=True)
    assert scalar(shop, "SELECT count(prediction) FROM v") == 2000


def test_predict_sends_a_terminal_no_control_character(tmp_path, capsys, monkeypatch):
    rows = "SELECT 'a' || CHR(27) || range % 2 AS x, range % 2 = 0 AS y FROM range(8)"
    sqltree.ID3(prune=False).fit(rows, "y").save(tmp_path / "m.json")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main(["predict", str(tmp_path / "m.json"), rows, "--reasons", "1"]) == 0
    assert r"a\x1b0,true,true,x = a\x1b0" in capsys.readouterr().out


def test_very_long_lists_are_joined_and_keep_the_rows_in_order(con):
    rows = """SELECT 'é"\\\n' || i % 2400 AS v, i % 2 = 0 AS y FROM range(7200) AS t(i)"""
    model = sqltree.CART(max_depth=1, prune=False).fit(rows, "y", con=con)
    assert "UNNEST" in model.to_sql("t")
    assert list(model.predict(rows, con=con)["prediction"]) == [True, False] * 3600
    assert model.drift(rows, con=con).loc["v", "unseen"] == 0


def test_columns_are_checked_before_scoring(shop, model):
    with pytest.raises(SqltreeError, match=r"lacks a column.*'logins'"):
        model.predict("SELECT * EXCLUDE (logins) FROM customers", con=shop)
    with pytest.raises(SqltreeError, match=r"'logins' is of type VARCHAR here, and has.*'1,5'"):
        model.predict("SELECT * REPLACE ('1,5' AS logins) FROM customers", con=shop)
    blank = "SELECT * REPLACE (NULL::TEXT AS logins) FROM customers"
    assert model.predict(blank, con=shop)["prediction"].notna().all()
    # The column may gain values, which a view would then pass over.
    with pytest.raises(SqltreeError, match="'logins' is of type VARCHAR"):
        model.predict(blank, con=shop, into="v", view=True)
