"""What the engines on a server share."""

import time
from collections.abc import Sequence
from functools import cached_property

from sqlglot import exp

from sqltree.engines.base import Engine
from sqltree.engines.duckdb.engine import DuckDB
from sqltree.sqlkit.build import Expr, sql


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

    def numbers(self, statement: str, labels: Sequence[str]) -> tuple[object, int]:
        """A result of numbers, as something that DuckDB can read, and its length."""
        import pandas as pd

        counts = pd.DataFrame(self.execute(statement), columns=list(labels), dtype=float)
        return counts, len(counts)
