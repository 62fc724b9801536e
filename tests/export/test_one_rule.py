"""The same values get the same prediction, whatever their type or source."""

import sqlite3
import warnings
from contextlib import closing
from functools import cache

import duckdb
import pandas as pd
import pytest

import sqltree
from sqltree import SqltreeError, SqltreeWarning
from sqltree.cli.main import main
from sqltree.export.sql import ensemble_sql
from sqltree.export.sql.scoring import Wanted, export_sql
from tests.export.test_dialects import ENGINES
from tests.support import FIXTURES

LEARNERS = {
    "c45": sqltree.C45(prune=False, min_samples_leaf=1),  # its cuts are values of the column
    "forest": sqltree.RandomForest(n_estimators=2, oob_score=False),
    "mars": sqltree.MARS(max_terms=5),
}
DAY = "DATE '2024-03-20' + i::INT"
HOUR = "TIMESTAMP '2024-03-30 12:00:00' + i * INTERVAL 1 HOUR"
# Row i's value as training has it, and in other types. Rows from 40 up lack it.
SAME_VALUES = {
    "integer": ("i::INT", ["i::DOUBLE", "i::FLOAT", "i::DECIMAL(9, 2)"]),
    "decimal": ("(i / 10)::DECIMAL(9, 2)", ["i / 10"]),
    "float": ("(i / 10)::FLOAT", ["i / 10", "(i / 10)::DECIMAL(9, 2)"]),
    "double": ("i / 10", ["(i / 10)::DECIMAL(9, 2)"]),
    "boolean": ("i // 3 % 2 = 1", ["(i // 3 % 2)::BIGINT", "(i // 3 % 2)::DOUBLE"]),
    "yes": ("IF(i // 3 % 2 = 1, 'Yes', 'No')", ["i // 3 % 2 = 1"]),
    "text": ("'v' || i // 3 % 4", ["('v' || i // 3 % 4)::ENUM('v3', 'v2', 'v1', 'v0')"]),
    "codes": ("(i // 3 % 4)::TEXT", ["i // 3 % 4", "(i // 3 % 4)::DOUBLE"]),
    "date": (DAY, [f"({DAY})::TIMESTAMP", f"TIMEZONE('UTC', ({DAY})::TIMESTAMP)"]),
    "timestamp": (HOUR, [f"TIMEZONE('UTC', {HOUR})", f"({HOUR})::TIMESTAMP_NS"]),
    "zoned": (f"TIMEZONE('UTC', {HOUR})", [HOUR]),
}


def table_of(con, value):
    """Where the type has NaN, that stands for half of the missing values."""
    con.execute(
        f"""CREATE OR REPLACE TABLE t AS SELECT i::INT AS id, IF(i < 40, {value}, NULL) AS x,
        IF(i // 3 % 2 = 1 OR i >= 40, 'a', 'b') AS y FROM range(44) AS r(i)"""
    )
    if con.table("t").types[1] in ("FLOAT", "DOUBLE"):
        con.execute("UPDATE t SET x = 'NaN' WHERE id >= 42")


def fit_on(con, algorithm, value):
    """Make the table `t`. Gives the model of it, and what that scores for its rows."""
    table_of(con, value)
    return _fit(algorithm, value)


@cache
def _fit(algorithm, value):
    with duckdb.connect() as con:
        table_of(con, value)
        model = LEARNERS[algorithm].fit("SELECT x, y FROM t, range(8)", "y", con=con)
        expected = list(model.predict("t", con=con, proba=True)["p_a"])
    assert len(set(expected)) > 1
    return model, pytest.approx(expected, abs=1e-7)


@pytest.mark.filterwarnings("ignore:.*count as UTC")
@pytest.mark.parametrize(
    ("algorithm", "case"),
    [("c45", case) for case in SAME_VALUES]
    + [("forest", case) for case in ("float", "date")]
    + [("mars", case) for case in ("zoned",)],
)
@pytest.mark.slow
@pytest.mark.sample(7)
def test_another_type_scores_alike_by_every_route(con, case, algorithm, monkeypatch):
    monkeypatch.setattr(ensemble_sql, "MOST_CASE_NODES", 0)
    value, others = SAME_VALUES[case]
    model, expected = fit_on(con, algorithm, value)
    accuracy = model.evaluate("t", con=con)["accuracy"]
    con.execute(export_sql(model.fitted, None, Wanted(proba=True), "duckdb", "macro", "m"))
    con.execute("SET TimeZone = 'America/St_Johns'")
    for other in others:
        table_of(con, other)
        assert list(model.predict("t", con=con, proba=True)["p_a"]) == expected
        for query in model.to_sql("t", proba=True), "FROM m('t')":
            assert list(con.sql(f"SELECT p_a FROM ({query}) ORDER BY id").df()["p_a"]) == expected
    assert model.evaluate("t", con=con)["accuracy"] == accuracy


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize(
    "case", ["integer", "decimal", "float", "double", "boolean", "yes", "codes"]
)
@pytest.mark.slow
def test_another_type_scores_alike_on_other_engines(con, case, dialect):
    value, others = SAME_VALUES[case]
    model, expected = fit_on(con, "c45", value)
    for other in others:
        table_of(con, other)
        names, rows = ENGINES[dialect](con, model.to_sql("t", dialect=dialect, proba=True))
        assert [row[names.index("p_a")] for row in sorted(rows)] == expected


@pytest.mark.parametrize("case", ["integer", "float", "double", "boolean", "date"])
@pytest.mark.sample(2)
def test_sqlite_reads_values_that_were_imported_as_text(con, case):
    model, expected = fit_on(con, "c45", SAME_VALUES[case][0])
    with closing(sqlite3.connect(":memory:")) as other:
        other.execute("CREATE TABLE t (x TEXT)")
        cells = con.execute("SELECT COALESCE(x::TEXT, '') FROM t ORDER BY id").fetchall()
        other.executemany("INSERT INTO t VALUES (?)", cells)
        scored = other.execute(model.to_sql("t", dialect="sqlite", proba=True)).fetchall()
    assert [row[-2] for row in scored] == expected


def test_a_csv_scores_alike_through_other_readers(con, tmp_path):
    cities = ["Paris ", " Lyon", "Nîmes", "Ni\u0302mes", "Nice", "Paris"]
    lines = [
        f"{cities[i % 6]},{'NA' if i % 5 == 0 else i % 7},2024-01-{1 + i % 4:02},"
        f"{i % 6 % 5 // 2 * 9 + i % 6 % 5 + (i % 5 and i % 7) / 2 + i % 4 * 1.1}"
        for i in range(420)
    ]
    path = tmp_path / "t.csv"
    path.write_text("\n".join(["city,n,day,y", *lines]), encoding="utf-8")
    model = sqltree.CART(prune=False).fit(path, "y")
    assert len(model.fitted.needed_columns()) == 3
    expected = list(model.predict(path)["prediction"])
    con.execute("CREATE TABLE loaded AS FROM read_csv(?)", [str(path)])
    frame = pd.read_csv(path)
    with warnings.catch_warnings(action="error", category=SqltreeWarning):
        assert list(model.predict("loaded", con=con)["prediction"]) == expected
        scored = model.predict(frame)
    assert list(scored["prediction"]) == expected
    assert scored.drop(columns="prediction").equals(frame)
    con.execute(
        "CREATE TABLE t AS SELECT rowid::INT id, city, TRY_CAST(n AS INT) AS n, day FROM loaded"
    )
    assert list(con.sql(model.to_sql("t")).order("id").df()["prediction"]) == expected
    for dialect, run in ENGINES.items():
        assert [row[-1] for row in run(con, model.to_sql("t", dialect=dialect))[1]] == expected
    with pytest.raises(SqltreeError, match="values such as '01/02/24'"):
        model.predict(frame.assign(day="01/02/24"))


def test_new_values_get_a_warning(shop, tmp_path, capsys):
    model = sqltree.CART(max_depth=3, prune=False).fit("customers", "churned", con=shop)
    with warnings.catch_warnings(action="error", category=SqltreeWarning):
        model.predict("customers", con=shop)
    shop.execute("UPDATE customers SET plan = UPPER(COALESCE(plan, 'x')) WHERE customer_id % 4 = 0")
    with pytest.warns(
        SqltreeWarning, match="In 25% of the rows, 'plan' .* such as 'BASIC'"
    ) as seen:
        model.predict("customers", con=shop)
    assert [each.filename for each in seen] == [__file__]
    model.save(tmp_path / "m.json")
    shop.table("customers").write_csv(str(tmp_path / "t.csv"))
    assert main(["predict", str(tmp_path / "m.json"), str(tmp_path / "t.csv")]) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("sqltree: warning: In 25% of the rows")


@pytest.mark.filterwarnings("ignore::sqltree.SqltreeWarning")
@pytest.mark.parametrize("learner", [sqltree.CART, sqltree.CHAID, sqltree.C45])
def test_a_rule_is_true_of_its_row(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT 'v' || i % 5 AS c, i % 7 AS n,
        (i % 5 // 2 + (i % 7 > 3)::INT + (i % 7 > 1)::INT) % 2 = 0 AS y FROM range(700) r(i)"""
    )
    model = learner().fit("t", "y", con=con)
    assert set(model.predict("t", con=con, segments=True)["rule"]) <= set(model.segments()["rule"])
    rows = "FROM unnest(['v0', 'v2', 'v4', 'new', NULL]) a(c), unnest([-1, 2, 9, NULL]) b(n)"
    scored = model.predict(rows, con=con, segments=True).dropna(subset="rule")
    for c, n, rule in zip(scored["c"], scored["n"], scored["rule"], strict=True):
        for words in (each.strip("()") for each in rule.split(" and ")):
            value = c if words.startswith("c ") else n
            if pd.isna(value):
                assert words.endswith(("missing", "anything")), (c, n, rule)
            elif not words.endswith(("anything", "is known")):
                test = words.removesuffix(" or missing").replace(" = ", " == ")
                names = {f"v{k}": f"v{k}" for k in range(5)} | {"c": c, "n": n}
                assert eval(test, names), (c, n, rule)


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_no_name_is_reserved(con, algorithm):
    names = ["sqltree_source", "sqltree_p1", "_sqltree_p1", "_sqltree_x0", "sqltree_source__"]
    items = ", ".join(f"NULLIF(i % {k + 3}, 1) AS {label}" for k, label in enumerate(names))
    con.execute(f"CREATE TABLE t AS SELECT {items}, i % 3 + i % 4 > 2 AS y FROM range(420) r(i)")
    model = LEARNERS[algorithm].fit("t", "y", con=con)
    for label in "sqltree_p0", "sqltree_row", "sqltree_log_odds", "sqltree_leaf":
        con.execute(f"ALTER TABLE t ADD COLUMN {label} INT DEFAULT 7")
    con.execute(export_sql(model.fitted, None, Wanted(reasons=1), "duckdb", "macro", "m"))
    expected = model.predict("t", con=con, reasons=1)
    assert (expected["prediction"] == expected["y"]).mean() > 0.7
    assert list(expected.columns) == [*con.table("t").columns, "prediction", "reason_1"]
    for query in model.to_sql("t", reasons=1), "FROM m('t')":
        assert con.sql(query).df().equals(expected)


def test_no_name_changes_a_holdout_or_an_analysis(con):
    ours = ["part", "place", "number", "score", "model_p_true", "row", "actual", "x0"]
    results = []
    for start in "sqltree_", "_sqltree_", "plain_":
        items = ", ".join(f"NULLIF(i % {k + 3}, 1) AS {start}{end}" for k, end in enumerate(ours))
        target = f"(i % 3 + i % 4 + i % 8 > 5) AS {start}shuffled"
        con.execute(f"CREATE OR REPLACE TABLE t AS SELECT {items}, {target} FROM range(200) r(i)")
        learner, y = sqltree.C45(max_depth=3), f"{start}shuffled"
        model, result = sqltree.fit_with_holdout(learner, "t", y, con=con)
        shuffled = model.permutation_importances("t", con=con, n_repeats=1)
        results.append([result["rows"], result["auc"], *model.drift("t", con=con).psi, *shuffled])
    assert results[0][0] == 40
    assert results[0] == pytest.approx(results[2])
    assert results[1] == pytest.approx(results[2])


def test_predict_rounds_no_long_number():
    rows = f"""SELECT '{2**128 - 1}'::UHUGEINT - (range % 2)::UHUGEINT AS y, range % 2 AS x,
        ({2**60} + range)::DECIMAL(38, 0) AS id FROM range(8)"""
    scored = sqltree.ID3(prune=False).fit(rows, "y", features=["x"]).predict(rows)
    assert list(scored["prediction"]) == list(scored["y"]) == [2**128 - 1, 2**128 - 2] * 4
    assert list(scored["id"]) == [2**60 + k for k in range(8)]


def test_an_enum_target_keeps_its_type(con):
    con.execute(
        """CREATE TABLE t AS SELECT range AS x,
        IF(x > 4, 'it''s', 'lo')::ENUM('lo', 'unused', 'it''s') AS y FROM range(10)"""
    )
    model = sqltree.CART(prune=False).fit("t", "y", con=con)
    for options in {}, {"threshold": 0.5}:
        *_, target, prediction = con.sql(model.to_sql("t", **options)).types
        assert prediction == target
    frame = pd.read_csv(FIXTURES / "weather.csv", dtype="category")
    scored = sqltree.ID3(prune=False).fit(frame, "play").predict(frame)
    assert scored["prediction"].equals(frame["play"])


def test_bigquery_gets_times_to_the_microsecond(con):
    con.execute(
        "CREATE TABLE t AS SELECT make_timestamp_ns(123456789 + range * 1000000000) AS x, "
        "range > 4 AS y FROM range(10)"
    )
    query = sqltree.C45().fit("t", "y", con=con).to_sql("t", dialect="bigquery")
    assert "00:00:04.123456' AS DATETIME" in query
