"""The example project and exported models, under a real `dbt build`."""

import os
import shutil
import subprocess

import duckdb
import pytest

import sqltree
from sqltree.export.sql.scoring import Wanted, export_sql
from tests.support import FIXTURES, ROOT, need, scalar

# dbt pins many packages, so it may live in an environment of its own, beside sqltree's needs.
DBT = shutil.which(os.environ.get("SQLTREE_DBT", "dbt"))
TEXTS = ["{{ x }}", "{% if %}", "{# c #}", "{{{", "{% endraw %}", "a\r\nb", "a\nb", "O'Brien\\"]


@pytest.fixture
def awkward(con):
    con.execute(
        """CREATE TABLE awkward AS SELECT value AS "{{ name }}", value AS y
        FROM unnest($1) AS texts(value)""",
        [TEXTS],
    )
    return sqltree.ID3(prune=False).fit("awkward", "y", con=con, features=["{{ name }}"]).fitted


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("Customers", "FROM {{ ref('Customers') }}"),
        ("shop.customers", "FROM {{ source('shop', 'customers') }}"),
        ("{{ ref('a', v=2) }}", "FROM {{ ref('a', v=2) }}"),
        ("SELECT '{{' AS x", "SELECT '{{ '{' }}{' AS x"),
    ],
)
def test_the_source_becomes_a_reference(awkward, source, written):
    assert written in export_sql(awkward, source, Wanted(), "duckdb", "dbt", None)


@pytest.mark.slow
def test_dbt_builds_the_example_and_an_exported_model(con, awkward, tmp_path):
    need(DBT, "dbt (or the command that SQLTREE_DBT names)")
    project = shutil.copytree(ROOT / "examples" / "dbt", tmp_path / "examples" / "dbt")
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    con.execute(f"COPY awkward TO '{project / 'awkward.parquet'}'")
    (project / "models" / "awkward.sql").write_text("FROM 'awkward.parquet'")
    exported = export_sql(awkward, "awkward", Wanted(proba=True), "duckdb", "dbt", None)
    (project / "models" / "awkward_scores.sql").write_text(exported)

    environment = os.environ | {"PYTHONPATH": str(ROOT), "DO_NOT_TRACK": "1"}
    built = subprocess.run(
        [DBT, "build"], cwd=project, env=environment, capture_output=True, text=True
    )
    assert built.returncode == 0, built.stdout + built.stderr
    assert "PASS churn_ranks_recent_customers" in built.stdout

    with duckdb.connect(project / "churn.duckdb") as shop:
        assert shop.execute("SELECT prediction FROM awkward_scores").fetchall() == [
            (text,) for text in TEXTS
        ]
        model = sqltree.load("churn", con=shop)
        assert scalar(shop, "SELECT count(*) FROM churn_tree") == len(model.nodes()) > 1
        later = model.to_sql("FROM customers WHERE year(signed_up) >= 2025", proba=True)
        expected = shop.execute(f"SELECT customer_id, prediction, p_yes FROM ({later})").fetchall()
        assert expected
        assert sorted(shop.execute("FROM churn_scores").fetchall()) == sorted(expected)
