"""Exported SQL for PostgreSQL, where a table made with a plain `Age` has the column `age`."""

import re
from collections.abc import Sequence

from sqlglot import exp

from sqltree.sqlkit.build import Expr, column, name, named, sql, text
from sqltree.sqlkit.dialects.rewriting import cast_to
from sqltree.sqlkit.dialects.stand_ins import fenced
from sqltree.sqlkit.relations import subquery


def folded(label: str) -> str:
    return re.sub("[A-Z]", lambda letter: letter[0].lower(), label)


def in_either_case(query: Expr, labels: Sequence[str]) -> Expr:
    """Let a translated query's first step find each column by its own name, or in lower case.

    A name that a subquery lacks is looked for further out. So `exact` falls back on `folded`, and
    that on `neither`, which fails only if it is read.
    """
    others = {label: folded(label) for label in labels if folded(label) not in labels}
    if not others or len(set(others.values())) < len(others):
        return query
    found = sql(
        """SELECT exact.* FROM (SELECT $neither) AS neither
        CROSS JOIN LATERAL (SELECT $folded FROM (SELECT source.*) AS own) AS folded
        CROSS JOIN LATERAL (SELECT $exact FROM (SELECT source.*) AS own) AS exact""",
        neither=[named(_failure(label), name(lower)) for label, lower in others.items()],
        folded=[named(column(lower), name(label)) for label, lower in others.items()],
        exact=[column(label) for label in others],
    )
    found.comments = ["Finds each column by its own name, or else in lower case."]
    first_step = query.args["joins"][0].find(exp.Select)
    first_step.set("from_", exp.From(this=subquery(found, "either_case")))
    return query


def reading_once(query: Expr) -> Expr:
    """Let each step of trees read a column of the outer query once, and not at every split.

    PostgreSQL may cache a lateral's results by all its outer references, and fails past 1,664.
    """
    for lateral in list(query.find_all(exp.Lateral)):
        step = lateral.find(exp.Select)
        reads = (of for trees in lateral.find_all(exp.Var) for of in trees.args.get("reads", ()))
        if step and (labels := sorted({of.name for of in reads})):
            once = fenced(sql("SELECT $columns", columns=[column(label) for label in labels]))
            step.set("from_", exp.From(this=subquery(once, "inputs")))
    return query


def _failure(label: str) -> Expr:
    return cast_to(cast_to(text(f"The source has no column {label!r}"), "TEXT"), "INT")
