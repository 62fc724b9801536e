"""The distinct rows that boosting draws on: all of them, or a sample of a very large table.

A row of the pool stands for `copies` equal rows, which weigh `weight` in all. Its `row_key` follows
from its values alone. A sample takes the classes as evenly as their sizes allow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqltree.engines.base import Engine
from sqltree.ensembles.boosting.exact import exact_sum, rounded, unit_for
from sqltree.prepare.encoding import Encoding
from sqltree.prepare.layout import Layout
from sqltree.prepare.target import by_class
from sqltree.sqlkit.build import Expr, any_of, case, column, own, product, ref, sql
from sqltree.sqlkit.draws import stream, uniform

POOL_ROWS = 1_400_000
PROBE_ROWS = 20_000  # of each class, to estimate its distinct rows
BUCKETS = 1 << 18
MOST_HEAVY_BUCKETS = 256


@dataclass(frozen=True)
class Pool:
    table: Expr
    layout: Layout
    values: tuple[Expr, ...]  # the columns that tell rows apart
    unit: float  # of the weights
    # These have an item for each class, or one for a numeric target.
    sizes: tuple[int, ...]
    weights: tuple[float, ...]
    rates: tuple[float, ...]  # the share of the table's rows that was taken


def fair_cap(sizes: Sequence[float], budget: float) -> float:
    """The most that each may keep, so that they keep `budget` in all."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > budget:
            return budget / (len(sizes) - index)
        budget -= size
    return math.inf


def draw_pool(engine: Engine, encoding: Encoding, seed: int) -> Pool:
    profile, rows = encoding.profile, encoding.rows
    values = (*map(column, rows.layout.words), ref("target"))
    values += (ref("exposure"),) if profile.exposure else ()
    key = sql("CAST(HASH(HASH($values)) & $mask AS BIGINT)", values=values, mask=(1 << 61) - 1)
    unit = unit_for(profile.weight_used)
    weight = rounded(ref("weight"), unit) if rows.weighted else own(1.0)
    keyed = sql(
        "SELECT $values, $key AS row_key, $weight AS weight FROM $rows",
        values=values,
        key=key,
        weight=weight,
        rows=rows.table,
    )
    draw = uniform(ref("row_key"), stream(seed, "pool"))
    group = ref("target") if profile.classes else sql("CAST(0 AS INT)")
    rates = _rates(engine, keyed, draw, group, profile.class_rows or [profile.rows_used])
    taken: list[Expr] = []
    parts: list[Expr] = []  # of a row, where only some of its copies are taken
    if min(rates) < 1:
        taken.append(sql("$draw < $rate", draw=draw, rate=by_class(rates)))
        if heavy := _heavy_buckets(engine, keyed, profile.weight_used):
            # To take a much repeated row wholly or not at all would skew the sample.
            is_heavy = sql("row_key % $n IN ($heavy)", n=BUCKETS, heavy=heavy)
            taken.append(is_heavy)
            parts.append(case([(is_heavy, by_class(rates))], 1.0))
    copies = sql("COUNT(*)" if profile.relative_weights else "SUM(weight)")
    query = sql(
        """SELECT $values, row_key, GREATEST($copies, 1e0) AS copies, $weight AS weight
        FROM ($keyed) AS keyed GROUP BY $values, row_key""",
        values=values,
        copies=product([copies, *parts]),
        weight=product([sql("SUM(weight)"), *parts]),
        keyed=keyed,
    )
    if taken:
        query.set("where", exp.Where(this=any_of(taken)))
    purpose = "Merge equal rows" if min(rates) == 1 else "Sample the rows, and merge equal ones"
    table = engine.store("pool", query, purpose)
    query = sql(
        "SELECT $group AS class, COUNT(*) AS n_rows, $weight AS weight FROM $pool GROUP BY 1",
        group=group,
        weight=exact_sum(ref("weight"), unit),
        pool=table,
    )
    found = {k: (n, float(w)) for k, n, w in engine.fetch(query, "Count the distinct rows")}
    sizes, weights = zip(*(found.get(k, (0, 0.0)) for k in range(len(rates))), strict=True)
    return Pool(table, rows.layout, values, unit, sizes, weights, rates)


def _rates(
    engine: Engine, keyed: Expr, draw: Expr, group: Expr, class_rows: Sequence[int]
) -> tuple[float, ...]:
    """The share of each class that fills the pool."""
    if sum(class_rows) <= POOL_ROWS:
        return (1.0,) * len(class_rows)
    probed = [min(PROBE_ROWS / n_rows, 1.0) for n_rows in class_rows]
    query = sql(
        """SELECT $group AS class, COUNT(DISTINCT row_key) AS n_rows FROM ($keyed) AS keyed
        WHERE $draw < $rate GROUP BY 1""",
        group=group,
        keyed=keyed,
        draw=draw,
        rate=by_class(probed),
    )
    found: dict[int, int] = dict(engine.fetch(query, "Estimate the number of distinct rows"))
    distinct = [found.get(k, 1) / rate for k, rate in enumerate(probed)]
    cap = fair_cap(distinct, POOL_ROWS)
    return tuple(min(cap / n_rows, 1.0) for n_rows in distinct)


def _heavy_buckets(engine: Engine, keyed: Expr, total_weight: float) -> list[int]:
    """Rows fall evenly into buckets by their keys, so a heavy bucket holds a much repeated row."""
    mean = total_weight / BUCKETS
    query = sql(
        """WITH buckets AS (
            SELECT CAST(row_key % $n AS INT) AS bucket, SUM(weight) AS weight
            FROM ($keyed) AS keyed GROUP BY 1
        )
        SELECT bucket FROM buckets WHERE weight > $least ORDER BY weight DESC, 1 LIMIT $most""",
        n=BUCKETS,
        keyed=keyed,
        least=math.ceil(mean + 8 * math.sqrt(mean) + 8),
        most=MOST_HEAVY_BUCKETS,
    )
    return sorted(bucket for (bucket,) in engine.fetch(query, "Look for much repeated rows"))
