"""What is PostgreSQL's own: rights, transactions, settings, passwords and lost connections."""

import io
import os
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from sqltree import C45, CART, SqltreeError
from sqltree.engines import connect
from sqltree.sqlkit.build import sql
from tests.engines.servers import LOOPBACK
from tests.support import shape

pytestmark = pytest.mark.xdist_group("postgres")
SETTINGS = "SELECT name, setting FROM pg_settings"


@pytest.fixture
def pg(postgres):
    postgres.rows(
        """CREATE TABLE t AS SELECT i % 10 AS x, (i % 7)::FLOAT8 / 3 AS z,
        i % 10 > 3 AND i % 7 > 1 AS y FROM generate_series(1, 280) AS i"""
    )
    return postgres


@pytest.fixture
def another(postgres_url):
    """Opens more connections to the same server."""
    import psycopg

    opened = []

    def open_one(**options):
        opened.append(psycopg.connect(postgres_url, **options))
        return opened[-1]

    yield open_one
    for con in opened:
        con.close()


def fit(con, source="t", **options):
    return CART().fit(source, "y", con=con, **options)


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


def test_select_and_temp_rights_suffice_and_the_password_stays_out(pg, another, tmp_path):
    pg.rows("CREATE ROLE reader LOGIN PASSWORD 's3cret-word'")
    pg.rows("GRANT USAGE ON SCHEMA public TO reader; GRANT SELECT ON t TO reader")
    con = another(user="reader", password="s3cret-word")
    model = fit(con, plans=True)
    assert shape(model) == shape(fit(pg.con))
    assert model.evaluate("t", con=con).accuracy == 1
    assert "Seq Scan" in model.queries[0].plan
    model.save(tmp_path / "model.json")
    written = (tmp_path / "model.json").read_text(), model.transcript(), model.report()
    assert "s3cret" not in "".join(written)
    with pytest.raises(SqltreeError, match="permission denied"):
        model.predict("t", con=con, into="scored")


@pytest.mark.parametrize(
    "secret",
    ["hunter2", "hunter2%zz", "hunter2%00", "a@hunter2", "1/hunter2", "hunter2/a", "[hunter2"],
)
def test_no_error_from_a_url_has_the_password(postgres_url, secret):
    from sqltree.engines.postgres import open_url

    url = f"postgresql://owner:{secret}@{postgres_url.partition('@')[2]}"
    with pytest.raises(SqltreeError, match="Cannot connect") as caught:
        open_url(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_url_connects(postgres_url):
    from sqltree.engines.postgres import open_url

    with open_url(postgres_url) as con:
        assert con.info.host == LOOPBACK
        assert con.info.password not in repr(con)


@pytest.mark.parametrize("autocommit", [False, True])
def test_the_connection_is_as_it_was(pg, another, autocommit):
    from psycopg.rows import dict_row

    con = another(autocommit=autocommit, row_factory=dict_row)
    con.execute(
        """SET DateStyle = 'German'; SET extra_float_digits = -12; SET work_mem = '1MB';
        SET standard_conforming_strings = off; CREATE TEMP TABLE _sqltree_counts AS SELECT 7 AS n"""
    )
    before = con.execute(SETTINGS).fetchall()
    con.commit()
    model = fit(con)
    assert shape(model) == shape(fit(pg.con))
    assert len(model.predict("t", con=con)) == 280
    assert (con.info.transaction_status.name, con.autocommit) == ("IDLE", autocommit)
    assert con.execute(SETTINGS).fetchall() == before
    assert con.execute("SELECT * FROM _sqltree_counts").fetchall() == [{"n": 7}]
    con.execute("DROP TABLE _sqltree_counts")
    con.commit()


def test_an_open_transaction_survives_a_fit_and_a_failure(pg, another):
    con = another()
    con.execute("INSERT INTO t VALUES (1, 1, false); SET LOCAL work_mem = '2MB'")
    assert fit(con).nodes()["rows"][0] == 281
    with pytest.raises(SqltreeError, match="division by zero"):
        fit(con, "SELECT 1 / x AS x, y FROM t")
    assert con.execute("SHOW work_mem").fetchall() == [("2MB",)]
    assert pg.rows("SELECT COUNT(*) FROM t") == [(280,)]
    con.commit()
    assert pg.rows("SELECT COUNT(*) FROM t") == [(281,)]
    assert con.execute("SHOW work_mem").fetchall() == pg.rows("SHOW work_mem")


def test_an_unfit_connection_is_refused(pg, another):
    import psycopg

    con = another()
    con.read_only = True
    with pytest.raises(SqltreeError, match="read-only"):
        fit(con)
    assert len(fit(pg.con).predict("t", con=con)) == 280
    with pytest.raises(psycopg.Error):
        con.execute("SELECT 1 / 0")
    with pytest.raises(SqltreeError, match="Roll it back"):
        fit(con)
    con.close()
    with pytest.raises(SqltreeError, match="closed"):
        fit(con)
    with pytest.raises(SqltreeError, match="not Cursor"):
        fit(pg.con.cursor())
    with pytest.raises(SqltreeError, match="a table, a view or a SELECT"):
        fit(pg.con, "rows.csv")


@pytest.mark.parametrize("in_transaction", [False, True])
def test_writes_during_a_fit_are_not_seen(pg, another, in_transaction):
    expected, con = shape(fit(pg.con)), another()
    if in_transaction:
        con.execute("SELECT 1")
    model = fit(con, on_query=lambda _: pg.rows("INSERT INTO t VALUES (9, 2, false)"))
    assert (shape(model), model.nodes()["rows"][0]) == (expected, 280)


def test_two_fits_at_once(pg, another):
    with ThreadPoolExecutor(3) as pool:
        first, *others = map(shape, pool.map(fit, [pg.con, pg.con, another()]))
    assert others == [first, first]


def test_ctrl_c_cancels_the_statement_on_the_server(pg, another):
    con = another()
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    def press():
        wait_until(lambda: pg.rows(sleeping))
        os.kill(os.getpid(), signal.SIGINT)

    con.execute("INSERT INTO t VALUES (1, 1, false)")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        fit(con, "SELECT x, y FROM t, pg_sleep(600)")
    signal.signal(signal.SIGINT, handler)
    assert not pg.rows(sleeping)
    con.commit()
    assert pg.rows("SELECT COUNT(*) FROM t") == [(281,)]


@pytest.mark.parametrize("when", ["Encode", "Depth 1"])
def test_a_lost_connection_is_a_clear_error(pg, another, when):
    con = another()
    end = f"SELECT pg_terminate_backend({con.info.backend_pid}, 30000)"
    with pytest.raises(SqltreeError, match="connection to PostgreSQL was lost"):
        fit(con, on_query=lambda query: query.purpose.startswith(when) and pg.rows(end))
    wait_until(lambda: not pg.leftovers())


def test_long_names_stay_apart(pg):
    source = "SELECT x, repeat('年', 30) || (x > 3) AS y FROM t"
    model = fit(pg.con, source)
    scored = model.predict(source, con=pg.con, proba=True)
    assert list(scored.columns[-2:]) == [f"p_{'年' * 30}{word}" for word in ("false", "true")]
    model.predict(source, con=pg.con, proba=True, into="scored")
    exported = pg.rows(model.to_sql(source, dialect="postgres", proba=True))
    assert exported == pg.rows("SELECT * FROM scored")
    assert exported[0][-2:] == (1, 0)


def test_its_own_types(pg):
    pg.rows("CREATE DOMAIN price AS NUMERIC")
    pg.rows(
        """CREATE TABLE own AS SELECT (x / 7.0)::price AS n, (x > 3)::TEXT::CHAR(9) AS padded,
        '{}'::JSONB AS j, ARRAY['a']::VARCHAR(3)[] AS a, 1::MONEY AS m, (x > 3)::INT / 30000.0 AS y
        FROM t"""
    )
    assert fit(pg.con, "own").features == ["n", "padded"]
    for feature in "n", "padded":
        scored = fit(pg.con, "own", features=[feature]).predict("own", con=pg.con)
        assert list(scored["prediction"]) == list(scored["y"])
    pg.rows("INSERT INTO own (n, y) VALUES ('NaN', 0)")
    with pytest.raises(SqltreeError, match="'n' holds NaN"):
        fit(pg.con, "own")
    with pytest.raises(SqltreeError, match="two columns named 'x'"):
        fit(pg.con, "SELECT x, x, y FROM t")


def test_a_table_of_1500_columns(pg):
    flags = ", ".join(f"x = {k % 3} AND z > {k} AS c{k}" for k in range(1498))
    pg.rows(f"CREATE TABLE wide AS SELECT {flags}, x::SMALLINT, x > 3 AS y FROM t LIMIT 30")
    model = fit(pg.con, "wide")
    assert model.nodes()["split_on"][0] == "x"
    assert model.evaluate("wide", con=pg.con).accuracy == 1


def test_a_view_is_replaced_but_not_by_one_that_reads_it(pg):
    model = C45().fit("t", "y", con=pg.con)
    model.predict("t", con=pg.con, into="scored", view=True, proba=True)
    model.predict("t", con=pg.con, into="scored", view=True, replace=True)
    with pytest.raises(SqltreeError, match="depend"):
        model.predict("scored", con=pg.con, into="scored", view=True, replace=True, prefix="b_")
    assert pg.rows("SELECT COUNT(*) FROM scored WHERE prediction = y") == [(280,)]


def test_rows_stream_as_csv(pg):
    out = io.BytesIO()
    with connect(pg.con) as engine:
        engine.copy_csv(sql("SELECT x, y FROM t LIMIT 2"), out)
    assert out.getvalue() == b"x,y\n1,f\n2,f\n"


def test_counts_are_scored_here_and_the_transcript_still_replays(postgres):
    con = postgres.con
    con.execute(
        "CREATE TABLE t AS SELECT i % 7 AS x, i % 7 > 2 AS y FROM generate_series(1, 120000) i"
    )
    model = CART().fit("t", "y", con=con)
    assert all(query.local for query in model.queries if "score each" in query.purpose)
    assert max(query.rows for query in model.queries if query.local) < 20
    with con.transaction(force_rollback=True):
        con.execute(model.transcript())
