"""Running a job on a psycopg connection."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any

from msgspec.structs import replace
from sqlglot import exp

from sqltree.engines import missing_driver
from sqltree.engines.base import Row
from sqltree.engines.log import Log
from sqltree.engines.postgres import replacing
from sqltree.engines.postgres.pool import TablePool
from sqltree.engines.read_only import ReadOnly
from sqltree.engines.urls import connect_to
from sqltree.errors import SqltreeError
from sqltree.inputs import as_file, is_query
from sqltree.model.columns import Column, Kind
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, column, named, sql, text
from sqltree.sqlkit.dialects.postgres import short_name
from sqltree.sqlkit.dialects.rewriting import cast_to
from sqltree.sqlkit.relations import NO_HINTS, Hints, Source
from sqltree.sqlkit.types import describe_postgres, refuse_repeats
from sqltree.sqlkit.values import as_text, cast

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
# Values are read as text, which must be exact and in one spelling.
_FORMATS = {
    "client_encoding": "UTF8",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
}
_FOR_SPEED = {
    # Compiling a long CASE takes far longer than running it.
    "jit": "off",
    # Working tables are analysed only to learn their size and their number of nodes.
    "default_statistics_target": "5",
}
# Either would give a large table's rows in another order.
_IN_STORED_ORDER = {"max_parallel_workers_per_gather": "0", "synchronize_seqscans": "off"}
_RIGHTS = """
SELECT current_setting('transaction_read_only') = 'off'
        AND has_database_privilege(current_database(), 'TEMP'),
    pg_backend_pid(), current_setting('transaction_isolation')"""
_TYPES = """
SELECT CASE WHEN typtype = 'e' THEN 'enum' WHEN typname = 'citext' THEN 'citext'
    ELSE format_type(oid, modifier) END, pg_type_is_visible(oid)
FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS c (oid, modifier, place)
JOIN pg_type USING (oid) ORDER BY place"""


def open_url(url: str) -> Connection:
    """Connect to postgresql://user:password@host/database."""
    connect = partial(psycopg.connect, autocommit=True)
    return connect_to("PostgreSQL", url, connect, psycopg.OperationalError)


class _Numeric(Loader):
    """A sum of whole numbers is NUMERIC here, and an int on the other engines."""

    def load(self, data: Buffer) -> int | Decimal:
        digits = bytes(data).decode()
        return int(digits) if digits.lstrip("-").isdigit() else Decimal(digits)


class Postgres(ReadOnly):
    """With working tables, each statement is a transaction of its own or has a savepoint within
    the user's. Where they are not allowed, or a pooler would lose them, the job is one transaction.
    """

    dialect = "postgres"
    pack_bits = 14  # past this, a hash table of counts outgrows the processor's cache

    def __init__(self, con: Connection, log: Log) -> None:
        super().__init__(log)
        if not isinstance(con, psycopg.Connection):
            raise SqltreeError(f"con must be a psycopg.Connection, not {type(con).__name__}.")
        self.con = con
        self.has_created = False  # a table or view for the user
        self._in_transaction = False  # one that lasts for the whole job, the user's or ours
        self._has_snapshot = False
        self._may_write = False
        self._citext: set[str] = set()  # the columns of that type

    def begin(self) -> None:
        self.take_turn(self.con)  # it is in one transaction at a time
        if self.con.closed:
            raise SqltreeError("The connection to PostgreSQL is closed.")
        self._in_transaction = not self._is_idle()
        [(self._may_write, process, isolation)] = self.execute(_RIGHTS)
        # A pooler gives its clients process numbers of its own.
        self.read_only = not self._may_write or process != self.con.info.backend_pid
        if self._in_transaction:
            self._has_snapshot = self.read_only and isolation != "read committed"
        else:
            if self.read_only:
                self._hold_one_transaction()
            self._has_snapshot = True
        self._set(**_FORMATS)
        self._tune(**_FOR_SPEED)
        with suppress(SqltreeError):
            [(work_mem,)] = self.execute("SELECT setting FROM pg_settings WHERE name = 'work_mem'")
            self._tune(work_mem=str(max(int(work_mem), _LEAST_WORK_MEM_KB)))

    def _hold_one_transaction(self) -> None:
        self.cleanup.enter_context(self._plain_errors())
        self.cleanup.enter_context(self.con.transaction())
        self.execute_bare("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self._in_transaction = True

    def require_tables(self, learner: str) -> None:
        if self._may_write:  # they last as long as the transaction, even through a pooler
            self.read_only = self.may_change = False
        super().require_tables(learner)

    @property
    def has_failed(self) -> bool:
        return self.con.info.transaction_status == TransactionStatus.INERROR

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
        names, oids, modifiers = self.describe(self.translate(relation))
        with self._cursor() as cursor:
            types = cursor.execute(_TYPES, [list(oids), list(modifiers)]).fetchall()
            # The user's own transaction may see others' commits.
            stable = self._has_snapshot and not is_query(source)
            if stable:
                kind = "SELECT relkind IN ('r', 'p', 'm') FROM pg_class WHERE oid = %s::regclass"
                [(stable,)] = cursor.execute(kind, [self.translate(relation)]).fetchall()
        refuse_repeats(names)
        columns = []
        for label, (type_name, visible) in zip(names, types, strict=True):
            described = describe_postgres(label, type_name)
            if type_name == "citext":
                self._citext.add(label)
                # Off the search path, it still groups without regard to case, but = does not.
                described = replace(described, ignores_case=visible)
            columns.append(described)
        return self.opened(Source(relation, tuple(columns), stable, source))

    def describe(self, relation: str) -> tuple[tuple[Any, ...], ...]:
        """The names, types and type modifiers of a relation's columns."""
        with self._cursor() as cursor:
            cursor.execute(f"SELECT * FROM {relation} LIMIT 0")
            result, names = cursor.pgresult, tuple(each.name for each in cursor.description or ())
            assert result
            places = range(len(names))
            return names, tuple(map(result.ftype, places)), tuple(map(result.fmod, places))

    def one_spelling(self, of: Column) -> Expr | None:
        if of.name not in self._citext:
            return None
        x = column(of.name)
        if not of.ignores_case:
            return cast(x, "TEXT")
        template = "FIRST_VALUE($x) OVER (PARTITION BY $x ORDER BY $spelling)"
        return sql(template, x=x, spelling=as_text(x.copy(), of))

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
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else [(max(cursor.rowcount, 0),)]

    def execute_bare(self, statement: str) -> None:
        """Run a statement in the user's transaction, with no savepoint of its own."""
        with self._plain_errors(), psycopg.ClientCursor(self.con) as cursor:
            cursor.execute(statement)

    def run_bare(self, statement: str, purpose: str) -> None:
        started = time.perf_counter()
        self.execute_bare(statement)
        self._log(statement, purpose, started, 0)

    def frame(self, query: Expr) -> pd.DataFrame:
        import pandas as pd

        self._tune(**_IN_STORED_ORDER)
        with self._cursor() as cursor:
            rows = cursor.execute(self.translate(query)).fetchall()
            described = cursor.description or []
        full = {short_name(each.alias): each.alias for each in query.find_all(exp.Alias)}
        columns = [
            _series([row[index] for row in rows], each).rename(full.get(each.name, each.name))
            for index, each in enumerate(described)
        ]
        return pd.concat(columns, axis=1)

    def copy_csv(self, query: Expr, out: IO[bytes]) -> None:
        """Stream a query's rows, with a header."""
        self._tune(**_IN_STORED_ORDER)
        statement = f"COPY ({self.translate(query)}) TO STDOUT (FORMAT csv, HEADER)"
        with self._cursor() as cursor, cursor.copy(statement) as copy:
            out.writelines(copy)

    def write(self, table: str, select: str, purpose: str, *, exists: bool) -> None:
        if self._in_transaction:
            self._pool.write(table, select, purpose)
            return
        new = f"{table}_next" if exists else table
        steps = [f"CREATE TEMP TABLE {new} AS\n{select}"]
        if exists:
            steps += [self.remove(table), f"ALTER TABLE pg_temp.{new} RENAME TO {table}"]
        steps.append(f"ANALYZE pg_temp.{table}")
        self.run(";\n".join(steps), purpose, counts_rows=True)

    def remove(self, table: str) -> str:
        return f"DROP TABLE IF EXISTS pg_temp.{table}"

    def discard(self, table: str) -> None:
        if self._in_transaction:
            self._pool.drop(table)
        else:
            super().discard(table)

    @cached_property
    def _pool(self) -> TablePool:
        pool = TablePool(self)
        self.cleanup.callback(pool.close)
        return pool

    def is_temporary(self, table: str) -> bool:
        query = "SELECT 1 FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relname = $n"
        return bool(self.execute(self.translate(sql(query, n=text(table)))))

    def create_new(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        super().create_new(target, query, view=view)
        self.has_created = True

    def create_or_replace(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        if not target.db:  # or a namesake further along the search path would be replaced
            [(schema,)] = self.execute("SELECT current_schema()")
            target.set("db", exp.to_identifier(schema, quoted=True))
        with self._cursor():
            replacing.create_or_replace(self, target, query, view=view)
        self.has_created = True

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if not self._is_idle():  # within the user's transaction, the source has been copied
            yield
            return
        with self._cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield

    def long_constants(self, columns: Mapping[str, Sequence[int | float | str]]) -> Expr:
        lists = [named(_unnested(values), label) for label, values in columns.items()]
        return sql("SELECT $lists", lists=lists)

    def _is_idle(self) -> bool:
        return self.con.info.transaction_status == TransactionStatus.IDLE

    def _tune(self, **settings: str) -> None:
        """As `_set`, for settings that the job can do without."""
        for key, value in settings.items():
            with suppress(SqltreeError):
                self._set(**{key: value})

    def _set(self, **settings: str) -> None:
        """Change settings until the job ends."""

        def statement(values: Sequence[str]) -> str:
            calls = (
                f"set_config('{key}', {self.translate(text(value))}, {self._in_transaction})"
                for key, value in zip(settings, values, strict=True)
            )
            return f"SELECT {', '.join(calls)}"

        [before] = self.execute(f"SELECT {', '.join(f'current_setting({k!r})' for k in settings)}")
        self.cleanup.callback(self.execute_quietly, statement(before))
        self.execute(statement(list(settings.values())))

    @contextmanager
    def _cursor(self) -> Iterator[psycopg.Cursor[Row]]:
        """Our own kind of cursor, whatever the user's factories. On Ctrl-C, psycopg cancels.

        It prepares nothing: a prepared SELECT * fails once its table has gained a column.
        """
        if self.has_failed:
            raise SqltreeError("The connection's transaction has failed. Roll it back first.")
        with (
            self._plain_errors(),
            self.con.transaction(),
            psycopg.ClientCursor(self.con, row_factory=tuple_row) as cursor,
        ):
            cursor.adapters.register_loader("numeric", _Numeric)
            yield cursor

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            said = error.diag.message_primary or str(error).partition("\n")[0]
            if self.con.closed:
                raise SqltreeError(f"The connection to PostgreSQL was lost: {said}") from error
            more = list(filter(None, [error.diag.message_detail, error.diag.message_hint]))
            if said.startswith("row is too big"):
                more.append(
                    "A row of its tables holds about 1,000 numbers, or 650 columns for MARS. "
                    "Use fewer columns, with features or exclude."
                )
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
