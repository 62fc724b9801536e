"""ClickHouse, through ClickHouse Connect."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from uuid import uuid4

from sqlglot import exp

from sqltree.engines import missing_driver
from sqltree.engines.base import WRITE_ROWS
from sqltree.engines.client import Client, Result
from sqltree.engines.log import Log
from sqltree.engines.urls import connect_to
from sqltree.errors import SqltreeError
from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import Expr, column
from sqltree.sqlkit.dialects.clickhouse import as_it_reads
from sqltree.sqlkit.relations import Hints
from sqltree.sqlkit.types import describe, describe_clickhouse

try:
    import clickhouse_connect
    from clickhouse_connect.driver.client import Client as Connection
    from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError
except ImportError:
    raise missing_driver("ClickHouse", "clickhouse") from None

# A large tree makes a long query. These are raised for our own queries, if the user may do so.
_LIMITS = {"max_query_size": 1 << 26, "max_ast_elements": 1 << 24}
_LIMITS |= {"max_expanded_ast_elements": 1 << 24}
# Binning takes half as long if every branch of a CASE is worked out for a whole block of rows.
_FOR_SPEED = {"short_circuit_function_evaluation": "disable"}
_MOMENTS = Kind.TIMESTAMP, Kind.TIMESTAMPTZ


def open_url(url: str) -> closing[Connection]:
    """clickhouse://user:password@host:8123/database, or chdb:///folder for the embedded engine."""
    return closing(
        connect_to(
            "ClickHouse", url, lambda u: clickhouse_connect.get_client(dsn=u), ClickHouseError
        )
    )


class ClickHouse(Client):
    """It needs no setting, since a user with readonly = 1 may change none."""

    dialect, title = "clickhouse", "ClickHouse"
    pack_bits = 14

    def __init__(self, con: Connection, log: Log) -> None:
        super().__init__(log)
        if not isinstance(con, Connection):
            raise SqltreeError(f"con must be a ClickHouse Client, not {type(con).__name__}.")
        self.con = con
        self._limits, self._speed = self._allowed(_LIMITS), self._allowed(_FOR_SPEED)

    def _allowed(self, settings: Mapping[str, object]) -> dict[str, object]:
        known = self.con.server_settings
        return {k: v for k, v in settings.items() if k in known and not known[k].readonly}

    def begin(self) -> None:
        self.take_turn(self.con)  # a session runs one query at a time
        # The client would add its LIMIT to our counts.
        self.cleanup.callback(setattr, self.con, "query_limit", self.con.query_limit)
        self.con.query_limit = 0
        lossy = """SELECT name, value FROM system.settings
            WHERE name LIKE '%overflow_mode%' AND value IN ('break', 'any') AND changed"""
        for setting, value in self.execute(lossy):
            raise SqltreeError(
                f"With {setting} = '{value}', ClickHouse may leave rows out and not say so. "
                "Set it to 'throw'."
            )

    @contextmanager
    def stream(self, statement: str) -> Iterator[Result]:
        with self._cancelling() as settings:
            if statement.startswith("CREATE"):
                self.con.command(statement, settings=settings)
                yield (), ()
            elif statement.startswith(("DESCRIBE", "EXPLAIN")):
                result = self.con.query(statement, settings=settings)
                yield result.column_names, result.result_rows
            else:
                with self.con.query_rows_stream(statement, settings=settings) as rows:
                    # A result with no rows comes without names.
                    names = rows.source.column_names
                    yield names or [row[0] for row in self._types(statement)], rows

    def numbers(self, statement: str, labels: Sequence[str]) -> tuple[object, int]:
        def run(speed: Mapping[str, object]) -> tuple[object, int]:
            with self._cancelling() as settings:
                counts = self.con.query_df(statement, settings={**settings, **speed})
            return counts.reindex(columns=list(labels)).astype(float), len(counts)

        if self._speed:
            with suppress(SqltreeError):  # the user's own SQL may need its short circuits
                return run(self._speed)
            self._speed = {}
        return run({})

    def describe(self, relation: Expr, hints: Hints) -> list[Column]:
        found = self._types(f"SELECT * FROM {self.translate(relation)}")
        columns = [describe_clickhouse(label, type_name) for label, type_name, *_ in found]
        # Every timestamp has both a clock and a zone, so it can be read as the model learnt it.
        learnt = {of.name: describe(of.name, of.type) for of in hints.like if of.kind in _MOMENTS}
        return [learnt.get(of.name, of) if of.kind in _MOMENTS else of for of in columns]

    def one_spelling(self, of: Column) -> Expr | None:
        return as_it_reads(column(of.name)) if of.kind is Kind.TIMESTAMP else None

    def create_new(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        head = f"VIEW {self.translate(target)}"
        if not view:
            head = f"TABLE {self.translate(target)} ENGINE = MergeTree ORDER BY tuple()"
        self.run(f"CREATE {head} AS\n{self.translate(query)}", WRITE_ROWS)

    def _types(self, statement: str) -> list[tuple[str, ...]]:
        return self.execute(f"DESCRIBE (\n{statement}\n)")

    @contextmanager
    def _cancelling(self) -> Iterator[dict[str, object]]:
        """The settings for one query."""
        query_id = str(uuid4())
        try:
            yield {"query_id": query_id, **self._limits}
        except KeyboardInterrupt:
            with suppress(ClickHouseError):  # in another session: ours is busy
                kill = f"KILL QUERY WHERE query_id = '{query_id}'"
                self.con.command(kill, settings={"session_id": str(uuid4())})
            raise
        except (ClickHouseError, StreamFailureError) as error:
            said = str(error).rpartition("Exception: ")[2].partition(" In scope ")[0]
            raise SqltreeError(f"ClickHouse: {said[:500]}") from error
