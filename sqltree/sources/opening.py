"""Every kind of source, as a relation in DuckDB."""

from sqltree.errors import SqltreeError, require, unknown
from sqltree.inputs import File, as_file, is_query
from sqltree.sources.described import Job, check_names, columns_of
from sqltree.sources.files import open_file
from sqltree.sources.frames import open_frame
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, render
from sqltree.sqlkit.relations import Hints, Source


def open_source(engine: Job, source: object, hints: Hints) -> Source:
    def keep(rows: Expr) -> Expr:
        return engine.store("file", rows, "Read the file")

    if file := as_file(source):
        return open_file(engine, file, hints, keep if hints.training else None)
    if not isinstance(source, str):
        return open_frame(engine, source)
    require(bool(source.strip()), "The source is empty. Name a table, a file or a SELECT.")
    if is_query(source):
        rows = relations.query(source)
        # Parsed alone, so that no bracket in it can close ours.
        engine.con.extract_statements(source)
        columns = columns_of(engine, rows)
        check_names(row[0] for row in engine.execute(f"DESCRIBE {render(rows.this)}"))
        return Source(rows, columns, False, source)
    return _open_table(engine, source)


def _open_table(engine: Job, source: str) -> Source:
    table = relations.table(source)
    known = engine.execute(
        "SELECT table_name, table_type FROM information_schema.tables ORDER BY table_name"
    )
    # The name may be in several schemas. Taking a table for a view costs only a copy.
    types = {kind for label, kind in known if label.lower() == table.name.lower()}
    if types:
        return Source(table, columns_of(engine, table), "VIEW" not in types, source)
    if File(source).matches():
        require(
            not source.endswith((".duckdb", ".db")),
            f"{source} looks like a database. Give it as --db or con, and name a table in it.",
        )
        require(
            not source.endswith(".zip"), f"Unpack {source} first: DuckDB reads .gz, but not .zip."
        )
        raise SqltreeError(
            f"The name {source!r} does not tell what kind of file it is. "
            "Set the file option format to csv, json, parquet or excel."
        )
    require(
        bool(known),
        f"There is no table or file {source!r}. To read a table, name its database: "
        "con in Python, or --db on the command line.",
    )
    raise unknown("table", source, (label for label, _ in known))
