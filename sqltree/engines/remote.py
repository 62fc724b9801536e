"""What the engines on a server share."""

import time
from functools import cached_property

from msgspec.structs import replace

from sqltree.engines.base import Engine
from sqltree.engines.duckdb.engine import DuckDB
from sqltree.model.fitted import Query
from sqltree.queries.build import Expr, sql


class Remote(Engine):
    """Rows stay on the server. Their counts can come to DuckDB, which scores them far sooner."""

    columnar = False

    @cached_property
    def local(self) -> DuckDB:
        local = DuckDB(None, self._log_as_local)
        self.cleanup.enter_context(local.job())
        return local

    def bring(self, query: Expr, purpose: str) -> Expr:
        statement, started = self._sql(self.keep_rendered(query)), time.perf_counter()
        counts = self.frame(query)
        self._log(statement, purpose, started, len(counts))
        table = self.local.table("brought")
        self.local.con.register(table.name, counts)
        return sql("SELECT * FROM $counts", counts=table)

    def _log_as_local(self, query: Query) -> None:
        self._record(replace(query, progress=self.progress, local=True))
