"""sqltree run, and the database that it makes."""

import duckdb
import pytest

import sqltree
from sqltree.cli.main import main


@pytest.mark.parametrize("script", [None, "SELEC 1", "SELECT 1; FROM absent", "CREATE MODEL m"])
def test_a_mistyped_script_leaves_no_new_database(tmp_path, capsys, script):
    if script:
        (tmp_path / "s.sql").write_text(script)
    assert main(["run", str(tmp_path / "s.sql"), "--db", str(tmp_path / "new.duckdb")]) == 1
    assert capsys.readouterr().err.startswith("sqltree: ")
    assert not list(tmp_path.glob("new.*"))


@pytest.mark.parametrize("made", ["TABLE t (x INT)", "SCHEMA s", "MACRO f() AS 1", None])
def test_a_failure_spares_a_database_that_is_old_or_holds_something(tmp_path, made):
    path = tmp_path / "shop.duckdb"
    if not made:
        duckdb.connect(path).close()
    (tmp_path / "s.sql").write_text(f"CREATE {made}; FROM absent" if made else "FROM absent")
    assert main(["run", str(tmp_path / "s.sql"), "--db", str(path)]) == 1
    assert path.exists()


def test_a_path_is_not_taken_for_a_script():
    with pytest.raises(sqltree.SqltreeError, match="not its path"):
        sqltree.run("scripts/train.sql")
