"""The scripts in sql/ compute what a fit computes."""

import runpy
from numbers import Real

import duckdb
import pandas as pd
import pytest

from sqltree.engines.duckdb.engine import DuckDB
from tests.support import ROOT

GENERATOR = runpy.run_path(str(ROOT / "sql" / "generate.py"))


def rounded(rows):
    rows = zip(*rows.values(), strict=True) if isinstance(rows, dict) else rows  # by column
    return sorted(repr([f"{x:.6g}" if isinstance(x, Real) else x for x in row]) for row in rows)


@pytest.mark.parametrize("name", GENERATOR["CATALOGUE"])
@pytest.mark.slow
def test_a_script_gives_the_fits_own_results(con, name, monkeypatch):
    monkeypatch.chdir(ROOT)
    learner, table, target = GENERATOR["CATALOGUE"][name]
    con.execute(GENERATOR["setup_of"](table))
    results, run = [], DuckDB._interruptibly
    logged = {}  # by each statement's seconds, since a model may keep only some

    def execute(engine, task):
        results.append(run(engine, task))
        return results[-1]

    with monkeypatch.context() as patch:
        patch.setattr(DuckDB, "_interruptibly", execute)
        model = learner.fit(
            table, target, con=con, on_query=lambda q: logged.update({q.seconds: results[-1]})
        )
    train, score = (
        (ROOT / "sql" / f"{name}_{part}.sql").read_text() for part in ("train", "score")
    )
    assert str(model).splitlines()[-1].rstrip() in train
    with duckdb.connect() as plain:
        setup, *statements = plain.extract_statements(train)
        plain.execute(setup)
        for statement, query in zip(statements, model.queries, strict=True):
            assert rounded(plain.execute(statement).fetchall()) == rounded(logged[query.seconds])
        scored = plain.execute(score).df()
    pd.testing.assert_series_equal(
        scored["prediction"], model.predict(table, con=con)["prediction"]
    )
