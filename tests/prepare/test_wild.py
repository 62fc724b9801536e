"""A few wild values of a numeric target count as the others' extreme. Real extremes stay."""

import pytest

from sqltree.engines import connect
from sqltree.prepare.encoding import encode
from sqltree.prepare.profile import Request, profile
from sqltree.sqlkit.build import sql
from tests import support


def trained_on(con, y, n=5000, weight=None, flag="i % 2 = 0"):
    """The range of the encoded target, the notes, and the statements' purposes."""
    support.load_bench_macros(con)
    con.execute(f"""CREATE OR REPLACE TABLE t AS SELECT uniform(i, 1, 0) AS x, {flag} AS flag,
        {weight or 1} AS w, ({y})::DOUBLE AS y FROM range({n}) r(i)""")
    with connect(con) as engine:
        request = Request("y", ["x", "flag"], weight="w" if weight else None)
        described = profile(engine, engine.open("t"), request, "regression")
        found = encode(engine, described, 8, centred=False, tame=True)
        query = sql("SELECT MIN(target), MAX(target) FROM $rows", rows=found.rows.table)
        [ends] = engine.fetch(query, "")
        return ends, " ".join(found.profile.notes), [q.purpose for q in engine.log.queries]


@pytest.mark.parametrize("n", [5000, 100_000])
def test_sentinels_at_either_end_count_as_the_extremes(con, n):
    y = "CASE WHEN i IN (7, 8, 9) THEN 999999999 WHEN i = 11 THEN -99999 ELSE 100 + i % 400 END"
    ends, notes, _ = trained_on(con, y, n)
    assert ends == (100, 499)
    assert "999,999,999 in 3 rows" in notes and "counted as 499." in notes
    assert "-99,999 in 1 row," in notes and "counted as 100." in notes


@pytest.mark.parametrize(("n", "code"), [(5000, 999_999_999), (100_000, 2**31 - 1)])
def test_a_code_for_unknown_is_wild_however_often_it_comes(con, n, code):
    ends, notes, _ = trained_on(con, f"CASE WHEN i % 50 = 7 THEN {code} ELSE 100 + i % 400 END", n)
    assert ends == (100, 499)
    assert f"{code:,} in {n // 50:,} rows" in notes


@pytest.mark.parametrize(
    ("y", "keywords"),
    [
        ("CASE WHEN x < 0.95 THEN 0 ELSE exp(7 + 1.5 * normal(i, 1, 1)) END", {}),
        ("CASE WHEN i < 8 THEN 5000 + i WHEN i < 12 THEN 1 ELSE 0 END", {}),
        ("CASE WHEN i < 10 THEN 1e9 ELSE x END", {}),
        ("CASE WHEN flag THEN 1e6 + i ELSE x END", {"flag": "i < 5"}),
        ("CASE WHEN x > 0.999 THEN 1e6 ELSE x END", {}),
        ("CASE WHEN i = 0 THEN 1e9 ELSE x END", {"weight": "CASE WHEN i = 0 THEN 10 ELSE 1 END"}),
    ],
    ids=["claims", "few claims", "ten rows", "a rare flag", "a far tail", "a row of weight ten"],
)
def test_real_extremes_stay(con, y, keywords):
    ends, notes, _ = trained_on(con, y, **keywords)
    assert [ends] == con.execute("SELECT min(y), max(y) FROM t").fetchall()
    assert not notes


def test_only_the_sample_is_searched_without_cause(con):
    *_, purposes = trained_on(con, "exp(normal(i, 1, 1))", 100_000)
    assert sum("outliers" in purpose for purpose in purposes) == 1
