"""Scripts with CREATE MODEL, and models that live in the database."""

import subprocess
import sys

import duckdb
import pytest

import sqltree
from sqltree import SqltreeError
from sqltree.learners import LEARNERS
from tests.support import load_fixtures, scalar, shape

OPTIONS = "OPTIONS (algorithm = 'cart', target = 'churned', max_depth = 1, prune = false)"
CHURN = f"MODEL churn {OPTIONS} AS SELECT * EXCLUDE (customer_id) FROM customers"


def everything(con):
    """All that a failure must leave as it was."""
    tables = con.execute("SELECT database, schema, name FROM (SHOW ALL TABLES)").fetchall()
    macros = "SELECT function_name, macro_definition FROM duckdb_functions() WHERE NOT internal"
    rows = [con.execute(f"SELECT t::TEXT FROM {'.'.join(t)} AS t").fetchall() for t in tables]
    return tables, rows, con.execute(macros).fetchall()


@pytest.mark.parametrize("algorithm", ["c45", "forest", "boost", "mars"])
@pytest.mark.slow
def test_each_algorithm_trains_as_from_python(shop, algorithm):
    special = {
        "forest": {"n_estimators": 3, "max_depth": 3},
        "boost": {"n_estimators": 2, "max_depth": 2},
        "mars": {"max_terms": 7},
    }
    options = special.get(algorithm, {"max_depth": 3})
    written = "".join(f", {option} = {value}" for option, value in options.items())
    found = sqltree.run(
        f"""CREATE MODEL m
        OPTIONS (algorithm = '{algorithm}', target = 'churned', proba = TRUE{written})
        AS SELECT * EXCLUDE (customer_id) FROM customers;
        SELECT * FROM m('customers') ORDER BY customer_id;""",
        con=shop,
    )
    model = LEARNERS[algorithm](**options).fit(
        "customers", "churned", con=shop, exclude="customer_id"
    )
    for same in model, sqltree.load("m", con=shop):
        expected = same.predict("customers", con=shop, proba=True)
        assert found["prediction"].equals(expected["prediction"])
        assert found["p_yes"].tolist() == pytest.approx(expected["p_yes"].tolist())


def test_a_plain_client_scores_and_lists_the_model(tmp_path):
    models = []
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        load_fixtures(con)
        sqltree.run(f"/* first */ CREATE {CHURN}", con=con, on_result=models.append)
        [model] = models
        expected = con.execute(model.to_sql("customers")).fetchall()
    with duckdb.connect(tmp_path / "shop.duckdb", read_only=True) as con:
        assert con.execute("FROM churn('customers')").fetchall() == expected
        assert sqltree.load("CHURN", con=con) == model
        about = "model, algorithm, target, features, options ->> 'max_depth', rows, statement"
        assert con.execute(f"SELECT {about} FROM sqltree_models").fetchall() == [
            ("churn", "cart", "churned", model.features, "1", 2000, f"CREATE {CHURN}")
        ]
        queries = con.execute("SELECT sql FROM sqltree_queries ORDER BY step").fetchall()
        assert queries == [(query.sql,) for query in model.queries]
        nodes = con.execute(
            "SELECT predicate, rows, probabilities['yes'] FROM sqltree_nodes"
        ).fetchall()
        assert len(nodes) == len(model.nodes())
        for predicate, rows, rate in nodes:
            counted = (
                f"SELECT count(*), avg((churned = 'yes')::INT) FROM customers WHERE {predicate}"
            )
            # A probability is shrunk a little from the rate that was observed.
            assert con.execute(counted).fetchall()[0] == pytest.approx((rows, rate), abs=0.01)
        with pytest.raises(SqltreeError, match=r"Line 1: .* is read-only"):
            sqltree.run(f"CREATE OR REPLACE {CHURN}", con=con, on_query=pytest.fail)


def test_the_options_of_fit_and_of_scoring_apply(shop):
    scored = sqltree.run(
        """CREATE MODEL m OPTIONS (ALGORITHM = CART, target = "churned", weight = 'w',
            features = ['tickets', logins, 'plan'], exclude = 'plan', categorical = ['tickets'],
            class_weight = {'yes': 2.5}, prune = false, max_bins = NULL, max_depth = 2,
            segments = true, prefix = 'm_',)
        AS WITH rows AS (FROM customers) SELECT *, 1 + age % 2 AS w FROM rows;
        FROM m('customers')""",
        con=shop,
    )
    learner = sqltree.CART(class_weight={"yes": 2.5}, prune=False, max_bins=None, max_depth=2)
    model = learner.fit(
        "SELECT *, 1 + age % 2 AS w FROM customers", "churned", con=shop, weight="w",
        features=["tickets", "logins", "plan"], exclude="plan", categorical="tickets",
    )  # fmt: skip
    stored = sqltree.load("m", con=shop)
    assert (stored.fitted.body, stored.options) == (model.fitted.body, model.options)
    assert list(scored.columns[-3:]) == ["m_prediction", "m_leaf", "m_rule"]


@pytest.mark.parametrize(
    ("query", "copied"),
    [
        ("SELECT * FROM customers", False),
        ("FROM main . /* here */ customers", False),
        ("SELECT * EXCLUDE logins FROM customers", False),
        ('select * exclude (logins, "Age") from "customers"', False),
        ("SELECT churned, tickets, autopay FROM customers", False),
        ("SELECT churned, rowid FROM customers", True),
        ("SELECT churned, tickets logins FROM customers", True),
        ("SELECT DISTINCT churned, tickets FROM customers", True),
        ("SELECT * FROM customers LIMIT 500", True),
    ],
)
@pytest.mark.slow
def test_a_table_is_copied_only_for_a_real_query(shop, query, copied):
    sqltree.run(f"CREATE MODEL m {OPTIONS} AS {query}", con=shop)
    stored = sqltree.load("m", con=shop)
    model = sqltree.CART(max_depth=1, prune=False).fit(query, "churned", con=shop)
    assert (stored.features, shape(stored)) == (model.features, shape(model))
    assert any("snapshot" in each.purpose for each in stored.queries) == copied


def test_other_sql_passes_as_written(con):
    results = []
    sqltree.run(
        f"""\ufeff-- CREATE {CHURN};
        /* nested /* ; */ DROP MODEL a; */ ;;
        CREATE TABLE model ("a;b" TEXT);
        INSERT INTO model VALUES ('年; DROP MODEL a;'), ($x$;$$'$x$), (e'\\';');
        FROM model; SET threads = 1;
        INSERT INTO model VALUES ('last') RETURNING length("a;b") AS Count;
        SELECT total: [x + 1 FOR x IN [1, 2]].list_sum();
        SELECT /* kept */ current_query() -- to the end""",
        con=con,
        on_result=lambda rows: results.append(rows.fetchall()),
    )
    assert results[:3] == [[("年; DROP MODEL a;",), (";$$'",), ("';",)], [(4,)], [(5,)]]
    assert len(results) == 4


def test_every_select_runs_and_the_last_is_returned():
    script = "CREATE SEQUENCE s; SELECT nextval('s') FROM range(5000); SELECT nextval('s') AS n"
    assert sqltree.run(script)["n"].tolist() == [5001]
    assert sqltree.run("SELECT 1; CREATE TABLE t (x INT)") is None
    assert sqltree.run(" -- nothing") is None


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("SELECT nothing", "nothing"),
        ("SELECT 'open; SELECT 1", "unterminated"),
        ("/* open; SELECT 1", "unterminated"),
        ("SELECT error('late'); SELECT 1", "late"),
        (f"CREATE {CHURN}", "exists. Use CREATE OR REPLACE"),
        (f"CREATE OR REPLACE {CHURN} WHERE false", "no rows"),
        (f"CREATE OR REPLACE {CHURN}_", "customers_"),
        (f"CREATE OR REPLACE {CHURN.replace('churned', 'churnd')}", "Did you mean 'churned'"),
        (
            f"CREATE OR REPLACE MODEL churn {OPTIONS} AS SELECT logins prediction, churned "
            "FROM customers",
            "Set prefix",
        ),
        (f"CREATE OR REPLACE {CHURN.replace('churn ', 'nowhere.churn ')}", "no schema"),
        ("DROP MODEL chrun", "Did you mean 'churn'"),
    ],
)
@pytest.mark.slow
def test_an_error_names_its_line_and_changes_nothing(shop, statement, complaint):
    sqltree.run(f"CREATE {CHURN}", con=shop)
    before = everything(shop)
    with pytest.raises(SqltreeError, match=f"(?si)^Line 4: .*{complaint}"):
        sqltree.run(f"SELECT '年\n';\n-- a comment\n{statement}", con=shop)
    assert everything(shop) == before


@pytest.mark.parametrize("fault", [SqltreeError("the disk is full"), KeyboardInterrupt()])
@pytest.mark.slow
def test_storing_is_all_or_nothing(shop, monkeypatch, fault):
    from sqltree.workflow.store import Slot

    sqltree.run(f"CREATE {CHURN}", con=shop)
    before, insert = everything(shop), Slot._insert

    def fail_last(slot, table, records):
        if table == "sqltree_queries":
            raise fault
        insert(slot, table, records)

    monkeypatch.setattr(Slot, "_insert", fail_last)
    with pytest.raises(type(fault)):
        sqltree.run(f"CREATE OR REPLACE {CHURN.replace('3', '1')}", con=shop)
    assert everything(shop) == before


def test_replace_keep_and_drop(shop):
    sqltree.run(f"DROP MODEL IF EXISTS churn; CREATE {CHURN.replace('churn ', 'other ')}", con=shop)
    before = everything(shop)
    stump = CHURN.replace("3", "1").replace("churn ", "CHURN ")
    sqltree.run(f"CREATE {CHURN}; CREATE OR REPLACE {stump}", con=shop)
    sqltree.run(
        f"CREATE {CHURN.replace('MODEL', 'MODEL IF NOT EXISTS')}", con=shop, on_query=pytest.fail
    )
    assert scalar(shop, "SELECT count(*) FROM sqltree_nodes WHERE model <> 'other'") == 3
    sqltree.run("DROP MODEL churn", con=shop)
    assert everything(shop) == before


@pytest.mark.parametrize(
    ("setup", "name", "complaint"),
    [
        ("CREATE MACRO churn(t) AS TABLE SELECT 1", "churn", "not a model"),
        ("CREATE TEMP MACRO churn(t) AS TABLE SELECT 1", "churn", "not a model"),
        (
            f"CREATE {CHURN}; CREATE OR REPLACE MACRO churn(t) AS TABLE SELECT 1",
            "churn",
            "not a model",
        ),
        ("", "read_csv", "not a model"),
        ("CREATE TABLE sqltree_nodes AS SELECT 'churn' AS model", "churn", "sqltree_nodes"),
    ],
)
def test_the_users_own_objects_are_never_replaced(shop, setup, name, complaint):
    sqltree.run(setup, con=shop)
    before = everything(shop)
    with pytest.raises(SqltreeError, match=complaint):
        sqltree.run(f"CREATE OR REPLACE MODEL {name} {OPTIONS} AS FROM customers", con=shop)
    assert everything(shop) == before


def test_dropping_a_model_spares_its_namesakes(shop):
    sqltree.run(
        f"""CREATE TABLE churn AS SELECT 1; CREATE MACRO churn(x) AS 2;
        CREATE {CHURN}; CREATE OR REPLACE {CHURN}; DROP MODEL churn;
        CREATE {CHURN}; DROP MACRO TABLE churn; CREATE MACRO churn(t) AS TABLE SELECT 3;
        DROP MODEL churn; DROP MODEL IF EXISTS churn""",
        con=shop,
    )
    assert shop.execute("SELECT *, churn(0) FROM churn, churn(0) AS m").fetchall() == [(1, 3, 2)]


@pytest.mark.parametrize(
    "name", ["ml.churn", "other.churn", "other.main.churn", '"a.b ""年"""', "ml.order"]
)
@pytest.mark.slow
def test_a_model_lives_where_its_name_says(shop, name):
    script = f"""CREATE SCHEMA ml; ATTACH ':memory:' AS other;
        CREATE MODEL {name} {OPTIONS} AS FROM customers; FROM {name}('customers')"""
    assert len(sqltree.run(script, con=shop)) == 2000
    assert sqltree.load(name, con=shop).options["max_depth"] == 1
    with pytest.raises(SqltreeError, match="no stored model 'churn'"):
        sqltree.load("churn", con=shop)


def test_a_model_outlasts_export_and_import(shop, tmp_path):
    sqltree.run(f"CREATE {CHURN}; EXPORT DATABASE '{tmp_path}' (FORMAT parquet)", con=shop)
    script = f"IMPORT DATABASE '{tmp_path}'; CREATE OR REPLACE {CHURN}; FROM churn('customers')"
    assert len(sqltree.run(script)) == 2000


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (f"BEGIN; DELETE FROM weather;\nCREATE {CHURN}; COMMIT", "Line 2: .*begins on line 1"),
        ("DELETE FROM weather;\nSTART TRANSACTION; SELECT 1", "Line 2: .*no COMMIT"),
        ("BEGIN; DELETE FROM weather;\nSELECT nothing; COMMIT", "Line 2: "),
        ("DELETE FROM weather;\nCREATE MODEL m AS FROM customers", "Line 2: Expected OPTIONS"),
    ],
)
def test_a_script_that_cannot_finish_leaves_no_transaction(shop, script, complaint):
    with pytest.raises(SqltreeError, match=complaint):
        sqltree.run(script, con=shop)
    script = f"BEGIN; CREATE TABLE t AS FROM weather; END; CREATE {CHURN}; FROM t"
    assert len(sqltree.run(script, con=shop)) == 14


def test_the_callers_transaction_is_left_alone(shop):
    shop.execute("BEGIN; DELETE FROM weather")
    with pytest.raises(SqltreeError, match="open transaction"):
        sqltree.run("SELECT error('would abort it')", con=shop)
    shop.execute("COMMIT")
    assert scalar(shop, "SELECT count(*) FROM weather") == 0


def test_loading_runs_no_stored_sql(shop):
    sqltree.run(f"CREATE {CHURN}", con=shop)
    shop.execute(
        "UPDATE sqltree_models SET file = replace(file, ?, ?)",
        ['"sql":"', '"sql":"DROP TABLE weather;'],
    )
    model = sqltree.load("churn", con=shop)
    model.predict("customers", con=shop)
    assert model.queries[0].sql.startswith("DROP")
    assert scalar(shop, "SELECT count(*) FROM weather") == 14
    shop.execute("UPDATE sqltree_models SET file = file[:100]")
    with pytest.raises(SqltreeError, match="'churn' is not a whole sqltree model"):
        sqltree.load("churn", con=shop)


def test_load_reads_files_with_a_connection_too(shop, tmp_path):
    model = sqltree.ID3().fit("weather", "play", con=shop)
    for path in tmp_path / "m.json", tmp_path / "m":
        model.save(path)
        assert sqltree.load(str(path), con=shop) == model
    with pytest.raises(SqltreeError, match="not int"):
        sqltree.load(3)


def test_storing_needs_no_pandas():
    script = "CREATE MODEL m OPTIONS (algorithm = id3, target = y) AS SELECT 1 AS x, 'a' AS y"
    code = f"import sys, sqltree; sqltree.run({script!r}); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
