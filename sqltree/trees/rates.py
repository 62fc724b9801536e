"""Counts, for the Poisson criterion. With an exposure, a row is a rate that weighs that much."""

from dataclasses import replace

from sqltree.engines.base import Engine
from sqltree.losses.poisson import Poisson
from sqltree.prepare.encoding import Encoding
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, column, product, ref, sql


def as_rates(engine: Engine, encoding: Encoding) -> tuple[Rows, float]:
    """The rows, and what a unit of exposure weighs in them. Their total weight stays the same."""
    rows, profile = encoding.rows, encoding.profile
    exposure = product(map(ref, [*rows.weight_names, *(["exposure"] if profile.exposure else [])]))
    query = sql("SELECT MIN(target), MAX(target), SUM($e) FROM $rows", e=exposure, rows=rows.table)
    [(least, greatest, exposed)] = engine.fetch(query, "Check the counts")
    Poisson().check(profile.target.name, least, greatest)
    if not profile.exposure:
        return rows, 1.0
    scale = profile.weight_used / float(exposed)
    query = sql(
        "SELECT node, $words, target / exposure AS target, $e * $scale AS weight FROM $rows",
        words=[column(word) for word in rows.layout.words],
        e=exposure,
        scale=scale,
        rows=rows.table,
    )
    table = engine.store("rates", query, "Weigh each row's rate by its exposure")
    return replace(rows, table=table, weighted=True), scale


def deviances(rows: Rows, mean: Expr) -> Expr:
    """(node, the deviance of its rows from one rate)."""
    each = Poisson().loss(ref("target"), mean)
    return sql(
        "SELECT node, SUM($x) AS deviance FROM $rows GROUP BY node",
        x=product([*map(ref, rows.weight_names), each]),
        rows=rows.table,
    )
