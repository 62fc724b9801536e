"""A source made ready for MARS: its cells, its candidate knots, and sums over its rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.mars import sums as queries
from sqltree.mars.sums import Factors, Product, Step, term
from sqltree.model.columns import NUMBERS, Column, Kind, canonical
from sqltree.model.splines import Axis, Levels
from sqltree.prepare.encoding import Encoding
from sqltree.prepare.stacking import MOST_ROWS, is_worth_stacking
from sqltree.sqlkit.build import Expr

Array = NDArray[np.float64]

PRODUCTS_PER_QUERY = 400  # each has up to three sums, and PostgreSQL selects at most 1,664 items
CROWDED = Decimal("1e-10")  # a range below this share of its values needs an origin


class _Census(NamedTuple):
    """Of one feature, by code."""

    rows: Array
    weight: Array
    finite_rows: Array
    low: Array  # NaN where a cell has no finite value
    high: Array


@dataclasses.dataclass(frozen=True)
class Design:
    """The ordered features' cells come first, as a grid with a row for each."""

    engine: Engine
    table: queries.Table
    features: tuple[Column, ...]
    levels: Mapping[int, Levels]
    knots: Array  # on the grid: the low end of each cell
    spreads: Array  # on the grid: the range of each cell's values, or NaN if it has none
    n_cells: int

    @property
    def ordered(self) -> list[int]:
        return list(self.table.axes)

    def totals(
        self,
        terms: Sequence[Factors],
        products: Sequence[Product],
        purpose: str,
        steps: Sequence[Step] = (),
    ) -> Array:
        found: list[float] = []
        for start in range(0, len(products), PRODUCTS_PER_QUERY):
            some = products[start : start + PRODUCTS_PER_QUERY]
            found += self.engine.fetch(queries.totals(self.table, terms, steps, some), purpose)[0]
        return _finite(found)

    def cross_products(
        self,
        terms: Sequence[Factors],
        by: str,
        others: Sequence[Product],
        purpose: str,
        steps: Sequence[Step],
    ) -> tuple[Array, Array]:
        """The sums of some other products, and the matrix of each pair of terms times `by`."""
        upper = np.triu_indices(len(terms))
        pairs = [(by, *term(j), *term(k)) for j, k in np.transpose(upper).tolist()]
        sums = self.totals(terms, [*others, *pairs], purpose, steps)
        matrix = np.zeros((len(terms), len(terms)))
        matrix[upper] = matrix.T[upper] = sums[len(others) :]
        return sums[: len(others)], matrix

    def cell_totals(
        self,
        terms: Sequence[Factors],
        step: Step,
        products: Sequence[tuple[Product, int]],
        purpose: str,
    ) -> list[Array]:
        """For each product, its sums by cell and power of x."""
        found: list[Array] = []
        for start in range(0, len(products), PRODUCTS_PER_QUERY):
            some = products[start : start + PRODUCTS_PER_QUERY]
            query = queries.cell_totals(self.table, terms, step, some)
            rows = _finite(self.engine.fetch_numbers(query, purpose))
            sums = np.zeros((self.n_cells, rows.shape[1] - 1))
            sums[rows[:, 0].astype(int)] = rows[:, 1:]
            found += np.split(sums, list(accumulate(most + 1 for _, most in some[:-1])), axis=1)
        return found


def _finite(sums: Sequence[float] | Array) -> Array:
    found = np.array(sums, dtype=float)
    require(
        bool(np.isfinite(found).all()),
        "The products of the columns overflow. Scale the largest down, or lower degree.",
    )
    return found


def make_design(engine: Engine, encoding: Encoding) -> Design:
    profile = encoding.profile
    origins = _origins(engine, encoding)
    census = _census(engine, encoding, origins)
    ordered = [i for i, column in enumerate(profile.features) if not column.categorical]
    width = max([2, *(len(census[i].rows) for i in ordered)])
    knots, spreads = np.full((2, len(ordered), width), np.nan)
    axes, first_cells = {}, {}
    for row, feature in enumerate(ordered):
        cells, origin = census[feature], origins.get(feature, "")
        rounded = encoding.bins and profile.features[feature].kind in NUMBERS and not origin
        own = _knots(cells, encoding.bins[feature].edges if rounded else [])
        knots[row] = np.pad(own, (0, width - len(own)), mode="edge")
        spreads[row, : len(own)] = cells.high - cells.low
        below = np.cumsum(cells.weight[1:])
        typical = float(own[1 + np.searchsorted(below, below[-1] / 2)])
        high = float(np.fmax.reduce(cells.high, initial=own[-1]))
        axes[feature] = Axis(feature, float(own[0]), typical, high, origin)
        first_cells[feature] = row * width

    levels, codes, n_cells = {}, {}, knots.size
    for feature, categories in profile.categories.items():
        values = tuple(categories.values)
        commonest = int(census[feature].weight[1 : len(values) + 1].argmax())
        levels[feature] = Levels(feature, values, values[commonest])
        codes[feature] = {value: code for code, value in enumerate(values, 1)}
        first_cells[feature] = n_cells
        n_cells += len(values) + 2  # with the missing values first, and any pooled ones last

    features = tuple(
        replace(column, missing=float(cells.rows[0]))
        for column, cells in zip(profile.features, census, strict=True)
    )
    table = queries.Table(
        rows=encoding.rows,
        features=features,
        first_cells=[first_cells[i] for i in range(len(features))],
        blocks=_blocks(engine, len(features), profile.rows_used),
        axes=axes,
        codes=codes,
        gappy=frozenset(i for i in ordered if (census[i].rows > census[i].finite_rows).any()),
    )
    if is_worth_stacking(engine, len(features)) and profile.rows_used <= MOST_ROWS:
        # Then no step names every column. Of more rows, the copy would take too much memory.
        stored = engine.store(
            "cells", table.cells_to_store(), "List each row's bins and categories"
        )
        table = dataclasses.replace(table, stored_cells=stored)
    return Design(engine, table, features, levels, knots, spreads, n_cells)


def _blocks(engine: Engine, n_features: int, n_rows: int) -> dict[range, Expr]:
    """Joined to more features than it has rows in a batch, an engine works a row at a time."""
    if is_worth_stacking(engine, n_features):
        return {}
    size = min(max(n_rows // 2, 20), 1000)
    runs = queries.runs(n_features, size)
    return {run: engine.constants("features", sqltree_feature=run) for run in runs}


def _origins(engine: Engine, encoding: Encoding) -> dict[int, str]:
    """For each exact column whose values crowd far from 0, the one nearest to 0."""
    features = encoding.profile.features
    exact = [
        index
        for index, column in enumerate(features)
        if column.kind in (Kind.INTEGER, Kind.DECIMAL)
        and not column.categorical
        and _may_be_crowded(encoding.survey.tiles[index].tops)
    ]
    if not exact:
        return {}
    query = queries.ends(encoding.rows, exact)
    origins = {}
    for feature, least, greatest in engine.fetch(query, "Find the ranges of exact numbers"):
        nearest = greatest if least.startswith("-") else least
        if 0 < Decimal(greatest) - Decimal(least) < abs(Decimal(nearest)) * CROWDED:
            origins[feature] = canonical(nearest, features[feature].kind)
    return origins


def _may_be_crowded(some: Sequence[str]) -> bool:
    """Given some of a column's values, in order."""
    return not some or Decimal(some[-1]) - Decimal(some[0]) < abs(Decimal(some[0])) * CROWDED


def _census(engine: Engine, encoding: Encoding, origins: Mapping[int, str]) -> list[_Census]:
    features = encoding.profile.features
    if not features:
        return []
    by_code: list[dict[int, Sequence[float]]] = [{} for _ in features]
    stacked = is_worth_stacking(engine, len(features))
    query = queries.census(encoding.rows, features, origins, stacked=stacked)
    for feature, code, *facts in engine.fetch(query, "Describe each bin and category"):
        by_code[feature][int(code)] = facts
    empty = (0, 0, 0, np.nan, np.nan)
    return [
        _Census(*np.array([cells.get(c, empty) for c in range(max(1, *cells) + 1)], dtype=float).T)
        for cells in by_code
    ]


def _knots(cells: _Census, edges: Sequence[str]) -> Array:
    """For each cell, a place that parts its values, and the later cells', from the earlier cells'.

    That is its least value or, where it has several, the round edge of its bin.
    """
    low = float(np.nan_to_num(np.fmin.reduce(cells.low)))
    knots = np.where(np.isnan(cells.low), np.fmax.accumulate(cells.high), cells.low)
    for code, edge in enumerate(edges[: len(knots) - 2], 2):
        if cells.low[code] < cells.high[code]:
            knots[code] = float(edge)
    return np.fmax(knots, low)
