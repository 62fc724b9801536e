"""Trino, through its Python client."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlglot import exp

from sqltree.engines import missing_driver
from sqltree.engines.base import Row
from sqltree.engines.client import Client, Result
from sqltree.engines.log import Log
from sqltree.engines.urls import connect_to
from sqltree.errors import SqltreeError
from sqltree.model.columns import Column
from sqltree.sqlkit.build import Expr, union_all
from sqltree.sqlkit.relations import Hints
from sqltree.sqlkit.types import describe_trino

try:
    from trino import auth, dbapi, exceptions
except ImportError:
    raise missing_driver("Trino", "trino") from None

MOST_BRANCHES = 20  # of a union: each takes several of the 150 stages that a query may have
_ERRORS = (exceptions.Error, exceptions.HttpError, OSError)


def open_url(url: str) -> closing[dbapi.Connection]:
    """trino://user@host:8080/catalog/schema. A password is only ever sent over HTTPS."""

    def connect(url: str) -> dbapi.Connection:
        parts = urlsplit(url)
        if not parts.hostname:
            raise ValueError
        catalog, schema, *_ = *map(unquote, parts.path.split("/")[1:]), "", ""
        user, password = unquote(parts.username or "sqltree"), unquote(parts.password or "")
        secure = bool(password) or parts.port == 443
        return dbapi.Connection(
            host=parts.hostname,
            port=parts.port or (443 if secure else 8080),
            http_scheme="https" if secure else "http",
            user=user,
            auth=auth.BasicAuthentication(user, password) if password else None,
            catalog=catalog or None,
            schema=schema or None,
        )

    return closing(connect_to("Trino", url, connect, exceptions.Error))


class Trino(Client):
    dialect, title = "trino", "Trino"

    def __init__(self, con: dbapi.Connection, log: Log) -> None:
        super().__init__(log)
        if not isinstance(con, dbapi.Connection):
            raise SqltreeError(f"con must be a Trino connection, not {type(con).__name__}.")
        self.con = con

    @contextmanager
    def stream(self, statement: str) -> Iterator[Result]:
        with self._cursor(statement) as cursor:
            yield [each.name for each in cursor.description or ()], iter(cursor.fetchone, None)

    def describe(self, relation: Expr, hints: Hints) -> list[Column]:
        with self._cursor(f"SELECT * FROM {self.translate(relation)} LIMIT 0") as cursor:
            cursor.fetchall()
            return [describe_trino(each.name, each.type_code) for each in cursor.description]

    def fetch(self, query: Expr, purpose: str) -> list[Row]:
        branches = _branches(query)
        if len(branches) <= MOST_BRANCHES:
            return super().fetch(query, purpose)
        starts = range(0, len(branches), MOST_BRANCHES)
        pieces = (union_all(b.copy() for b in branches[n : n + MOST_BRANCHES]) for n in starts)
        return [row for piece in pieces for row in self.fetch(piece, purpose)]

    @contextmanager
    def _cursor(self, statement: str) -> Iterator[Any]:
        try:
            cursor = self.con.cursor(legacy_primitive_types=False)
            try:
                yield cursor.execute(statement)
            except BaseException:
                with suppress(*_ERRORS):
                    cursor.cancel()
                raise
        except _ERRORS as error:
            raise SqltreeError(f"Trino: {getattr(error, 'message', error)}") from error


def _branches(query: Expr) -> list[Expr]:
    inner = query.unnest()
    if not isinstance(inner, exp.Union) or inner.args.get("with_") or inner.args.get("order"):
        return [query]
    return [*_branches(inner.this), *_branches(inner.expression)]
