"""The training rows' distributions in a few bins each, made from what a fit has already read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqltree.engines.base import Engine
from sqltree.model.columns import Column, Kind, canonical
from sqltree.model.reference import SCORE, Distribution
from sqltree.prepare import profile_queries
from sqltree.prepare.columns import Categories
from sqltree.prepare.profile import Profile, is_sampled
from sqltree.prepare.tiles import Sample, Tiles, read_tiles
from sqltree.sqlkit.build import Expr, column, name, sql, union_all
from sqltree.sqlkit.relations import free_name
from sqltree.sqlkit.values import as_double, as_text, is_known, value

BINS = 10
MOST_COMMON = 20
LEAST_SHARE = 0.01  # of a bin of its own: the shares of smaller ones are mostly noise
SCORE_TILES = 200
FEWEST_FAIR_ROWS = 1_000  # the effective size of a sample; chance then adds 0.01 to a PSI
_PLACES = 6  # of a share, so that the order of a sum does not show
_FULL = 1 / BINS - 10.0**-_PLACES / 2


class Survey(NamedTuple):
    """What is kept from reading the source."""

    sample: Sample  # stands for all the training rows, and lasts as long as the fit
    tiles: Mapping[int, Tiles]  # of each ordered feature


def take_survey(
    engine: Engine, profile: Profile, tiles: Mapping[int, Tiles], default_bins: int
) -> Survey:
    """`tiles` are those that placed the bins, if any did. As a rule they serve here too."""
    size, used = profile.sample_size, profile.rows_used
    share = size / used if is_sampled(used, size) else 1
    sample = Sample(profile.sample, profile.weight, profile.weight_used * share)
    if share < 1 and profile.features and not _is_fair(engine, profile, sample):
        sample = _weighted_sample(engine, profile)
        tiles = {index: each for index, each in tiles.items() if each.all_values}
    features = enumerate(profile.features)
    pending = {index: of for index, of in features if not of.categorical and index not in tiles}
    return Survey(sample, {**tiles, **read_tiles(engine, sample, pending, default_bins)})


def _is_fair(engine: Engine, profile: Profile, sample: Sample) -> bool:
    """The profile's sample takes equal rows all or not at all, so many repeats can skew it."""
    if sample.rows is profile.rows:
        return False
    query = sql(
        """SELECT SUM(w) AS total, SUM(w * w) AS squares
        FROM (SELECT SUM($weight) AS w FROM $rows GROUP BY HASH($columns)) AS distinct_rows""",
        weight=as_double(sample.weight) if sample.weight else 1.0,
        rows=sample.rows,
        columns=[column(of.name) for of in profile.features],
    )
    [(total, squares)] = engine.fetch(query, "Check that repeated rows do not skew the sample")
    by_chance = 4.5 / math.sqrt(profile.sample_size)
    return bool(
        abs(total / sample.total - 1) < by_chance and total**2 >= squares * FEWEST_FAIR_ROWS
    )


def _weighted_sample(engine: Engine, profile: Profile) -> Sample:
    """Each distinct row, picked with a chance in proportion to its weight."""
    step = profile.weight_used / profile.sample_size
    weight = Column(free_name("weight", profile.features), Kind.FLOAT, "DOUBLE")
    query = sql(
        """
        SELECT $names, GREATEST(SUM($w), $step) AS $weight FROM $rows GROUP BY $names
        HAVING (HASH(HASH($names)) & $mask) < SUM($w) * $scale
        """,
        names=[column(of.name) for of in profile.features],
        w=as_double(profile.weight) if profile.weight else 1.0,
        step=step,
        weight=name(weight.name),
        rows=profile.rows,
        mask=(1 << 40) - 1,
        scale=(1 << 40) / step,
    )
    rows = engine.store("fair_sample", query, "For drift: sample the distinct rows by weight")
    return Sample(rows, weight, profile.weight_used)


def of_features(
    engine: Engine, profile: Profile, features: Sequence[Column], survey: Survey
) -> tuple[Distribution, ...]:
    """`features` are the profile's, once their missing rows are counted."""
    weighed = _weigh(engine, survey.sample, features) if profile.weight else {}
    found = []
    for index, of in enumerate(features):
        categories = profile.categories.get(index)
        weights: dict[str | None, float] = {None: of.missing}
        total: float = profile.rows_used
        if index in weighed:
            weights, total = weighed[index], sum(weighed[index].values())
        elif categories:
            weights |= dict(zip(categories.values, categories.rows, strict=True))
        missing = weights.get(None, 0) / total
        if categories:
            shares = {label: weights.get(label, 0) / total for label in categories.values}
            found.append(_of_categories(categories, shares, missing))
        else:
            found.append(_of_tiles(survey.tiles[index].tops, survey.tiles[index].weights, missing))
    return tuple(found)


def _weigh(
    engine: Engine, sample: Sample, features: Sequence[Column]
) -> dict[int, dict[str | None, float]]:
    """The weight of each category, and of the missing values, which the profile only counted."""
    assert sample.weight
    labels = {
        index: as_text(value(of), of)
        if of.categorical
        else sql("CASE WHEN $known THEN 'known' END", known=is_known(of))
        for index, of in enumerate(features)
        if of.categorical or of.missing
    }
    if not labels:
        return {}
    query = union_all(
        profile_queries.weights_by(sample.rows, index, label, sample.weight)
        for index, label in labels.items()
    )
    found: dict[int, dict[str | None, float]] = {}
    for index, label, weight in engine.fetch(query, "For drift: weigh categories and gaps"):
        of = features[index]
        spelt = canonical(label, of.kind) if of.categorical and label is not None else label
        found.setdefault(index, {})[spelt] = weight
    return found


def _of_categories(
    categories: Categories, shares: Mapping[str, float], missing: float
) -> Distribution:
    ranked = sorted(categories.values, key=lambda label: -_rounded(shares[label]))
    common = [label for label in ranked[:MOST_COMMON] if _rounded(shares[label]) >= LEAST_SHARE]
    rest = 1 - missing - sum(shares[label] for label in common)
    unnamed = max(_rounded(1 - missing - sum(shares.values())), 10.0**-_PLACES)
    return Distribution(
        shares=(*(_rounded(shares[label]) for label in common), _rounded(rest)),
        missing=_rounded(missing),
        common=tuple(common),
        rare=tuple(ranked[len(common) :]),
        pooled=unnamed if categories.pooled else 0,
    )


def _of_tiles(tops: Sequence[str], weights: Sequence[float], missing: float) -> Distribution:
    """Tiles merged into bins of about a tenth each. A value that fills a tenth stands alone."""
    if not tops:  # so sparse a column that the sample has none of it
        return Distribution((_rounded(1 - missing),), _rounded(missing))
    total = sum(weights)
    shares = [weight / total for weight in weights]
    cuts, bins, left = [], [0.0], 1.0
    for top, (share, following) in zip(tops, pairwise([*shares, 0.0]), strict=True):
        bins[-1] += share
        left -= share
        filled = bins[-1] >= _FULL or following >= _FULL
        # After a last value that is common, an empty bin waits for any greater ones.
        ends_in_a_spike = not following and share >= _FULL
        if ends_in_a_spike or (filled and _rounded(min(bins[-1], left)) >= LEAST_SHARE):
            cuts.append(top)
            bins.append(0.0)
    return Distribution(
        shares=tuple(_rounded(share * (1 - missing)) for share in bins),
        missing=_rounded(missing),
        cuts=tuple(cuts),
    )


def of_scores(scores: Iterable[tuple[float, float]]) -> Distribution:
    """From (prediction, weight) pairs."""
    weights: dict[float, float] = {}
    for score, weight in scores:
        weights[score] = weights.get(score, 0) + weight
    ordered = sorted(score for score in weights if weights[score] > 0)
    # Each cut goes a little above its score, whose last digits differ from engine to engine.
    spread, size = ordered[-1] - ordered[0], max(-ordered[0], ordered[-1])
    places = -math.floor(math.log10(max(spread * 1e-8, size * 1e-13) or 1e-13))
    tiles: dict[str, float] = {}
    for score in ordered:
        top = canonical(repr(round(score + 10.0**-places, places)), Kind.FLOAT)
        tiles[top] = tiles.get(top, 0) + weights[score]
    return _of_tiles(list(tiles), list(tiles.values()), 0.0)


def measure_scores(engine: Engine, rows: Expr, weight: Column | None) -> Distribution | None:
    """Of the column SCORE in these rows, if there are any."""
    query = profile_queries.quantiles(rows, [{0: SCORE}], weight, SCORE_TILES, 1e300)
    found = engine.fetch(query, "For drift: find the quantiles of the predictions")
    return of_scores((float(row[2]), float(row[4])) for row in found) if found else None


def _rounded(share: float) -> float:
    return min(max(round(share, _PLACES), 0.0), 1.0)
