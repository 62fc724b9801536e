"""Files as people save them give the right values, or a message that names the option."""

import gzip
import json
import random
from datetime import UTC, date, datetime

import pandas as pd
import pytest

from sqltree import CART, ID3, File, SqltreeError
from sqltree.engines import connect
from sqltree.model.columns import Column, Kind
from sqltree.sources import formats
from sqltree.sources.described import select_all
from sqltree.sources.files import cleaning
from sqltree.sqlkit.build import column, inline
from sqltree.sqlkit.cleaning import cleaned
from sqltree.sqlkit.relations import Hints


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def read(source, **hints):
    with connect(None) as engine:
        opened = engine.open(source, Hints(**hints))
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
        SEMICOLONS.replace("1234.5", "1234,5"),
        SEMICOLONS.replace("1234.5", "1.234,5"),
        SEMICOLONS.replace("1234", "1\u00a0234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("2024-02-01", "1 Feb 2024").replace("2024-03-04", '"March 4, 2024"'),
        "Sales\n\n" + CLEAN,
        "Sales,,,\n,,,\n" + CLEAN,
        "Exported,2024-05-01\nBy,Ann\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("true\n", "true\n   \n"),
        CLEAN.replace("true\n", "true\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        ("\ufeff" + CLEAN).encode("utf-16-le"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
    ],
)
def test_other_spellings_read_as_the_clean_file(save, content):
    assert read(save(content)) == VALUES


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (DAY_FIRST, "'01/02/2024'.*date_format", {"date_format": "%d/%m/%Y"}),
        (DAY_FIRST.replace("/2024", "/24"), "date_format", {"date_format": "%d/%m/%y"}),
        (CLEAN.partition("\n")[2], "no header.*names", {"names": list(VALUES)}),
        (CLEAN.encode("latin-1"), "encoding", {"encoding": "latin-1"}),
        (CLEAN.encode("cp1252"), "encoding", {"encoding": "cp1252"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(save, content, message, options):
    path = save(content)
    with pytest.raises(SqltreeError, match=message):
        read(path, target="member")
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
    records = [{"code": "007", "day": "31-01-2024"}] * 30_000 + [{"late": 1}]
    lines = save("\n".join(map(json.dumps, records)), "rows.jsonl")
    assert types(lines) == {"code": "VARCHAR", "day": "DATE", "late": "BIGINT"}
    timed = save('{"at": "2024-02-01T10:00:00Z", "n": "12"}', "timed.json")
    assert types(timed) == {"at": "TIMESTAMP WITH TIME ZONE", "n": "VARCHAR"}
    assert read(save(json.dumps(records[:1]), "rows.json"))["day"] == [date(2024, 1, 31)]


def test_a_workbook_reads_as_its_csv(tmp_path, con):
    path, frame = tmp_path / "book.xlsx", pd.DataFrame(VALUES | {"code": ["007", "NA"]})
    frame.to_excel(path, index=False)
    assert read(path) == VALUES | {"code": ["007", "NA"]}
    with pytest.raises(SqltreeError, match="view"):
        ID3().fit(path, "city").predict(path, con=con, into="scored", view=True)
    with pd.ExcelWriter(path) as book:
        frame.to_excel(book, sheet_name="Sales", index=False, startrow=2)
        frame.to_excel(book, sheet_name="Other", index=False)
    with pytest.raises(SqltreeError, match=r"'Sales', 'Other'.*sheet"):
        read(path)
    assert read(File(path, sheet="Sales"))["price"] == VALUES["price"]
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
    assert con.sql(model.to_sql(path)).df().equals(scored)
    as_json = save('{"code": 120, "Âge": "3"}', "rows.json")
    assert list(model.predict(as_json)["prediction"]) == [True]


def test_at_scoring_nothing_is_rounded_or_guessed(save, model, con):
    path = save("code,âge,when\n120,2.4,01/02/2024\n")
    scored = model.predict(path)
    assert scored.iloc[0].tolist() == ["120", 2.4, "01/02/2024", True]
    assert con.sql(model.to_sql(path)).fetchall() == [("120", 2.4, "01/02/2024", True)]
    with pytest.raises(SqltreeError, match=r"'Âge' as numbers.*'old'"):
        model.predict(save("code,Âge\n120,old\n"))


def one_column(save, cells, separator=",", **hints):
    lines = "".join(f'"{cell}"{separator}x\n' for cell in cells)
    return read(save(f"a{separator}b\n{lines}"), **hints)["a"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,380.71", "950"], [1380.71, 950]),
        (["1.250.000", "950"], [1_250_000, 950]),
        (["1.250", "12.000"], [1.25, 12]),
        (["31/01/2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/2024", "1/2/2024"], [date(2024, 1, 31), date(2024, 1, 2)]),
        (["31.01.2024 09:05:01.25"], [datetime(2024, 1, 31, 9, 5, 1, 250_000)]),
        (["30 Sept 2024"], [date(2024, 9, 30)]),
        (["1/31/2024 9:05\u202fAM"], [datetime(2024, 1, 31, 9, 5)]),
        (["1/31/2024 9:05 PM"], [datetime(2024, 1, 31, 21, 5)]),
        (["2024-01-31T09:05+02:00"], [datetime(2024, 1, 31, 7, 5, tzinfo=UTC)]),
    ],
)
def test_a_column_is_read_in_the_one_way_that_fits_it(save, cells, values):
    assert one_column(save, cells) == values


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["950", "1.250", "12.000"], ";", "'1.250'.*decimal"),
        (["950", "1.250", "12.000"], "\t", "'1.250'.*decimal"),
        (["950", "1,250"], ",", "'1,250'.*decimal"),
        (["1.5", "2,5"], ";", "decimal"),
        (["31/01/2024", "01/31/2024"], ",", "date_format"),
        (["2024-01-31 09:00:00", "2024-01-31 09:00:00Z"], ",", "offset from UTC"),
    ],
)
@pytest.mark.sample(3)
def test_an_ambiguous_column_stops_only_a_job_that_uses_it(save, cells, separator, message):
    with pytest.raises(SqltreeError, match=message):
        one_column(save, cells, separator)
    for hints in {"exclude": ["A"]}, {"features": ["b"]}, {"categorical": ["a"]}:
        assert one_column(save, cells, separator, **hints) == cells


def test_one_column_settles_how_another_is_written(save):
    found = read(save("a;b;c;d\n1.250;0,5;01/02/2024;31/01/2024\n"))
    assert (found["a"], found["c"]) == ([1250], [date(2024, 2, 1)])


def test_codes_stay_distinct(save, tmp_path):
    codes = ["250.1", "250.10"]
    path = save("code,y\n" + "250.1,a\n250.10,b\n" * 10)
    model = ID3().fit(path, "y", categorical=["code"])
    assert list(model.predict(path)["prediction"][:2]) == ["a", "b"]
    assert one_column(save, ["1", "1.5"], categorical=["a"]) == [1, 1.5]
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        pd.DataFrame({"text": codes, "mixed": [250.1, "250.10"]}).to_excel(book, index=False)
    assert read(tmp_path / "book.xlsx") == {"text": codes, "mixed": codes}


def test_other_columns_pass_through_predict_as_written(save, model):
    others = {
        "power": ["1E5", "2E5"],
        "version": ["1.10", "1.1"],
        "id": ["12345678901234567890", "12345678901234567891"],
        "note": [" a ", "NA"],
        "n": [1, 2],
    }
    frame = pd.DataFrame({"code": "120", "Âge": 3} | others)
    scored = model.predict(save(frame.to_csv(index=False)))
    assert scored[list(others)].to_dict("list") == others


@pytest.mark.filterwarnings("ignore:.*count as UTC")
@pytest.mark.parametrize(
    ("type_name", "low", "high", "cell"),
    [
        ("DECIMAL(10, 0)", "2", "3", "2.4"),
        ("DATE", "2024-01-01", "2024-01-02", "2024-01-01 18:00:00"),
        ("TIMESTAMP", "2024-01-01 12:00", "2024-01-01 13:00", "2024-01-01 11:00:00-05:00"),
    ],
)
def test_a_models_type_rounds_nothing_in_a_file(save, type_name, low, high, cell):
    rows = f"""SELECT x::{type_name} AS x, y
        FROM (VALUES ('{low}', 'low'), ('{high}', 'high')) AS t(x, y), range(10)"""
    model = CART(prune=False).fit(rows, "y")
    value = float(cell) if "DECIMAL" in type_name else pd.Timestamp(cell)
    from_file = model.predict(save(f"x,other\n{cell},1\n"))
    assert from_file["x"][0] == value
    assert (
        from_file["prediction"][0] == model.predict(pd.DataFrame({"x": [value]}))["prediction"][0]
    )


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_a_files_own_column_outranks_its_folder(con, tmp_path, ending):
    folder = tmp_path / "day=2024-05-01" / "code=007" / "n=12"
    folder.mkdir(parents=True)
    con.execute(f"COPY (SELECT 'Monday' AS day, 1 AS x) TO '{folder}/rows.{ending}'")
    expected = {"day": ["Monday"], "x": [1], "code": ["007"], "n": [12]}
    assert read(tmp_path / "**" / f"*.{ending}") == expected
    like = [Column("n", Kind.TEXT, "VARCHAR")]
    assert read(folder / f"rows.{ending}", like=like)["n"] == ["12"]


@pytest.mark.parametrize(
    ("last", "rows"),
    [
        ("Total,45,", 10),
        (",45,", 10),
        ("Celkem,45,", 10),
        ("Total,45,\nSource: ours,,", 10),
        ("Total,7,a", 11),
        ("Oslo,45,a", 11),
    ],
)
def test_a_last_row_is_left_out_if_it_is_a_total(save, last, rows):
    lines = "".join(f"{'pq'[n % 2]},{n},{'ab'[n % 2]}\n" for n in range(10))
    summary = ID3().fit(save(f"city,n,y\n{lines}{last}\n"), "y").fitted.summary
    assert summary.rows_read == rows
    assert any("total" in note for note in summary.notes) == (not last.endswith("a"))


SALES = "day,n,city\n" + "".join(f"2024-01-1{n},{n},{'pq'[n % 2]}\n" for n in range(10))


@pytest.mark.parametrize(
    "footer",
    [
        "Total,45,\nSource: ours,,",
        ",45,\nSource: ours,,",
        "Total,45,\n,,\nAll figures are 'provisional',,\n,,See page 2\n,,",
        "Total,45,\nPrinted on,2024-05-01,\nPage,1,",
        "Total,45,\nTotal rows,10,",
    ],
)
def test_remarks_below_a_total_are_left_out(save, footer):
    expected = read(save(SALES))
    assert expected["day"][0] == date(2024, 1, 10)
    assert read(save(f"{SALES}{footer}\n")) == expected


def test_data_below_a_total_is_kept(save):
    assert read(save(f"{SALES}Total,45,\n2024-02-01,7,p\n"))["n"][-1] == 7
    assert read(save(f"{SALES},,p\nTotal,45,\n,,p\n"))["city"][-3:] == ["q", "p", "p"]


def test_a_saved_index_is_not_a_feature(save, tmp_path):
    frame = pd.DataFrame({"x": [0, 1] * 10, "y": ["a"] * 10 + ["b"] * 10}, index=[*range(19), 30])
    frame.to_parquet(tmp_path / "rows.parquet")
    from_r = save(frame.to_csv(sep="\t").lstrip("\t"), "rows.tsv")
    csv = save(frame.to_csv())
    for source in csv, from_r, tmp_path / "rows.parquet", pd.read_csv(csv):
        fitted = CART().fit(source, "y").fitted
        assert [c.name for c in fitted.features] == ["x"]
        assert "index" in "".join(fitted.summary.columns_left_out.values())


def test_json_follows_the_rules_of_csv(save):
    records = [
        {"city": " Zu\u0308rich ", "price": 1234.5, "day": "1 Feb 2024", "member": True},
        {"city": "Oslo", "price": "n/a", "day": "4 Mar 2024", "member": False},
    ]
    assert read(save(json.dumps(records), "rows.json")) == VALUES
    with pytest.raises(SqltreeError, match="Rename one"):
        read(save('{"a": 1, "A": 2}', "twins.json"))
    assert read(save('{"id": 123456789012345678901}', "id.json"))["id"] == [123456789012345678901]


def test_a_fit_reads_one_list_of_unchanged_files(con, tmp_path):
    def write(name, n_rows):
        con.execute(
            f"COPY (SELECT range % 3 x, x = 0 y FROM range({n_rows})) TO '{tmp_path / name}'"
        )

    write("1.parquet", 30)
    model = CART().fit(tmp_path / "*.parquet", "y", on_query=lambda _: write("2.parquet", 90))
    assert model.fitted.summary.rows_used == model.nodes()["rows"].iloc[0] == 30
    with pytest.raises(SqltreeError, match=r"2\.parquet changed"):
        CART().fit(tmp_path / "*.parquet", "y", on_query=lambda _: write("2.parquet", 60))


@pytest.mark.parametrize("seed", range(12))
def test_no_line_end_or_late_cell_loses_a_value(save, monkeypatch, seed):
    monkeypatch.setattr("sqltree.sources.inference.SAMPLE_CELLS", 40)
    draw = random.Random(seed)
    numbers = [str(draw.randrange(100)) for _ in range(300)]
    numbers[draw.randrange(200, 300)] = odd = draw.choice(["2.5", "007", "0x1F", "1_0", "7"])
    texts = draw.choices(["", "x", "two\nlines", 'a "b"'], k=300)
    usual, other = draw.sample(["\n", "\r\n", "\r"], 2)
    lines = ["Title"] * (seed % 2) + ["t,n"]
    lines += [
        '"{}",{}'.format(t.replace('"', '""'), n) if t else f",{n}"
        for t, n in zip(texts, numbers, strict=True)
    ]
    ends = [draw.choice([usual, other]) if i > 150 else usual for i in range(len(lines))]
    found = read(save("".join(map(str.__add__, lines, ends))), training=bool(seed % 3))
    assert found["t"] == [t or None for t in texts]
    assert found["n"] == (list(map(float, numbers)) if odd in ("2.5", "7") else numbers)


@pytest.mark.parametrize("type_name", ["BOOLEAN", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP", None])
def test_a_shortcut_reads_no_cell_in_another_way(con, type_name):
    draw, cells = random.Random(0), set()
    seeds = ["true", "False", "10", "-1.5e3", "0.25", "-0.5", "2024-01-31", "2024-01-31 09:30:00"]
    for _ in range(20_000):
        cell = list(draw.choice(seeds))
        for _ in range(draw.randrange(3)):
            place = draw.randrange(len(cell))
            cell[place : place + draw.randrange(2)] = draw.choice("0019 .-+_:eTZx\t\u00a0\u0301")
        cells.add("".join(cell))
    how = next((f for f in formats.formats(File("a.csv")) if f.type == type_name), None)
    text = Column("x", Kind.TEXT, "VARCHAR", cleaning=cleaning(File("a.csv"), None))
    slow = how.value(column("x")) if how else cleaned(text)
    quick = formats.with_shortcut(column("x"), how, slow)
    query = f"FROM UNNEST(?) t(x) WHERE {inline(slow)} IS DISTINCT FROM {inline(quick)}"
    assert con.execute(query, [sorted(cells)]).fetchall() == []


def test_lines_of_separators_below_a_table_are_left_out(save):
    path = save(CLEAN + ",,,\n,,,\n")
    assert read(path) == VALUES
    assert "separators" in "".join(ID3().fit(path, "city").fitted.summary.notes)
    assert read(save("a,b\n1,2\n,\n3,4\n"))["a"] == [1, None, 3]


def test_a_quote_may_be_escaped_with_a_backslash(save):
    assert read(save('a,b\n"say \\"hi\\", Al",1\n'))["a"] == ['say "hi", Al']
    assert read(save('a,b\n"C:\\dir\\",1\n  \n'))["a"] == ["C:\\dir\\"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "cp1252", "utf-16-le"])
def test_json_and_csv_take_the_same_encodings(save, encoding):
    for name, content in ("a.csv", "a,b\né,1\n"), ("a.jsonl", '{"a": "é", " b ": 1}\n'):
        path = save(content.encode(encoding), name)
        if encoding not in ("utf-16", "utf-32"):
            with pytest.raises(SqltreeError, match="encoding"):
                read(path)
            path = File(path, encoding=encoding)
        assert read(path) == {"a": ["é"], "b": [1]}


@pytest.mark.parametrize("ending", ["jsonl", "xlsx"])
def test_the_types_that_a_file_declares_are_believed(tmp_path, model, ending):
    others = {"text": ["12", "13"], "word": ["true", "false"], "n": [1.125, 2.0]}
    mixed = {"mixed": [250.1, "250.10"]}
    frame, path = pd.DataFrame({"code": "120", "Âge": 3} | others | mixed), tmp_path / f"a.{ending}"
    if ending == "xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    assert model.predict(path)[list(others)].to_dict("list") == others
    assert read(path)["mixed"] == ["250.1", "250.10"]


def test_parquet_files_may_not_mix_times_with_a_zone_and_without(con, tmp_path):
    for kind in "TIMESTAMP", "TIMESTAMPTZ":
        con.execute(f"COPY (SELECT {kind} '2024-01-01' AS seen) TO '{tmp_path / kind}.parquet'")
    with pytest.raises(SqltreeError, match="'seen' has a time zone in some"):
        read(tmp_path / "*.parquet")
