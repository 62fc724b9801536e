"""What is PostgreSQL's own: rights, transactions, settings, passwords and lost connections."""

import io
import os
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from sqltree import C45, CART, RandomForest, SqltreeError
from sqltree.engines import connect
from sqltree.sqlkit.build import sql
from tests.engines import servers
from tests.engines.servers import LOOPBACK, wait_until
from tests.support import need, shape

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


def test_select_alone_suffices(pg, another):
    pg.rows("CREATE ROLE viewer LOGIN PASSWORD 'viewer' IN ROLE pg_read_all_data")
    pg.rows("REVOKE TEMP ON DATABASE postgres FROM PUBLIC")
    viewer, careful = another(user="viewer", password="viewer"), another()
    careful.read_only = True
    try:
        for con in viewer, careful:
            model = fit(con)
            assert model.fitted.summary.scans
            assert shape(model) == shape(fit(pg.con))
            assert model.evaluate("t", con=con).accuracy == 1
            assert con.info.transaction_status.name == "IDLE"
    finally:
        pg.rows("GRANT TEMP ON DATABASE postgres TO PUBLIC")


def test_a_standby_holds_one_snapshot_but_an_open_transaction_may_not(pg, standby):
    def write(query):
        if query.purpose.startswith("Depth"):
            pg.rows("INSERT INTO t VALUES (9, 2, false)")
            standby.catch_up()

    standby.catch_up()
    assert standby.rows("SELECT pg_is_in_recovery()") == [(True,)]
    assert fit(standby.con, on_query=write).nodes()["rows"][0] == 280
    with standby.con.transaction(), pytest.raises(SqltreeError, match="The source changed"):
        fit(standby.con, on_query=write)


def test_select_alone_counts_in_parallel(pg, another):
    con = another(options="-c parallel_setup_cost=0 -c min_parallel_table_scan_size=0")
    con.read_only = True
    pg.rows("INSERT INTO t SELECT t.* FROM t, generate_series(1, 30); ANALYZE t")
    model = CART(max_depth=2, max_bins=15, cp=0).fit("t", "y", con=con, plans=True)
    plans = [q.plan for q in model.queries if q.purpose.startswith("Depth") and not q.local]
    assert ["Partial HashAggregate" in plan for plan in plans] == [True, True]


def test_transaction_pooling(pg, postgres_url):
    import psycopg

    need(servers.pgbouncer_program(), "PgBouncer")
    sessions = set()
    with (
        servers.pgbouncer(postgres_url) as url,
        psycopg.connect(url, autocommit=True) as con,
        psycopg.connect(url, autocommit=True) as other,
    ):
        with con.transaction(), other.transaction():  # so that the pool has two sessions
            pass
        for _ in range(4):
            sessions.add(con.execute("SELECT pg_backend_pid()").fetchone())
        assert len(sessions) == 2
        before = con.execute(SETTINGS).fetchall()
        model = fit(con, on_query=lambda _: other.execute("SELECT 1", prepare=False))
        assert model.fitted.summary.scans
        assert shape(model) == shape(fit(pg.con))
        model.predict("t", con=con, into="scored")
        assert pg.rows("SELECT COUNT(*) FROM scored WHERE prediction = y") == [(280,)]
        forest = RandomForest(n_estimators=3, max_depth=3).fit("t", "y", con=con)
        assert forest.evaluate("t", con=con).auc > 0.9
        assert [con.execute(SETTINGS).fetchall() for _ in sessions] == [before, before]


@pytest.mark.parametrize(
    "secret",
    ["hunter2", "hunter2%zz", "hunter2%00", "a@hunter2", "1/hunter2", "hunter2/a", "[hunter2"],
)
def test_no_error_from_a_url_has_the_password(postgres_url, secret):
    from sqltree.engines.postgres.engine import open_url

    url = f"postgresql://owner:{secret}@{postgres_url.partition('@')[2]}"
    with pytest.raises(SqltreeError, match="Cannot connect") as caught:
        open_url(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


def test_a_url_connects(postgres_url):
    from sqltree.engines.postgres.engine import open_url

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


@pytest.mark.parametrize("read_only", [False, True])
def test_ctrl_c_cancels_the_statement_on_the_server(pg, another, read_only):
    con = another()
    con.read_only = read_only
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    def press():
        wait_until(lambda: pg.rows(sleeping))
        os.kill(os.getpid(), signal.SIGINT)

    if not read_only:
        con.execute("INSERT INTO t VALUES (1, 1, false)")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        fit(con, "SELECT x, y FROM t, pg_sleep(600)")
    signal.signal(signal.SIGINT, handler)
    assert not pg.rows(sleeping)
    con.commit()
    assert con.execute("SELECT COUNT(*) FROM t").fetchall() == [(280 if read_only else 281,)]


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


@pytest.mark.full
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
    with pytest.raises(SqltreeError, match="cannot replace one it reads"):
        model.predict("scored", con=pg.con, into="scored", view=True, replace=True, prefix="b_")
    assert pg.rows("SELECT COUNT(*) FROM scored WHERE prediction = y") == [(280,)]


def test_a_replaced_table_keeps_its_grants_policies_indexes_and_views(pg, another):
    model = fit(pg.con)
    model.predict("t", con=pg.con, into="scored")
    pg.rows(
        """CREATE ROLE clerk LOGIN PASSWORD 'clerk'; GRANT USAGE ON SCHEMA public TO clerk;
        GRANT SELECT ON scored TO clerk; ALTER TABLE scored ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON scored USING (x = 1); CREATE INDEX by_class ON scored (prediction);
        CREATE VIEW leaving AS SELECT x FROM scored WHERE prediction"""
    )
    clerk = another(user="clerk", password="clerk", autocommit=True)
    for source, options, n_columns in [
        ("SELECT * FROM t", {}, 4),
        ("SELECT x, z, y FROM scored", {"proba": True}, 6),
        ("SELECT z, x FROM t", {}, 3),
    ]:
        model.predict(source, con=pg.con, into="scored", replace=True, **options)
        seen = clerk.execute("SELECT * FROM scored", prepare=False).fetchall()
        assert (len(seen), len(seen[0])) == (28, n_columns)
        assert len(pg.rows("SELECT * FROM leaving")) == len(pg.rows("SELECT * FROM t WHERE y"))
        assert pg.rows("SELECT to_regclass('by_class')") == [("by_class",)]
    before = pg.rows("SELECT * FROM scored")
    with pytest.raises(SqltreeError, match=r"would lose index by_class.*no column prediction"):
        model.predict("t", con=pg.con, into="scored", replace=True, prefix="new_")
    with pytest.raises(SqltreeError, match="not a view"):
        model.predict("t", con=pg.con, into="scored", replace=True, view=True)
    assert pg.rows("SELECT * FROM scored") == before


def test_a_replaced_table_takes_the_new_columns_in_their_order(pg):
    model = fit(pg.con)
    for source in "t", "SELECT y::TEXT, z, x::BIGINT FROM t":
        model.predict(source, con=pg.con, into="scored", replace=True)
        assert pg.rows("SELECT * FROM scored") == pg.rows(model.to_sql(source, dialect="postgres"))


def test_replacing_deletes_no_row_of_another_table(pg):
    model, source = fit(pg.con), "SELECT ROW_NUMBER() OVER () AS id, * FROM t"
    model.predict(source, con=pg.con, into="scored")
    pg.rows(
        """ALTER TABLE scored ADD PRIMARY KEY (id);
        CREATE TABLE calls (id BIGINT REFERENCES scored ON DELETE CASCADE);
        INSERT INTO calls VALUES (1); CREATE TABLE base (); CREATE TABLE heir () INHERITS (base)"""
    )
    for table, complaint in ("scored", "foreign key"), ("base", "inherit"):
        with pytest.raises(SqltreeError, match=complaint):
            model.predict(source, con=pg.con, into=table, replace=True)
    assert pg.rows("SELECT * FROM calls") == [(1,)]


def test_a_replaced_view_keeps_its_grants_and_options(pg):
    model, into = fit(pg.con), {"con": pg.con, "into": "scored", "view": True, "replace": True}
    model.predict("t", **into)
    pg.rows("GRANT SELECT ON scored TO PUBLIC; ALTER VIEW scored SET (security_barrier)")
    about = "SELECT relacl::TEXT, reloptions FROM pg_class WHERE relname = 'scored'"
    before = pg.rows(about)
    model.predict("t", proba=True, **into)
    with pytest.raises(SqltreeError, match="grants"):
        model.predict("t", **into)
    assert pg.rows(about) == before
    assert len(pg.rows("SELECT p_true FROM scored")) == 280


@pytest.mark.parametrize(("schema", "n_values"), [("public", 100), ("apart", 200)])
def test_citext_is_counted_as_it_is_scored(pg, schema, n_values):
    pg.rows(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE EXTENSION citext SCHEMA {schema}")
    pg.rows(
        f"""CREATE TABLE towns AS SELECT
        ((ARRAY['town', 'TOWN'])[1 + i / 100 % 2] || i % 100)::{schema}.citext AS town,
        i % 100 < 30 AS y FROM generate_series(1, 4000) AS i"""
    )
    model = fit(pg.con, "towns")
    [town] = model.fitted.features
    assert (town.missing, town.categories) == (0, n_values)
    assert model.evaluate("towns", con=pg.con).accuracy == 1
    pg.rows("DROP EXTENSION citext CASCADE")


def test_a_fit_in_an_open_transaction_holds_no_more_as_it_goes_and_nothing_after(pg, another):
    pg.rows("CREATE TABLE deep AS SELECT i AS x, 1.5 ^ (i % 40) AS y FROM generate_series(1, 40) i")
    con, held = another(), []
    holdings = f"""SELECT (SELECT COUNT(*) FROM pg_locks WHERE pid = {con.info.backend_pid}
            AND locktype IN ('relation', 'object') AND mode = 'AccessExclusiveLock'),
        COUNT(*) FILTER (WHERE (pg_stat_file(folder || file, true)).size > 0)
    FROM (SELECT 'base/' || oid || '/' FROM pg_database WHERE datname = current_database())
        AS database (folder), pg_ls_dir(folder) AS file WHERE file ~ '^t[0-9]+_[0-9]+$'"""
    con.execute("SELECT 1")
    learner = CART(prune=False, task="regression")
    model = learner.fit("deep", "y", con=con, on_query=lambda _: held.extend(pg.rows(holdings)))
    assert model.nodes()["depth"].max() > 6
    locks, files = zip(*held, strict=True)
    assert max(locks) == locks[len(locks) * 2 // 3] > 0
    assert max(files) <= 6
    assert pg.rows(holdings) == [(0, 0)]
    assert shape(model) == shape(learner.fit("deep", "y", con=pg.con))
    con.execute(model.transcript())
    con.rollback()


def test_what_on_query_writes_in_an_open_transaction_stays(pg, another):
    con = another()
    con.execute("CREATE TABLE steps (purpose TEXT)")
    model = fit(con, on_query=lambda q: con.execute("INSERT INTO steps VALUES (%s)", [q.purpose]))
    model.predict("t", con=con, into="scored")
    con.commit()
    assert pg.rows("SELECT COUNT(*) FROM steps") == [(len(model.queries),)]
    assert pg.rows("SELECT COUNT(*) FROM scored") == [(280,)]


def test_a_column_can_be_added_between_predictions(pg, another):
    model, con = fit(pg.con), another(prepare_threshold=0)
    model.predict("t", con=con)
    pg.rows("ALTER TABLE t ADD COLUMN note TEXT")
    assert list(model.predict("t", con=con).columns) == ["x", "z", "y", "note", "prediction"]


def test_speed_settings_may_be_refused(pg, another):
    pg.rows(
        """CREATE FUNCTION public.set_config(key TEXT, value TEXT, is_local BOOLEAN) RETURNS TEXT
        LANGUAGE plpgsql AS $$ BEGIN
            IF key IN ('jit', 'work_mem', 'synchronize_seqscans') THEN RAISE 'refused'; END IF;
            RETURN pg_catalog.set_config(key, value, is_local);
        END $$"""
    )
    con = another(options="-c search_path=public,pg_catalog")
    model = fit(con)
    assert shape(model) == shape(fit(pg.con))
    assert len(model.predict("t", con=con)) == 280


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
    assert max(query.rows for query in model.queries if query.local) < 100
    with con.transaction(force_rollback=True):
        con.execute(model.transcript())
