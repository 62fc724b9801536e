"""Opening the database that a command names."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

import duckdb

from sqltree.engines.duckdb.engine import plain_errors
from sqltree.errors import SqltreeError, require
from sqltree.folders import private_folder
from sqltree.inputs import as_file

_SCHEMES = {
    **dict.fromkeys(("postgresql", "postgres"), "postgres.engine"),
    **dict.fromkeys(("clickhouse", "chdb"), "clickhouse"),
    "trino": "trino",
    "sqlite": "sqlite",
}


@contextmanager
def open_database(
    db: str | None,
    *,
    write: bool = False,
    create: bool = False,
    memory_limit: str | None = None,
    threads: int | None = None,
    scratch_dir: str | None = None,
) -> Iterator[object]:
    """A connection to a URL, a DuckDB file or, without `db`, a DuckDB in memory."""
    if db and "://" in db:
        module = _SCHEMES.get(db.partition("://")[0])
        require(
            bool(module),
            "--db must be a DuckDB file or a postgresql://, clickhouse://, trino:// or "
            "sqlite:/// URL.",
        )
        require(
            not (memory_limit or threads or scratch_dir),
            "--memory-limit, --threads and --scratch-dir are for DuckDB, not for a URL.",
        )
        with import_module(f"sqltree.engines.{module}").open_url(db) as server:
            yield server
        return
    if db is not None:
        # DuckDB would open it as a database in memory, and forget what is written there.
        require(not as_file(db), f"--db takes a database, but {db} is a data file.")
        require(create or os.path.isfile(db), f"There is no database file {db!r}.")
        # DuckDB would try to download an extension for it.
        require(not _is_sqlite(db), f"{db} is an SQLite database. Write --db sqlite:///{db}.")
    require(
        not (memory_limit or "").strip().isdigit(),
        "--memory-limit needs a unit, as in 500MB or 2GB.",
    )
    with ExitStack() as stack:
        try:
            scratch = str(stack.enter_context(private_folder(scratch_dir)))
        except OSError as error:
            folder = scratch_dir or "the temporary folder"
            raise SqltreeError(
                f"Cannot make scratch files in {folder}: {error.strerror}."
            ) from None
        settings = {"temp_directory": scratch, "memory_limit": memory_limit, "threads": threads}
        is_new = db is not None and not os.path.lexists(db)
        with plain_errors():
            # As a whole path, a name such as md:sales is a file and never a service.
            con = duckdb.connect(
                ":memory:" if db is None else os.path.abspath(db),
                read_only=db is not None and not write,
                config={key: value for key, value in settings.items() if value},
            )
            stack.enter_context(con)
            con.execute("SET enable_progress_bar = false")  # it would go to standard output
        try:
            yield con
        except BaseException:
            if db and is_new:
                _remove_if_empty(con, db)
            raise


def _is_sqlite(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False


def _remove_if_empty(con: duckdb.DuckDBPyConnection, path: str) -> None:
    """A command that fails leaves no database that it made and put nothing in."""
    kinds = "tables", "views", "functions", "types", "schemas"
    entries = [f"SELECT database_name FROM duckdb_{kind}() WHERE NOT internal" for kind in kinds]
    entries.append("SELECT database_name FROM duckdb_sequences()")
    with suppress(duckdb.Error, OSError):
        if not con.execute(f"{' UNION ALL '.join(entries)} LIMIT 1").fetchall():
            con.close()
            os.remove(path)
