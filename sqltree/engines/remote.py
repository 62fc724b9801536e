"""What the engines on a server share."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from sqltree.engines.base import Engine, Row
from sqltree.engines.duckdb.engine import DuckDB
from sqltree.sqlkit.build import Expr, sql

if TYPE_CHECKING:
    import pandas as pd


def frame_of(labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> pd.DataFrame:
    import pandas as pd

    columns = list(zip(*rows, strict=True)) or [()] * len(labels)
    # As a float, a long whole number would lose digits.
    gappy = [None in each and set(map(type, each)) == {int, type(None)} for each in columns]
    series = [
        pd.Series(pd.array(values) if nullable else values, name=label)
        for label, values, nullable in zip(labels, columns, gappy, strict=True)
    ]
    return pd.concat(series, axis=1)


class Remote(Engine):
    """Rows stay on the server. Their counts can come to DuckDB, which scores them far sooner."""

    columnar = False

    @cached_property
    def local(self) -> DuckDB:
        local = DuckDB(None, self.log)
        local.assists_server = True
        self.cleanup.enter_context(local.job())
        return local

    def bring(self, query: Expr, purpose: str) -> Expr:
        assert isinstance(query, exp.Query)
        statement, started = self._sql(query), time.perf_counter()
        counts, size = self.numbers(statement, query.named_selects)
        self._log(statement, purpose, started, size)
        table = self.local.table("brought")
        self.local.con.register(table.name, counts)
        return sql("SELECT * FROM $counts", counts=table)

    def keep_locally(self, role: str, labels: Sequence[str], rows: Sequence[Row]) -> exp.Table:
        """Aggregates as a table that `local` can read."""
        table = self.local.table(role)
        self.local.con.register(table.name, frame_of(labels, rows))
        return table

    def numbers(self, statement: str, labels: Sequence[str]) -> tuple[object, int]:
        """A result of numbers, as something that DuckDB can read, and its length."""
        import pandas as pd

        counts = pd.DataFrame(self.execute(statement), columns=list(labels), dtype=float)
        return counts, len(counts)
