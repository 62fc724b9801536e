"""Stacking a wide table's columns changes nothing but the speed."""

import pytest

from sqltree.engines import connect
from sqltree.prepare import encoding, stacking
from sqltree.prepare.profile import Request, profile
from sqltree.sqlkit.build import ref, sql
from tests.prepare.test_binning import DISTRIBUTIONS

GAPPY = "CASE i % 9 WHEN 0 THEN NULL WHEN 1 THEN 'nan' WHEN 2 THEN 'inf' WHEN 3 THEN '-0' ELSE "


def encoded(con, **options):
    with connect(con) as engine:
        described = profile(engine, engine.open("t"), Request("y", weight="w"), None)
        found = encoding.encode(engine, described, "auto", auto_bins=63, **options)
        codes = [*map(found.rows.layout.code, range(len(described.features)))]
        items = [ref("target"), ref("weight"), *codes]
        query = sql("SELECT $items FROM $rows", items=items, rows=found.rows.table)
        rows = sorted(engine.fetch(query, ""))
        return found.bins, rows, sum("ASOF" in each.sql for each in engine.log.queries)


@pytest.mark.parametrize(("y", "options"), [("u > 0.993", {"packed": True}), ("u", {})])
@pytest.mark.slow
def test_bins_and_codes_are_the_same(con, monkeypatch, y, options):
    values = [*DISTRIBUTIONS.values(), f"{GAPPY} u - 0.5 END", "'v' || i % 70", "7"]
    columns = ", ".join(f"{x} AS x{k}" for k, x in enumerate(values))
    con.execute(f"""CREATE TABLE t AS SELECT {columns}, {y} AS y, 1 + i % 2 AS w
        FROM (SELECT i, (hash(i) >> 11) / 2 ** 53 AS u FROM range(900) r(i))""")
    *apart, joins_apart = encoded(con, **options)
    monkeypatch.setattr(stacking, "FEW_COLUMNS", 5)
    *stacked, joins = encoded(con, **options)
    assert (joins_apart, joins) == (0, 2)
    assert stacked == apart
