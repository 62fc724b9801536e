"""What a model records of every row, although its trees may read only some."""

from msgspec.structs import replace

from sqltree.engines.base import Engine
from sqltree.model.columns import Column
from sqltree.prepare.columns import COLUMNS_PER_QUERY
from sqltree.prepare.encoding import Encoding
from sqltree.sqlkit.build import named, sql


def counted_features(engine: Engine, encoding: Encoding) -> tuple[Column, ...]:
    """The features, each with its number of missing values."""
    features, rows = encoding.profile.features, encoding.rows
    counts = [
        named(
            sql("COUNT(CASE WHEN $code = 0 THEN 1 END)", code=rows.layout.code(i)), f"missing_{i}"
        )
        for i in range(len(features))
    ]
    missing: list[int] = []
    for first in range(0, len(counts), COLUMNS_PER_QUERY):
        some = counts[first : first + COLUMNS_PER_QUERY]
        query = sql("SELECT $counts FROM $rows", counts=some, rows=rows.table)
        missing += engine.fetch(query, "Count the missing values")[0]
    return tuple(replace(of, missing=float(n)) for of, n in zip(features, missing, strict=True))
