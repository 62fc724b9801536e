"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from sqltree import ID3
from tests.export.drawing import model_of_shape
from tests.support import FIXTURES

SQLTREE = [sys.executable, "-m", "sqltree"]
WEATHER = str(FIXTURES / "weather.csv")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def test_help_loads_no_heavy_library():
    script = """import sys
from sqltree.cli.main import main, sqltree
for words in [], ["fit", "cart"], *([name] for name in sqltree.commands):
    assert main([*words, "--help"]) == 0
heavy = {"duckdb", "sqlglot", "pandas", "numpy", "rich", "msgspec"} & set(sys.modules)
assert not heavy, heavy"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


@posix_only
def test_rows_stream_and_a_closed_pipe_is_one_message(tmp_path):
    ID3().fit(WEATHER, "play").save(tmp_path / "m.json")
    rows = """SELECT 'sunny' AS outlook, 'high' AS humidity, 'weak' AS wind,
        CASE WHEN range = 2_000_000 THEN ERROR('read ahead') END AS trap FROM range(2_000_001)"""
    with subprocess.Popen([*SQLTREE, "predict", tmp_path / "m.json", rows], **PIPES) as child:
        assert child.stdout.readline().endswith(b",prediction\n")
        child.stdout.close()
        assert child.stderr.read() == b"sqltree: The output was closed before it was all written.\n"
    assert child.returncode == 141


@posix_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.slow
def test_an_interrupt_is_one_message_and_leaves_no_scratch(tmp_path, stop):
    script = tmp_path / "s.sql"
    script.write_text("SELECT 1 AS started; SELECT SUM(HASH(range)) FROM range(20_000_000_000)")
    with subprocess.Popen(
        [*SQLTREE, "run", script, "--scratch-dir", tmp_path, "--threads", "1"],
        preexec_fn=lambda: signal.signal(getattr(signal, stop), signal.SIG_DFL),
        **PIPES,
    ) as child:
        assert child.stdout.readline() == b"started\n"
        [scratch] = tmp_path.glob("sqltree-*")
        mode = scratch.stat().st_mode & 0o777
        child.send_signal(getattr(signal, stop))
        assert child.stderr.read() == b"sqltree: Interrupted.\n"
    assert (child.returncode, mode) == (130, 0o700)
    assert list(tmp_path.iterdir()) == [script]


@posix_only
def test_a_later_run_removes_what_a_killed_one_left_and_spares_a_live_one(tmp_path):
    model = model_of_shape([2])  # with a categorical column, predict would read every row first
    model.save(tmp_path / "m.json")
    rows = "SELECT 1 AS x FROM range(20_000_000_000) WHERE HASH(range) % 100_000 = 0"
    command = ["predict", "m.json", rows, "-o", "out.csv", "--threads", "1", "--scratch-dir", "."]
    with subprocess.Popen([*SQLTREE, *command], cwd=tmp_path, **PIPES) as child:
        try:
            while not list(tmp_path.glob(".sqltree-*/out.csv")):
                assert child.poll() is None, child.stderr.read()
                time.sleep(0.02)
            model.save(tmp_path / "m.json")
            assert list(tmp_path.glob(".sqltree-*/out.csv"))
        finally:
            child.kill()
    command[2] = "SELECT 1 AS x"
    subprocess.run([*SQLTREE, *command], cwd=tmp_path, check=True, **PIPES)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.json", "out.csv"]


@posix_only
def test_a_terminal_gets_colour_and_progress():
    ours, theirs = os.openpty()
    command = [*SQLTREE, "fit", "id3", WEATHER, "--target", "play", "--no-prune"]
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env={"TERM": "xterm"}) as child:
        os.close(theirs)
        with suppress(OSError):  # how Linux says that the other end has closed
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    bar, _, tree = shown.decode().partition("ID3")
    assert child.returncode == 0
    assert "reading the source" in bar
    assert "\x1b[" in tree and "overcast" in tree
