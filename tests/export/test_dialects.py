"""Scoring SQL on other engines gives DuckDB's answer for every row."""

import json
import math
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import date, time
from decimal import Decimal
from functools import cache
from importlib.util import find_spec

import duckdb
import pytest
import sqlglot
from sqlglot import exp

import sqltree
from sqltree import SqltreeError
from sqltree.export.sql.dialects import _MOST_BYTES, DIALECTS
from sqltree.export.sql.scoring import Wanted, export_sql
from sqltree.sqlkit.dialects.trino import MOST_TESTS
from tests.support import need

TEXTS = ["O'Brien", "a\\b", "{{ x }}", "<b>", "=1+1", "", "NULL", "two\nlines", 'q"`', "\\", "a\0b"]
NAMES = ["order", "a.b", 'x"y', "年龄", "source", "steps", "back`tick", "back\\slash"]
LEARNERS = {
    "c45": sqltree.C45(max_depth=4, prune=False),
    "cart": sqltree.CART(max_depth=4, prune=False),
    "chaid": sqltree.CHAID(max_depth=2),
    "forest": sqltree.RandomForest(n_estimators=3, max_depth=4, shrinkage=1, oob_score=False),
    "mars": sqltree.MARS(degree=2, max_terms=11),
}
# For each type: its value in row i of 0 to 39, and ClickHouse's name for it.
TYPES = {
    "BIGINT": ("1152921504606846976 + i", "Int64"),
    "HUGEINT": ("100000000000000000000000000000 + i", "Int128"),
    "DECIMAL(38,10)": ("1234567890123456789.25 + i * 0.0000000001", "Decimal(38, 10)"),
    "DECIMAL(9,2)": ("0.09 + i * 0.01", "Decimal(9, 2)"),
    "FLOAT": ("i / 10", "Float32"),
    "DOUBLE": ("CASE i WHEN 0 THEN '-inf' WHEN 39 THEN 'inf' ELSE (i - 30) / 7e9 END", "Float64"),
    "DATE": ("DATE '1969-12-01' + i::INT", "Date32"),
    "TIMESTAMP": (
        "TIMESTAMP '2026-03-08' + i * INTERVAL 250 MILLISECOND",
        "DateTime64(6, 'Asia/Tokyo')",
    ),
    "TIMESTAMPTZ": (
        "TIMESTAMPTZ '2026-03-08 00:00:00+02' + i * INTERVAL 1 HOUR",
        "DateTime64(6, 'America/New_York')",
    ),
    "TIME": ("TIME '11:50:00' + i * INTERVAL 1 MINUTE", None),
    "BOOLEAN": ("i >= 20", "Bool"),
    "UUID": ("'00000000-0000-0000-0000-00000000000' || i // 4", "UUID"),
}
CLICKHOUSE_TYPES = {"VARCHAR": "String", "INTEGER": "Int32"} | {k: v[1] for k, v in TYPES.items()}
CLICKHOUSE_TYPES["TIMESTAMP WITH TIME ZONE"] = CLICKHOUSE_TYPES["TIMESTAMPTZ"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def contents(con):
    """The names, types and rows of the table t, with zoned times as text."""
    described = [row[:2] for row in con.execute("DESCRIBE t").fetchall()]
    items = [quoted(n) + ("::TEXT || ':00'" if "ZONE" in t else "") for n, t in described]
    con.execute("SET TimeZone = 'Europe/Paris'")
    return described, con.execute(f"SELECT {', '.join(items)} FROM t").fetchall()


def on_sqlite(con, query):
    described, rows = contents(con)

    def stored(value):
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, Decimal):
            return float(value)
        return value if isinstance(value, str | int | float | None) else str(value)

    with closing(sqlite3.connect(":memory:")) as other:
        other.execute(f"CREATE TABLE t ({', '.join(quoted(name) for name, _ in described)})")
        marks = ", ".join("?" * len(described))
        other.executemany(f"INSERT INTO t VALUES ({marks})", [[*map(stored, r)] for r in rows])
        result = other.execute(query)
        return [column[0] for column in result.description], result.fetchall()


def on_clickhouse(con, query):
    need(find_spec("chdb"), "chdb")
    from chdb.session import Session

    described, rows = contents(con)

    def in_hex(text):
        return "".join(f"\\x{byte:02x}" for byte in str(text).encode())

    columns = [f"`{in_hex(name)}` Nullable({CLICKHOUSE_TYPES[t]})" for name, t in described]
    lines = [
        "\t".join(
            "\\N"
            if v is None
            else str(v)
            if not isinstance(v, str) or v[-6:-5] == "+"
            else in_hex(v)
            for v in row
        )
        for row in rows
    ]
    with closing(Session()) as other:
        other.query(f"CREATE OR REPLACE TABLE t ({', '.join(columns)}) ENGINE = Memory")
        other.query("SET date_time_input_format = 'best_effort', precise_float_parsing = 1")
        other.query("SET output_format_json_quote_decimals = 1")
        other.query("INSERT INTO t FORMAT TSV\n" + "\n".join(lines) + "\n")
        result = json.loads(other.query(query, "JSONCompact").bytes())
    return [column["name"] for column in result["meta"]], result["data"]


ENGINES = {"sqlite": on_sqlite, "clickhouse": on_clickhouse}


def assert_same_scores(con, model, dialect, **wanted):
    expected = con.execute(model.to_sql("t", **wanted))
    names, rows = [column[0] for column in expected.description], expected.fetchall()
    found_names, found = ENGINES[dialect](con, model.to_sql("t", dialect=dialect, **wanted))
    assert found_names == names
    first = names.index("prediction")
    assert len({row[first] for row in rows}) > 1
    for ours, theirs in zip(rows, sorted(found, key=lambda row: int(row[0])), strict=True):
        for value, other in zip(ours[first:], theirs[first:], strict=True):
            assert (
                math.isclose(value, other, abs_tol=1e-9) if type(value) is float else value == other
            )


@cache
def awkward():
    """Awkward names and values, with NULL, NaN and infinities."""
    con = duckdb.connect()
    text, number, *others = map(quoted, NAMES)
    con.execute(
        f"""CREATE TABLE t AS
        SELECT i::INT AS id,
            CASE WHEN i % 13 > 0 THEN $texts[(1 + i % 11)::INT] END AS {text},
            CASE i % 17 WHEN 0 THEN NULL WHEN 1 THEN 'nan' WHEN 2 THEN 'inf' WHEN 3 THEN '-inf'
                ELSE sin(i) END AS {number},
            {", ".join(f"nullif(i % {k + 3}, 2)::INT AS {n}" for k, n in enumerate(others))},
            i % 11 % 3 + sin(i) + i % 3 + i % 4 / 2 + i % 5 / 2 + i % 8 / 3 AS amount,
            $texts[(1 + amount // 1)::INT % 3 + 1] AS several,
            CASE WHEN amount + cos(7 * i) > 5 THEN $texts[2] ELSE $texts[8] END AS two
        FROM range(400) AS rows(i)""",
        {"texts": TEXTS},
    )
    return con


@cache
def awkward_model(algorithm, target):
    return LEARNERS[algorithm].fit("t", target, con=awkward(), features=NAMES)


CASES = [("cart", "two"), ("chaid", "two"), ("c45", "several"), ("forest", "several")]
CASES += [("mars", "two"), ("forest", "amount")]


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize(("algorithm", "target"), CASES)
@pytest.mark.slow
def test_every_row_scores_as_on_duckdb(algorithm, target, dialect):
    model = awkward_model(algorithm, target)
    segments = algorithm not in ("forest", "mars")
    wanted = {"proba": target != "amount", "segments": segments, "contributions": True}
    assert_same_scores(awkward(), model, dialect, **wanted)


@pytest.mark.parametrize("dialect", ENGINES)
def test_awkward_values_stay_distinct(con, dialect):
    con.execute(
        "CREATE TABLE t AS SELECT range::INT id, $1[range + 1] x, x y FROM range(11)", [TEXTS]
    )
    model = sqltree.ID3(prune=False).fit("t", "y", con=con, features=["x"])
    assert model.predict("t", con=con)["prediction"].tolist() == TEXTS
    assert_same_scores(con, model, dialect)


def typed_table(con, type_name):
    con.execute(
        f"""CREATE TABLE t AS
        SELECT i::INT AS id, CASE WHEN i < 40 THEN ({TYPES[type_name][0]})::{type_name} END AS x,
            (i // 4 % 2)::TEXT AS y, abs(i - 20)::DOUBLE AS amount
        FROM range(42) AS rows(i)"""
    )


def holds(dialect, type_name):
    lacking = {"sqlite": ("HUGEINT", "DECIMAL(38,10)"), "clickhouse": ("TIME",)}
    return type_name not in lacking.get(dialect, ())


@pytest.mark.parametrize(
    ("dialect", "kind"), [(d, t) for d in ENGINES for t in TYPES if holds(d, t)]
)
@pytest.mark.slow
def test_each_type_is_compared_exactly(con, dialect, kind):
    typed_table(con, kind)
    tree = sqltree.CART(prune=False, task="regression").fit("t", "id", con=con, features=["x"])
    assert_same_scores(con, tree, dialect)
    if kind != "BOOLEAN":
        splines = sqltree.MARS().fit("t", "amount", con=con, features=["x"])
        assert_same_scores(con, splines, dialect)


def test_a_decimal_class_is_not_rounded_on_clickhouse(con):
    con.execute("CREATE TABLE t AS FROM VALUES (1, 0.29::DECIMAL(9, 2)), (2, 0.57) AS v(id, y)")
    model = sqltree.ID3(prune=False).fit("t", "y", con=con, features=["id"])
    _, rows = on_clickhouse(con, model.to_sql("t", dialect="clickhouse"))
    assert [row[2] for row in rows] == ["0.29", "0.57"]


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize("algorithm", ["cart", "c45"])
@pytest.mark.slow
def test_a_column_with_a_new_name_is_never_read_in_its_place(algorithm, dialect):
    model, source = awkward_model(algorithm, "two"), "SELECT *, 'old' AS prediction FROM t"
    query = f"SELECT prediction FROM ({model.to_sql(source, dialect=dialect)}) AS scored"
    with pytest.raises(Exception, match=r"ambiguous column name|Set prefix"):
        ENGINES[dialect](awkward(), query)
    names, _ = ENGINES[dialect](awkward(), model.to_sql(source, dialect=dialect, prefix="new_"))
    assert names[-2:] == ["prediction", "new_prediction"]


def test_sqlite_does_not_take_a_missing_column_for_text():
    query = awkward_model("cart", "two").to_sql("SELECT id FROM t", dialect="sqlite")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        on_sqlite(awkward(), query)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.slow
@pytest.mark.sample(8)
def test_the_warehouses_sql_parses(con, dialect, kind):
    typed_table(con, kind)
    con.execute("UPDATE t SET y = CASE y WHEN '0' THEN 'O''Brien\\' ELSE e'two\\nlines' END")
    for learner, target in (sqltree.C45(prune=False), "y"), (sqltree.MARS(), "amount"):
        model = learner.fit("t", target, con=con, features=["x"])
        query = model.to_sql("db.t", dialect=dialect, contributions=True, reasons=1)
        parsed = sqlglot.parse_one(query, dialect)
        assert parsed.named_selects[-1].lower() == "reason_1"
        assert not any(word in query for word in ("ISNAN(", "EPOCH(", "INT128", "TIMESTAMPTZ '"))
        texts = {node.name for node in parsed.find_all(sqlglot.exp.Literal) if node.is_string}
        assert texts >= set(model.classes) or not model.fitted.needed_columns() or kind == "BOOLEAN"


def test_no_subquery_hides_a_column_on_bigquery(con):
    con.execute("CREATE TABLE t AS SELECT range AS source, source > 4 AS y FROM range(10)")
    query = sqltree.C45().fit("t", "y", con=con).to_sql("t", dialect="bigquery")
    aliases = {
        each.name for each in sqlglot.parse_one(query, "bigquery").find_all(sqlglot.exp.TableAlias)
    }
    assert aliases == {f"_sqltree_{a}" for a in ("source", "inputs", "steps", "new_names")}
    assert "sqltree_source.*" in query


@pytest.mark.slow
def test_a_deep_tree_runs(con):
    con.execute(
        "CREATE TABLE t AS SELECT range::INT id, id x, (id // 2 % 2)::TEXT y FROM range(120)"
    )
    model = sqltree.C45(prune=False).fit("FROM t, range(20)", "y", con=con, features=["x"])
    assert model.nodes()["depth"].max() > 30
    con.execute("INSERT INTO t VALUES (120, NULL, NULL)")
    for dialect in ENGINES:
        assert_same_scores(con, model, dialect, proba=True)


def test_snowflake_folds_lower_case_names(con):
    con.execute(
        'CREATE TABLE t AS SELECT range age, range % 2 "Mixed", '
        'age > 4 OR "Mixed" = 1 y FROM range(10)'
    )
    model = sqltree.CART(prune=False).fit("t", "y", con=con)
    query = model.to_sql('sales."lower"', dialect="snowflake")
    assert all(name in query for name in ('"AGE"', '"Mixed"', '"PREDICTION"', '"SALES"."lower"'))


def test_what_a_dialect_cannot_hold_is_refused(con):
    con.execute(
        "CREATE TABLE t AS SELECT range * INTERVAL 1 DAY AS wait, range > 4 y FROM range(10)"
    )
    model = sqltree.CART().fit("t", "y", con=con)
    for dialect in "sqlite", "clickhouse", "bigquery", "snowflake":
        with pytest.raises(SqltreeError, match=r"'wait'.*INTERVAL"):
            model.to_sql("t", dialect=dialect)
    with pytest.raises(SqltreeError, match="BigQuery allows no column named"):
        awkward_model("cart", "two").to_sql("t", dialect="bigquery")
    with pytest.raises(SqltreeError, match="Did you mean 'postgres'"):
        model.to_sql("t", dialect="postgresql")


@pytest.fixture
def large_forest(con):
    con.execute(
        """CREATE TABLE noise AS SELECT hash(i, 1) % 99 / 9 AS a, 'v' || hash(i, 2) % 9 AS b,
        a + hash(i, 3) % 9 / 9 AS y FROM range(600) AS r(i)"""
    )
    return sqltree.RandomForest(n_estimators=2, min_samples_leaf=1).fit("noise", "y", con=con)


def test_a_forest_is_refused_unwritten_but_only_if_too_long(large_forest, monkeypatch):
    for dialect in "clickhouse", "bigquery", "trino":
        length = len(large_forest.to_sql("t", dialect=dialect))
        with monkeypatch.context() as patch:
            patch.setitem(_MOST_BYTES, dialect, (length, length))
            large_forest.to_sql("t", dialect=dialect)
            patch.setitem(_MOST_BYTES, dialect, (length // 4, length // 4))
            patch.delattr("sqltree.export.sql.ensemble_sql.CaseText")
            with pytest.raises(SqltreeError, match="limit"):
                large_forest.to_sql("t", dialect=dialect)


def test_trino_gets_a_forest_in_pieces_that_it_can_compile(large_forest):
    query = sqlglot.parse_one(large_forest.to_sql("t", dialect="trino"), "trino")
    pieces = Counter(id(when.find_ancestor(exp.Try)) for when in query.find_all(exp.If))
    assert pieces.total() > 4 * MOST_TESTS
    assert max(pieces.values()) <= 2 * MOST_TESTS


def test_sql_past_an_engines_limit_is_refused(con):
    con.execute(
        "CREATE TABLE t AS SELECT repeat('x', 9000) || range % 40 x, range % 2 y FROM range(400)"
    )
    model = sqltree.ID3().fit("t", "y", con=con)
    fitted, wanted = model.fitted, Wanted(segments=True)
    for dialect in set(DIALECTS) - {"clickhouse", "bigquery", "trino"}:
        assert len(export_sql(fitted, "t", wanted, dialect, "view", "v")) > 1 << 20
    with pytest.raises(SqltreeError, match="clickhouse's limit of 262,144"):
        model.to_sql("t", dialect="clickhouse", segments=True)
    with pytest.raises(SqltreeError, match="bigquery's limit of 1,048,576"):
        model.to_sql("t", dialect="bigquery", segments=True)
    with pytest.raises(SqltreeError, match="bigquery's limit of 262,144"):
        export_sql(fitted, "t", wanted, "bigquery", "view", "v")
