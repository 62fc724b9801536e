"""Ordered columns' quantiles. They place the bins, and give drift its reference."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from sqltree.engines.base import Engine
from sqltree.model.columns import Column, canonical
from sqltree.prepare import profile_queries
from sqltree.prepare.stacking import FEW_COLUMNS, is_worth_stacking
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
    # Where every scan and branch of a query is dear, columns of one type share theirs.
    unnested = is_worth_stacking(engine, len(columns))
    apart = not unnested and engine.columnar and len(columns) <= FEW_COLUMNS
    groups: dict[object, dict[int, Column]] = {}
    for index, of in columns.items():
        block = index if apart else 0 if unnested else index // FEW_COLUMNS
        groups.setdefault((of.type, block), {})[index] = of
    query = profile_queries.quantiles(
        sample.rows,
        list(groups.values()),
        sample.weight,
        8 * max_bins,
        sample.total / max_bins,
        unnested=unnested,
    )
    found = sorted(engine.fetch(query, "Find quantiles"), key=itemgetter(0))
    for index, own in groupby(found, itemgetter(0)):
        _, _, tops, masses, weights = zip(*sorted(own, key=itemgetter(1)), strict=True)
        kind = columns[index].kind
        spelt = [canonical(top, kind) for top in tops]
        tiles[index] = Tiles(spelt, [*map(float, masses)], [*map(float, weights)])
    return tiles
