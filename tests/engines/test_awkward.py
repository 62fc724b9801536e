"""Awkward names, values and types mean the same on every engine."""

import pytest

from sqltree import C45, CART, ID3, MARS, SqltreeError
from sqltree.engines import connect
from sqltree.model.columns import canonical
from sqltree.sqlkit.build import column, sql
from sqltree.sqlkit.values import as_text, literal, position, value
from tests.engines.conformance import (
    WITH_TABLES,
    assert_same_tree,
    assert_scores_alike,
    fit_both,
    load,
    on_engines,
)
from tests.engines.databases import quoted

NAMES = [
    "order",
    "a.b",
    'x"y',
    "年龄",
    "node",
    "prediction",
    "count",
    "a`b",
    "50%s",
    "${x}",
    "a\nb",
]
VALUES = [
    "O'Brien", "a\\b", "{{ x }}", "<b>", "=1+1", "", "NULL", "two\nlines", "${env:HOME}", "%s",
    "a", "A", "a ", "ends in \\", "é",
]  # fmt: skip
# Of a number i from 0 to 39, and rising with it.
TYPES = {
    "days": "20260303 + i",
    "huge": "(2 ** 60)::BIGINT + i",
    "hugeint": "(10 ** 30)::HUGEINT + i",
    "decimal": "('1234567890123456789012345678.00000000' || (10 + i))::DECIMAL(38, 10)",
    "float": "(i / 10)::FLOAT",
    "tiny": "i * 1e-9::DOUBLE",
    "date": "DATE '1969-12-15' + i::INT",
    "timestamp": "TIMESTAMP '2026-03-08 01:00:00.25' + to_minutes(i * 5)",
    "timestamptz": "TIMESTAMPTZ '2026-11-01 04:30:00.5+00' + to_minutes(i * 5)",
    "time": "TIME '10:00:00.125' + to_seconds(i)",
    "interval": "to_days((i // 10)::INT) + to_minutes(i % 10)",
    "boolean": "i >= 17",
    "enum": "(CASE WHEN i < 17 THEN 'low' ELSE 'high' END)::ENUM('low', 'high')",
    "uuid": "('00000000-0000-0000-0000-00000000000' || (i >= 17)::INT)::UUID",
}


@on_engines()
@pytest.mark.slow
def test_names(db, con):
    flags = ", ".join(f"(i % 12 = {k})::INT AS {quoted(name)}" for k, name in enumerate(NAMES))
    load(db, con, f'SELECT {flags}, i % 12 < 2 AS "select" FROM range(48) AS r(i)')
    assert_same_tree(*fit_both(db, con, CART(), "select"))
    model = ID3(prune=False).fit(
        "SELECT *, (id % 12)::TEXT AS y FROM t", "y", con=con, features=NAMES
    )
    assert set(model.nodes()["split_on"].dropna()) == set(NAMES)
    assert_scores_alike(db, con, model)
    with pytest.raises(SqltreeError, match="already has a column named 'prediction'"):
        model.predict("t", con=db.con)


@on_engines(spark=[])
def test_names_like_those_of_our_own_columns(db, con):
    names = ["root", "copies", "fold", "mean", "codes", "word", "k", "column1", "v", "n"]
    items = ", ".join(f"(hash(i, {k}) % 3)::INT AS {name}" for k, name in enumerate(names))
    load(db, con, f"SELECT {items}, root + 2.5 * mean + codes / 7 AS y FROM range(450) AS r(i)")
    model = CART(max_depth=2).fit("t", "y", con=db.con, exclude="id")
    assert set(model.nodes()["split_on"].dropna()) == {"mean", "root"}


@on_engines()
def test_values(db, con):
    con.execute("CREATE TABLE v AS SELECT unnest(?) AS x", [VALUES])
    load(db, con, "SELECT x, x || '!' || length(x) || ascii(x) AS y FROM v, range(3)")
    model, expected = fit_both(db, con, ID3(prune=False), "y")
    assert_same_tree(model, expected)
    scored = model.predict("t", con=db.con)
    assert list(scored["prediction"]) == list(scored["y"])
    assert_scores_alike(db, con, model, proba=False, segments=True)


@on_engines("name", TYPES, duckdb=[], read_only=["huge", "timestamp"], spark=["timestamptz"])
def test_a_cut_in_each_type(db, con, name):
    if name in db.lacks:
        pytest.skip("the engine has no such type")
    load(db, con, f"SELECT {TYPES[name]} AS x, i >= 17 AS y FROM range(40) AS r(i)")
    for learner in CART(), CART(max_bins=20):
        model, expected = fit_both(db, con, learner, "y", features=["x"])
        assert_same_tree(model, expected)
    assert_scores_alike(db, con, model)


@on_engines()
def test_every_type_is_spelt_placed_and_compared_alike(db, con):
    def read(connection):
        with connect(connection) as engine:
            source = engine.open("t")
            columns = source.columns[1:]
            texts = [as_text(value(c), c) for c in columns]
            places = [position(c) for c in columns if not c.categorical]
            template = "SELECT $items FROM $t ORDER BY id"
            rows = engine.fetch(sql(template, items=texts + places, t=source.relation), "Read")
            spelt = [[canonical(row[i], c.kind) for i, c in enumerate(columns)] for row in rows]
            tests = [
                sql("$x <= $cut", x=column(c.name), cut=literal(cut, c))
                for c, cut in zip(columns, spelt[17], strict=True)
                if not c.categorical
            ]
            below = engine.fetch(sql(template, items=tests, t=source.relation), "Compare")
        return spelt, [pytest.approx(row[len(texts) :], rel=1e-15) for row in rows], below

    items = [f"{value} AS {quoted(name)}" for name, value in TYPES.items() if name not in db.lacks]
    load(db, con, f"SELECT {', '.join(items)} FROM range(40) AS r(i)")
    spelt, places, below = read(db.con)
    expected = read(con)
    assert spelt == expected[0]
    assert [each.expected for each in places] == expected[1]
    assert [set(row) for row in below] == [{i <= 17} for i in range(40)]


@on_engines("learner", [CART, C45, MARS], spark=[CART])
@pytest.mark.slow
def test_null_nan_and_infinity(db, con, learner):
    odd = "['NaN', NULL, 'inf', '-inf', '-0.0', '0.1', '0.2', '0.30000000000000004']::DOUBLE[]"
    load(db, con, f"SELECT ({odd})[1 + i % 8] AS x, i % 8 IN (0, 1, 2, 7) AS y FROM range(80) r(i)")
    model, expected = fit_both(db, con, learner(), "y")
    if learner is not MARS:
        assert_same_tree(model, expected)
    assert_scores_alike(db, con, model)


@on_engines()
def test_what_is_left_out(db, con):
    load(
        db,
        con,
        """SELECT i % 2 AS x, 'ab'::BLOB AS blob, NULL::INT AS empty, 'k' || i AS key,
        CASE WHEN i > 4 THEN i % 2 = 0 END AS y FROM range(60) AS r(i)""",
    )
    array = {"spark": "ARRAY(x)", "clickhouse": "[x]", "sqlite": "blob"}.get(db.dialect, "ARRAY[x]")
    source = f"SELECT x, blob, empty, key, y, {array} AS several FROM t; -- a comment"
    model = CART().fit(source, "y", con=db.con)
    assert model.features == ["x"]
    assert set(model.fitted.summary.columns_left_out) == {"blob", "empty", "key", "several"}
    assert model.fitted.summary.rows_left_out == {"no target": 5}


@on_engines(spark=[])
@pytest.mark.slow
def test_pooling_does_not_depend_on_collation(db, con):
    values = "['a', 'B', 'é', '_'][1 + i % 4] || i % 3000"
    load(db, con, f"SELECT {values} AS x, i % 3000 % 7 < 3 AS y FROM range(9000) AS r(i)")
    assert_same_tree(*fit_both(db, con, CART(max_depth=1), "y"))


@on_engines(engines=WITH_TABLES)
def test_a_source_that_changes_is_read_once(db, con):
    load(db, con, "SELECT i FROM range(300) AS r(i)")
    source = "SELECT x, x > 0.5 AS y FROM (SELECT RANDOM() AS x FROM t) AS drawn"
    model = CART().fit(source, "y", con=db.con)
    assert sum("RANDOM()" in query.sql for query in model.queries) == 1
    assert len(model.nodes()) == 3


@on_engines()
def test_mistakes_are_clear_errors(db, con):
    load(db, con, "SELECT i AS x, i > 4 AS y, i - 1 AS w FROM range(10) AS r(i)")
    for source, options, message in [
        ("absent", {}, "absent"),
        ("t", {"features": ["xx"]}, "Did you mean 'x'"),
        ("t", {"weight": "w"}, "negative"),
        ("SELECT * FROM t WHERE x < 0", {}, "no rows"),
        ("SELECT * FROM t; DROP TABLE t", {}, "one SELECT"),
    ]:
        with pytest.raises(SqltreeError, match=message):
            CART().fit(source, "y", con=db.con, **options)


@on_engines(engines=WITH_TABLES)
def test_scoring_into_a_table_loses_nothing(db, con):
    load(db, con, "SELECT i AS x, i > 4 AS y FROM range(10) AS r(i)")
    model = CART().fit("t", "y", con=con, features=["x"])
    model.predict("t", con=db.con, into="scored")
    with pytest.raises(SqltreeError, match="already exists"):
        model.predict("SELECT * FROM t WHERE x < 3", con=db.con, into="scored")
    with pytest.raises(SqltreeError):
        failing = "SELECT x, CAST('row ' || x AS INT) AS broken FROM t"
        model.predict(failing, con=db.con, into="scored", replace=True)
    assert db.rows("SELECT COUNT(*) FROM scored WHERE prediction = y") == [(10,)]
    model.predict("SELECT x, y FROM scored WHERE x < 7", con=db.con, into="scored", replace=True)
    assert db.rows("SELECT COUNT(*) FROM scored WHERE prediction = y") == [(7,)]
    db.rows("DROP TABLE scored")
