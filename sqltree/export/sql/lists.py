"""DuckDB runs `x IN (five values or more)` as a join. Every row then pays for every list of a
tree, wherever it goes, and the rows come out in another order."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import Expr, joined_lists, sql

FEW_JOINS = 8
LONGEST_SEARCHED = 200  # past this, a join's hash table beats comparing value by value


def search_in_place(features: Sequence[Column], values: Iterable[Expr], *, shown: bool) -> None:
    """Have each list of texts searched only by the rows that reach it.

    In SQL that is `shown` to people, a few lists stay as they are: IN reads better.
    """
    tests = [test for value in values for test in joined_lists(value)]
    if shown and len(tests) <= FEW_JOINS:
        return
    texts = {c.name for c in features if c.kind is Kind.TEXT and c.type != "UUID"}
    for test in tests:
        if test.this.name not in texts or len(test.expressions) > LONGEST_SEARCHED:
            continue
        listed = exp.Array(expressions=test.expressions)
        place = exp.Anonymous(this="LIST_POSITION", expressions=[listed, test.this])
        # As with any branch's test, NULL counts as false.
        if isinstance(test.parent, exp.Not):
            absent = sql("$place IS NULL AND $x IS NOT NULL", place=place, x=test.this)
            test.parent.replace(absent)
        else:
            test.replace(sql("$place > 0", place=place))
