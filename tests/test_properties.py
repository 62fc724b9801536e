"""What holds for every tree, on random tables of every type."""

import random

import duckdb
import pytest

import sqltree
from sqltree.engines.duckdb.engine import DuckDB
from sqltree.engines.remote import Remote
from sqltree.prepare import encoding
from sqltree.trees.growth import lookups, plan
from tests.learners import TREES, assert_leaves_part_the_rows, every_learner, every_tree, quick
from tests.support import shape

# Each makes a value of its type from u, a random number in [0, 1).
COLUMNS = {
    "order": "(u * 40)::INT - 20",
    "a.b": "CASE WHEN u < 0.1 THEN 'NaN'::DOUBLE WHEN u > 0.9 THEN 'inf' ELSE round(u, 2) * 3 END",
    'x""y': "(round(u, 2) / 3)::FLOAT",
    "年龄": "1152921504606846976 + (u * 9)::BIGINT",
    "node": "(u * 30)::INT::HUGEINT * 1000000000000000000000000000000::HUGEINT",
    "count": f"{'9' * 28}::DECIMAL(38, 10) - ((u * 30)::INT / 1e10)::DECIMAL(38, 10)",
    "weight": "(round(u, 2) ** 4 * 5000)::DECIMAL(12, 2)",
    "code": "['O''Brien', 'a\\b', '{{ x }}', '<b>', '', 'NULL', E'two\\nlines'][1 + (u * 6)::INT]",
    "day": "CASE WHEN u > 0.95 THEN 'infinity' ELSE DATE '1969-06-01' + (u * 40)::INT * 9 END",
    "at": "TIMESTAMP '2024-02-28' + to_microseconds((u * 40)::INT * 7654321987::BIGINT)",
    "zoned": "TIMESTAMPTZ '2024-03-30 22:00:00+00' + to_minutes((u * 40)::INT * 17)",
    "nanos": "make_timestamp_ns(1700000000000000000 + (u * 20)::BIGINT)",
    "time": "TIME '08:00' + to_seconds((u * 40)::INT * 601)",
    "span": "to_days((u * 40)::INT) + to_hours(3)",
    "target": "u < 0.4",
    "enum": "(['lo', 'mid', 'hi'][1 + (u * 2)::INT])::ENUM('lo', 'mid', 'hi')",
    "uuid": "md5((u * 4)::INT::TEXT)::UUID",
}


def random_table(con, seed, rows, columns=6, continuous=False):
    """The table `t`, whose class `y` depends a little on every column."""
    names = random.Random(seed).sample(list(COLUMNS), len(COLUMNS))[:columns]
    con.execute("CREATE OR REPLACE MACRO draw(i, k) AS (hash(hash(i) // 4 + k) >> 11) / 2 ** 53")
    items = []
    for index, name in enumerate(names):
        k = seed * 100 + index
        made = COLUMNS[name].replace("u ", f"draw(i, {k}) ").replace("(u,", f"(draw(i, {k}),")
        if continuous:
            made = made.replace("), 2)", "), 9)")
        items.append(
            f'CASE WHEN draw(i, {k + 50}) > {0.1 * (index % 2)} THEN {made} END AS "{name}"'
        )
    signal = " + ".join(f"draw(i, {seed * 100 + index})" for index in range(columns + 1))
    con.execute(
        f"""CREATE OR REPLACE TABLE t AS SELECT {", ".join(items)},
        'k' || ({signal} > {(columns + 1) / 2})::INT AS y FROM range({rows}) r(i)"""
    )


@every_tree
@pytest.mark.parametrize(("seed", "max_bins"), [(0, None), (1, 5), (2, 20)])
@pytest.mark.sample(5)
def test_leaves_part_the_rows(con, learner, seed, max_bins):
    con.execute("SET TimeZone = 'Europe/Berlin'")
    random_table(con, seed * 7 + len(learner.__name__), 500, continuous=True)
    model = learner(max_bins=max_bins, max_depth=4).fit("t", "y", con=con)
    con.execute("SET TimeZone = 'Asia/Kolkata'")
    assert len(model.nodes()) > 3
    assert_leaves_part_the_rows(con, model, "t")


def act_as_a_server(monkeypatch):
    """DuckDB takes Spark's path, and the deeper levels have too many counts to send."""
    for name in "local", "bring", "numbers":
        monkeypatch.setattr(DuckDB, name, vars(Remote)[name], raising=False)
    monkeypatch.setattr(DuckDB, "moves_by", "look-up")
    monkeypatch.setattr(DuckDB, "columnar", False)
    monkeypatch.setattr(lookups, "most_steps", lambda layout: 2)
    monkeypatch.setattr(plan, "MOST_LOCAL_CELLS", 6000)


@pytest.mark.parametrize(
    ("learner", "weighted", "path"),
    [
        (sqltree.CART, False, "by_pack"), (sqltree.GrainTree, True, "by_pack"),
        (sqltree.C45, True, "by_join"), (sqltree.CHAID, False, "by_join"),
        (sqltree.C45, False, "by_look_up"), (sqltree.ID3, True, "by_look_up"),
    ],
)  # fmt: skip
@pytest.mark.slow
@pytest.mark.sample(3)
def test_the_fast_path_grows_the_same_tree_as_the_plain_one(
    con, learner, weighted, path, monkeypatch
):
    random_table(con, 11, 4000, columns=len(COLUMNS), continuous=True)
    con.execute("CREATE TABLE w AS SELECT *, 0.3 + rowid % 7 / 5 AS w FROM t")

    def fit():
        source, weight = ("w", "w") if weighted else ("t", None)
        return learner(max_bins=30, max_depth=5).fit(source, "y", weight=weight, con=con)

    plain = fit()
    monkeypatch.setattr(encoding, "PACKED_ROWS", 0)
    monkeypatch.setattr(plan, "MANY_ROWS", 2500 if path == "by_join" else 0)
    if path == "by_look_up":
        act_as_a_server(monkeypatch)
    fast = fit()
    assert any("lineage" in query.sql and "codes_0" in query.sql for query in fast.queries)
    scored_locally = {query.local for query in fast.queries if "score each" in query.purpose}
    assert scored_locally == {False, path == "by_look_up"}
    assert shape(fast) == shape(plain)
    assert list(fast.nodes()["weight"]) == pytest.approx(list(plain.nodes()["weight"]))
    assert_leaves_part_the_rows(con, fast, "t")


@every_tree
@pytest.mark.slow
def test_binned_equals_exact_where_the_bins_suffice(con, learner):
    random_table(con, 5, 600, columns=len(COLUMNS))
    exact, binned = (learner(max_bins=n, max_depth=4).fit("t", "y", con=con) for n in (None, 120))
    assert str(list(binned.nodes()["split_on"])) == str(list(exact.nodes()["split_on"]))
    assert list(binned.nodes()["rows"]) == pytest.approx(list(exact.nodes()["rows"]))


@pytest.mark.parametrize(
    ("learner", "rows"),
    [*((learner, 500) for learner in TREES), (sqltree.CART, 260_000), (sqltree.C45, 260_000)],
)
@pytest.mark.slow
@pytest.mark.sample(3)
def test_row_order_and_threads_change_no_split(learner, rows):
    shapes = []
    for threads, order in (1, "rowid"), (8, "hash(rowid)"):
        with duckdb.connect(config={"threads": threads}) as con:
            random_table(con, 3, rows, columns=4, continuous=True)
            # Twins split equally well, so only the tie rule can choose between them.
            con.execute(
                f"""CREATE TABLE u AS SELECT *, draw(rowid, 1) + (y = 'k1')::INT / 3 AS x,
                x AS twin,
                0.1 + rowid % 3 / 7 AS w FROM t ORDER BY {order}"""
            )
            model = learner(max_depth=3).fit("u", "y", weight="w", con=con)
            shapes.append(shape(model))
            assert model.importances["x"] > 0
            assert model.importances["twin"] == 0
    assert shapes[0] == shapes[1]


def test_a_large_regression_tree_counts_what_its_predicates_select(con):
    con.execute(
        """CREATE TABLE t AS SELECT range % 1000 / 10 AS x, (hash(range) % 97)::INT AS z,
        1e9 + x + (z > 40)::INT * 30 AS y FROM range(250_000)"""
    )
    model = sqltree.CART(max_depth=4).fit("t", "y", con=con)
    assert_leaves_part_the_rows(con, model, "t")
    for leaf in model.nodes().query("is_leaf").itertuples():
        [(mean,)] = con.execute(f"SELECT avg(y - 1e9) FROM t WHERE {leaf.predicate}").fetchall()
        assert leaf.mean - 1e9 == pytest.approx(mean, abs=1e-5)


@every_learner
@pytest.mark.slow
@pytest.mark.sample(3)
def test_a_saved_model_is_the_same_model(con, learner, tmp_path):
    random_table(con, 2, 400, columns=len(COLUMNS))
    model = quick(learner).fit("t", "y", con=con)
    model.save(tmp_path / "model.json")
    loaded = sqltree.load(tmp_path / "model.json")
    assert loaded == model
    assert str(loaded) == str(model)
    assert loaded.to_sql("t", proba=True) == model.to_sql("t", proba=True)
    scored = con.execute(f"SELECT p_k0 + p_k1 FROM ({model.to_sql('t', proba=True)})").fetchall()
    assert [total for (total,) in scored] == pytest.approx([1] * 400)


@every_tree
@pytest.mark.slow
def test_statements_grow_with_depth_and_not_with_nodes(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT hash(range) % 64 AS a, hash(range + 9e9::BIGINT) % 64 AS b,
        'k' || (a // 16 * 4 + b // 16) AS y FROM range(20_000)"""
    )
    model = learner(max_depth=4).fit("t", "y", con=con)
    assert len(model.nodes()) > 12
    assert len(model.queries) <= 15 + 6 * 4


@pytest.mark.parametrize(
    ("learner", "max_bins"),
    [
        (sqltree.CART, None),
        (sqltree.C45, 20),
        (sqltree.CHAID, 20),
        (sqltree.RandomForest, 20),
        (sqltree.MARS, None),
    ],
)
@pytest.mark.slow
@pytest.mark.sample(2)
def test_the_users_settings_change_no_model(shop, learner, max_bins):
    def fit():
        source = "FROM customers WHERE customer_id <= 400"
        model = quick(learner, max_bins=max_bins).fit(source, "churned", con=shop)
        return str(model), round(model.evaluate(source, con=shop)["auc"], 9)

    plain = fit()
    shop.execute("SET default_order = 'desc'; SET default_null_order = 'nulls_first'")
    shop.execute("SET integer_division = true")
    assert fit() == plain


def test_a_large_table_of_few_distinct_rows_needs_no_luck_in_its_sample():
    source = "SELECT 'a' || k AS g, k * 1.5e0 + 1e12 AS y FROM range(1, 5) r(k), range(17500)"
    leaves = sqltree.CART(task="regression").fit(source, "y").nodes().query("is_leaf")
    assert list(leaves["prediction"] - 1e12) == [1.5, 3, 4.5, 6]


def test_light_rows_are_counted_beside_very_heavy_ones(con):
    con.execute(
        """CREATE TABLE t AS SELECT (hash(i, 1) % 20)::INT AS a, (hash(i, 2) % 20)::INT AS b,
        (hash(i, 3) % 4)::INT AS c, (a > 15) <> (b > 12 AND c > 0) AS y,
        CASE WHEN a > 15 AND b = 3 THEN 1e13 ELSE 1 END AS w FROM range(300000) r(i)"""
    )
    learner = sqltree.GrainTree(max_depth=4, min_samples_leaf=1, prune=False)
    assert_leaves_part_the_rows(con, learner.fit("t", "y", weight="w", con=con), "t")
