"""Each command, end to end."""

import contextlib
import io
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from typing import NamedTuple

import duckdb
import pandas as pd
import pytest

import sqltree
from sqltree.cli.fit import fit
from sqltree.cli.main import main
from sqltree.export.sql.dialects import DIALECTS
from sqltree.export.sql.scoring import FORMS
from sqltree.learners import LEARNERS
from sqltree.options import declared
from tests.support import FIXTURES, load_fixtures, scalar, shape

FIT = "fit cart customers.csv --target churned --max-depth 2"


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    for name in "customers.csv", "weather.csv":
        shutil.copy(FIXTURES / name, folder)
    sqltree.CART(max_depth=2).fit(FIXTURES / "customers.csv", "churned").save(folder / "m.json")
    with duckdb.connect(folder / "shop.duckdb") as con:
        load_fixtures(con)
    return folder


@pytest.fixture
def run(prepared, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with two CSVs, m.json and shop.duckdb."""
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def command(words, *more, status=0):
        result = Result(main([*words.split(), *more]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return command


def table(text):
    return pd.read_csv(io.StringIO(text))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_fit_prints_and_saves_what_python_fits(run):
    result = run(FIT, "-o", "new.json")
    model = sqltree.load("new.json")
    assert shape(model) == shape(sqltree.load("m.json"))
    assert result.out == f"{model}\n"
    assert model.summary() in result.err


@pytest.mark.parametrize("algorithm", LEARNERS)
@pytest.mark.sample(3)
def test_every_algorithm_trains_scores_and_has_its_own_help(run, algorithm):
    run(f"fit {algorithm} weather --db shop.duckdb --target play -o w.json")
    assert len(table(run("predict w.json weather.csv --proba").out)) == 14
    own = {each.name for each in declared(LEARNERS[algorithm])}
    every = {each.name for learner in LEARNERS.values() for each in declared(learner)}
    listed = run(f"fit {algorithm} --help").out
    assert {name for name in every if f"  --{name.replace('_', '-')} " in listed} == own
    names = [parameter.name for parameter in fit.commands[algorithm].params]
    assert len(set(names)) == len(names)


def test_options_arrive_as_python_values(run):
    run(
        "fit cart customers.csv --target churned -o new.json --no-prune --max-bins none "
        "--max-depth 2 --min-samples-leaf 0.05 --class-weight yes=3 --class-weight no=1 "
        "--criterion entropy --first-splits plan,age --features plan,age --features tickets "
        "--categorical tickets --weight logins"
    )
    learner = sqltree.CART(
        prune=False, max_bins=None, max_depth=2, min_samples_leaf=0.05, criterion="entropy",
        class_weight={"yes": 3, "no": 1}, first_splits=["plan", "age"],
    )  # fmt: skip
    expected = learner.fit(
        "customers.csv", "churned", features=["plan", "age", "tickets"], categorical=["tickets"],
        weight="logins",
    )  # fmt: skip
    model = sqltree.load("new.json")
    assert (model.options, shape(model)) == (expected.options, shape(expected))


def test_file_options_and_names_with_commas(run, tmp_path):
    (tmp_path / "rows.dat").write_text("Title\na, b;zip;y\n1,5;10;p\n2,5;20;q\n?;20;q\n")
    options = "--format csv --skip 1 --decimal , --missing ? --types zip=text"
    run(f"fit id3 rows.dat --target y -o new.json {options}", "--features", '"a, b",zip')
    features = sqltree.load("new.json").fitted.features
    assert [(c.name, c.type) for c in features] == [("a, b", "DOUBLE"), ("zip", "VARCHAR")]


@pytest.mark.slow
def test_holdouts_and_folds(run):
    result = run(FIT, "--holdout-where", "customer_id > 1500", "-o", "new.json")
    assert sqltree.load("new.json").fitted.summary.rows_used == 1500
    held_out = "FROM read_csv('customers.csv', types = {churned: 'TEXT'}) WHERE customer_id > 1500"
    assert str(sqltree.load("new.json").evaluate(held_out)) in result.out
    result = run(FIT, "--folds", "2", "-o", "new.json")
    assert sqltree.load("new.json").fitted.summary.rows_used == 2000
    assert [line.split()[0] for line in result.out.splitlines()[-4:]] == ["fold", "1", "2", "mean"]


def test_the_log_replays_and_outlives_a_failure(run, tmp_path, con):
    run(FIT, "--log-sql", "log.sql", "--plans")
    log = (tmp_path / "log.sql").read_text()
    assert "group by" in "".join(x for x in log.lower().splitlines() if x.startswith("--"))
    con.execute(log)
    run("fit id3 customers.csv --target spend --log-sql log.sql", status=1)
    assert "Count the rows" in (tmp_path / "log.sql").read_text() != log


def test_show_segments_and_explain(run, tmp_path):
    model = sqltree.load("m.json")
    assert run("show m.json --max-depth 1").out == f"{model.cut_back(max_depth=1)}\n"
    assert model.summary() in run("show m.json --summary").out
    for name, start in ("t.svg", "<svg"), ("t.dot", "digraph"), ("t.html", "<!doctype html"):
        run(f"show m.json -o {name}")
        assert start in (tmp_path / name).read_text()[:200].lower()
    run("show m.json -o t.html --holdout customers --db shop.duckdb")
    run("show m.json --max-leaves 2 -o small.json")
    assert sqltree.load("small.json") == model.cut_back(max_leaves=2)
    leaves = table(run("segments m.json --holdout customers.csv").out)
    assert list(leaves["rule"]) == list(model.segments()["rule"])
    run("segments m.json -o leaves.csv")
    assert (tmp_path / "leaves.csv").read_text() == run("segments m.json").out
    assert run("explain m.json 1 --table t").out == f"{model.explain(1, source='t')}\n"


@pytest.mark.slow
def test_predict_gives_the_same_rows_everywhere(run, tmp_path):
    expected = sqltree.load("m.json").predict("customers.csv", proba=True, prefix="m_")
    command = "predict m.json customers.csv --proba --prefix m_"
    printed = run(command).out
    assert list(table(printed)["m_p_yes"]) == pytest.approx(list(expected["m_p_yes"]))
    for name in "s.csv", "s.csv.gz", "s.tsv", "s.parquet":
        run(command, "-o", name)
        assert duckdb.sql(f"SELECT m_p_yes FROM '{name}'").df().equals(expected[["m_p_yes"]])
    assert (tmp_path / "s.csv").read_text() == printed
    run(command, "--db", "shop.duckdb", "--into", "scored")
    run(command, "--db", "shop.duckdb", "--into", "live", "--view")
    with contextlib.chdir(tmp_path.parent), duckdb.connect(tmp_path / "shop.duckdb") as con:
        assert con.table("scored").df().equals(expected)
        assert con.table("live").df().equals(expected)


@pytest.mark.slow
def test_evaluate_and_compare(run):
    expected = sqltree.load("m.json").evaluate("customers.csv", positive="no")
    assert run("evaluate m.json customers.csv --positive no").out == f"{expected}\n"
    printed = run("evaluate m.json customers.csv --positive no --json").out
    assert json.loads(printed) == pytest.approx(dict(expected))
    command = "compare customers.csv --target spend --algorithms cart,id3 --max-depth 1 --cp 0"
    result = run(command)
    assert result.out.splitlines()[1].split()[0] == "cart"
    assert "id3 was left out" in result.err
    assert table(run(command, "--csv").out)["leaves"][0] == 2


def test_sql(run):
    model = sqltree.load("m.json")
    printed = run("sql m.json --table t --dialect sqlite --proba").out
    assert printed == model.to_sql("t", dialect="sqlite", proba=True) + "\n"
    with duckdb.connect("shop.duckdb") as con:
        con.execute(run("sql m.json --as macro --name churn").out)
        assert scalar(con, "SELECT COUNT(prediction) FROM churn('customers')") == 2000
    assert all(word in run("sql --help").out for word in (*DIALECTS, *FORMS))


def test_run_makes_the_database_and_others_read_its_models(run, monkeypatch):
    script = """CREATE TABLE w AS FROM 'weather.csv';
        CREATE MODEL k OPTIONS (algorithm = 'id3', target = 'play') AS FROM w;
        SELECT COUNT(*) AS n FROM k('w');
        SELECT '' AS a, NULL AS a, 'x,"é"' || CHR(10) AS "b,c";
        DELETE FROM w WHERE outlook = 'overcast' AND wind = 'weak' RETURNING wind"""
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script.encode())))
    result = run("run - --db new.duckdb")
    assert result.out == 'n\n14\n\na,a,"b,c"\n"",,"x,""é""\n"\n\nwind\nweak\nweak\n'
    assert "ID3" in result.err
    assert "ID3" in run("show k --db new.duckdb").out
    assert len(table(run("predict k w --db new.duckdb").out)) == 12


def test_resources_are_set_and_scratch_is_removed(run, tmp_path):
    (tmp_path / "scratch").mkdir()
    names = "threads", "memory_limit", "temp_directory"
    listed = ", ".join(f"current_setting('{name}') AS {name}" for name in names)
    (tmp_path / "s.sql").write_text(f"SELECT {listed}")
    found = table(run("run s.sql --threads 1 --memory-limit 1GiB --scratch-dir scratch").out)
    assert (found["threads"][0], found["memory_limit"][0]) == (1, "1.0 GiB")
    assert "scratch/sqltree-" in found["temp_directory"][0]
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} -o customers.csv", "is the source"),
        ("fit cart cust*.csv --target churned --log-sql ./customers.csv", "is the source"),
        (f"{FIT} -o weather.csv", "exists"),
        (f"{FIT} --log-sql m.json", "exists"),
        (f"{FIT} -o a --log-sql a", "the same file"),
        (f"{FIT} -o nowhere/m.json", "folder does not exist"),
        (f"{FIT} --db shop.duckdb -o shop.duckdb --replace", "is the database"),
        (f"{FIT} --db missing.duckdb", "no database file"),
        (f"{FIT} --db weather.csv", "data file"),
        (f"{FIT} --db mysql://me:secret@localhost/db", "postgresql://"),
        (f"{FIT} --tolerance 0.1", "option of GrainTree"),
        (f"{FIT} --max-depth deep", "not 'deep'"),
        (f"{FIT} --max-depth 0", "not 0"),
        (f"{FIT} --memory-limit lots", "[Mm]emory"),
        (f"{FIT} --scratch-dir nowhere", "scratch"),
        (f"{FIT} --folds 3 --holdout 0.2", "cannot go with"),
        (f"{FIT} --types zip", "COLUMN=TYPE"),
        ("fit cart customers.csv --target chruned", "Did you mean 'churned'"),
        ("fit cart customer.csv --target churned", "Did you mean 'customers.csv'"),
        ("fit cart customers --target churned", "--db"),
        ("fit cart postgresql://me:secret@localhost/db --target y", r"me:\*\*\*@"),
        ("fit cart customers --db shop.duckdb --target y --skip 1", "for files"),
        ("show m.json --max-depth 1 -o m.json", "is the model"),
        ("show m.json -o tree.png", r"\.svg"),
        ("show weather.csv", "not a whole sqltree model"),
        ("explain m.json 99", "no node 99"),
        ("predict m.json customers.csv -o customers.csv", "is the source"),
        ("predict m.json customers.csv -o weather.csv", "exists"),
        ("predict m.json weather.csv -o weather.csv --replace", "lacks columns .*', '"),
        ("show m.json -o r.html --holdout 0.2", "not a fraction"),
        ("predict m.json weather.csv --memory-limit 300", "needs a unit"),
        ("segments m.json -o m.json", "is the model"),
        ("predict m.json customers --db shop.duckdb --into weather", "exists"),
        ("predict m.json customers.csv --into scored", "needs --db"),
        ("compare customers.csv --target churned --algorithms id3 --cp 0", "option of CART"),
        ("sql m.json", "--table"),
        ("run missing.sql --db new.duckdb", "Cannot read"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(run, tmp_path, command, message):
    before = contents(tmp_path)
    result = run(command, status=1)
    assert re.match(f"sqltree: .*(?:{message})", result.err)
    assert result.out == ""
    assert "secret" not in result.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [("fit crat x", "Did you mean 'cart'"), ("predcit", "'predict'"), ("fit id3 x", "--target")],
)
def test_wrong_usage(run, command, message):
    assert message in run(command, status=2).err


def test_what_may_be_overwritten(run):
    run("fit id3 weather.csv --target play -o m.json")
    run("predict m.json weather.csv -o weather.csv --replace")
    assert list(pd.read_csv("weather.csv").shape) == [14, 6]


def test_a_fit_chooses_a_threshold_on_its_holdout(capsys):
    rows = str(FIXTURES / "customers.csv")
    options = "--target churned --max-depth 2 --holdout 0.2 --miss-cost 9 --false-alarm-cost 2"
    assert main(["fit", "cart", rows, *options.split()]) == 0
    _, result = sqltree.fit_with_holdout(sqltree.CART(max_depth=2), rows, "churned")
    best = result.best_threshold(miss=9, false_alarm=2)
    assert f"--threshold {best}" in " ".join(capsys.readouterr().out.split())


def test_an_sqlite_file_is_referred_to_its_url(tmp_path, capsys):
    path = str(tmp_path / "shop.db")
    with closing(sqlite3.connect(path)) as con:
        con.execute("CREATE TABLE t (y)")
    assert main(["fit", "cart", "t", "--target", "y", "--db", path]) != 0
    assert "sqlite:///" in capsys.readouterr().err
