"""Facts about a source's columns: their values, and whether they are keys."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from sqltree.engines.base import Engine
from sqltree.model.columns import Column, Kind, canonical, in_order
from sqltree.model.limits import FEWEST_CATEGORY_ROWS, MANY_CATEGORIES, MAX_CATEGORIES
from sqltree.prepare import profile_queries as queries
from sqltree.sqlkit.build import Expr, own
from sqltree.sqlkit.values import as_double

COLUMNS_PER_QUERY = 500  # PostgreSQL selects at most 1,664 items
FEWEST_KEYS = 10
FEWEST_ROW_NUMBERS = 50  # in fewer rows, x = 1, 2, 3 … is more likely a measurement
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|row|rowid|index|idx))$|[a-z]I[dD]$")


class Facts(NamedTuple):
    known: int
    span: int  # from the least to the greatest, for whole numbers


class Categories(NamedTuple):
    values: list[str]  # the commonest, in order
    distinct: int
    rows: list[int]  # of each value
    table: Expr | None = None  # where there are many: each value `v` and its `code`, from 1

    @property
    def pooled(self) -> bool:
        return self.distinct > len(self.values)


def overview(engine: Engine, rows: Expr, columns: Sequence[Column]) -> dict[str, Facts]:
    facts = {}
    for start in range(0, len(columns), COLUMNS_PER_QUERY):
        some = columns[start : start + COLUMNS_PER_QUERY]
        found = iter(engine.fetch(queries.overview(rows, some), "Describe the columns")[0])
        for column in some:
            known = next(found)
            least, greatest = (next(found), next(found)) if column.kind is Kind.INTEGER else (0, 0)
            facts[column.name] = Facts(known, int(greatest - least) if known else 0)
    return facts


def common_values(
    engine: Engine, rows: Expr, columns: Sequence[Column], limit: int, purpose: str
) -> dict[str, Categories]:
    """By name, for the columns that have any value."""
    if not columns:
        return {}
    query = queries.common_values(rows, dict(enumerate(columns)), limit)
    counts: dict[int, dict[str, int]] = {}
    distinct: dict[int, int] = {}
    for index, label, n_rows, n_values in engine.fetch(query, purpose):
        counts.setdefault(index, {})[canonical(label, columns[index].kind)] = n_rows
        distinct[index] = n_values
    found = {}
    for index, counted in counts.items():
        values = in_order(list(counted), columns[index].kind)
        found[columns[index].name] = Categories(
            values, distinct[index], [counted[v] for v in values]
        )
    return found


def without_rare(
    engine: Engine, rows: Expr, column: Column, found: Categories, frequency: Column | None, at: int
) -> Categories:
    """All the values of the column `at` that are not too rare, given its commonest."""
    if found.distinct <= MANY_CATEGORIES:
        return found
    counted = dict(zip(found.values, found.rows, strict=True))
    kept, table = {value: n for value, n in counted.items() if n >= FEWEST_CATEGORY_ROWS}, None
    if frequency or len(kept) == len(counted):  # then there may be others
        each = as_double(frequency) if frequency else own(1)
        query = queries.dictionary(rows, column, each, FEWEST_CATEGORY_ROWS, MAX_CATEGORIES)
        table = engine.store(f"values_{at}", query, "Number the values of a column that has many")
        labels = engine.fetch(queries.dictionary_labels(table, column), "List those values")
        kept = {canonical(label, column.kind): n for label, n in labels}
    if not kept:  # a column needs one value of its own
        kept, table = {found.values[0]: found.rows[0]}, None
    return Categories(list(kept), found.distinct, list(kept.values()), table)


def spare_prefix(columns: Sequence[Column]) -> str:
    """A start for the names of our own columns, which none of these has."""
    prefixes = (f"sqltree{n or ''}_" for n in count())
    return next(p for p in prefixes if not any(c.name.lower().startswith(p) for c in columns))


def could_be_key(column: Column, facts: Facts, n_rows: int, *, alone: bool) -> bool:
    """Text, or whole numbers that are named like a key or run like row numbers."""
    if facts.known < FEWEST_KEYS or column.kind not in (Kind.TEXT, Kind.INTEGER):
        return False
    if is_evident(column):
        return True
    return not alone and n_rows >= FEWEST_ROW_NUMBERS and n_rows / 2 < facts.span < 4 * n_rows


def is_evident(column: Column) -> bool:
    """Whether no repeats in a sample are enough to call it a key. A wide measurement has none."""
    return column.kind is Kind.TEXT or bool(_KEY_NAME.search(column.name))


def never_repeat(
    columns: Sequence[Column],
    found: Mapping[str, Categories],
    facts: Mapping[str, Facts],
    n_rows: int,
) -> list[Column]:
    """A few values of a sparse column can differ by chance, so half the rows must have one."""
    return [c for c in columns if found[c.name].distinct == facts[c.name].known >= n_rows / 2]
