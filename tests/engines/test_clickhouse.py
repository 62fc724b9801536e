"""What is ClickHouse's own: settings, types, cancelling and its URL."""

import traceback
from contextlib import closing

import pytest

from sqltree import CART, SqltreeError
from sqltree.engines import connect
from sqltree.sqlkit.build import sql
from tests.engines.servers import LOOPBACK, free_port
from tests.support import shape

pytestmark = pytest.mark.xdist_group("clickhouse")


@pytest.fixture
def another(clickhouse, con):
    """Opens another session, with these settings."""
    import clickhouse_connect

    clickhouse.load("t", con.sql("SELECT i % 10 AS x, i % 10 > 3 AS y FROM range(60) AS r(i)"))
    return lambda **options: closing(clickhouse_connect.get_client(interface="chdb", **options))


def test_a_user_who_may_change_no_setting_trains(clickhouse, another):
    expected = shape(CART().fit("t", "y", con=clickhouse.con))
    with another(query_limit=1) as con:
        con.command("SET readonly = 1")
        for name, setting in con.server_settings.items():  # as it would find them on connecting
            con.server_settings[name] = setting._replace(readonly=1)
        model = CART().fit("t", "y", con=con)
        assert (shape(model), con.query_limit) == (expected, 1)
        assert model.evaluate("t", con=con).accuracy == 1
        with pytest.raises(SqltreeError, match="readonly"):
            model.predict("t", con=con, into="scored")


def test_settings_that_lose_rows_silently_are_refused(another):
    lossy = another(settings={"max_rows_to_read": 9_000, "read_overflow_mode": "break"})
    with lossy as con, pytest.raises(SqltreeError, match="read_overflow_mode = 'break'"):
        CART().fit("t", "y", con=con)


def test_a_source_may_rely_on_short_circuits(clickhouse, another):
    source = "SELECT if(x = 0, 100, intDiv(90, x)) AS q, y FROM t"
    assert CART().fit(source, "y", con=clickhouse.con).nodes()["split_on"][0] == "q"


def test_its_own_types(clickhouse, another):
    source = """SELECT toLowCardinality(toString(x)) AS low, toFixedString(toString(x), 1) AS fixed,
        CAST(if(y, 'hi', 'lo'), 'Enum8(''lo'' = 1, ''hi'' = 2)') AS level, toUInt64(x) AS unsigned,
        toDateTime('2024-01-01 00:00:00') + x AS moment, y FROM t"""
    for feature in "low", "fixed", "level", "unsigned", "moment":
        model = CART(max_depth=1).fit(source, "y", con=clickhouse.con, features=[feature])
        scored = model.predict(source, con=clickhouse.con)
        assert list(scored["prediction"]) == list(scored["y"])


def test_ctrl_c_kills_the_query_by_its_id(clickhouse, monkeypatch):
    # The embedded engine cannot be interrupted, so this shows only what a server would be sent.
    def interrupted(statement, settings):
        sent.append(settings["query_id"])
        raise KeyboardInterrupt

    sent = []
    with pytest.raises(KeyboardInterrupt), connect(clickhouse.con) as engine:
        monkeypatch.setattr(clickhouse.con, "query_rows_stream", interrupted)
        monkeypatch.setattr(clickhouse.con, "command", lambda kill, settings: sent.append(kill))
        engine.fetch(sql("SELECT 1"), "Wait")
    assert sent[1] == f"KILL QUERY WHERE query_id = '{sent[0]}'"


@pytest.mark.parametrize("secret", ["hunter2", "a@hunter2", "1/hunter2"])
def test_no_error_from_a_url_has_the_password(clickhouse, secret):
    from sqltree.engines.clickhouse import open_url

    url = f"clickhouse://me:{secret}@{LOOPBACK}:{free_port()}/shop"
    with pytest.raises(SqltreeError, match="Cannot connect") as caught:
        open_url(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
