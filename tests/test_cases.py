"""Ordinary inputs that break tree tools, each with its right result."""

import datetime
import decimal

import pandas as pd
import pytest

import sqltree
from sqltree import CART, ID3, SqltreeError
from tests.learners import (
    TREES,
    assert_leaves_part_the_rows,
    errors,
    every_learner,
    every_tree,
    quick,
)
from tests.support import scalar, shape

TREES_AND_FOREST = pytest.mark.parametrize("learner", [*TREES, sqltree.RandomForest])

NEIGHBOURS = [
    ("20260303", "20260305", "INTEGER"),
    (str(2**60), str(2**60 + 1), "BIGINT"),
    (str(2**64 - 2), str(2**64 - 1), "UBIGINT"),
    (str(-(2**127) + 1), str(-(2**127) + 2), "HUGEINT"),
    (str(2**128 - 2), str(2**128 - 1), "UHUGEINT"),
    ("9" * 28 + ".9999999998", "9" * 28 + ".9999999999", "DECIMAL(38, 10)"),
    ("9" * 37 + "8", "9" * 38, "DECIMAL(38, 0)"),
    ("0." + "0" * 37 + "1", "0." + "0" * 37 + "2", "DECIMAL(38, 38)"),
    ("0.3", "0.30000000000000004", "DOUBLE"),
    ("1e-9", "2e-9", "DOUBLE"),
    ("5e-324", "1e-323", "DOUBLE"),
    ("-1.7e308", "1.7e308", "DOUBLE"),
    ("-inf", "-1e308", "DOUBLE"),
    ("1e308", "inf", "DOUBLE"),
    ("0.1", "0.10000001", "FLOAT"),
    ("2024-02-28", "2024-02-29", "DATE"),
    ("0044-03-15 (BC)", "12000-01-01", "DATE"),
    ("2024-01-01 00:00:00.000001", "2024-01-01 00:00:00.000002", "TIMESTAMP"),
    ("2024-01-01 00:00:00.000000001", "2024-01-01 00:00:00.000000002", "TIMESTAMP_NS"),
    ("2024-01-01 00:00:01", "2024-01-01 00:00:02", "TIMESTAMP_S"),
    ("2024-10-27 02:30:00+02", "2024-10-27 02:30:00+01", "TIMESTAMPTZ"),
    ("23:59:59.999999", "24:00:00", "TIME"),
    ("29 days", "1 month", "INTERVAL"),
    ("false", "true", "BOOLEAN"),
    ("b", "a", "ENUM('b', 'a')"),
    ("a", "A", "VARCHAR"),
    ("a", "a ", "VARCHAR"),
    ("0" * 32, "0" * 31 + "1", "UUID"),
]


def two_values(con, low, high, kind):
    con.execute(
        f"""CREATE TABLE t AS SELECT CAST(CASE WHEN range % 2 = 0 THEN ? ELSE ? END AS {kind}) AS x,
        CASE WHEN range % 2 = 0 THEN 'a' ELSE 'b' END AS y FROM range(40)""",
        [low, high],
    )


@pytest.mark.parametrize(("low", "high", "kind"), NEIGHBOURS)
@pytest.mark.slow
@pytest.mark.sample(10)
def test_neighbouring_values_are_told_apart(con, low, high, kind):
    con.execute("SET TimeZone = 'Europe/Berlin'")
    two_values(con, low, high, kind)
    learners = [*(tree() for tree in TREES), CART(max_bins=20), quick(sqltree.RandomForest)]
    models = [learner.fit("t", "y", con=con) for learner in learners]
    models.append(ID3().fit("t", "y", categorical="x", con=con))
    con.execute("SET TimeZone = 'America/Lima'")
    assert [errors(con, model, "t") for model in models] == [0] * len(models)


@pytest.mark.parametrize(("low", "high", "kind"), NEIGHBOURS)
@pytest.mark.sample(9)
def test_a_class_keeps_the_targets_type(con, low, high, kind):
    two_values(con, low, high, kind)
    model = CART().fit("t", "x", con=con)
    assert errors(con, model, "t") == 0
    same = f"SELECT bool_and(typeof(prediction) = typeof(x)) FROM ({model.to_sql('t')})"
    assert scalar(con, same) or kind.startswith("ENUM")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("INTEGER", [1, 2]),
        ("DECIMAL(4, 1)", [decimal.Decimal(1), decimal.Decimal(2)]),
        ("DATE", [datetime.date(2001, 1, 1), datetime.date(2002, 1, 1)]),
    ],
)
def test_python_sees_classes_in_their_type(con, kind, expected):
    two_values(con, *map(str, expected), kind)
    assert CART().fit("t", "x", con=con).classes == expected


@every_learner
def test_columns_that_cannot_be_split_are_left_out(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT range % 4 AS x, [1] AS list, {'a': 1} AS struct,
        'a'::BLOB AS blob,
        NULL::TEXT AS empty, 'NaN'::DOUBLE AS nan, NULL AS untyped, x > 1 AS y FROM range(80)"""
    )
    model = quick(learner).fit("t", "y", con=con)
    assert model.features == ["x"]
    for name in "list", "struct", "blob", "empty", "nan", "untyped":
        assert name in model.summary()
        with pytest.raises(SqltreeError, match=name):
            quick(learner).fit("t", "y", features=["x", name], con=con)


@TREES_AND_FOREST
def test_nan_is_missing_and_infinities_are_values(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT ['NaN', NULL, '-inf', 'inf', '1',
        '2'][range % 6 + 1]::DOUBLE AS x,
        ['gap', 'gap', 'low', 'high', 'mid', 'mid'][range % 6 + 1] AS y FROM range(180)"""
    )
    model = quick(learner).fit("t", "y", con=con)
    assert model.fitted.features[0].missing == 60
    scored = model.predict("t", con=con, proba=True).drop(columns=["x", "y"])
    assert scored.iloc[0].equals(scored.iloc[1])
    assert list(scored["prediction"][2:6]) == ["low", "high", "mid", "mid"]
    assert learner is sqltree.C45 or errors(con, model, "t") == 0


@every_learner
def test_nulls_and_new_categories_at_scoring_time_get_a_prediction(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT range % 10 AS x, ['a', 'a', 'b'][range % 3 + 1] AS c,
        x > 2 AND c = 'a' AS y FROM range(300)"""
    )
    model = quick(learner).fit("t", "y", con=con)
    new = "FROM (VALUES (NULL, 'a'), (9, NULL), (NULL, NULL), (9, 'new'), (9, 'a')) v(x, c)"
    scored = model.predict(new, proba=True)
    assert scored.drop(columns=["x", "c"]).notna().all(axis=None)
    if learner in TREES:  # an unseen value takes the heaviest branch
        assert scored["p_true"][3] == scored["p_true"][4]


@every_learner
def test_rows_without_a_target_or_weight_are_left_out_and_counted(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT range % 7 AS x, CASE WHEN range >= 10 THEN x > 2 END AS y,
        CASE WHEN range BETWEEN 10 AND 12 THEN NULL WHEN range = 13 THEN 0 ELSE 2 END AS w
        FROM range(100)"""
    )
    summary = quick(learner).fit("t", "y", weight="w", con=con).fitted.summary
    assert (summary.rows_read, summary.rows_used, summary.weight_used) == (100, 86, 172)
    assert sorted(summary.rows_left_out.values()) == [4, 10]
    for bad, complaint in ("-1", "negative"), ("'inf'::DOUBLE", "infinite"):
        with pytest.raises(SqltreeError, match=complaint):
            source = f"SELECT x, y, CASE WHEN x = 3 THEN {bad} ELSE 1 END AS w FROM t"
            quick(learner).fit(source, "y", weight="w", con=con)


@every_tree
@pytest.mark.sample(2)
def test_whole_weights_are_repeated_rows(shop, learner):
    shop.execute(
        """CREATE TABLE few AS SELECT * EXCLUDE (customer_id), 1 + customer_id % 4 AS w
        FROM customers LIMIT 300"""
    )
    shop.execute("CREATE TABLE many AS SELECT few.* EXCLUDE (w) FROM few, range(w)")
    learner = learner(max_depth=4, max_bins=None)
    weighted = learner.fit("few", "churned", weight="w", con=shop)
    assert shape(weighted) == shape(learner.fit("many", "churned", con=shop))
    assert weighted.nodes().loc[0, ["rows", "weight"]].tolist() == [300, 750]


@every_learner
@pytest.mark.parametrize(
    "name",
    ["order", "a.b", 'x"y', "年龄", "node", "prediction", "count", "target", "r", "?", "$1 --"],
)
@pytest.mark.slow
@pytest.mark.sample(20)
def test_any_name_works_as_feature_and_target(con, learner, name):
    quoted = '"' + name.replace('"', '""') + '"'
    con.execute(
        f"CREATE TABLE t AS SELECT range % 2 AS {quoted}, range % 2 = 0 AS y FROM range(60)"
    )
    for target in "y", name:
        assert errors(con, quick(learner).fit("t", target, con=con), "t") == 0


@every_learner
@pytest.mark.sample(3)
def test_any_text_stays_text_and_distinct(con, learner):
    values = ["O'Brien", "a\\b", "{{ x }}", "<b>", "=1+1", "", "NULL", "a\nb", "a\r\nb", "\0", "*/"]
    values.append("__SQLGLOT__LB__")
    con.execute(
        """CREATE TABLE t AS SELECT x, list_position($v, x) % 2 = 0 AS y
        FROM unnest($v) v(x), range(40)""",
        {"v": values},
    )
    assert errors(con, quick(learner).fit("t", "y", con=con), "t") == 0
    if learner in (ID3, CART):
        assert (
            errors(
                con,
                learner().fit("SELECT x, x AS y FROM t", "y", con=con),
                "SELECT x, x AS y FROM t",
            )
            == 0
        )


def test_a_collation_that_merges_values_merges_them_everywhere(con):
    con.execute("CREATE TABLE t (x TEXT COLLATE NOCASE, y BOOLEAN)")
    con.execute("INSERT INTO t SELECT ['a', 'A', 'b'][range % 3 + 1], range % 3 < 2 FROM range(60)")
    assert_leaves_part_the_rows(con, ID3().fit("t", "y", con=con), "t")


@every_learner
@pytest.mark.sample(3)
def test_keys_are_left_out_unless_named(con, learner):
    con.execute(
        """CREATE TABLE t AS SELECT range + 1 AS n, 'id' || range AS name,
        sqrt(range * 7 % 200) AS size,
        TIMESTAMP '2020-01-01' + to_hours(range * 11 % 200) AS seen,
        (hash(range) % 999983)::INT AS grams,
        range >= 100 AS y FROM range(200)"""
    )
    model = quick(learner).fit("t", "y", con=con)
    assert model.features == ["size", "seen", "grams"]
    assert set(model.fitted.summary.columns_left_out) == {"n", "name"}
    assert "key" in model.summary()
    assert quick(learner).fit("t", "y", features=["n", "size"], con=con).importances.index[0] == "n"


def test_one_to_ten_is_no_key(con):
    model = CART().fit("SELECT range + 1 AS x, 0 AS z, x > 5 AS y FROM range(10)", "y", con=con)
    assert list(model.nodes()["branch"][1:]) == ["x <= 5", "x > 5"]


def test_a_large_table_s_row_number_is_a_key_but_a_wide_measurement_is_not(con):
    con.execute(
        """CREATE TABLE t AS SELECT range AS n, range // 2 * 2 AS pairs, md5(range::TEXT) AS token,
        range > 30000 AS y FROM range(70000)"""
    )
    assert CART(max_depth=1).fit("t", "y", con=con).features == ["pairs"]


@every_learner
@pytest.mark.sample(3)
def test_rare_values_of_a_many_valued_column_are_pooled(con, learner, tmp_path):
    con.execute(
        """CREATE TABLE t AS SELECT CASE WHEN range < 100000 THEN 'rare' || range // 2
        ELSE 'common' || range % 4 END AS x, x IN ('common0', 'common1') AS y FROM range(120000)"""
    )
    model = quick(learner).fit("t", "y", con=con)
    assert errors(con, model, "t") == 0
    assert model.fitted.features[0].categories == 50_004
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 1_500_000
    if learner in TREES:
        assert_leaves_part_the_rows(con, model, "t")


@pytest.mark.parametrize("learner", [CART, sqltree.CHAID, sqltree.GrainTree, ID3])
def test_a_split_that_changes_a_rare_rate_stays(con, learner):
    source = "SELECT range < 180 AS x, range < 4 OR range >= 192 AS y FROM range(200)"
    assert list(learner().fit(source, "y", con=con).nodes()["rows"]) == [200, 20, 180]


@every_learner
@pytest.mark.parametrize(
    "source",
    [
        "SELECT range % 3 AS x, 'a' AS y FROM range(9)",
        "SELECT 1 AS x, 'a' AS y",
        "SELECT [1] AS x, ['a', 'a', 'b'][range % 3 + 1] AS y FROM range(90)",
        "SELECT 'same' AS x, 1.5 AS z, ['a', 'a', 'b'][range % 3 + 1] AS y FROM range(90)",
    ],
)
@pytest.mark.sample(9)
def test_nothing_to_learn_gives_one_leaf(learner, source):
    model = quick(learner).fit(source, "y")
    assert set(model.predict(source)["prediction"]) == {"a"}
    if learner in TREES:
        assert len(model.nodes()) == 1
        assert "single leaf" in model.summary()


@every_learner
def test_no_rows_is_an_error(learner):
    with pytest.raises(SqltreeError, match="no rows"):
        learner().fit("SELECT 1 AS x, 'a' AS y WHERE false", "y")
    with pytest.raises(SqltreeError, match="None of the source's 1 rows"):
        learner().fit("SELECT 1 AS x, NULL::TEXT AS y", "y")


def test_a_constant_amount_is_one_leaf():
    model = CART(task="regression").fit(
        "SELECT range % 5 AS x, 0.1::DOUBLE AS y FROM range(50)", "y"
    )
    assert list(model.nodes()["prediction"]) == [0.1]


@pytest.mark.slow
def test_a_tree_200_levels_deep(con, tmp_path):
    learner = sqltree.C45(prune=False)
    con.execute("CREATE TABLE t AS SELECT range // 30 AS x, x % 2 = 0 AS y FROM range(6030)")
    learner.fit("t", "y", con=con).save(tmp_path / "deep.json")
    model = sqltree.load(tmp_path / "deep.json")
    assert model.nodes()["depth"].max() == 200
    assert errors(con, model, "t") == 0
    assert len(str(model).splitlines()) > 400
    assert 0 < model.predict("SELECT NULL::INT AS x", proba=True)["p_true"].item() + 0.1 < 1.2


@pytest.mark.slow
def test_a_table_of_1500_columns(con, tmp_path):
    learner = CART(max_depth=2)
    items = [
        f"hash(range, {i}) % 9" if i % 3 else f"'v' || hash(range, {i}) % 3" for i in range(1499)
    ]
    columns = ", ".join(f"{item} AS c{i}" for i, item in enumerate(items))
    con.execute(
        f"CREATE TABLE t AS SELECT {columns}, range % 8 AS last, last > 4 AS y FROM range(96)"
    )
    learner.fit("t", "y", con=con).save(tmp_path / "wide.json")
    assert errors(con, sqltree.load(tmp_path / "wide.json"), "t") == 0


@every_tree
def test_a_view_over_random_is_read_once(con, learner):
    con.execute(
        """CREATE VIEW v AS SELECT x, 'c' || (random() * 1e9)::INT % 40 AS c, x > 0.5 AS y
        FROM (SELECT round(random(), 1) AS x FROM range(3000)) WHERE random() < 0.5"""
    )
    model = learner(max_bins=None).fit("v", "y", con=con)
    nodes = model.nodes()
    assert nodes["rows"][0] == model.fitted.summary.rows_read
    assert set(nodes.query("is_leaf")["p_true"]) == {0, 1}


@every_learner
@pytest.mark.sample(3)
def test_a_table_written_to_during_the_fit_is_read_as_it_was(con, learner):
    con.execute(
        "CREATE TABLE t AS SELECT range % 10 AS x, ['a', 'b'][1 + x // 5] AS y FROM range(200)"
    )
    before = quick(learner).fit("t", "y", con=con)
    writer = con.cursor()
    during = quick(learner).fit(
        "t", "y", con=con, on_query=lambda _: writer.execute("INSERT INTO t VALUES (3, 'new')")
    )
    assert during.fitted.body == before.fitted.body


@every_learner
@pytest.mark.slow
@pytest.mark.sample(3)
def test_a_likely_leak_is_pointed_out(shop, learner):
    source = "SELECT *, churned = 'yes' OR customer_id = 7 AS closed FROM customers LIMIT 400"
    assert "'closed' nearly decides" in quick(learner).fit(source, "churned", con=shop).summary()
    assert (
        "leak" not in quick(learner).fit("FROM customers LIMIT 400", "churned", con=shop).summary()
    )


def test_a_single_leaf_says_why_and_what_to_try():
    source = "SELECT range % 2 AS x, range % 100 < 12 AND range % 4 = 0 AS y FROM range(2000)"
    summary = sqltree.C45().fit(source, "y").summary()
    assert "corrected no training error" in summary
    assert "class_weight" in summary


@pytest.mark.parametrize("option", ["target", "weight", "features", "exclude", "categorical"])
def test_a_typo_gets_the_nearest_name(shop, option):
    with pytest.raises(SqltreeError, match="Did you mean 'logins'"):
        CART().fit("customers", con=shop, **{"target": "churned", option: "logns"})


def test_the_task_follows_the_target(con):
    def task(target):
        return (
            CART().fit(f"SELECT range % 9 AS x, {target} AS y FROM range(90)", "y").options["task"]
        )

    assert {task("x > 3"), task("'a' || x"), task("x % 2 * 2.5")} == {"classification"}
    assert {task("x / 2"), task("range")} == {"regression"}
    for ambiguous in "x", "x::DOUBLE":
        with pytest.raises(SqltreeError, match="task"):
            task(ambiguous)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: CART(max_depth=0), "max_depth must be a whole number"),
        (lambda: CART(max_depth=2.5), "max_depth must be"),
        (lambda: CART(max_depth=True), "max_depth must be"),
        (lambda: CART(min_samples_leaf=float("nan")), "min_samples_leaf must be"),
        (lambda: CART(criterion="giny"), "'gini' or 'entropy'"),
        (lambda: CART(max_dept=2), "Did you mean 'max_depth'"),
        (lambda: CART(3), "Name each option"),
        (lambda: ID3(cp=0.1), "option of CART"),
        (lambda: CART().fit("SELECT 1 AS y", "y", con="shop.duckdb"), "con must be"),
        (lambda: CART().fit("SELECT 1 AS y", "y", features=["y"]), "is the target"),
        (lambda: CART().fit("SELECT 1 AS y", "y", features=3), "column names"),
        (lambda: CART().fit("SELECT 1 AS y, 'a' AS w", "y", weight="w"), "must be a number"),
        (lambda: CART().fit("SELECT 1 / range AS y FROM range(30)", "y"), "infinite"),
        (lambda: CART().fit("SELECT 1e200 * range AS y FROM range(30)", "y"), "too large"),
        (lambda: ID3().fit("SELECT range / 7 AS y FROM range(30)", "y"), "Use CART"),
    ],
)
def test_a_mistake_gets_one_clear_message(make, complaint):
    with pytest.raises(SqltreeError, match=complaint):
        make()


def test_learners_are_immutable():
    with pytest.raises(AttributeError):
        CART().max_depth = 3


def test_scores_keep_a_data_frames_index(shop):
    frame = shop.execute("FROM customers").df().query("logins > 20").iloc[::-1]
    scored = CART(max_depth=2).fit(frame, "churned").predict(frame)
    assert scored["customer_id"].equals(frame["customer_id"])


def test_pandas_bands_and_periods_are_columns_like_any_other(shop):
    frame = shop.execute("FROM customers").df()
    frame["band"] = pd.cut(frame["logins"], [-1, 7, 100])
    frame["month"] = frame["signed_up"].astype("datetime64[us]").dt.to_period("M")
    model = CART(max_depth=1).fit(frame, "churned", features=["band", "month"])
    assert set(model.nodes()["branch"][1:]) == {"band = '(-1, 7]'", "band = '(7, 100]'"}
    with pytest.raises(SqltreeError, match="Expected a column's name, not Series"):
        CART().fit(frame, frame["churned"])
    with pytest.raises(SqltreeError, match="For a data frame"):
        model.explain(0, source=frame)


@pytest.mark.parametrize("name", ["rows.csv", "rows.json", "shop.duckdb"])
def test_a_model_or_report_never_replaces_data(shop, tmp_path, name):
    shop.execute(f"COPY weather TO '{tmp_path / 'rows.json'}'")
    model = CART().fit(tmp_path / "rows.json", "play")
    path = tmp_path / name
    path.write_text("precious")
    for write in model.save, model.report:
        with pytest.raises(SqltreeError, match="holds data"):
            write(path)
    assert path.read_text() == "precious"


@pytest.mark.parametrize("learner", [CART, sqltree.C45])
def test_queries_grow_about_in_step_with_the_classes(con, learner):
    def size(classes):
        source = f"SELECT 'g' || range % 20 AS x, 'k' || range % {classes} AS y FROM range(2000)"
        model = learner(max_depth=1, prune=False).fit(source, "y", con=con)
        statements = [model.to_sql("t"), *(query.sql for query in model.queries)]
        assert not any(
            "CASE GREATEST" in text for text in statements
        )  # DuckDB copies it into each arm
        return max(len("".join(text.split())) for text in statements)

    assert size(60) < 4 * size(20)


def test_a_class_that_looks_like_no_value_gets_a_note():
    frame = pd.DataFrame({"x": range(30), "y": ["f", "m", "NA"] * 10})
    assert "10 rows have the text 'NA'" in str(sqltree.CART().fit(frame, "y"))


def test_a_tree_that_always_predicts_one_class_says_so():
    frame = pd.DataFrame({"x": [0, 1] * 500, "y": [0, 0, 0, 0, 0, 0, 0, 1] * 125})
    assert "Every leaf predicts '0'" in str(sqltree.CART().fit(frame, "y"))
    assert "Every leaf" not in str(sqltree.CART(class_weight="balanced").fit(frame, "y"))


@pytest.mark.parametrize(
    "learner", [CART(max_depth=2), sqltree.RandomForest(n_estimators=2, max_depth=2)]
)
def test_columns_may_have_the_names_of_our_own(con, learner):
    ours = ["amount", "votes", "root", "fold", "copies", "part", "class_code", "n_rows", "child"]
    columns = ", ".join(f"hash(range, {k}) % 5 AS {name}" for k, name in enumerate(ours))
    model = learner.fit(f"SELECT {columns}, amount > 2 AS y FROM range(500)", "y", con=con)
    assert model.features == ours
