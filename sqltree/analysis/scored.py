"""Scoring a source whose columns can be checked first."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
from sqlglot import exp

from sqltree.analysis.matching import find_columns, matched
from sqltree.analysis.unseen import warn_of_unseen
from sqltree.engines.base import Engine
from sqltree.export.sql.inputs import read
from sqltree.export.sql.scoring import Wanted, scoring_query
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, column, name, named, ref, sql
from sqltree.sqlkit.relations import Source, free_name, subquery


def as_trained(engine: Engine, fitted: Fitted, source: Source, needed: Sequence[Column]) -> Source:
    """The source, with these of the model's columns named and read as they were in training."""
    raw = matched(engine, fitted, source, needed, for_good=False)
    changed: dict[str, tuple[Column, Expr]] = {}
    for wanted, found in zip(needed, find_columns(source, needed), strict=True):
        same = (found.name, found.type) == (wanted.name, wanted.type)
        # Text may have other spellings, and PostgreSQL's decimals can be NaN.
        if not same or wanted.cleaning or wanted.kind in (Kind.TEXT, Kind.DECIMAL):
            value = read(fitted, wanted, engine.dialect, raw[wanted.name])
            if not same or value != column(found.name):
                changed[found.name] = _after_reading(wanted, found), value
    if not changed:
        return source
    columns = [changed.get(c.name) or (c, column(c.name)) for c in source.columns]
    items = [named(value, name(of.name)) for of, value in columns]
    rows = sql("SELECT $items FROM $rows", items=items, rows=source.relation)
    return replace(source, relation=subquery(rows), columns=tuple(of for of, _ in columns))


def _after_reading(wanted: Column, found: Column) -> Column:
    """A number keeps the source's type, so that it is not rounded."""
    keeps_type = found.kind is wanted.kind or {found.kind, wanted.kind} <= NUMBERS
    return msgspec.structs.replace(found if keeps_type else wanted, name=wanted.name)


def scored(
    engine: Engine,
    fitted: Fitted,
    source: Source,
    wanted: Wanted,
    *,
    in_order: bool = True,
    for_good: bool = False,
) -> Expr:
    """The source's columns, and then the model's. `for_good` is for a view."""
    raw = matched(engine, fitted, source, fitted.needed_columns(), for_good=for_good)
    existing = [c.name for c in source.columns]
    query = scoring_query(fitted, source.relation, wanted, existing, engine.dialect, raw)
    warn_of_unseen(engine, fitted, source, raw)
    if not in_order or engine.keeps_order(query):
        return query
    row = free_name("row", source.columns)
    number = named(sql("ROW_NUMBER() OVER ()"), row)
    numbered = subquery(sql("SELECT *, $number FROM $rows", number=number, rows=source.relation))
    return sql(
        "SELECT $star FROM $rows ORDER BY $row",
        star=exp.Star(except_=[ref(row)]),
        rows=subquery(scoring_query(fitted, numbered, wanted, existing, engine.dialect, raw)),
        row=ref(row),
    )
