"""PostgreSQL, through psycopg 3."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import IO, TYPE_CHECKING, Any

from sqlglot import exp

from sqltree.engines import missing_driver
from sqltree.engines.base import Row
from sqltree.engines.log import Log
from sqltree.engines.remote import Remote
from sqltree.errors import SqltreeError
from sqltree.inputs import as_file, is_query
from sqltree.model.columns import Column, Kind
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, column, named, sql, text
from sqltree.sqlkit.dialects.postgres import short_name
from sqltree.sqlkit.dialects.rewriting import cast_to
from sqltree.sqlkit.relations import NO_HINTS, Hints, Source
from sqltree.sqlkit.types import describe_postgres, refuse_repeats

try:
    import psycopg
    from psycopg.adapt import Buffer, Loader
    from psycopg.pq import TransactionStatus
    from psycopg.rows import tuple_row
except ImportError:
    raise missing_driver("PostgreSQL", "postgres") from None

if TYPE_CHECKING:
    import pandas as pd

Connection = psycopg.Connection[Any]

_LEAST_WORK_MEM_KB = 64 * 1024
_SETTINGS = {
    # Values are read as text, which must be exact and in one spelling.
    "client_encoding": "UTF8",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    # Compiling a long CASE takes far longer than running it.
    "jit": "off",
    # Working tables are analysed only to learn their size and their number of nodes.
    "default_statistics_target": "5",
}
# Either would give a large table's rows in another order.
_IN_STORED_ORDER = {"max_parallel_workers_per_gather": "0", "synchronize_seqscans": "off"}


def open_url(url: str) -> Connection:
    """Connect to postgresql://user:password@host/database. No error repeats the password."""
    # Cut at the wrong place, part of a password would pass for a host or port, and be shown.
    problem = "it is not a valid URL. Write an @ in it as %40, a / as %2F and a % as %25."
    if "@" not in re.sub(r"^\w+://([^@/]*@)?", "", url).partition("?")[0] and not re.match(
        r"\w+://[^@/]*:[^@=]*/[^@=]*@", url
    ):
        try:
            return psycopg.connect(url, autocommit=True)
        except psycopg.OperationalError as error:
            password = psycopg.conninfo.conninfo_to_dict(url).get("password")
            problem = str(error).replace(str(password), "***") if password else str(error)
        except (psycopg.Error, UnicodeError):
            pass  # its message quotes the URL
    raise SqltreeError(f"Cannot connect to PostgreSQL: {problem}")


class _Numeric(Loader):
    """A sum of whole numbers is NUMERIC here, and an int on the other engines."""

    def load(self, data: Buffer) -> int | Decimal:
        digits = bytes(data).decode()
        return int(digits) if digits.lstrip("-").isdigit() else Decimal(digits)


class Postgres(Remote):
    """Each statement is a transaction of its own or, within the user's, has a savepoint."""

    dialect = "postgres"
    pack_bits = 14  # past this, a hash table of counts outgrows the processor's cache

    def __init__(self, con: Connection, log: Log) -> None:
        super().__init__(log)
        if not isinstance(con, psycopg.Connection):
            raise SqltreeError(f"con must be a psycopg.Connection, not {type(con).__name__}.")
        self.con = con
        self._in_users_transaction = False

    def begin(self) -> None:
        self.take_turn(self.con)  # it is in one transaction at a time
        if self.con.closed:
            raise SqltreeError("The connection to PostgreSQL is closed.")
        if self.con.info.transaction_status == TransactionStatus.INERROR:
            raise SqltreeError("The connection's transaction has failed. Roll it back first.")
        self._in_users_transaction = not self._is_idle()
        [(work_mem,)] = self.execute("SELECT setting FROM pg_settings WHERE name = 'work_mem'")
        self._set(**_SETTINGS, work_mem=str(max(int(work_mem), _LEAST_WORK_MEM_KB)))

    def names_like_ours(self) -> list[str]:
        query = (
            "SELECT relname FROM pg_class WHERE relname ^@ '_sqltree' AND pg_table_is_visible(oid)"
        )
        return [name for (name,) in self.execute(query)]

    def open(self, source: object, hints: Hints = NO_HINTS) -> Source:
        if not isinstance(source, str) or as_file(source):
            raise SqltreeError(
                "On PostgreSQL, the source must be a table, a view or a SELECT. "
                "To read a file or a data frame, leave out the connection."
            )
        relation = relations.relation(source, self.dialect)
        with self._cursor() as cursor:
            cursor.execute(self.translate(sql("SELECT * FROM $rows LIMIT 0", rows=relation)))
            result, names = cursor.pgresult, [each.name for each in cursor.description or ()]
            assert result
            types = cursor.execute(
                """SELECT CASE typtype WHEN 'e' THEN 'enum' ELSE format_type(oid, modifier) END
                FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS c (oid, modifier, place)
                JOIN pg_type USING (oid) ORDER BY place""",
                [[read(i) for i in range(len(names))] for read in (result.ftype, result.fmod)],
            ).fetchall()
            # The user's own transaction may see others' commits, so there the rows are copied.
            stable = not (self._in_users_transaction or is_query(source))
            if stable:
                kind = "SELECT relkind IN ('r', 'p', 'm') FROM pg_class WHERE oid = %s::regclass"
                [(stable,)] = cursor.execute(kind, [self.translate(relation)]).fetchall()
        refuse_repeats(names)
        columns = tuple(describe_postgres(n, t) for n, (t,) in zip(names, types, strict=True))
        return Source(relation, columns, stable, source)

    def stabilise(self, source: Source, columns: Sequence[Column], role: str = "source") -> Source:
        stable = super().stabilise(source, columns, role)
        if numerics := [c.name for c in columns if c.kind is Kind.DECIMAL]:
            odd = [sql("BOOL_OR(ABS($x) >= 'Infinity')", x=column(each)) for each in numerics]
            query = sql("SELECT $odd FROM $rows", odd=odd, rows=stable.relation)
            [found] = self.fetch(query, "Check that each NUMERIC is a number")
            if any(found):
                raise SqltreeError(
                    f"The NUMERIC column {numerics[found.index(True)]!r} holds NaN or infinity. "
                    "Cast it to DOUBLE PRECISION, in which NaN counts as missing."
                )
        return stable

    def execute(self, statement: str) -> list[Row]:
        with self._cursor() as cursor:
            cursor.execute(statement, prepare=False)
            return cursor.fetchall() if cursor.description else [(max(cursor.rowcount, 0),)]

    def frame(self, query: Expr) -> pd.DataFrame:
        import pandas as pd

        self._set(**_IN_STORED_ORDER)
        with self._cursor() as cursor:
            rows = cursor.execute(self.translate(query), prepare=False).fetchall()
            described = cursor.description or []
        full = {short_name(each.alias): each.alias for each in query.find_all(exp.Alias)}
        columns = [
            _series([row[index] for row in rows], each).rename(full.get(each.name, each.name))
            for index, each in enumerate(described)
        ]
        return pd.concat(columns, axis=1)

    def copy_csv(self, query: Expr, out: IO[bytes]) -> None:
        """Stream a query's rows, with a header."""
        self._set(**_IN_STORED_ORDER)
        statement = f"COPY ({self.translate(query)}) TO STDOUT (FORMAT csv, HEADER)"
        with self._cursor() as cursor, cursor.copy(statement) as copy:
            out.writelines(copy)

    def write(self, table: str, select: str, purpose: str, *, exists: bool) -> None:
        new = f"{table}_next" if exists else table
        steps = [f"CREATE TEMP TABLE {new} AS\n{select}"]
        if exists:
            steps += [self.remove(table), f"ALTER TABLE pg_temp.{new} RENAME TO {table}"]
        steps.append(f"ANALYZE pg_temp.{table}")
        self.run(";\n".join(steps), purpose, counts_rows=True)

    def remove(self, table: str) -> str:
        return f"DROP TABLE IF EXISTS pg_temp.{table}"

    def create(self, name: str, query: Expr, *, view: bool, replace: bool) -> None:
        target = relations.table(name, self.dialect)
        if not target.db:  # or DROP could find a namesake further along the search path
            [(schema,)] = self.execute("SELECT current_schema()")
            target.set("db", exp.to_identifier(schema, quoted=True))
        kind, select = "VIEW" if view else "TABLE", self.translate(query)
        old = self.translate(target)
        steps = [f"CREATE {kind} {old} AS\n{select}"]
        if replace:
            last_part = self.translate(target.this)
            target.set("this", self.table("scored").this)
            new = self.translate(target)
            steps = [
                f"CREATE {kind} {new} AS\n{select}",
                f"DROP {kind} IF EXISTS {old}",
                f"ALTER {kind} {new} RENAME TO {last_part}",
            ]
        self.run(";\n".join(steps), "Write the scored rows", counts_rows=True)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        first = self._is_idle()
        with self._cursor() as cursor:
            if first:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", prepare=False)
            yield

    def long_constants(self, columns: Mapping[str, Sequence[int | float | str]]) -> Expr:
        lists = [named(_unnested(values), label) for label, values in columns.items()]
        return sql("SELECT $lists", lists=lists)

    def _is_idle(self) -> bool:
        return self.con.info.transaction_status == TransactionStatus.IDLE

    def _set(self, **settings: str) -> None:
        """Change settings until the job ends."""

        def statement(values: Sequence[str]) -> str:
            calls = (
                f"set_config('{key}', {self.translate(text(value))}, {self._in_users_transaction})"
                for key, value in zip(settings, values, strict=True)
            )
            return f"SELECT {', '.join(calls)}"

        def restore() -> None:
            with suppress(SqltreeError):  # a lost connection has no settings
                self.execute(statement(before))

        [before] = self.execute(f"SELECT {', '.join(f'current_setting({k!r})' for k in settings)}")
        self.cleanup.callback(restore)
        self.execute(statement(list(settings.values())))

    @contextmanager
    def _cursor(self) -> Iterator[psycopg.Cursor[Row]]:
        """Our own kind of cursor, whatever the user's factories. On Ctrl-C, psycopg cancels."""
        try:
            with self.con.transaction(), psycopg.Cursor(self.con, row_factory=tuple_row) as cursor:
                cursor.adapters.register_loader("numeric", _Numeric)
                yield cursor
        except psycopg.Error as error:
            said = error.diag.message_primary or str(error).partition("\n")[0]
            if self.con.closed:
                raise SqltreeError(f"The connection to PostgreSQL was lost: {said}") from error
            more = filter(None, [error.diag.message_detail, error.diag.message_hint])
            raise SqltreeError(" ".join([f"PostgreSQL: {said}.", *more])) from error


def _unnested(values: Sequence[int | float | str]) -> Expr:
    listed = text(f"{{{', '.join(map(str, values))}}}")
    array = cast_to(listed, "FLOAT8[]" if isinstance(values[0], float) else "INT[]")
    return exp.Anonymous(this="UNNEST", expressions=[array])


def _series(values: list[Any], of: psycopg.Column) -> pd.Series[Any]:
    """A column in the dtype that DuckDB would give it."""
    import pandas as pd

    type_name = of.type_display.partition("(")[0]
    nullable = {"int2": "Int16", "int4": "Int32", "int8": "Int64", "bool": "boolean"}
    dtype = {"float4": "float32", "float8": "float64", "date": "datetime64[us]"}.get(type_name)
    if type_name in nullable:
        dtype = nullable[type_name] if None in values else nullable[type_name].lower()
    return pd.Series(values, dtype="bool" if dtype == "boolean" and None not in values else dtype)
