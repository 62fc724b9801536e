"""Extra cuts where the target changes sharply within a bin, as in a far tail or a narrow band.

A sample, in which rare targets are over-represented, shows which bins are worth a closer look. As a
rule none is. Otherwise one query divides those bins into fine tiles, and cuts go between tiles.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqltree.engines.base import Engine, Row
from sqltree.model.columns import canonical
from sqltree.prepare import refining_queries as queries
from sqltree.prepare.binning import Bins, cut_between
from sqltree.prepare.profile import Profile
from sqltree.prepare.refining_queries import Region, Stratum
from sqltree.sqlkit.build import any_of, sql
from sqltree.sqlkit.values import as_double, literal, value

Array = NDArray[np.float64]

CERTAIN = 16  # a difference's square over its variance: four standard errors
JUMP_SHARE = 0.2  # of the squared steps in the target's mean from each bin to the next
NOISIER = 5  # times the variance of a nearby bin
RARE_SHARE, RARE_ROWS = 1 / 8, 2_000  # a class of less is sampled apart, for this many rows
MOST_RARE_CLASSES = 32
FEWEST_TABLE_ROWS = 400  # in fewer, a bin has too few rows to cut
EXTREME = 6  # standard deviations
MOST_REGIONS = 8
MOST_CUTS = 6  # in a region
FEWEST_ROWS = 3  # on either side of a cut


class _Cells(NamedTuple):
    """By bin, and by class if there are any. A class counts as a target of 1 or 0."""

    mean: Array
    variance: Array
    error: Array  # the variance of the mean


def refine(
    engine: Engine, profile: Profile, bins: Mapping[int, Bins], centre: float, *, read_all: bool
) -> dict[int, Bins]:
    """With `read_all`, the table is small enough to need no sample."""
    coarse = {index: each for index, each in bins.items() if not each.exact}
    is_worth_it = coarse and max(profile.rows_used, profile.weight_used) >= FEWEST_TABLE_ROWS
    regions = _regions(engine, profile, coarse, centre, read_all) if is_worth_it else []
    if not regions:
        return dict(bins)
    tiles: list[list[Row]] = [[] for _ in regions]
    query = queries.fine_tiles(profile, bins, regions, centre)
    found = engine.fetch(query, "Look closely at the bins where the target changes sharply")
    for number, code, _, *tile in sorted(found):
        tiles[number].append((int(code), *tile))
    cuts: dict[int, dict[str, int]] = {}
    for region, own in zip(regions, tiles, strict=True):
        of = profile.features[region.feature]
        # Two classes' regions can overlap. The first to cut a bin keeps it, and its cuts in order.
        taken = set(cuts.get(region.feature, {}).values())
        for place in sorted(_best_cuts(np.array([tile[3:] for tile in own], dtype=float))):
            (code, _, top, *_), (next_code, bottom, *_) = own[place - 1], own[place]
            if code == next_code and code not in taken:
                cut = cut_between(of, canonical(top, of.kind), canonical(bottom, of.kind))
                cuts.setdefault(region.feature, {})[cut] = code
    return {index: each.with_cuts(cuts.get(index, {})) for index, each in bins.items()}


def _strata(engine: Engine, profile: Profile, centre: float) -> list[Stratum]:
    """The kinds of rows that the profile's sample has too few of."""
    share = profile.sample_size / profile.rows_used
    if profile.target.categorical:
        y = profile.target
        return [
            Stratum(sql("$y = $k", y=value(y), k=literal(label, y)), min(RARE_ROWS / rows, 1.0))
            for label, rows in zip(profile.classes, profile.class_rows, strict=True)
            if rows < RARE_SHARE * profile.rows_used and len(profile.classes) <= MOST_RARE_CLASSES
        ]
    query = queries.spread(profile, centre)
    [(spread,)] = engine.fetch(query, "Measure the target's spread")
    low, high = centre - EXTREME * spread, centre + EXTREME * spread
    if low <= profile.target_range[0] and profile.target_range[1] <= high:
        return []
    number = as_double(profile.target)
    tails = any_of([sql("$y < $low", y=number, low=low), sql("$y > $high", y=number, high=high)])
    # So far out lie at most a few rows in a hundred, and as a rule far fewer.
    return [Stratum(tails, min(EXTREME**2 * share, 1.0))]


def _regions(
    engine: Engine, profile: Profile, bins: Mapping[int, Bins], centre: float, read_all: bool
) -> list[Region]:
    whole = read_all or profile.sample is profile.rows
    strata = [] if whole else _strata(engine, profile, centre)
    rows = queries.weighed_sample(profile, list(bins), strata, centre, whole=whole)
    n_rows = profile.rows_used if whole else profile.sample_size
    query = queries.bin_totals(engine, profile, bins, rows, n_rows)
    totals: dict[int, list[Sequence[float]]] = {}
    for feature, *cell in engine.fetch(query, "Look for bins where the target changes sharply"):
        totals.setdefault(feature, []).append(cell)
    ranked = []
    for feature, cells in sorted(totals.items()):
        codes, described = _describe(np.array(cells, dtype=float), len(profile.classes))
        for certainty, first, last, k in _sharp_changes(described):
            label = profile.classes[k] if profile.target.categorical else None
            region = Region(feature, int(codes[first]), int(codes[last]), label)
            ranked.append((float(f"{certainty:.6g}"), region))
    return [region for _, region in sorted(ranked, key=lambda pair: -pair[0])[:MOST_REGIONS]]


def _describe(cells: Array, n_classes: int) -> tuple[Array, _Cells]:
    """From the rows of `bin_totals` to the codes that have any, and what each holds."""
    cells = cells[cells[:, 0] > 0]
    codes, places = np.unique(cells[:, 0], return_inverse=True)
    sums = np.zeros((2, 3, len(codes), max(n_classes, 1)))  # of w and w², times 1, y and y²
    if n_classes:
        sums[:, 1, places, cells[:, 1].astype(int)] = cells[:, 2:].T
        sums[:, 0], sums[:, 2] = sums[:, 1].sum(axis=-1, keepdims=True), sums[:, 1]
    else:
        sums[:, :, places, 0] = cells[:, 2:].T.reshape(2, 3, -1)
    if n_classes == 2:  # each mirrors the other
        sums = sums[..., :1]
    (weight, total, squares), (noise, noise_total, noise_squares) = sums
    mean = total / weight
    least = 1e-12 * (squares / weight).max(initial=0) + 1e-300  # below this is rounding
    variance = np.maximum(squares / weight - mean**2, least)
    error = (noise_squares - 2 * mean * noise_total + mean**2 * noise) / weight**2
    return codes, _Cells(mean, variance, np.maximum(error, least))


def _sharp_changes(cells: _Cells) -> Iterator[tuple[float, int, int, int]]:
    """(certainty, first bin, last bin, class) for each run of bins with a sharp change.

    A change within a bin shows in full between its two neighbours, so bins are compared with the
    next but one.
    """
    mean, variance, error = cells
    jump = (mean[2:] - mean[:-2]) ** 2
    certainty = jump / (error[2:] + error[:-2])
    quieter, noisier = np.sort([variance[2:], variance[:-2]], axis=0)
    sharp = (jump >= 2 * quieter) | (noisier >= NOISIER * quieter)
    sharp &= jump >= JUMP_SHARE * (np.diff(mean, axis=0) ** 2).sum(axis=0)
    sharp &= certainty >= CERTAIN
    for k in np.flatnonzero(sharp.any(axis=0)):
        starts = np.flatnonzero(sharp[:, k])
        for run in np.split(starts, np.flatnonzero(np.diff(starts) > 2) + 1):
            yield float(certainty[run, k].max()), int(run[0]), int(run[-1]) + 2, int(k)


def _best_cuts(tiles: Array) -> list[int]:
    """Places between tiles, each the one that lowers the squared error most after those before.

    A tile is its weight, and the weighted sums of the target and its square.
    """
    before = np.vstack([np.zeros(3), np.cumsum(tiles, axis=0)])
    cuts = [0, len(tiles)]
    for _ in range(MOST_CUTS):
        offers = [_best_cut(before, *cuts[i : i + 2]) for i in range(len(cuts) - 1)]
        gain, place = max(offers, key=lambda offer: offer[0])
        if not gain:
            break
        cuts = sorted([*cuts, place])
    return cuts[1:-1]


def _best_cut(before: Array, first: int, end: int) -> tuple[float, int]:
    weight, total, squares = before[end] - before[first]
    left, left_total, _ = (before[first + 1 : end] - before[first]).T
    allowed = np.minimum(left, weight - left) >= FEWEST_ROWS - 1e-6
    if not allowed.any():
        return 0.0, 0
    sizes = np.where(allowed, left * (weight - left) / weight, np.inf)
    gains = (left_total - left * total / weight) ** 2 / sizes
    best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
    variance = max((squares - total**2 / weight) / weight, 1e-9 * before[-1, 2] / weight)
    return (float(gains[best]) if gains[best] > CERTAIN * variance else 0.0), first + 1 + best
