"""Each rewritten construct computes on every engine what it computes on DuckDB."""

import re

import pytest

from sqltree.sqlkit.build import named, render, sql, text
from sqltree.sqlkit.dialects.translate import translate
from tests.engines.conformance import load, on_engines

EXPRESSIONS = [
    "i / 4",
    "i // 3",
    "(i + 1) // 2 * 3 + i % 2",
    "1e-1 + 2e-1 + i",
    "((i << 40) >> 39) & 6 | 1",
    "CAST(i * 60000 / 7 > 9 AS DOUBLE)",
    "CAST(i > 2 AND i < 5 AS BIGINT)",
    "CAST(i * 8000 AS USMALLINT)",
    "CAST(i * 500000000 AS UINTEGER)",
    "CAST(CAST(i * 1e-60 AS FLOAT) AS DOUBLE)",
    "CAST(CAST(i * 1e-1 AS FLOAT) AS DOUBLE)",
    "GREATEST(x, NULL, 1e0) = 1",
    "NOT ISNAN(x)",
    "ISINF(x) = (i = 2)",
    "ISNAN(CAST(i AS DOUBLE))",
    "x < 0.30000000000001",
    "LIST_POSITION([3, 1], i)",
    "AVG(i) OVER ()",
]
# Our queries give GREATEST no NULL or NaN, and test for NULL wherever they test for NaN.
UNLIKE = {"sqlite": r"GREATEST|ISNAN\(x|FLOAT", "clickhouse": "GREATEST", "trino": "GREATEST"}


@on_engines()
def test_expressions(db, con):
    odd = "['NaN', NULL, 'inf', '0.3', '0.30000000000001', '-1', '0', '7']::DOUBLE[]"
    load(db, con, f"SELECT i, ({odd})[i + 1] AS x FROM range(8) AS r(i)")
    if db.dialect == "sqlite":  # which holds NaN as NULL
        con.execute("UPDATE t SET x = NULL WHERE ISNAN(x)")
    kept = [each for each in EXPRESSIONS if not re.search(UNLIKE.get(db.dialect, "^$"), each)]
    items = [named(sql(each), f"c{index}") for index, each in enumerate(kept)]
    query = sql("SELECT $items FROM t ORDER BY i", items=items)
    before = render(query)
    assert db.rows(translate(query, db.dialect)) == con.execute(before).fetchall()
    assert render(query) == before


@on_engines()
def test_text_stays_text(db):
    values = ["\\", "\\'; --", "a\n  b\r\t", "${spark.app.name}", "$${x}\\${y}", "\\u0041", "%s?"]
    query = sql("SELECT $values", values=[text(value) for value in values])
    assert db.rows(translate(query, db.dialect)) == [tuple(values)]
    with_nul = sql("SELECT $a = 'a', $a <> 'ab'", a=text("a\0b"))
    assert db.rows(translate(with_nul, db.dialect)) == [(False, True)]


@on_engines()
def test_hashes_of_neighbours_are_even_and_independent(db, con):
    load(db, con, "SELECT i FROM range(16000) AS r(i)")
    query = sql("SELECT HASH(i) & 3, HASH(HASH(i, 1)) % 4, COUNT(*) FROM t GROUP BY 1, 2")
    counts = [count for _, _, count in db.rows(translate(query, db.dialect))]
    assert counts == pytest.approx([1000] * 16, abs=130)
