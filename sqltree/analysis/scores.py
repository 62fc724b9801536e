"""Scored rows for an analysis to read: the rows, fit for FROM, and the columns to read in them."""

from sqltree.export.sql.scoring import Wanted, scoring_query
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, column
from sqltree.sqlkit.relations import Source, free_name, subquery


def scores(fitted: Fitted, source: Source, dialect: str) -> tuple[Expr, Expr]:
    """With the prediction."""
    rows, [prediction] = _scored(fitted, source, dialect, proba=False)
    return rows, prediction


def probabilities(fitted: Fitted, source: Source, dialect: str) -> tuple[Expr, list[Expr]]:
    """With each class's probability."""
    rows, added = _scored(fitted, source, dialect, proba=True)
    return rows, added[1:]


def _scored(
    fitted: Fitted, source: Source, dialect: str, *, proba: bool
) -> tuple[Expr, list[Expr]]:
    wanted = Wanted(proba, prefix=free_name("model_", source.columns))
    existing = [c.name for c in source.columns] or [fitted.target.name]
    query = scoring_query(fitted, source.relation, wanted, existing, dialect)
    added = [column(each.alias) for each in query.expressions if each.alias]
    return subquery(query, "scored"), added
