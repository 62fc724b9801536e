"""The grammar of CREATE MODEL, and splitting a script into statements."""

from contextlib import suppress

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqltree
from sqltree import SqltreeError
from sqltree.learners import LEARNERS
from sqltree.options import declared
from sqltree.workflow.recipe import recipe
from sqltree.workflow.statements import parse, parse_name, split

STATEMENT = (
    "CREATE OR REPLACE MODEL a . b OPTIONS ( algorithm = 'cart' , target = y , cp = 1e-3 , "
    "features = [ 'x' , z ] , class_weight = MAP { 'a' : 2 } ) AS SELECT * EXCLUDE ( x ) FROM t"
)
STRAYS = "; ' \" $$ $a$ e' /* */ -- - \\ \n \u00a0 DROP IF NOT EXISTS NULL 1_0 0x1 1e999 ٣ ²"
WHOLE = STATEMENT.split()
PIECES = [*WHOLE, *STRAYS.split(" ")]
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("'\";\\$"))
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(texts, scalars, max_size=3)


def written(value):
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{written(k)}: {written(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def read(script):
    """All that happens before a script runs."""
    for statement in split(script):
        if options := getattr(parse(statement), "options", None):
            recipe(options)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(WHOLE)),
            st.integers(0, 3),
            st.sampled_from(PIECES) | st.text(max_size=3),
        ),
        max_size=3,
    ),
    st.sampled_from([" ", " ", "\n", "/**/", ""]),
)
def test_a_damaged_statement_gets_only_our_error(edits, gap):
    words = list(WHOLE)
    for at, dropped, piece in edits:
        words[at : at + dropped] = [piece]
    with suppress(SqltreeError):
        read(gap.join(words))


@settings(max_examples=150)
@given(
    st.sampled_from([(a, o.name) for a, each in LEARNERS.items() for o in declared(each)]), values
)
def test_any_value_of_any_option_gets_only_our_error(option, value):
    algorithm, name = option
    with suppress(SqltreeError):
        recipe({"algorithm": algorithm, "target": "y", name: value})


@given(texts.filter(bool), values)
def test_names_and_values_are_read_as_written(name, value):
    quoted = '"' + name.replace('"', '""') + '"'
    [statement] = split(f"create model {quoted} options(x={written(value)})as from t -- ;")
    create = parse(statement)
    assert (create.name, create.options, create.query) == ((name,), {"x": value}, "from t")
    assert parse_name(quoted) == (name,)


@settings(max_examples=40)
@given(st.lists(texts, max_size=4))
def test_statements_split_where_duckdb_splits_them(strings):
    statements = [f"/* ;' */ SELECT {written(each)} -- \";\n;" for each in strings]
    found = split("".join(statements))
    with duckdb.connect() as con:
        expected = [con.execute(each).fetchall() for each in statements]
        assert [con.execute(each.text).fetchall() for each in found] == expected


def test_duckdbs_other_strings_are_read():
    [statement] = split(r"CREATE MODEL m OPTIONS (a = $q$it's;$q$, b = e'\'\n') AS FROM t")
    assert parse(statement).options == {"a": "it's;", "b": "'\n"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("target = y", "needs an algorithm: grain, id3"),
        ("algorithm = cart", "needs a target"),
        ("algorithm = 'c4.5', target = y", "Did you mean 'c45'"),
        ("algorithm = cart, taget = y", "Did you mean 'target'"),
        ("algorithm = cart, target = y, degree = 2", "option of MARS, but not of CART"),
        ("algorithm = cart, target = y, max_depth = 'deep'", "max_depth must be a whole number"),
        (f"algorithm = cart, target = y, max_depth = {'9' * 400}", "Expected a value"),
        ("algorithm = cart, target = [y]", "target must be text"),
        ("algorithm = cart, target = y, exclude = [1]", "exclude must be a list of column names"),
        ("algorithm = cart, target = y, TARGET = z", "given twice"),
        ("algorithm = cart target = y", "Expected ',' or '\\)', but found 'target'"),
        ("algorithm 'cart'", "Expected '=' after algorithm"),
        ("algorithm = forest, target = y, segments = true", "needs a single tree"),
        ("cp = 1 + 1", "found '\\+'"),
        ("cp = - x", "Expected a value"),
        ("cp = - nan", "Expected a value"),
        ("features = [[x]]", "Expected a value"),
        ("target = 'y", "Expected a value"),
    ],
)
def test_a_bad_option_is_named(options, complaint):
    with pytest.raises(SqltreeError, match=f"Line 1: .*{complaint}"):
        sqltree.run(f"CREATE MODEL m OPTIONS ({options}) AS FROM t")


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("CREATE MODEL", "Expected a name, but the statement ended"),
        ("CREATE MODEL OPTIONS (a = 1) AS FROM t", "the model's name"),
        ('CREATE MODEL "" OPTIONS () AS FROM t', "Expected a name"),
        ("CREATE MODEL a.b.c.d OPTIONS () AS FROM t", "at most three parts"),
        ("CREATE MODEL m OPTIONS () AS DELETE FROM t", "Expected a SELECT"),
        ("CREATE MODEL m OPTIONS () AS", "Expected a SELECT"),
        ("CREATE OR REPLACE MODEL IF NOT EXISTS m", "not both"),
        ("CREATE TEMP MODEL m", "cannot be temporary"),
        ("DROP MODEL a, b", "the end of the statement"),
        ("SELECT 1\0; DROP MODEL a", "NUL"),
        ("SELECT '\ud800'", "not valid Unicode"),
        (b"SELECT 1", "text of a script"),
    ],
)
def test_a_bad_statement_is_refused(script, complaint):
    with pytest.raises(SqltreeError, match=complaint):
        sqltree.run(script)
