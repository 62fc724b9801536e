"""Encoding a source once as small codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sqltree.engines.base import Engine
from sqltree.model.columns import Column
from sqltree.prepare import codes as queries
from sqltree.prepare import profile_queries, stacking
from sqltree.prepare.binning import Bins, choose_bins
from sqltree.prepare.distributions import Survey, take_survey
from sqltree.prepare.layout import Rows, named_layout, packed_layout
from sqltree.prepare.profile import Profile
from sqltree.prepare.refining import refine
from sqltree.prepare.target import Classes, Numeric, Target
from sqltree.prepare.tiles import Sample, Tiles, read_tiles
from sqltree.prepare.wild import tamed
from sqltree.sqlkit.build import Expr, name, named, ref, sql
from sqltree.sqlkit.values import as_double, cast, list_position, value

MaxBins = int | Literal["auto"] | None

DEFAULT_BINS = 63  # with the code for missing, six bits
LARGE_ROWS = 100_000
MOST_EXACT_VALUES = 250_000  # rows × ordered columns
MOST_EXACT_COLUMNS = 100
FINE_BINS = 255
MOST_FINE_VALUES = 2_000_000
PACKED_ROWS = 30_000


@dataclass(frozen=True)
class Encoding:
    profile: Profile
    rows: Rows
    max_bins: int | None
    bins: Mapping[int, Bins]  # for each ordered feature, unless cuts are exact
    survey: Survey  # for drift


def bins_to_use(profile: Profile, max_bins: MaxBins) -> int | None:
    if max_bins != "auto":
        return max_bins
    if not _is_modest(profile):
        return DEFAULT_BINS
    small = profile.rows_used < LARGE_ROWS
    return (
        None if small and profile.rows_used * _ordered(profile) <= MOST_EXACT_VALUES else FINE_BINS
    )


def _ordered(profile: Profile) -> int:
    return len(profile.features) - len(profile.categories)


def _is_modest(profile: Profile) -> bool:
    ordered = _ordered(profile)
    return ordered <= MOST_EXACT_COLUMNS and profile.rows_used * ordered <= MOST_FINE_VALUES


def find_tiles(engine: Engine, profile: Profile, max_bins: int) -> dict[int, Tiles]:
    """Quantiles of each ordered feature, from the sample where that shows enough values."""
    pending = {i: c for i, c in enumerate(profile.features) if not c.categorical}
    readings = [(profile.sample, profile.sample_rows), (profile.rows, profile.rows_used)]
    tiles: dict[int, Tiles] = {}
    for rows, n_rows in readings:
        whole = n_rows == profile.rows_used
        total = profile.weight_used * n_rows / profile.rows_used
        read = read_tiles(engine, Sample(rows, profile.weight, total), pending, max_bins)
        for index, found in read.items():
            # With few values in the sample, a rare one that it missed deserves a bin too.
            if whole or len(found.tops) > max_bins:
                tiles[index] = found._replace(all_values=whole)
                del pending[index]
    return tiles


def find_bins(profile: Profile, tiles: Mapping[int, Tiles], max_bins: int) -> dict[int, Bins]:
    return {
        index: choose_bins(
            profile.features[index], each.tops, each.masses, max_bins, all_values=each.all_values
        )
        for index, each in tiles.items()
    }


def encode(
    engine: Engine,
    profile: Profile,
    max_bins: MaxBins,
    *,
    auto_bins: int | None = None,
    keep_values: bool = False,
    centred: bool = True,
    packed: bool = False,
    tame: bool = False,
) -> Encoding:
    """Under "auto", the table's size sets the bins unless `auto_bins` does, and they get extra cuts
    where the target changes sharply. Exact codes always have their values kept beside them; binned
    ones with `keep_values`. `packed` packs even a small table's codes.

    A numeric target has its median taken off if `centred`. With `tame`, a few wild values of it
    count as the others' extreme.
    """
    wide = len(profile.features) > MOST_EXACT_COLUMNS and not keep_values
    packed = packed or wide or profile.rows_used >= PACKED_ROWS
    median = 0.0
    if not profile.target.categorical:
        middle = profile_queries.middle(profile.sample, profile.target)
        median = engine.fetch(middle, "Find the target's median")[0][0] or 0.0
        profile = tamed(engine, profile, median) if tame else profile
    automatic = max_bins == "auto"
    max_bins = auto_bins if automatic and auto_bins else bins_to_use(profile, max_bins)
    tiles = find_tiles(engine, profile, max_bins) if max_bins else {}
    bins = find_bins(profile, tiles, max_bins) if max_bins else {}
    if automatic:
        bins = refine(engine, profile, bins, median, read_all=_is_modest(profile))
    survey = take_survey(engine, profile, tiles, DEFAULT_BINS)
    source, listed_codes = _with_stacked_codes(engine, profile, bins, keep_values)
    joins: list[Expr] = []

    def place(column: Column, values: Sequence[str], table: Expr | None = None) -> Expr:
        alias = f"{profile.prefix}code_{len(joins)}"
        # With SELECT alone, the table would cost each statement another scan.
        if table and not (engine.read_only and len(values) <= engine.most_listed):
            joins.append(queries.table_join(column, table, alias))
        # Every join is a level of the query plan, so only so many columns can have one.
        elif len(values) > queries.LONGEST_LIST and len(joins) < 50:
            joins.append(queries.dictionary_join(column, values, alias))
        else:
            return list_position(column, values)
        return ref(alias)

    codes, top_codes, kept = [], [], []
    for index, column in enumerate(profile.features):
        if categories := profile.categories.get(index):
            top_codes.append(len(categories.values) + categories.pooled)
            pooled_code = top_codes[-1] if categories.pooled else None
            found = place(column, categories.values, categories.table)
            codes.append(queries.category_code(column, found, pooled_code))
        elif max_bins:
            top_codes.append(len(bins[index].edges) + 1)
            code = listed_codes.get(index) or queries.with_extra_cuts(
                queries.bin_code(column, bins[index].stretches), column, bins[index].extra_cuts
            )
            codes.append(code)
        else:
            codes.append(queries.rank_code(column))
        if not categories and (keep_values or not max_bins):
            kept.append(named(value(column), name(queries.kept_value(index))))
    if codes and len(top_codes) == len(codes) and packed:
        layout = packed_layout(top_codes)
        if engine.read_only:  # nothing is stored, and a statement computes only the codes it reads
            layout = layout.unpacked([column.name for column in profile.features])
    else:
        layout = named_layout([column.name for column in profile.features])

    kind: Target
    if profile.target.categorical:
        kind = Classes((1.0,) * len(profile.classes))
        target = cast(queries.from_zero(place(profile.target, profile.classes)), "SMALLINT")
    else:
        centre = median if centred else 0.0
        kind, target = Numeric(centre), profile.number(centre)
    query = sql(
        "SELECT 0 AS node, $target AS target, $weight, $exposure, $words, $kept FROM $rows",
        target=target,
        weight=[named(as_double(profile.weight), "weight")] if profile.weight else [],
        exposure=[named(as_double(profile.exposure), "exposure")] if profile.exposure else [],
        words=queries.words(layout, codes),
        kept=kept,
        rows=source,
    )
    query.set("joins", joins)
    if packed:
        engine.expect_packed_rows()
    purpose = "Encode each value as a small whole number; 0 is missing"
    table = engine.store_rows("encoded", query, purpose, profile.rows_used * layout.row_bytes)
    if survey.sample.rows is not profile.rows:
        engine.drop("source")
    rows = Rows(table, layout, kind, weighted=bool(profile.weight))
    return Encoding(profile, rows, max_bins, bins, survey)


def _with_stacked_codes(
    engine: Engine, profile: Profile, bins: Mapping[int, Bins], keep_values: bool
) -> tuple[Expr, dict[int, Expr]]:
    """The rows to encode, and any codes that they already have."""
    stacked = stacking.to_stack(engine, profile.features, bins, profile.rows_used)
    if not stacked or engine.read_only:
        return profile.rows, {}
    others = [of for i, of in enumerate(profile.features) if keep_values or i not in stacked]
    others += filter(None, [profile.target, profile.weight, profile.exposure])
    names = list(dict.fromkeys(of.name for of in others))
    return stacking.with_codes(
        engine, profile.rows, profile.features, stacked, names, profile.prefix
    )
