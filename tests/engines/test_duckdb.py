"""What is DuckDB's own: locked settings, and what is set on a table that is replaced."""

import pytest

from sqltree import CART, SqltreeError
from sqltree.engines import connect
from tests.support import scalar, shape

ROWS = "CREATE TABLE t AS SELECT i AS id, i % 101 AS x, i % 101 > 40 AS y FROM range({}) r(i)"


def test_a_locked_configuration_only_costs_speed(con):
    con.execute(ROWS.format(120_000))
    expected = CART().fit("t", "y", con=con)
    con.execute("SET lock_configuration = true")
    model = CART().fit("t", "y", con=con)
    assert shape(model) == shape(expected)
    assert "perfect_ht_threshold" in expected.transcript()


@pytest.mark.parametrize("name", ["scored", "main.scored", "memory.Scored", "memory.main.scored"])
def test_a_replaced_table_keeps_its_indexes_constraints_and_comments(con, name):
    con.execute(ROWS.format(200))
    model = CART().fit("t", "y", con=con)
    model.predict("t", con=con, into="scored")
    con.execute("CREATE UNIQUE INDEX by_id ON scored (id); COMMENT ON TABLE scored IS 'Monthly'")
    source = "SELECT id, x, y FROM scored WHERE id < 150"
    model.predict(source, con=con, into=name, replace=True, proba=True)
    for source, complaint in [
        ("SELECT * FROM t", "no DOUBLE column 'p_false'"),
        ("SELECT 1::BIGINT AS id, x, y FROM t", "(?i)duplicate key"),
    ]:
        with pytest.raises(SqltreeError, match=complaint):
            model.predict(source, con=con, into=name, replace=True, proba="1::" in source)
    assert scalar(con, "SELECT count(*) FROM scored WHERE p_true = y::INT") == 150
    assert scalar(con, "SELECT index_name FROM duckdb_indexes()") == "by_id"
    assert scalar(con, "SELECT max(comment) FROM duckdb_tables()") == "Monthly"


def test_a_replaced_view_keeps_its_comment(con):
    con.execute(ROWS.format(200))
    con.execute("CREATE VIEW scored AS SELECT 1; COMMENT ON VIEW scored IS 'It''s live'")
    CART().fit("t", "y", con=con).predict("t", con=con, into="scored", view=True, replace=True)
    assert scalar(con, "SELECT count(prediction) FROM scored") == 200
    assert scalar(con, "SELECT comment FROM duckdb_views() WHERE NOT internal") == "It's live"


@pytest.mark.parametrize("n_values", [5, 100])
def test_a_collation_is_counted_as_it_is_scored(con, n_values):
    con.execute(
        f"""CREATE TABLE t (town TEXT COLLATE NOCASE, y BOOLEAN);
        INSERT INTO t SELECT ['town', 'TOWN'][1 + i // {n_values} % 2] || i % {n_values},
            i % {n_values} % 3 = 0 FROM range({n_values * 20}) r(i)"""
    )
    model = CART().fit("t", "y", con=con)
    [town] = model.fitted.features
    assert (town.missing, town.categories) == (0, n_values)
    assert model.evaluate("t", con=con).accuracy == 1


def test_an_enum_is_described_with_its_labels_in_order(con):
    con.execute("CREATE TABLE t (size ENUM('small', 'it''s big', 'a'', ''b', '(\\)', ''))")
    with connect(con) as engine:
        [size] = engine.open("t").columns
    assert size.labels == ("small", "it's big", "a', 'b", "(\\)", "")
