"""A server scores the same values alike in any type, and explains its scores as DuckDB does."""

import pytest

import sqltree
from sqltree.export.sql.scoring import Wanted, export_sql
from tests.engines.conformance import assert_scores_alike, on_engines
from tests.export import test_contributions
from tests.export.test_one_rule import SAME_VALUES, fit_on, table_of


def assert_scores(db, model, expected):
    assert list(model.predict("t", con=db.con, proba=True).sort_values("id")["p_a"]) == expected
    exported = db.rows(model.to_sql("t", dialect=db.dialect, proba=True))
    assert [row[-2] for row in sorted(exported)] == expected


@pytest.mark.filterwarnings("ignore:.*count as UTC")
@on_engines(
    "case",
    list(SAME_VALUES),
    duckdb=[],
    read_only=["zoned"],
    trino=list(SAME_VALUES),
    spark=["float", "timestamp", "zoned"],
)
def test_another_type_scores_alike(db, con, case):
    if (db.dialect, case) == ("clickhouse", "timestamp"):
        pytest.skip("every timestamp has a zone there, so it counts by its own clock")
    value, others = SAME_VALUES[case]
    model, expected = fit_on(con, "c45", value)
    table_of(con, others[0])
    db.load("t", con.table("t"))
    assert_scores(db, model, expected)


@pytest.mark.xdist_group("postgres")
@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("double", "ALTER TABLE t ALTER x TYPE real"),
        ("decimal", "ALTER TABLE t ALTER x TYPE numeric; UPDATE t SET x = 'NaN' WHERE id > 41"),
    ],
)
def test_types_of_postgres_alone(postgres, con, case, changes):
    model, expected = fit_on(con, "c45", SAME_VALUES[case][0])
    postgres.load("t", con.table("t"))
    postgres.rows(changes)
    assert_scores(postgres, model, expected)


@pytest.mark.xdist_group("postgres")
def test_postgres_finds_a_folded_name_and_reads_an_enum_that_lacks_a_value(postgres, con):
    con.execute(
        """CREATE TABLE t AS SELECT i AS id, i % 7 AS "Age", 'v' || i % 3 AS "Kind",
        IF("Age" > 3 AND "Kind" = 'v1' OR "Age" < 2 AND "Kind" = 'v2', 'a', 'b') AS y
        FROM range(210) r(i)"""
    )
    model = sqltree.C45().fit("t", "y", con=con, exclude=["id"])
    assert "'v2'" in model.to_sql("t", dialect="postgres", proba=True)
    con.execute(
        """CREATE OR REPLACE TABLE t AS SELECT * REPLACE (Kind::ENUM('v0', 'v1') AS Kind)
        FROM t WHERE Kind <> 'v2'"""
    )
    expected = [float(y == "a") for (y,) in con.execute("SELECT y FROM t ORDER BY id").fetchall()]
    postgres.load("t", con.table("t"))
    postgres.rows('ALTER TABLE t RENAME "Age" TO age')
    assert_scores(postgres, model, pytest.approx(expected, abs=0.05))
    assert model.evaluate("t", con=postgres.con)["accuracy"] == 1
    postgres.rows("ALTER TABLE t DROP age")
    with pytest.raises(Exception, match="The source has no column 'Age'"):
        postgres.rows(model.to_sql("t", dialect="postgres"))


@pytest.mark.xdist_group("postgres")
def test_too_wide_a_row_names_the_limit(postgres):
    numbers = ", ".join(f"{k}::FLOAT8 AS c{k}" for k in range(1100))
    with pytest.raises(sqltree.SqltreeError, match="650 columns for MARS"):
        sqltree.MARS().fit(f"SELECT {numbers}", "c0", con=postgres.con)


@pytest.mark.xdist_group("postgres")
def test_a_dbt_model_runs_on_an_empty_subquery(postgres, con):
    model, _ = fit_on(con, "c45", "i::INT")
    postgres.load("t", con.table("t"))
    template = export_sql(model.fitted, "t", Wanted(), "postgres", "dbt", None)
    empty = "(select * from t where false limit 0) _dbt_limit_subq_t"  # as --empty renders a ref
    assert postgres.rows(template.replace("{{ ref('t') }}", empty)) == []


@on_engines("algorithm", ["c45", "forest", "mars"], duckdb=[], read_only=["c45"], spark=["forest"])
def test_contributions_and_reasons(db, con, algorithm):
    con.register("frame", test_contributions.rows())
    con.execute("CREATE TABLE t AS SELECT ROW_NUMBER() OVER () AS id, * FROM frame LIMIT 100")
    db.load("t", con.table("t"))
    model = test_contributions.trained(algorithm, "two")
    assert_scores_alike(db, con, model, threshold=0.3, contributions=True)
    expected = con.execute(model.to_sql("t", reasons=2)).fetchall()
    found = db.rows(model.to_sql("t", dialect=db.dialect, reasons=2))
    assert [row[-2:] for row in sorted(found)] == [row[-2:] for row in expected]
