"""Scoring a source whose columns can be checked first."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError
from sqltree.export.sql.clashes import refuse_clash
from sqltree.export.sql.scoring import Wanted, scoring_query
from sqltree.export.words import listed
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, column, name, named, ref, sql
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import cast, is_known, value

_ROW = "sqltree_row"
_COMPARABLE = (NUMBERS, {Kind.DATE, Kind.TIMESTAMP}, {Kind.BOOLEAN, Kind.INTEGER})


def conform(
    engine: Engine, source: Source, needed: Sequence[Column], *, for_good: bool = False
) -> Source:
    """The source, checked to have these columns in types that compare with the model's values.

    With `for_good`, this must hold for any rows that it gains later.
    """
    changed: dict[str, Expr] = {}
    for wanted, found in zip(needed, _matching(source, needed), strict=True):
        if found.kind is Kind.FLOAT and wanted.kind in NUMBERS - {Kind.FLOAT}:
            changed[found.name] = value(found)  # the model's tests do not expect NaN here
        elif found.kind is not wanted.kind and not any(
            {found.kind, wanted.kind} <= kinds for kinds in _COMPARABLE
        ):
            # A column of nothing but missing values, as in a one-row data frame, has any type.
            query = sql(
                "SELECT 1 FROM $rows WHERE $known LIMIT 1",
                rows=source.relation,
                known=is_known(found),
            )
            if for_good or engine.fetch(query, "Check a column of another type"):
                raise SqltreeError(
                    f"{found.name!r} is of type {found.type} here, but the model learnt it as "
                    f"{wanted.type}. Cast it first."
                )
            changed[found.name] = cast(
                sql("NULL"), "TEXT" if wanted.kind is Kind.TEXT else wanted.type
            )
    if not changed:
        return source
    items = [
        named(changed[c.name], name(c.name)) if c.name in changed else column(c.name)
        for c in source.columns
    ]
    rows = sql("SELECT $items FROM $rows", items=items, rows=source.relation)
    return replace(source, relation=subquery(rows))


def _matching(source: Source, needed: Sequence[Column]) -> list[Column]:
    present = {c.name.lower() for c in source.columns}
    lacking = [repr(c.name) for c in needed if c.name.lower() not in present]
    if len(lacking) > 1:
        raise SqltreeError(f"The data lacks columns that the model needs: {listed(lacking, 20)}.")
    try:
        return [source.column(wanted.name) for wanted in needed]
    except SqltreeError as error:
        raise SqltreeError(f"The data lacks a column that the model needs. {error}") from None


def scored(engine: Engine, fitted: Fitted, source: Source, wanted: Wanted) -> Expr:
    """The source's columns, and then the model's, with the rows in the source's order."""
    rows = conform(engine, source, fitted.needed_columns()).relation
    existing = [c.name for c in source.columns]
    query = scoring_query(fitted, rows, wanted, existing, engine.dialect)
    if engine.keeps_order(query):
        return query
    refuse_clash([_ROW], existing)
    numbered = sql(
        "SELECT *, $row FROM $rows", row=named(sql("ROW_NUMBER() OVER ()"), _ROW), rows=rows
    )
    return sql(
        "SELECT $star FROM $rows ORDER BY $row",
        star=exp.Star(except_=[ref(_ROW)]),
        rows=subquery(scoring_query(fitted, subquery(numbered), wanted, existing, engine.dialect)),
        row=ref(_ROW),
    )
