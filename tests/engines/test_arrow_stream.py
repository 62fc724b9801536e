"""Any other database, through an Arrow stream into DuckDB."""

import sqlite3
from contextlib import closing
from importlib.util import find_spec

import duckdb
import pytest

from sqltree import CART
from tests.support import need, scalar, shape

# 48 MB of doubles, of which x1 and x2 decide the target.
COLUMNS = ", ".join(f"i * {k * 7919 + 13} % 1009 / 8e0 AS x{k}" for k in range(12))
ROWS = "SELECT *, CASE WHEN x1 > 40 AND x2 > 70 THEN 'yes' ELSE 'no' END AS y FROM ({})"
NUMBERS = "WITH RECURSIVE r(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i < 499999)"


@pytest.mark.slow
def test_a_stream_larger_than_the_memory_limit_trains(tmp_path, con):
    need(find_spec("adbc_driver_sqlite"), "adbc-driver-sqlite")
    from adbc_driver_sqlite import dbapi

    path, spilled = str(tmp_path / "shop.sqlite"), []
    with closing(sqlite3.connect(path)) as shop:
        shop.execute("CREATE TABLE t AS " + ROWS.format(f"{NUMBERS} SELECT {COLUMNS} FROM r"))
    settings = {"memory_limit": "48MB", "threads": 1, "temp_directory": str(tmp_path / "spill")}
    with (
        dbapi.connect(path) as shop,
        shop.cursor() as cursor,
        duckdb.connect(config=settings) as small,
    ):
        cursor.execute("SELECT * FROM t")
        model = CART(max_depth=2).fit(
            cursor.fetch_record_batch(),
            "y",
            con=small,
            on_query=lambda _: spilled.extend((tmp_path / "spill").glob("*.tmp")),
        )
        assert scalar(small, "SELECT count(*) FROM duckdb_tables()") == 0
    assert spilled
    same_rows = ROWS.format(f"SELECT {COLUMNS} FROM range(500000) AS r(i)")
    assert shape(model) == shape(CART(max_depth=2).fit(same_rows, "y", con=con))
    assert set(model.nodes()["split_on"].dropna()) == {"x1", "x2"}
