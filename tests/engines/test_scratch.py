"""Rows that outgrow DuckDB's memory go to a private file, which leaves no trace."""

import duckdb
import pytest

from sqltree import C45, CART
from sqltree.engines.duckdb import scratch
from tests.support import shape

TABLE = """CREATE TABLE t AS SELECT i % 101 AS a, NULLIF(i % 37, 0) AS b, i % 11 AS c,
    i % 101 + i % 37 * 2 + hash(i) % 40 > 100 AS y FROM range(420000) r(i)"""


@pytest.fixture
def path(tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as con:
        con.execute(TABLE)
    return tmp_path / "d.duckdb"


@pytest.fixture
def _any_size_is_large(monkeypatch):
    is_worth_a_file = scratch.is_worth_a_file
    monkeypatch.setattr(scratch, "is_worth_a_file", lambda engine, _: is_worth_a_file(engine, 1e15))


def databases(con):
    return con.execute("SELECT database_name FROM duckdb_databases() ORDER BY 1").fetchall()


@pytest.mark.parametrize("learner", [CART, C45])
@pytest.mark.slow
def test_the_file_gives_the_same_tree_and_goes_away(path, learner, request):
    with duckdb.connect(path, read_only=True) as con:
        before, in_memory = databases(con), learner(max_depth=4).fit("t", "y", con=con)
        assert "scratch" not in in_memory.transcript()
        request.getfixturevalue("_any_size_is_large")
        modes = set()

        def look(_):
            modes.update(each.stat().st_mode & 0o777 for each in path.parent.glob("sqltree-*"))

        on_disk = learner(max_depth=4).fit("t", "y", con=con, on_query=look)
        assert modes == {0o700}
        assert shape(on_disk) == shape(in_memory)
        assert databases(con) == before
    assert list(path.parent.iterdir()) == [path]
    assert str(path.parent) not in on_disk.transcript()
    with duckdb.connect(path) as con:
        con.execute(on_disk.transcript())
        assert shape(learner(max_depth=4).fit("t", "y", con=con)) == shape(in_memory)


@pytest.mark.usefixtures("_any_size_is_large")
@pytest.mark.parametrize("when", ["Keep the rows", "Encode", "Depth 2"])
def test_an_interrupted_fit_removes_the_file(path, when):
    def interrupt(query):
        if query.purpose.startswith(when):
            raise KeyboardInterrupt

    with duckdb.connect(path) as con:
        before = databases(con)
        with pytest.raises(KeyboardInterrupt):
            CART().fit("t", "y", con=con, on_query=interrupt)
        assert databases(con) == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.usefixtures("_any_size_is_large")
@pytest.mark.parametrize(
    "setting",
    [
        "temp_directory = ''",
        "enable_external_access = false",
        "temp_file_encryption = true",
        "max_temp_directory_size = '1GB'",
        "disabled_filesystems = 'LocalFileSystem'",
        "temp_directory = '/no/such/folder'",
    ],
)
@pytest.mark.slow
def test_settings_that_rule_out_a_file_are_kept_to(path, setting):
    with duckdb.connect(path) as con:
        con.execute(f"SET {setting}")
        assert "scratch" not in CART(max_depth=1).fit("t", "y", con=con).transcript()
