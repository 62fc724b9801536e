"""A query's rows as CSV or Parquet, never all in memory."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from duckdb import DuckDBPyRelation

from sqltree.engines.base import Engine, Row
from sqltree.engines.duckdb.engine import DuckDB, plain_errors
from sqltree.errors import require
from sqltree.sqlkit.build import Expr, inline, text

if TYPE_CHECKING:
    from sqltree.engines.client import Client
    from sqltree.engines.postgres.engine import Postgres

_COPY_OPTIONS = {
    ".csv": "FORMAT csv, HEADER",
    ".csv.gz": "FORMAT csv, HEADER, COMPRESSION gzip",
    ".tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    ".parquet": "FORMAT parquet",
}
ENDINGS = tuple(_COPY_OPTIONS)
# As COPY does, this quotes the empty string, to tell it from NULL.
_FIELD = (
    """CASE WHEN {x} IS NULL THEN '' WHEN REGEXP_MATCHES({x}, '^$|[",\\r\\n]') """
    """THEN '"' || REPLACE({x}, '"', '""') || '"' ELSE {x} END"""
)


def print_rows(engine: Engine, query: Expr, out: IO[bytes]) -> None:
    if not isinstance(engine, DuckDB):
        cast("Client | Postgres", engine).copy_csv(query, out)
        return
    with plain_errors():
        relation = engine.con.sql(engine.translate(query))
        # Only a connection streams: a relation first reads all its rows.
        cursor = engine.con.execute(_csv_lines(relation).sql_query())
        batches = iter(lambda: cursor.fetchmany(10_000), [])
        for block in _blocks(relation.columns, chain.from_iterable(batches)):
            out.write(block.encode())
            out.flush()


def csv_blocks(relation: DuckDBPyRelation) -> Iterator[str]:
    """A relation as CSV, some thousands of lines at a time."""
    return _blocks(relation.columns, iter(_csv_lines(relation).iter_rows()))


def _csv_lines(relation: DuckDBPyRelation) -> DuckDBPyRelation:
    """The engine makes each line, so that values are spelt as in the files that it writes."""
    fields = [_FIELD.format(x=f"CAST(#{n + 1} AS VARCHAR)") for n in range(len(relation.columns))]
    return relation.select(f"CONCAT_WS(',', {', '.join(fields)})")


def _blocks(names: Sequence[str], lines: Iterator[Row]) -> Iterator[str]:
    quoted = ('"' + n.replace('"', '""') + '"' if set(n) & set('",\r\n') else n for n in names)
    rows = [(",".join(quoted),), *islice(lines, 10_000)]
    while rows:
        yield "".join(f"{line}\n" for (line,) in rows)
        rows = list(islice(lines, 10_000))


def write_rows(engine: Engine, query: Expr, path: Path, ending: str) -> None:
    if isinstance(engine, DuckDB):
        target = f"{inline(text(str(path)))} ({_COPY_OPTIONS[ending]})"
        engine.run(f"COPY (\n{engine.translate(query)}\n) TO {target}", "Write the scored rows")
        return
    require(ending == ".csv", "From a server or SQLite, -o writes .csv only.")
    with path.open("wb") as out:
        cast("Client | Postgres", engine).copy_csv(query, out)
