"""Queries that deal a source's rows into parts, at random but repeatably.

Chance comes from MD5, which is the same in every engine and version, as HASH() is not.
"""

from collections.abc import Sequence

from sqlglot import exp

from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import Expr, chain, column, named, ref, sql, text, with_steps
from sqltree.sqlkit.relations import free_name
from sqltree.sqlkit.values import as_text, cast, is_missing, position, value

_HEX_DIGITS = 8


def _own(role: str, columns: Sequence[Column]) -> Expr:
    return ref(free_name(role, columns))


def _digest(seed: int, texts: Sequence[Expr]) -> Expr:
    parts = [text(str(seed))]
    for each in texts:
        parts += [text("|"), sql("COALESCE($x, '')", x=each)]
    return sql("MD5($joined)", joined=chain(exp.DPipe, parts, 0))


def _key_digest(seed: int, key: Sequence[Column]) -> Expr:
    # As text, a moment would depend on the session's time zone.
    texts = [
        cast(position(c), "TEXT") if c.kind is Kind.TIMESTAMPTZ else as_text(value(c), c)
        for c in key
    ]
    return _digest(seed, texts)


def key_holdout(key: Sequence[Column], fraction: float, seed: int) -> Expr:
    """Whether a row is held out. That depends on its key alone, whatever other rows there are."""
    edge = f"{int(fraction * 16**_HEX_DIGITS):0{_HEX_DIGITS}x}"
    return sql("$digest < $edge", digest=_key_digest(seed, key), edge=text(edge))


def key_fold(key: Sequence[Column], folds: int, seed: int) -> Expr:
    """A row's fold. The folds get equal numbers of keys."""
    return sql(
        "(DENSE_RANK() OVER (ORDER BY $digest) - 1) % $folds",
        digest=_key_digest(seed, key),
        folds=folds,
    )


def shuffled(
    rows: Expr, columns: Sequence[Column], target: Column, seed: int, *, by_class: bool
) -> Expr:
    """The rows, each with its place in a shuffle, which `by_class` keeps each class together in.

    Rows are first numbered in the order of their values. That does not depend on how they are
    stored, and unlike a hash of the values, it gives equal rows a chance each.
    """
    sortable = sorted((c for c in columns if c.kind is not Kind.OTHER), key=lambda c: c.name)
    numbered = sql(
        "SELECT *, ROW_NUMBER() OVER (ORDER BY $order) AS $number FROM $rows",
        number=_own("number", columns).this,
        order=[value(c) if c.kind is Kind.TEXT else column(c.name) for c in sortable],
        rows=rows,
    )
    placed = sql(
        "SELECT *, ROW_NUMBER() OVER (ORDER BY $stratum, $digest) AS $place FROM numbered",
        place=_own("place", columns).this,
        stratum=value(target)
        if by_class
        else sql("CASE WHEN $lacks THEN 1 ELSE 0 END", lacks=is_missing(target)),
        digest=_digest(seed, [cast(_own("number", columns), "TEXT")]),
    )
    return with_steps(placed, numbered=numbered)


def place_holdout(columns: Sequence[Column], fraction: float) -> Expr:
    """Whether a shuffled row is held out: any run of places gives up its share, to within a row."""
    return sql(
        "FLOOR($place * $f + 5e-1) > FLOOR(($place - 1) * $f + 5e-1)",
        place=_own("place", columns),
        f=fraction,
    )


def place_fold(columns: Sequence[Column], folds: int) -> Expr:
    return sql("($place - 1) % $folds", place=_own("place", columns), folds=folds)


def distinct_targets(rows: Expr, target: Column) -> Expr:
    return sql("SELECT COUNT(DISTINCT $y), COUNT($y) FROM $rows", y=value(target), rows=rows)


def with_part(rows: Expr, columns: Sequence[Column], part: Expr) -> Expr:
    names = [column(c.name) for c in columns]
    added = named(part, _own("part", columns).this)
    return sql("SELECT $names, $part FROM $rows", names=names, part=added, rows=rows)


def part_sizes(rows: Expr, columns: Sequence[Column]) -> Expr:
    return sql(
        "SELECT $part, COUNT(*) FROM $rows GROUP BY $part", part=_own("part", columns), rows=rows
    )


def one_part(rows: Expr, columns: Sequence[Column], part: int, *, others: bool = False) -> Expr:
    template = f"SELECT $names FROM $rows WHERE $own {'<>' if others else '='} $part"
    names = [column(c.name) for c in columns]
    return sql(template, names=names, rows=rows, own=_own("part", columns), part=part)
