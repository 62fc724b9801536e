"""Statements that are rendered once, and run in every round with other trees in their gaps.

On a small table, to build and render a statement takes longer than to run it.
"""

from sqlglot import exp

from sqltree.engines.base import Engine
from sqltree.sqlkit.build import Expr, verbatim


def gap(label: str) -> Expr:
    return exp.Var(this=f"<{label}>")


class Stencil:
    """Neither the query nor what fills it may hold any text of the user's."""

    def __init__(self, engine: Engine, query: Expr) -> None:
        self._text = engine.translate(query)

    def filled(self, **texts: str) -> Expr:
        statement = self._text
        for label, text in texts.items():
            statement = statement.replace(f"<{label}>", text)
        return verbatim(statement)
