"""The queries that find where the target changes sharply within a bin."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import exp

from sqltree.engines.base import Engine
from sqltree.model.columns import Column
from sqltree.prepare import profile_queries, stacking
from sqltree.prepare.binning import Bins
from sqltree.prepare.codes import bin_code, from_zero
from sqltree.prepare.profile import Profile
from sqltree.sqlkit.build import (
    Expr,
    all_of,
    any_of,
    case,
    column,
    named,
    own,
    pick,
    ref,
    sql,
    union_all,
    with_steps,
)
from sqltree.sqlkit.values import as_double, as_text, is_known, list_position, literal, value

TILES = 500  # for a region's rows, and as many again for its unusual targets


class Stratum(NamedTuple):
    """Rows that are sampled at a rate of their own."""

    test: Expr
    share: float


class Region(NamedTuple):
    """A run of one feature's bins."""

    feature: int
    first_code: int
    last_code: int
    label: str | None  # the class that changes there


def spread(profile: Profile, centre: float) -> Expr:
    y = profile.number(centre)
    return sql("SELECT SQRT(AVG($y * $y)) AS spread FROM $rows", y=y, rows=profile.sample)


def _weight(profile: Profile) -> Expr:
    return as_double(profile.weight) if profile.weight else own(1.0)


def _renamed(profile: Profile, feature: int) -> Column:
    return replace(profile.features[feature], name=f"x_{feature}")


def weighed_sample(
    profile: Profile,
    features: Sequence[int],
    strata: Sequence[Stratum],
    centre: float,
    *,
    whole: bool,
) -> Expr:
    """Rows with the features, the target `y`, the weight `w`, and how many each `stands_for`."""
    if profile.target.categorical:
        y = from_zero(list_position(profile.target, profile.classes))
    else:
        y = profile.number(centre)

    def rows_of(rows: Expr, stands_for: Expr | float, *tests: Expr) -> Expr:
        query = sql(
            "SELECT $values, $y AS y, $w AS w, $stands_for AS stands_for FROM $rows",
            values=[named(column(profile.features[i].name), f"x_{i}") for i in features],
            y=y.copy(),
            w=_weight(profile),
            stands_for=stands_for,
            rows=rows,
        )
        query.set("where", exp.Where(this=all_of(tests)) if tests else None)
        return query

    if not strata:
        return rows_of(profile.rows if whole else profile.sample, 1.0)
    is_rare = any_of(stratum.test.copy() for stratum in strata)
    share = case([(each.test.copy(), each.share) for each in strata], 1.0)
    is_usual = sql("NOT $is_rare", is_rare=is_rare.copy())
    usual = rows_of(profile.sample, profile.rows_used / profile.sample_size, is_usual)
    hashed = [*(profile.features[i] for i in features), profile.target]
    picked = sql(
        "CASE WHEN $is_rare THEN $draw < $share * $draws ELSE FALSE END",
        is_rare=is_rare.copy(),
        draw=profile_queries.draw(hashed),
        share=share,
        draws=float(profile_queries.DRAWS),
    )
    rare = rows_of(profile.rows, sql("1e0 / $share", share=share), is_rare, picked)
    return union_all([usual, rare])


def bin_totals(
    engine: Engine, profile: Profile, bins: Mapping[int, Bins], rows: Expr, n_rows: int
) -> Expr:
    """(feature, code, class or 0, sums…). The sums are of the weight that rows stand for, and then
    of that times `stands_for` again, for standard errors: each times 1, and any y and y²."""
    has_classes = profile.target.categorical
    powers = {"": ""} if has_classes else {"": "", "_y": " * y", "_yy": " * y * y"}
    weights = {"weight": "w * stands_for", "noise": "w * stands_for * stands_for"}
    sums = [
        sql(f"SUM({weight}{power}) AS {label}{suffix}")
        for label, weight in weights.items()
        for suffix, power in powers.items()
    ]

    def totals(feature: Expr | int, code: Expr, source: str, **parts: Expr) -> Expr:
        return sql(
            f"SELECT $feature AS feature, $code AS code, $k AS class, $sums FROM {source} "
            "GROUP BY $keys",
            feature=feature,
            code=code,
            k=ref("y") if has_classes else 0,
            sums=sums,
            keys=[*[1] * isinstance(feature, Expr), 2, *[3] * has_classes],
            **parts,
        )

    selects = []
    if stacked := stacking.to_stack(engine, profile.features, bins, n_rows):
        values = stacking.doubles([_renamed(profile, i) for i in stacked])
        carried = ["y", "w", "stands_for"]
        coded = stacking.coded(engine, exp.table_("sampled"), stacked, values, carried)
        selects.append(totals(ref("feature"), ref("code"), "($coded) AS coded", coded=coded))
    rest = [i for i in bins if i not in stacked]
    codes = [bin_code(_renamed(profile, i), bins[i].stretches) for i in rest]
    if engine.columnar and len(rest) <= stacking.FEW_COLUMNS:
        selects += [totals(i, code, "sampled") for i, code in zip(rest, codes, strict=True)]
    else:
        features = profile_queries.listed("features", place=range(len(rest)), listed_feature=rest)
        code, source = pick(ref("place"), codes), "sampled CROSS JOIN $features"
        selects.append(totals(ref("listed_feature"), code, source, features=features))
    return with_steps(union_all(selects), sampled=rows)


def fine_tiles(
    profile: Profile, bins: Mapping[int, Bins], regions: Sequence[Region], centre: float
) -> Expr:
    """(region, code, tile, least value, greatest value, sums of the weight times 1, y and y²).

    Half of the mass that the tiles share out is weight, and half is distance from the mean target.
    So the rows of a rare class get about a tile each, and a value that outweighs a tile gets one
    to itself.
    """
    return union_all(
        sql(
            """
            SELECT $number AS region, code, tile, $bottom AS bottom, $top AS top,
                SUM(w) AS weight, SUM(wy) AS total, SUM(wyy) AS squares
            FROM (
                SELECT *, FLOOR(SUM(mass) OVER ascending - mass + 1e-7)
                    + FLOOR(SUM(mass) OVER ascending + 1e-7) AS tile
                FROM (
                    SELECT *, $tiles * (w / SUM(w) OVER ()
                        + unusual / (SUM(unusual) OVER () + 1e-300)) AS mass
                    FROM (
                        SELECT *, ABS(wy - w * (SUM(wy) OVER () / SUM(w) OVER ())) AS unusual
                        FROM ($values) AS value_totals
                    ) AS compared
                ) AS weighed
                WINDOW ascending AS (ORDER BY v ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
            ) AS tiled
            GROUP BY code, tile
            """,
            number=number,
            bottom=as_text(sql("MIN(v)"), profile.features[region.feature]),
            top=as_text(sql("MAX(v)"), profile.features[region.feature]),
            tiles=TILES,
            values=_value_totals(profile, bins[region.feature], region, centre),
        )
        for number, region in enumerate(regions)
    )


def _value_totals(profile: Profile, bins: Bins, region: Region, centre: float) -> Expr:
    of, target = profile.features[region.feature], profile.target
    if region.label is None:
        y = profile.number(centre)
    else:
        y = case([(sql("$y = $k", y=value(target), k=literal(region.label, target)), 1.0)], 0.0)
    x, inside = column(of.name), [is_known(of)]
    if region.first_code > 1:
        low = literal(bins.edges[region.first_code - 2], of)
        inside.append(sql("$x >= $low", x=x.copy(), low=low))
    if region.last_code <= len(bins.edges):
        high = literal(bins.edges[region.last_code - 1], of)
        inside.append(sql("$x < $high", x=x.copy(), high=high))
    return sql(
        """
        SELECT v, code, SUM(w) AS w, SUM(w * y) AS wy, SUM(w * y * y) AS wyy
        FROM (SELECT $v AS v, $code AS code, $w AS w, $y AS y FROM $rows WHERE $inside) AS inside
        GROUP BY v, code
        """,
        v=value(of),
        code=bin_code(of, bins.stretches),
        w=_weight(profile),
        y=y,
        rows=profile.rows,
        inside=all_of(inside),
    )
