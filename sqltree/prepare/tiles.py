"""Ordered columns' quantiles. They place the bins, and give drift its reference."""

from collections.abc import Mapping
from typing import NamedTuple

from sqltree.engines.base import Engine
from sqltree.model.columns import Column, canonical
from sqltree.prepare import profile_queries
from sqltree.sqlkit.build import Expr


class Sample(NamedTuple):
    rows: Expr
    weight: Column | None
    total: float  # about the sum of the weights


class Tiles(NamedTuple):
    """Ascending runs of a column's values."""

    tops: list[str]
    masses: list[float]  # in which no one value counts for more than a bin
    weights: list[float]
    all_values: bool = False  # whether every row was read


def read_tiles(
    engine: Engine, sample: Sample, columns: Mapping[int, Column], max_bins: int
) -> dict[int, Tiles]:
    """Eight tiles for each bin."""
    tiles = {index: Tiles([], [], []) for index in columns}
    if not columns:
        return tiles
    query = profile_queries.quantiles(
        sample.rows,
        columns,
        sample.weight,
        8 * max_bins,
        sample.total / max_bins,
        columnar=engine.columnar and len(columns) <= 50,
    )
    for index, _, top, mass, weight in sorted(engine.fetch(query, "Find quantiles")):
        tiles[index].tops.append(canonical(top, columns[index].kind))
        tiles[index].masses.append(float(mass))
        tiles[index].weights.append(float(weight))
    return tiles
