"""Bins: the codes that SQL computes and the cuts that a model stores must agree on every value."""

import pytest

from sqltree.engines import connect
from sqltree.prepare.codes import bin_code
from sqltree.prepare.encoding import find_bins, find_tiles
from sqltree.prepare.profile import Request, profile
from sqltree.sqlkit.build import inline
from sqltree.sqlkit.values import literal

DISTRIBUTIONS = {
    "uniform": "u",
    "tenths that round badly": "0.1::DOUBLE * (u * 300)::INT - 0.7::DOUBLE",
    "next to round numbers": "nextafter((u * 200)::INT / 100, sign(i % 3 - 1) * 1e9)",
    "next to whole numbers": "nextafter((u * 300)::INT - 20.0, sign(i % 3 - 1) * 1e9)",
    "next to quarters": "nextafter((u * 400)::INT / 40 + 3, sign(i % 3 - 1) * 1e9)",
    "heavy tails": "tan(pi() * (u - 0.5))",
    "log-uniform": "10 ** (12 * u - 6)",
    "tiny": "u * 1e-30",
    "huge": "(u - 0.5) * 1.7e308",
    "offset": "1e15 + (u * 4000)::INT / 4",
    "outliers": "CASE i % 500 WHEN 0 THEN 1e300 WHEN 1 THEN '-inf'::DOUBLE ELSE u END",
    "two clusters": "u + 1e6 * (i % 2)",
    "spike at zero": "CASE WHEN i % 10 < 8 THEN 0 ELSE exp(8 * u) END",
    "spike in the middle": "CASE WHEN i % 10 < 7 THEN 0 ELSE u - 0.5 END",
    "sorted": "i / 7",
    "single precision": "(u * 3)::FLOAT",
    "whole": "(u ** 3 * 100000)::INT - 50",
    "past doubles": "1152921504606846976 + (u * 1000)::BIGINT",
    "money": "exp(9 * u - 2)::DECIMAL(12, 2)",
    "large money": "(900000000000 + u * 50)::DECIMAL(14, 2)",
    "fine decimals": "(u / 1000)::DECIMAL(38, 20)",
    "dates": "DATE '1950-01-01' + (u * 30000)::INT",
    "timestamps": "TIMESTAMP '2025-01-01' + to_microseconds((u * 3e10)::BIGINT)",
    "zoned": "TIMESTAMPTZ '2025-01-01 00:00+00' + to_seconds((u * 3e7)::BIGINT)",
    "times": "TIME '00:00' + to_microseconds((u * 86399e6)::BIGINT)",
    "intervals": "to_minutes((u * 100000)::INT)",
}


def bins_of(con, expression, max_bins=63):
    con.execute(
        f"""CREATE TABLE t AS SELECT {expression} AS x, i % 2 = 0 AS y
        FROM (SELECT i, (hash(i) >> 11) / 2 ** 53 AS u FROM range(40000) r(i))"""
    )
    with connect(con) as engine:
        described = profile(engine, engine.open("t"), Request("y", ["x"]), None)
        tiles = find_tiles(engine, described, max_bins)
        return described.features[0], find_bins(described, tiles, max_bins)[0]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.sample(12)
def test_codes_and_cuts_agree_and_no_bin_is_heavy(con, name):
    con.execute("SET TimeZone = 'America/St_Johns'")
    column, bins = bins_of(con, DISTRIBUTIONS[name])
    assert 25 <= len(bins.edges) < 63
    by_cuts = " + ".join(f"(x >= {inline(literal(edge, column))})::INT" for edge in bins.edges)
    by_arithmetic = inline(bin_code(column, bins.stretches))
    [(wrong, heaviest)] = con.execute(
        # No cut can part a single value, so a bin's commonest does not count against it.
        f"""SELECT sum(wrong), max(others) FROM (
            SELECT sum(n) - max(n) AS others, count(*) FILTER (code <> 1 + {by_cuts}) AS wrong
            FROM (SELECT x, {by_arithmetic} AS code, count(*) AS n FROM t GROUP BY x)
            GROUP BY code)"""
    ).fetchall()
    assert wrong == 0
    assert heaviest < 0.08 * 40000


def test_cuts_are_round(con):
    _, bins = bins_of(con, "u")
    assert {"0.4", "0.5", "0.62"} <= set(bins.edges)
    assert max(map(len, bins.edges)) <= 5


def test_a_rare_value_that_the_sample_misses_gets_a_bin(con):
    _, bins = bins_of(con, "CASE WHEN i = 777 THEN 5.5 ELSE i % 10 END::DOUBLE")
    edges = [float(edge) for edge in bins.edges]
    assert any(5 < edge <= 5.5 for edge in edges)
    assert any(5.5 < edge <= 6 for edge in edges)
