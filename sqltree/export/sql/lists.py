"""DuckDB may run `x IN (five values or more)` as a join. Every row then pays for every list of a
tree, wherever it goes, and the rows come out in another order. Or it may compare value by value."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import Expr, joined_lists, long_list, sql

FEW_JOINS = 8
LONGEST_SEARCHED = 200  # past this, a join's hash table beats comparing value by value
LONGEST_COMPARED = 1_000  # past this, the join is not left to DuckDB's choice


def join_long_lists(value: Expr) -> Expr:
    """Have each long list of texts looked up in a hash table. This changes the expression."""
    for test in joined_lists(value):
        texts = [each.name for each in test.expressions if each.is_string]
        if len(texts) == len(test.expressions) > LONGEST_COMPARED:
            listed = sql("SELECT UNNEST($texts)", texts=long_list(texts, "TEXT"))
            test.set("expressions", None)
            test.set("query", exp.Subquery(this=listed))
    return value


def search_in_place(features: Sequence[Column], values: Iterable[Expr], *, shown: bool) -> None:
    """Have each list of texts searched only by the rows that reach it.

    In SQL that is `shown` to people, a few lists stay as they are: IN reads better.
    """
    tests = [test for value in values for test in joined_lists(join_long_lists(value))]
    if shown and len(tests) <= FEW_JOINS:
        return
    texts = {c.name for c in features if c.kind is Kind.TEXT and c.type != "UUID"}
    for test in tests:
        if test.this.name not in texts or not 0 < len(test.expressions) <= LONGEST_SEARCHED:
            continue
        listed = exp.Array(expressions=test.expressions)
        place = exp.Anonymous(this="LIST_POSITION", expressions=[listed, test.this])
        # As with any branch's test, NULL counts as false.
        if isinstance(test.parent, exp.Not):
            absent = sql("$place IS NULL AND $x IS NOT NULL", place=place, x=test.this)
            test.parent.replace(absent)
        else:
            test.replace(sql("$place > 0", place=place))
