"""Every kind of source gives the same tree, and a wrong one gives a clear error."""

import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sqltree import CART, ID3, SqltreeError
from sqltree.engines import connect
from sqltree.sources.described import select_all
from tests.support import FIXTURES, load_fixtures, scalar, shape

WEATHER = FIXTURES / "weather.csv"


def copied(con, path):
    con.execute(f"COPY weather TO '{path}'")
    return str(path)


SOURCES = {
    "table": lambda con, folder: "WEATHER",
    "qualified": lambda con, folder: "memory.main.weather",
    "keyword": lambda con, folder: "order",
    "spaces": lambda con, folder: "my rows",
    "quoted": lambda con, folder: '"a.b"."c.csv"',
    "select": lambda con, folder: "-- all\nSELECT * FROM weather; -- done",
    "from": lambda con, folder: "FROM weather WHERE play <> ';'",
    "path": lambda con, folder: WEATHER,
    "parquet": lambda con, folder: copied(con, folder / "w.parquet"),
    "json": lambda con, folder: copied(con, folder / "w.json.gz"),
    "pandas": lambda con, folder: pd.read_csv(WEATHER),
    "categories": lambda con, folder: pd.read_csv(WEATHER, dtype="category"),
    "polars": lambda con, folder: pl.read_csv(WEATHER),
    "lazy": lambda con, folder: pl.scan_csv(WEATHER),
    "arrow": lambda con, folder: pl.read_csv(WEATHER).to_arrow(),
    "stream": lambda con, folder: pl.read_csv(WEATHER).to_arrow().to_reader(),
    "relation": lambda con, folder: con.table("weather"),
}


@pytest.fixture(scope="module")
def weather_tree():
    return shape(ID3(prune=False).fit(WEATHER, "play"))


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.slow
@pytest.mark.sample(8)
def test_each_kind_gives_the_same_tree_and_leaves_nothing(shop, tmp_path, kind, weather_tree):
    shop.execute("""CREATE VIEW "order" AS FROM weather; CREATE TABLE "my rows" AS FROM weather;
        CREATE SCHEMA "a.b"; CREATE TABLE "a.b"."c.csv" AS FROM weather""")
    before = shop.sql("SHOW ALL TABLES").fetchall()
    model = ID3(prune=False).fit(SOURCES[kind](shop, tmp_path), "play", con=shop)
    assert shape(model) == weather_tree
    scored = model.predict(SOURCES[kind](shop, tmp_path), con=shop)
    assert list(scored["prediction"]) == list(pd.read_csv(WEATHER)["play"])
    assert shop.sql("SHOW ALL TABLES").fetchall() == before


@pytest.mark.parametrize("place", ["memory", "file", "temporary"])
def test_a_relation_of_another_connection(con, tmp_path, place):
    with duckdb.connect(":memory:" if place == "memory" else tmp_path / "other.duckdb") as other:
        load_fixtures(other)
        other.execute("CREATE TEMP TABLE temporary AS FROM weather")
        relation = other.table("temporary" if place == "temporary" else "weather")
        con.execute("CREATE TABLE weather AS SELECT 'a namesake' AS play")
        for given in None, con, other.cursor():
            assert ID3().fit(relation, "play", con=given).fitted.summary.rows_read == 14


def test_a_relation_of_another_connection_keeps_its_values(con):
    con.execute(f"CREATE TABLE t AS SELECT {2**127 - 1}::HUGEINT AS big, uuid() AS id")
    with connect(None) as engine:
        rows = engine.fetch(select_all(engine.open(con.table("t")).relation), "Read")
    assert rows == con.table("t").fetchall()


def test_only_base_tables_and_parquet_are_stable(shop, tmp_path):
    shop.execute("CREATE VIEW v AS FROM weather; CREATE TEMP VIEW customers AS FROM weather")
    stable = ["weather", copied(shop, tmp_path / "w.parquet")]
    unstable = ["v", "customers", "FROM weather", WEATHER, shop.table("weather")]
    with connect(shop) as engine:
        assert all(engine.open(source).stable for source in stable)
        assert not any(engine.open(source).stable for source in unstable)


@pytest.mark.parametrize(
    "source",
    [
        "SELECT * FROM weather; DROP TABLE weather",
        "DROP TABLE weather",
        "WITH x AS (SELECT 1) DELETE FROM weather",
        "WITH gone AS (DELETE FROM weather RETURNING *) SELECT * FROM gone",
        "SELECT * FROM weather) AS a, (SELECT 1",
    ],
)
def test_nothing_but_one_select_runs(shop, source):
    with pytest.raises(SqltreeError):
        ID3().fit(source, "play", con=shop)
    assert scalar(shop, "SELECT COUNT(*) FROM weather") == 14


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("wether", "no table 'wether'. Did you mean 'weather'"),
        ("nowhere.weather", "nowhere"),
        ("", "empty"),
        ([1, 2], "not list"),
        (None, "not NoneType"),
        (pd.Series([1]), "not Series"),
        (pd.DataFrame([[1, 2]]), "must be text, but one is 0"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named 'a'"),
        (pa.table({"a": [1], "A": [2]}), "'a' and 'A'"),
        ("SELECT play, wind, wind FROM weather", "two columns named 'wind'"),
        (pd.DataFrame({"a": [1, "x"]}), "mixes numbers"),
    ],
)
def test_a_wrong_source_is_named(shop, source, message):
    with pytest.raises(SqltreeError, match=message):
        ID3().fit(source, "play", con=shop)


def test_a_table_needs_its_database():
    with pytest.raises(SqltreeError, match="name its database"):
        ID3().fit("weather", "play")


@pytest.mark.parametrize(
    ("usual", "rare"),
    [
        (1, 1.5),
        (1, 2**70 + 1),
        (Decimal(5), Decimal("5.25")),
        (Decimal(5), Decimal(1385)),
        (5, Decimal("-1E-20")),
        (date(2024, 1, 1), datetime(2024, 1, 1, 9, 30)),
    ],
)
def test_a_rare_value_among_python_objects_is_exact(usual, rare):
    frame = pd.DataFrame({"a": pd.Series([usual, rare, None] + [usual] * 5000, dtype=object)})
    with connect(None) as engine:
        rows = engine.fetch(select_all(engine.open(frame).relation), "Read")
    assert rows[1:3] == [(rare,), (None,)]


def test_a_category_of_integers_is_not_a_number():
    frame = pd.DataFrame({"x": list(range(30)) * 4}).assign(y=lambda f: f.x).astype("category")
    for source in frame, pa.table(frame):
        fitted = CART(max_depth=1, prune=False).fit(source, "y", features=["x"]).fitted
        assert fitted.features[0].categorical
        assert len(fitted.classes) == 30


def test_a_missing_value_merges_no_categories_of_integers():
    codes = [2**60 + 1, 2**60 + 2]
    frame = pd.DataFrame(
        {"x": pd.arrays.SparseArray([0, 1, 1]), "y": pd.Categorical([*codes, None])}
    )
    assert CART().fit(frame, "y").classes == codes


def test_a_file_needs_no_pandas():
    script = f"""import sys, sqltree
sqltree.ID3().fit({str(WEATHER)!r}, "play")
assert "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
