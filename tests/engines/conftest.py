"""A real PostgreSQL server and a real Spark session, each started at most once."""

import os
import shutil
from importlib.util import find_spec

import duckdb
import pytest

from tests.engines import databases, servers


def need(present, what):
    if not present:
        stop = pytest.fail if os.environ.get("SQLTREE_REQUIRE_ALL") == "1" else pytest.skip
        stop(f"{what} is not installed")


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
