"""Working tables inside the user's open transaction.

There, a dropped table keeps its file and its locks until the user commits. So tables are emptied
and filled again, under one savepoint whose rollback frees them all when the job ends.
"""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqltree.errors import SqltreeError

if TYPE_CHECKING:
    from sqltree.engines.postgres.engine import Postgres

_ROWS_WRITTEN = """
SELECT SUM(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_user_tables
WHERE NOT relname ^@ '_sqltree'"""


@dataclass(eq=False)
class _Table:
    spare_name: str
    shape: Hashable  # the role and columns that it was made for
    in_use_as: str | None = None


class TablePool:
    def __init__(self, engine: Postgres) -> None:
        self._engine = engine
        self._tables: list[_Table] = []
        self._savepoint = engine.table("job").name
        engine.execute_bare(f"SAVEPOINT {self._savepoint}")
        self._rows_written = engine.execute(_ROWS_WRITTEN)

    def write(self, name: str, select: str, purpose: str) -> None:
        shape = name, self._engine.describe(f"({select}) AS rows")
        old = self._in_use(name)
        new = next((t for t in self._tables if t.shape == shape and not t.in_use_as), None)
        if new:
            steps = [f"INSERT INTO pg_temp.{new.spare_name}\n{select}"]
        else:
            new = _Table(self._engine.table(f"spare_{len(self._tables)}").name, shape)
            steps = [f"CREATE TEMP TABLE {new.spare_name} AS\n{select}"]
        if old:
            steps.append(f"ALTER TABLE pg_temp.{name} RENAME TO {old.spare_name}")
        steps.append(f"ALTER TABLE pg_temp.{new.spare_name} RENAME TO {name}")
        steps.append(f"ANALYZE pg_temp.{name}")
        self._engine.run(";\n".join(steps), purpose, counts_rows=True)
        if new not in self._tables:
            self._tables.append(new)
        new.in_use_as = name
        if old:
            self._empty(old)

    def drop(self, name: str) -> None:
        if table := self._in_use(name):
            statement = f"ALTER TABLE pg_temp.{name} RENAME TO {table.spare_name}"
            self._engine.run(statement, "Set a working table aside")
            self._empty(table)

    def close(self) -> None:
        engine = self._engine
        with suppress(SqltreeError):  # a lost connection takes its tables with it
            # A rollback would also undo `into`, or what on_query wrote through this connection.
            if not engine.has_failed and (
                engine.has_created or engine.execute(_ROWS_WRITTEN) != self._rows_written
            ):
                for table in self._tables:
                    engine.execute(engine.remove(table.in_use_as or table.spare_name))
            else:
                engine.execute_bare(f"ROLLBACK TO SAVEPOINT {self._savepoint}")
            engine.execute_bare(f"RELEASE SAVEPOINT {self._savepoint}")

    def _in_use(self, name: str) -> _Table | None:
        return next((table for table in self._tables if table.in_use_as == name), None)

    def _empty(self, table: _Table) -> None:
        # TRUNCATE frees the space at once only under the savepoint that the table belongs to.
        self._engine.run_bare(f"TRUNCATE pg_temp.{table.spare_name}", "Empty a working table")
        table.in_use_as = None
