"""What it takes for an engine to conform: the results of plain DuckDB on the same rows."""

import pytest

from tests import support
from tests.engines.databases import quoted

WITH_TABLES = "duckdb", "postgres", "spark"
READ_ONLY = "standby", "sqlite", "clickhouse", "trino"
ENGINES = *WITH_TABLES, *READ_ONLY


def on_engines(names="", cases=((),), engines=ENGINES, **quick):
    """Run each case on each engine. Without --full, a named engine gets only those listed.

    Trino gets Spark's unless it is named, and `read_only` names the others that only SELECT.
    """
    quick = dict.fromkeys(READ_ONLY, quick.get("read_only", cases)) | {
        "trino": quick.get("spark", cases),
        **quick,
    }
    parameters = []
    for engine in engines:
        for case in cases:
            values = case if isinstance(case, tuple) else (case,)
            label = "-".join([engine, *(str(getattr(v, "__name__", v)) for v in values)])
            marks = [pytest.mark.xdist_group("postgres" if engine == "standby" else engine)]
            marks += [] if case in quick.get(engine, cases) else [pytest.mark.full]
            parameters.append(pytest.param(engine, *values, id=label, marks=marks))
    return pytest.mark.parametrize(["db", *names.split()], parameters, indirect=["db"])


def load(db, con, query):
    """Put a query's rows, with an `id`, in the table `t` of both plain DuckDB and the engine."""
    con.execute(f"CREATE OR REPLACE TABLE t AS SELECT row_number() OVER () AS id, * FROM ({query})")
    for name, kind, *_ in con.execute("DESCRIBE t").fetchall():
        if kind.startswith("DECIMAL") and "decimal" in db.lacks:
            con.execute(f"ALTER TABLE t ALTER {quoted(name)} TYPE DOUBLE")
    db.load("t", con.table("t"))


def fit_both(db, con, learner, target, **options):
    """The engine's model, and plain DuckDB's."""
    return [learner.fit("t", target, con=each, exclude=["id"], **options) for each in (db.con, con)]


def assert_same_tree(model, expected):
    assert len(expected.nodes()) > 1
    assert support.shape(model) == support.shape(expected)
    assert list(model.nodes()["rows"]) == pytest.approx(list(expected.nodes()["rows"]))
    assert model.classes == expected.classes


def assert_scores_alike(db, con, model, **options):
    """`predict` and the exported SQL give, on every row, what they give on plain DuckDB."""
    options = {"proba": bool(model.classes), "prefix": "new_"} | options
    expected = model.predict("t", con=con, **options)
    added = [name for name in expected.columns if name.startswith("new_")]
    predicted = model.predict("t", con=db.con, **options)
    predicted = predicted if db.keeps_order else predicted.sort_values("id")
    assert list(predicted.columns) == list(expected.columns)
    assert list(predicted["id"]) == list(expected["id"])
    exported = sorted(db.rows(model.to_sql("t", dialect=db.dialect, **options)))
    assert len(exported[0]) == len(expected.columns)
    for index, name in enumerate(added, -len(added)):
        wanted = list(expected[name])
        if expected[name].dtype.kind == "f":
            wanted = pytest.approx(wanted, rel=1e-9, abs=1e-12)
        assert list(predicted[name]) == wanted
        assert [row[index] for row in exported] == wanted
