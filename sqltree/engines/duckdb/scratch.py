"""A database file for working tables that outgrow memory.

A temporary table would spill too, but DuckDB writes a spilled block out again after every reading.
A file's blocks are written once, so each level takes about half as long.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from sqltree.folders import private_folder
from sqltree.sqlkit.build import inline, text

if TYPE_CHECKING:
    from sqltree.engines.duckdb.engine import DuckDB

# No file where the user has ruled out spilling or other files, or wants spilled rows encrypted.
_WORTH_A_FILE = """
SELECT {n_bytes} > TRY(parse_formatted_bytes(current_setting('memory_limit'))) / 2
    AND {n_bytes} < COALESCE(
        TRY(parse_formatted_bytes(current_setting('max_temp_directory_size'))) / 2, 1e30)
    AND current_setting('temp_directory') <> '' AND current_setting('enable_external_access')
    AND NOT current_setting('temp_file_encryption')"""
_LEAST_BYTES = 20_000_000


def is_worth_a_file(engine: DuckDB, n_bytes: float) -> bool:
    """Updates need about as much room again as the rows."""
    query = _WORTH_A_FILE.format(n_bytes=round(n_bytes))
    return n_bytes >= _LEAST_BYTES and bool(engine.execute(query)[0][0])


def attach(engine: DuckDB, name: str) -> bool:
    """Attach a private file in DuckDB's own scratch folder until the job ends, if allowed to."""
    [(setting,)] = engine.execute("SELECT current_setting('temp_directory')")
    spill = Path(setting).expanduser()
    # DuckDB makes and removes its folder as it needs, so ours goes beside one that is not there.
    parent = spill if spill.is_dir() else spill.absolute().parent
    try:
        folder = engine.cleanup.enter_context(private_folder(parent))
    except OSError:
        return False
    path = inline(text(str(folder / "rows.duckdb")))
    engine.cleanup.callback(engine.execute, f"DETACH DATABASE IF EXISTS {name}")
    if not engine.attempt(f"ATTACH {path} AS {name} (READ_WRITE, RECOVERY_MODE no_wal_writes)"):
        return False
    # For a replay, which has no such folder. Here it changes nothing.
    engine.run(
        f"ATTACH IF NOT EXISTS ':memory:' AS {name} (READ_WRITE)", "Keep the rows in a scratch file"
    )
    return True
