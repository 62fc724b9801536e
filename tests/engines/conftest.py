"""Real servers and sessions, each started at most once."""

import shutil
import sqlite3
from contextlib import closing
from importlib.util import find_spec

import duckdb
import pytest

from tests.engines import databases, servers
from tests.support import need


@pytest.fixture(scope="session")
def postgres_url():
    need(find_spec("psycopg"), "psycopg")
    need(servers.postgres_programs(), "the PostgreSQL server")
    with servers.postgres_server() as url:
        yield url


@pytest.fixture
def postgres(postgres_url, tmp_path):
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as con:
        con.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        con.execute("SET TIME ZONE 'Asia/Kathmandu'")
        database = databases.Postgres(con, tmp_path)
        yield database
        assert not database.leftovers()


@pytest.fixture(scope="session")
def standby_url(postgres_url):
    """For a role that may read every table, and do nothing else."""
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as con:
        password = con.info.password
        con.execute(f"CREATE ROLE analyst LOGIN PASSWORD '{password}' IN ROLE pg_read_all_data")
    with servers.hot_standby(postgres_url) as url:
        yield url.replace("owner:", "analyst:")


@pytest.fixture
def standby(standby_url, postgres):
    import psycopg

    with psycopg.connect(standby_url, autocommit=True) as con:
        con.execute("SET TIME ZONE 'Asia/Kathmandu'")
        yield databases.Standby(con, postgres)


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as con:
        con.execute("PRAGMA synchronous = OFF")
        yield databases.SQLite(con)


@pytest.fixture(scope="session")
def clickhouse_session():
    need(find_spec("clickhouse_connect"), "clickhouse-connect")
    need(find_spec("chdb"), "chdb")
    import clickhouse_connect

    with closing(clickhouse_connect.get_client(interface="chdb")) as con:
        yield con


@pytest.fixture
def clickhouse(clickhouse_session, tmp_path):
    return databases.ClickHouse(clickhouse_session, tmp_path)


@pytest.fixture(scope="session")
def trino_url():
    need(find_spec("trino"), "Trino's client")
    need(servers.trino_environment(), "trino-server")
    with servers.trino_server() as url:
        yield url


@pytest.fixture
def trino(trino_url):
    from sqltree.engines.trino import open_url

    with open_url(trino_url) as con:
        con._client_session._timezone = "Asia/Kathmandu"
        yield databases.Trino(con)


@pytest.fixture(scope="session")
def spark_installed():
    need(find_spec("pyspark"), "pyspark")
    need(shutil.which("java"), "Java")


@pytest.fixture(scope="session")
def spark_session(spark_installed):
    settings = servers.QUICK_START | {
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.timeType.enabled": "true",
    }
    with servers.spark_session(settings=settings) as session:
        yield session


@pytest.fixture
def spark(spark_session, tmp_path):
    settings = spark_session.conf.getAll
    database = databases.Spark(spark_session, tmp_path)
    yield database
    assert not database.leftovers()
    assert spark_session.conf.getAll == settings


@pytest.fixture
def db(request):
    """The engine that a test of the conformance suite is parametrised with."""
    if request.param != "duckdb":
        yield request.getfixturevalue(request.param)
        return
    with duckdb.connect() as con:
        con.execute("SET TimeZone = 'Australia/Adelaide'")
        database = databases.DuckDB(con)
        yield database
        assert not database.leftovers()
