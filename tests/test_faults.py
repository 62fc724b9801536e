"""Whatever goes wrong, the user's database and files stay as they were."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import sqltree
from sqltree import CART, SqltreeError
from tests.learners import every_learner, quick
from tests.support import load_fixtures, scalar, shape

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
LARGE = "SELECT range % 1000 AS x, range % 13 AS z, x + z > 400 AS y FROM range(250_000)"


def state(con):
    return [
        con.execute(query).fetchall()
        for query in (
            "SELECT database_name, table_name, estimated_size FROM duckdb_tables() ORDER BY ALL",
            "SELECT view_name FROM duckdb_views() WHERE NOT internal ORDER BY ALL",
            "SELECT database_name FROM duckdb_databases() ORDER BY ALL",
            "SELECT name, value FROM duckdb_settings() ORDER BY ALL",
        )
    ]


def python(script, *args, **options):
    command = [sys.executable, "-c", script, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@every_learner
@pytest.mark.sample(3)
def test_a_read_only_database_works_and_is_unchanged(learner, tmp_path):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as con:
        load_fixtures(con)
    content = path.read_bytes()
    with duckdb.connect(path, read_only=True) as con:
        before = state(con)
        quick(learner).fit("weather", "play", con=con).predict("weather", con=con)
        assert state(con) == before
    assert path.read_bytes() == content
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_a_fault_after_any_statement_leaves_nothing(con):
    con.execute(f"CREATE VIEW t AS {LARGE.replace('250_000', '40_000')}")
    con.execute("SET SESSION perfect_ht_threshold = 9")
    before = state(con)
    statements = len(CART(max_depth=1).fit("t", "y", con=con).queries)
    for last in range(statements):
        remaining, fault = iter(range(last, -1, -1)), (RuntimeError, KeyboardInterrupt)[last % 2]

        def fail_in_time(_query, remaining=remaining, fault=fault):
            if next(remaining) == 0:
                raise fault

        with pytest.raises(fault):
            CART(max_depth=1).fit("t", "y", con=con, on_query=fail_in_time)
        assert state(con) == before


def test_an_open_transaction_is_refused_and_keeps_its_writes(shop):
    shop.execute("BEGIN")
    shop.execute("DELETE FROM weather WHERE play = 'no'")
    with pytest.raises(SqltreeError, match="open transaction"):
        CART().fit("weather", "play", con=shop)
    shop.execute("COMMIT")
    assert scalar(shop, "SELECT count(*) FROM weather") == 9


@pytest.mark.parametrize("same_connection", [True, False])
@pytest.mark.slow
def test_two_fits_at_once(shop, same_connection):
    def fit(target):
        con = shop if same_connection else shop.cursor()
        return shape(CART(max_depth=2).fit("customers", target, con=con))

    targets = ["churned", "spend", "plan"]
    alone = [fit(target) for target in targets]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit, targets)) == alone


def test_a_users_table_with_a_working_tables_name_survives(shop):
    shop.execute("CREATE TABLE _sqltree_counts AS FROM weather")
    shop.execute("CREATE TEMP TABLE _sqltree_rows AS FROM weather")
    before = state(shop)
    assert len(CART().fit("_sqltree_rows", "play", con=shop).nodes()) > 1
    assert state(shop) == before


INTERRUPTED = """
import duckdb, os, signal, sqltree, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
con = duckdb.connect()
endless = "SELECT range AS x, range % 2 = 0 AS y FROM range(1e13::BIGINT) WHERE hash(range) = 1"
sqltree.CART().fit("SELECT 1 AS y", "y", con=con)
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    sqltree.CART().fit(endless, "y", con=con)
except KeyboardInterrupt:
    print("stopped, with tables:", con.execute("FROM duckdb_tables()").fetchall())
"""


@posix
@pytest.mark.slow
def test_ctrl_c_stops_a_statement_at_once():
    assert "stopped, with tables: []" in python(INTERRUPTED).stdout


@pytest.mark.parametrize("setting", ["temp_directory = ''", "max_temp_directory_size = '1MB'"])
def test_running_out_of_memory_or_scratch_space_is_a_clear_error(tmp_path, setting):
    with duckdb.connect(tmp_path / "db.duckdb") as con:
        load_fixtures(con)
        con.execute(f"SET memory_limit = '30MB'; SET {setting}")
        before = state(con)
        with pytest.raises(SqltreeError, match="Out of Memory"):
            CART().fit(
                "SELECT random() AS x, range % 2 = 0 AS y FROM range(20_000_000)", "y", con=con
            )
        assert state(con) == before
        assert len(CART().fit("weather", "play", con=con).nodes()) > 1


SAVE_AGAIN = """
import os, resource, signal, sys, sqltree
model = sqltree.load(sys.argv[1])
if sys.argv[2] == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
else:
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
model.save(sys.argv[1])
"""


@posix
@pytest.mark.parametrize("fault", ["full", "killed"])
@pytest.mark.slow
def test_a_failed_save_leaves_the_earlier_model(shop, tmp_path, fault):
    path = tmp_path / "model.json"
    model = CART().fit("weather", "play", con=shop)
    model.save(path)
    result = python(SAVE_AGAIN, path, fault)
    assert "SqltreeError: Cannot write" in result.stderr or result.returncode == -signal.SIGKILL
    assert sqltree.load(path) == model


KILLED_MID_FIT = f"""
import duckdb, os, signal, sys, sqltree
con = duckdb.connect(sys.argv[1])
con.execute("CREATE TABLE t AS {LARGE}")
def die(query):
    if query.purpose.startswith("Depth 1"):
        os.kill(os.getpid(), signal.SIGKILL)
sqltree.CART().fit("t", "y", con=con, on_query=die)
"""


@posix
@pytest.mark.slow
def test_a_killed_fit_leaves_the_database_whole(tmp_path):
    assert python(KILLED_MID_FIT, tmp_path / "db.duckdb").returncode == -signal.SIGKILL
    with duckdb.connect(tmp_path / "db.duckdb") as con:
        assert con.execute("SELECT table_name FROM duckdb_tables()").fetchall() == [("t",)]
        assert scalar(con, "SELECT count(*) FROM t") == 250_000


@posix
def test_the_scratch_folder_is_private_and_removed():
    from sqltree.engines import connect

    with connect(None) as engine:
        [(folder,)] = engine.execute("SELECT current_setting('temp_directory')")
        assert os.stat(folder).st_mode & 0o777 == 0o700
    assert not os.path.exists(folder)


def test_a_million_classes_are_refused_within_a_small_memory_limit():
    with duckdb.connect(config={"memory_limit": "100MB", "temp_directory": ""}) as con:
        con.execute(
            "CREATE TABLE t AS SELECT range % 9 AS x, 'n' || range AS y FROM range(1_000_000)"
        )
        ran = []
        with pytest.raises(SqltreeError, match="limit is 500 classes"):
            CART().fit("t", "y", con=con, on_query=ran.append)
    assert max(query.rows for query in ran) < 20_000


def test_too_many_columns_are_refused_before_any_row_is_read(con):
    source = f"SELECT {', '.join(f'1 AS c{i}' for i in range(5002))}"
    with pytest.raises(SqltreeError, match="limit is 5,000"):
        CART().fit(source, "c0", con=con, on_query=pytest.fail)


def test_too_many_nodes_are_refused(shop, monkeypatch):
    monkeypatch.setattr("sqltree.trees.growth.grower.MAX_NODES", 50)
    with pytest.raises(SqltreeError, match="max_depth"):
        CART(prune=False).fit("customers", "churned", con=shop)


def test_the_most_classes_allowed_do_train(con):
    source = "SELECT range % 500 AS x, 'g' || x // 100 AS z, 'k' || x AS y FROM range(1500)"
    assert len(CART(max_depth=1, prune=False).fit(source, "y", con=con).classes) == 500
