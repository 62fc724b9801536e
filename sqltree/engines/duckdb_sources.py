"""Every kind of source, as a relation in DuckDB."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqltree.engines.types import describe
from sqltree.model.columns import Column
from sqltree.queries import sources
from sqltree.queries.build import sql, text
from sqltree.queries.sources import Source

if TYPE_CHECKING:
    from sqltree.engines.duckdb import DuckDB


def open_source(engine: DuckDB, source: object, like: Sequence[Column]) -> Source:
    label, stable = "", False
    if isinstance(source, os.PathLike):
        source = os.fspath(source)
    if not isinstance(source, str):
        relation = engine.table("frame")
        engine.con.register(relation.name, source)
        engine.cleanup.callback(engine.con.unregister, relation.name)
    elif sources.is_file(source):
        label, stable = source, source.endswith(".parquet")
        reader = "READ_PARQUET($p)" if stable else "READ_CSV($p)"
        relation = sources.subquery(sql("SELECT * FROM " + reader, p=text(source)))
    else:
        label, relation = source, sources.relation(source)
        if not sources.is_query(source):
            views = sql(
                "SELECT 1 FROM duckdb_views() WHERE NOT internal AND LOWER(view_name) = LOWER($v)",
                v=text(relation.name),
            )
            stable = not engine.execute(engine.translate(views))
    select = engine.translate(sql("SELECT * FROM $rows", rows=relation))
    columns = tuple(describe(row[0], row[1]) for row in engine.execute(f"DESCRIBE {select}"))
    return Source(relation, columns, stable, label)
