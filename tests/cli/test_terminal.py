"""What reaches a terminal or a spreadsheet."""

import csv
import io
import re

import pandas as pd
import pytest

import sqltree
from sqltree.cli.main import main
from sqltree.cli.terminal import Pace, to_csv
from sqltree.export.text.controls import printable_sql
from tests.export.drawing import deep_model
from tests.support import FIXTURES

ESCAPE = "\x1b[2J\x9b\r"


@pytest.mark.parametrize("start", "=+-@")
def test_no_cell_of_the_segments_is_a_formula(tmp_path, capsys, start):
    rows = pd.DataFrame({f"{start}x": ["a", "b"] * 9, "y": [f"{start}A1", "safe"] * 9})
    sqltree.ID3().fit(rows, "y").save(tmp_path / "m.json")
    assert main(["segments", str(tmp_path / "m.json"), "--positive", "safe"]) == 0
    _, leaf = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (leaf["rule"], leaf["prediction"]) == (f"({start}x = a)", f"'{start}A1")


def test_negative_numbers_stay_numbers_in_csv():
    frame = pd.DataFrame({"model": ["=a", "b"], "r2": [-0.5, 1], "class": [-1, 1]})
    assert to_csv(frame) == "model,r2,class\n'=a,-0.5,-1\nb,1.0,1\n"


def test_sql_without_control_characters_gives_the_same_result(con):
    query = f"""SELECT "a{ESCAPE}" || 'it''s{ESCAPE}' FROM (SELECT 1 AS "a{ESCAPE}") -- {ESCAPE}"""
    printed = printable_sql(query)
    assert printed.replace("\n", "").isprintable()
    pd.testing.assert_frame_equal(con.sql(printed).df(), con.sql(query).df())


def test_explain_prints_no_control_character_and_sql_that_runs(con, tmp_path, capsys):
    con.register("t", pd.DataFrame({f"x{ESCAPE}": [ESCAPE, "b"] * 9, "y": [ESCAPE, "c"] * 9}))
    model = sqltree.ID3().fit("t", "y", con=con)
    model.save(tmp_path / "m.json")
    assert main(["explain", str(tmp_path / "m.json")]) == 0
    printed = capsys.readouterr().out
    assert printed.replace("\n", "").isprintable()
    query = printed[printed.index("SELECT * FROM query(") :]
    assert con.sql(query).fetchall() == con.sql(model.explain().sql).fetchall() != []


def test_an_error_sends_no_control_character(capsys):
    assert main(["show", f"no{ESCAPE}.json"]) == 1
    assert capsys.readouterr().err.strip().isprintable()


def test_a_terminal_gets_a_large_tree_whole_only_on_request(tmp_path, capsys, monkeypatch):
    deep_model(60).save(tmp_path / "m.json")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(["show", str(tmp_path / "m.json")])
    assert capsys.readouterr().out.count("├─") < 20
    main(["show", str(tmp_path / "m.json"), "--all"])
    assert capsys.readouterr().out.count("├─") == 60


def test_the_time_left_follows_the_pace_of_each_fit():
    pace = Pace()
    assert pace.time_left(0, 10) == pace.time_left(0.25, 100) == pace.time_left(0.3, 101) == ""
    assert pace.time_left(0.5, 115) == "about 30 s left"
    assert pace.time_left(0.625, 400) == "about 5 min left"
    assert pace.time_left(0.25, 405) == ""
    assert pace.time_left(0.5, 415) == "about 20 s left"


def test_a_terminal_gets_no_line_wider_than_itself(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "72")
    saved, rows = str(tmp_path / "m.json"), str(FIXTURES / "customers.csv")
    fit = ["fit", "cart", rows, "--target", "churned", "--cp", "0.01", "--holdout", "0.2"]
    assert main([*fit, "-o", saved]) == 0
    assert main(["evaluate", saved, rows]) == 0
    printed = re.sub("\x1b\\[[\\d;]*m", "", capsys.readouterr().out)
    assert printed.count("log_loss") == 2
    assert max(map(len, printed.split("\n"))) <= 72
