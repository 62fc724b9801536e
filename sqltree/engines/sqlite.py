"""SQLite, through Python's sqlite3."""

import hashlib
import marshal
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlglot import exp

from sqltree.engines.client import Client, Result
from sqltree.engines.log import Log
from sqltree.errors import SqltreeError, require
from sqltree.model.columns import Column, Kind
from sqltree.model.limits import MAX_CATEGORIES
from sqltree.sqlkit.build import Expr, column, inline, name, sql, text
from sqltree.sqlkit.dialects import sqlite as dialect
from sqltree.sqlkit.dialects.rewriting import call
from sqltree.sqlkit.relations import Hints
from sqltree.sqlkit.types import describe

_DAY, _CLOCK = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]", "[0-9][0-9]:[0-9][0-9]"
# A column can hold anything, so its values decide its type. Each kind of value has a letter.
_SURVEY = f"""GROUP_CONCAT(DISTINCT CASE TYPEOF({{x}})
    WHEN 'integer' THEN IIF({{x}} IN (0, 1), 'b', 'i') WHEN 'real' THEN 'r' WHEN 'blob' THEN 'x'
    WHEN 'text' THEN CASE WHEN {{x}} = '' THEN 'e'
        WHEN {{x}} GLOB '{_DAY}' AND DATE({{x}}, '+0 days') = {{x}} THEN 'd'
        WHEN {{x}} GLOB '{_DAY}[ T]{_CLOCK}*' AND JULIANDAY({{x}}) THEN 'm' ELSE 't' END END)"""
# The first type whose letters cover the column's. Among numbers and dates, '' is missing.
_TYPES = {"": "NULL", "e": "VARCHAR", "ebi": "BIGINT", "ebir": "DOUBLE", "ed": "DATE"}
_TYPES |= {"edm": "TIMESTAMP", "edmt": "VARCHAR", "x": "BLOB"}


def open_url(url: str) -> closing[sqlite3.Connection]:
    """sqlite:///relative.db or sqlite:////absolute.db."""
    path = url.removeprefix("sqlite:///")
    require(os.path.isfile(path), f"There is no file {path!r}. Write sqlite:///path/to/file.db.")
    with _plain_errors():
        return closing(sqlite3.connect(os.path.abspath(path)))


class SQLite(Client):
    """The whole job is one transaction, and so reads one snapshot."""

    dialect, title = "sqlite", "SQLite"
    most_listed = MAX_CATEGORIES  # it indexes a list for a join, but not a GROUP BY

    def __init__(self, con: sqlite3.Connection, log: Log) -> None:
        super().__init__(log)
        if not isinstance(con, sqlite3.Connection):
            raise SqltreeError(f"con must be a sqlite3.Connection, not {type(con).__name__}.")
        self.con = con
        self._blanks: set[str] = set()  # the columns in which '' stands for no value

    def begin(self) -> None:
        lent = self.execute("SELECT UPPER(name) FROM pragma_function_list")
        if (dialect.HASH,) not in lent:  # a function in use cannot be defined again
            self.con.create_function(dialect.HASH, -1, _hash, deterministic=True)
            self.con.create_function(dialect.MD5, 1, _md5, deterministic=True)
        # Python sees Ctrl-C only while its own code runs.
        self.con.set_progress_handler(lambda: None, 100_000)
        self.cleanup.callback(self.con.set_progress_handler, None, 0)
        self.execute("SAVEPOINT sqltree")
        self.cleanup.callback(self.execute_quietly, "RELEASE sqltree")

    @contextmanager
    def stream(self, statement: str) -> Iterator[Result]:
        with _plain_errors(), closing(self.con.cursor()) as cursor:
            cursor.row_factory = None
            cursor.execute(statement)
            yield [each[0] for each in cursor.description or ()], cursor

    def describe(self, relation: Expr, hints: Hints) -> list[Column]:
        rows = self.translate(relation)
        with self.stream(f"SELECT * FROM {rows} LIMIT 0") as (names, _):
            quoted = [self.translate(name(label)) for label in names]
        surveys = ",\n".join(_SURVEY.format(x=each) for each in quoted)
        survey = f"SELECT COUNT(*),\n{surveys}\nFROM {rows}"
        [(n_rows, *found)] = self.run(survey, "Find each column's type", scans=1)
        require(n_rows or not hints.training, "The source has no rows.")
        listing = self._catalogue("name, type FROM pragma_table_info($t, $db)", relation)
        declared = {label: type_name.upper() for label, type_name in listing}
        as_text = {of.name for of in hints.like if of.kind is Kind.TEXT}
        columns = []
        for label, listed in zip(names, found, strict=True):
            letters = set(listed or "") - {","}
            type_name = next((t for key, t in _TYPES.items() if letters <= set(key)), "MIXED")
            if letters - {"e"} == {"b"} and "BOOL" in declared.get(label, ""):
                type_name = "BOOLEAN"
            elif label in as_text and type_name in ("DATE", "TIMESTAMP"):
                type_name = "VARCHAR"
            if "e" in letters and type_name != "VARCHAR":
                self._blanks.add(label)
            columns.append(describe(label, type_name))
        return columns

    def one_spelling(self, of: Column) -> Expr | None:
        if of.kind is Kind.TIMESTAMP:  # to the millisecond, in UTC, and with no last zeros
            clock = call("STRFTIME", "%Y-%m-%d %H:%M:%f", column(of.name))
            return call("RTRIM", call("RTRIM", clock, "0"), ".")
        return sql("NULLIF($x, '')", x=column(of.name)) if of.name in self._blanks else None

    def is_held_still(self, relation: Expr) -> bool:
        return self._catalogue("type FROM pragma_table_list($t)", relation) == [("table",)]

    def is_temporary(self, table: str) -> bool:
        query = sql("SELECT 1 FROM sqlite_temp_master WHERE LOWER(name) = LOWER($t)", t=text(table))
        return bool(self.execute(self.translate(query)))

    def plan(self, statement: str) -> str:
        return super().plan(f"QUERY PLAN {statement}")

    def _catalogue(self, template: str, relation: Expr) -> list[tuple[str, ...]]:
        if not isinstance(relation, exp.Table):
            return []
        schema = text(relation.db) if relation.db else exp.null()
        return self.execute(inline(sql(f"SELECT {template}", t=text(relation.name), db=schema)))


def _hash(*values: float | str | bytes | None) -> int:
    # Later versions of the format depend on which of the values are the same object.
    digest = hashlib.blake2b(marshal.dumps(values, 2), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def _md5(words: str) -> str:
    return hashlib.md5(words.encode(), usedforsecurity=False).hexdigest()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        # Only Ctrl-C makes our functions fail, and sqlite3 swallows what they raise.
        if str(error) in ("interrupted", "user-defined function raised exception"):
            raise KeyboardInterrupt from None
        raise SqltreeError(f"SQLite: {error}.") from error
