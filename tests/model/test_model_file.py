import json
import os
from contextlib import suppress

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqltree
from sqltree import SqltreeError
from sqltree.model import file
from tests.support import FIXTURES

SAVED = FIXTURES / "models" / "v1"
RELEASED = sorted(json.loads((SAVED / "scores.json").read_text()))
CUSTOMERS = FIXTURES / "customers.csv"


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_model_opens_and_scores_alike(name):
    expected = json.loads((SAVED / "scores.json").read_text())[name]
    model = sqltree.load(SAVED / f"{name}.json")
    scored = model.predict(CUSTOMERS, proba=bool(model.classes)).head(len(expected))
    assert list(scored["p_yes" if model.classes else "prediction"]) == pytest.approx(expected)
    assert str(model)
    assert model.queries


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: text[: len(text) // 2], "not a whole sqltree model"),
        (lambda text: "", "not a whole sqltree model"),
        (lambda text: "[" * 100_000, "not a whole sqltree model"),
        (lambda text: '{"format_version": 3, "new": 1}', "format version 3"),
        (lambda text: text.replace('"children":[1,', '"children":[0,'), "out of place"),
        (lambda text: text.replace('"cuts":["', '"cuts":["0 OR 1=1 --'), "not a number"),
        (lambda text: text.replace('"type":"VARCHAR"', '"type":"INT); DROP"'), "unknown type"),
        (lambda text: text.replace('"type":"VARCHAR"', '"type":"SELECT"'), "unknown type"),
        (lambda text: text.replace('"name":"plan"', '"name":""'), "no name"),
        (lambda text: text.replace('"feature":', '"feature":9'), "names no feature"),
    ],
)
def test_a_damaged_file_is_refused(edit, complaint, tmp_path):
    (tmp_path / "m.json").write_text(edit((SAVED / "cart.json").read_text()))
    with pytest.raises(SqltreeError, match=complaint):
        sqltree.load(tmp_path / "m.json")


def test_missing_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(SqltreeError, match="nowhere"):
        sqltree.load(tmp_path / "nowhere.json")
    monkeypatch.setattr(file, "MAX_FILE_BYTES", 100)
    with pytest.raises(SqltreeError, match="limit"):
        sqltree.load(SAVED / "cart.json")


def places(value):
    """Every (container, key) in some JSON."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        if key not in ("queries", "candidates"):
            yield from places(value[key])


HOSTILE = "'\"); CREATE TABLE planted AS SELECT 1; -- */"
JUNK = st.sampled_from([None, -1, 0, 1, 7, 1e308, "", "float", "date", HOSTILE, [], [0], {}, True])


@settings(max_examples=400)
@given(st.sampled_from(RELEASED), st.integers(0, 10**6), JUNK)
def test_an_edited_file_is_refused_or_harmless(name, position, junk):
    content = json.loads((SAVED / f"{name}.json").read_text())
    every = list(places(content))
    container, key = every[position * 7919 % len(every)]
    container[key] = junk
    with suppress(SqltreeError):
        model = sqltree.Model(file.from_json(json.dumps(content), "edited"))
        assert str(model) and model.summary()
        scoring = model.to_sql("t", proba=bool(model.classes))
        assert [s.type for s in duckdb.extract_statements(scoring)] == [duckdb.StatementType.SELECT]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can set any owner")
def test_a_replaced_file_keeps_its_owners_and_mode_but_not_its_time(tmp_path):
    path = tmp_path / "m.json"
    path.write_text("old")
    os.chown(path, 1234, 5678)
    os.chmod(path, 0o640)
    os.utime(path, (0, 0))
    file.write_atomically(path, b"new")
    after = path.stat()
    assert (after.st_uid, after.st_gid, after.st_mode & 0o777) == (1234, 5678, 0o640)
    assert (path.read_text(), after.st_mtime > 0) == ("new", True)
