"""Files as people save them give the right values, or a message that names the option."""

import gzip
import json
from datetime import UTC, date, datetime

import pandas as pd
import pytest

from sqltree import CART, ID3, File, SqltreeError
from sqltree.engines import connect
from sqltree.sources.described import select_all


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def read(source):
    with connect(None) as engine:
        opened = engine.open(source)
        rows = engine.fetch(select_all(opened.relation), "Read")
    return {c.name: [row[i] for row in rows] for i, c in enumerate(opened.columns)}


def types(source):
    with connect(None) as engine:
        return {c.name: c.type for c in engine.open(source).columns}


CLEAN = "city,price,day,member\nZürich,1234.5,2024-02-01,true\nOslo,,2024-03-04,false\n"
VALUES = {
    "city": ["Zürich", "Oslo"],
    "price": [1234.5, None],
    "day": [date(2024, 2, 1), date(2024, 3, 4)],
    "member": [True, False],
}
SEMICOLONS = CLEAN.replace(",", ";")
DAY_FIRST = CLEAN.replace("2024-02-01", "01/02/2024").replace("2024-03-04", "04/03/2024")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ',"",'),
        CLEAN.replace("true", "TRUE"),
        CLEAN.replace("-", "/"),
    ],
)
def test_other_spellings_read_as_the_clean_file(save, content):
    assert read(save(content)) == VALUES


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (SEMICOLONS.replace("1234.5", "1234,5"), "'1234,5'.*decimal", {"decimal": ","}),
        (SEMICOLONS.replace("1234", "1,234"), "thousands", {"thousands": ","}),
        (SEMICOLONS.replace("1234.5", "1.234,5"), "decimal", {"decimal": ",", "thousands": "."}),
        (SEMICOLONS.replace("1234", "1\u00a0234"), "thousands", {"thousands": " "}),
        (DAY_FIRST, "'01/02/2024'.*date_format", {"date_format": "%d/%m/%Y"}),
        (DAY_FIRST.replace("/2024", "/24"), "date_format", {"date_format": "%d/%m/%y"}),
        ("Sales\n\n" + CLEAN, "skip", {"skip": 2}),
        ("Sales,,,\n,,,\n" + CLEAN, "skip", {"skip": 2}),
        ("sep=;\n" + SEMICOLONS, "skip", {"skip": 1}),
        (CLEAN.encode("latin-1"), "encoding", {"encoding": "latin-1"}),
        (CLEAN.encode("cp1252"), "encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "encoding", {"encoding": "utf-16"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(save, content, message, options):
    path = save(content)
    with pytest.raises(SqltreeError, match=message):
        read(path)
    assert read(File(path, **options)) == VALUES


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"], ["yes", "no"], ["t", "f"], ["NA", "FR"], ["NULL", "x"], ["#1", "#2"],
        ["'a'", "'b'"], ["+44", "+1"], ["1.2.3", "1.10.0"], ["0x1F", "0x20"],
    ],
)  # fmt: skip
def test_text_stays_as_written(save, cells):
    assert read(save("a,b\n" + "".join(f"{cell},1\n" for cell in cells)))["a"] == cells


def test_a_no_break_space_is_a_space(save):
    assert read(save("a,b\nNew\u00a0York,1\n"))["a"] == ["New York"]


def test_large_whole_numbers_stay_exact(save):
    numbers = [2**60 + 1, 2**100 + 1]
    assert read(save(f"a,b\n{numbers[0]},{numbers[1]}\n")) == {"a": numbers[:1], "b": numbers[1:]}


def test_every_row_has_a_say_in_the_types(save):
    rows = "".join(f"{i % 2},{i % 2},,{'ab'[i % 2]}\n" for i in range(100_000))
    path = save(f"late_text,late_fraction,late_value,y\n{rows}oops,0.5,7,a\n")
    assert list(types(path).values()) == ["VARCHAR", "DOUBLE", "BIGINT", "VARCHAR"]
    summary = ID3().fit(path, "y").fitted.summary
    assert summary.rows_used == 100_001
    assert any("'late_text' is mostly numbers" in n and "'oops'" in n for n in summary.notes)


def test_a_mark_in_the_wrong_place_is_not_dropped(save):
    with pytest.raises(SqltreeError, match="'1,5'"):
        read(File(save("a;b\n1,5;x\n1,000;y\n"), thousands=","))
    with pytest.raises(SqltreeError, match="decimal"):
        read(File(save("a;b\n1.5;x\n2,5;y\n"), decimal=","))


def test_timestamps_keep_their_zone_or_lack_of_one(save):
    path = save("a,b\n2024-02-01,2024-02-01T10:00:00Z\n2024-02-01 10:30,2024-02-01 10:00:00+02\n")
    assert types(path) == {"a": "TIMESTAMP", "b": "TIMESTAMP WITH TIME ZONE"}
    assert [moment.astimezone(UTC).hour for moment in read(path)["b"]] == [10, 8]


def test_a_date_format_keeps_the_time_of_day(save):
    file = File(save("a,b\n01/02/2024 10:30,x\n"), date_format="%d/%m/%Y %H:%M")
    assert read(file)["a"] == [datetime(2024, 2, 1, 10, 30)]


@pytest.mark.parametrize("line", ["3", "3,4,5"])
def test_an_uneven_line_is_named_and_never_skipped(save, line):
    with pytest.raises(SqltreeError, match=r"Line 4 of .*rows\.csv"):
        read(save(f"a,b\n1,2\n1,2\n{line}\n5,6\n"))


def test_an_open_quote_swallows_no_rows(save):
    with pytest.raises(SqltreeError, match="quote"):
        read(save('a,b\n1,x\n2,"y\n3,z\n4,w\n'))


@pytest.mark.parametrize("header", ["a,a", "a,A"])
def test_a_repeated_header_is_not_renamed(save, header):
    with pytest.raises(SqltreeError, match="Rename one"):
        read(save(f"{header}\n1,2\n"))


def test_options_overrule_what_is_found(save):
    path = save('zip,n,note\n1010,?, a \n1020,3,""\n')
    found = read(File(path, types={"zip": "text"}, missing=["?"], exact_text=True))
    assert found == {"zip": ["1010", "1020"], "n": [None, 3], "note": [" a ", ""]}
    with pytest.raises(SqltreeError, match="Did you mean 'zip'"):
        read(File(path, types={"zipp": "text"}))
    with pytest.raises(SqltreeError, match="fractions"):
        read(File(save("a,b\n1.5,x\n"), types={"a": "integer"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheet": "a"}, "does not apply to csv"),
        ({"encoding": "klingon"}, "no encoding"),
        ({"thousands": "."}, "differ from decimal"),
        ({"skip": -1}, "skip"),
        ({"types": {"a": "txet"}}, "Did you mean 'text'"),
        ({"format": "parquett"}, "Did you mean 'parquet'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(SqltreeError, match=message):
        File("rows.csv", **options)


def test_names_of_files(save, tmp_path):
    save("a,b\n1,2\n", "rows 1.csv")
    assert read(str(save(CLEAN, "rows [1].csv"))) == VALUES
    assert read(str(save(CLEAN, "it's.CSV"))) == VALUES
    assert read(str(save(gzip.compress(CLEAN.encode()), "rows.CSV.GZ"))) == VALUES
    assert read(File(str(save(CLEAN, "rows.dat")))) == VALUES
    for name, message in [
        ("rows 2.csv", r"Did you mean .*rows 1\.csv"),
        ("*.parquet", "No file matches"),
        ("rows.dat", "format"),
        (save("", "empty.csv").name, "is empty"),
    ]:
        with pytest.raises(SqltreeError, match=message):
            read(str(tmp_path / name))


def test_a_glob_joins_files_by_column_name(save, tmp_path):
    save("a,b\n1,x\n", "1.csv")
    save("b;a;c\ny;2.5;007\n", "2.csv")
    assert read(tmp_path / "*.csv") == {"a": [1, 2.5], "b": ["x", "y"], "c": [None, "007"]}
    save("a,b\n1,x\n2\n3,z\n", "3.csv")
    with pytest.raises(SqltreeError, match=r"Line 3 of .*3\.csv"):
        read(tmp_path / "*.csv")


def test_folders_named_key_and_value_give_a_column(save, tmp_path):
    for year in 2024, 2025:
        (tmp_path / f"year={year}").mkdir()
        save("cell,n\nx,1\n", f"year={year}/rows.csv")
    assert read(tmp_path / "*" / "*.csv") == {"cell": ["x"] * 2, "n": [1, 1], "year": [2024, 2025]}


def test_typing_the_cells_plans_no_join(save):
    # A join for each column would take minutes on a wide file, and could reorder the rows.
    with connect(None) as engine:
        plan = engine.plan(engine.translate(select_all(engine.open(save(CLEAN)).relation)))
    assert "csv" in plan.lower()
    assert "join" not in plan.lower()


def test_json_keeps_text_and_late_keys(save):
    records = [{"code": "007", "day": "01-02-2024"}] * 30_000 + [{"late": 1}]
    lines = save("\n".join(map(json.dumps, records)), "rows.jsonl")
    assert types(lines) == {"code": "VARCHAR", "day": "VARCHAR", "late": "BIGINT"}
    timed = save('{"at": "2024-02-01T10:00:00Z", "n": "12"}', "timed.json")
    assert types(timed) == {"at": "TIMESTAMP WITH TIME ZONE", "n": "VARCHAR"}
    assert read(save(json.dumps(records[:1]), "rows.json"))["day"] == ["01-02-2024"]


def test_a_workbook_reads_as_its_csv(tmp_path, con):
    path, frame = tmp_path / "book.xlsx", pd.DataFrame(VALUES | {"code": ["007", "NA"]})
    frame.to_excel(path, index=False)
    assert read(path) == VALUES | {"code": ["007", "NA"]}
    with pytest.raises(SqltreeError, match="view"):
        ID3().fit(path, "city").predict(path, con=con, into="scored", view=True)
    with pd.ExcelWriter(path) as book:
        frame.to_excel(book, sheet_name="Sales", index=False, startrow=2)
        frame.to_excel(book, sheet_name="Other", index=False)
    for options, message in ({}, "'Sales', 'Other'.*sheet"), ({"sheet": "Sales"}, "skip"):
        with pytest.raises(SqltreeError, match=message):
            read(File(path, **options))
    assert read(File(path, sheet="Sales", skip=2, decimal=","))["price"] == VALUES["price"]


@pytest.fixture(scope="module")
def model():
    rows = """SELECT code, "Âge", code = '120' AND "Âge" > 2 AS y
        FROM (VALUES ('007'), ('120')) AS codes(code), range(6) AS ages("Âge")"""
    return CART(prune=False).fit(rows, "y")


def test_at_scoring_a_file_takes_the_models_types(save, model, con):
    path = save(" CODE ,Âge,other\n120,3,1\n120,NA,2\n120,2,3\n")
    scored = model.predict(path)
    assert list(scored["CODE"]) == ["120"] * 3
    assert list(scored["prediction"][[0, 2]]) == [True, False]
    assert con.sql(model.to_sql(path)).df().equals(scored.rename(columns={"CODE": "code"}))
    as_json = save('{"code": 120, "Âge": "3"}', "rows.json")
    assert list(model.predict(as_json)["prediction"]) == [True]


def test_at_scoring_nothing_is_rounded_or_guessed(save, model, con):
    path = save("code,âge,when\n120,2.4,01/02/2024\n")
    scored = model.predict(path)
    assert scored.iloc[0].tolist() == ["120", 2.4, "01/02/2024", True]
    with pytest.raises(Exception, match="fractions"):
        con.sql(model.to_sql(save("code,Âge\n120,2.4\n"))).fetchall()
    with pytest.raises(SqltreeError, match=r"'Âge' as numbers.*'old'"):
        model.predict(save("code,Âge\n120,old\n"))
