"""Scored rows for an analysis to read: the rows, fit for FROM, and the columns to read in them."""

from sqltree.export.sql.scoring import OWN_PREFIX, Wanted, scoring_query
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, column
from sqltree.sqlkit.relations import Source, subquery


def scores(fitted: Fitted, source: Source, dialect: str) -> tuple[Expr, Expr]:
    """With the prediction."""
    rows, [prediction] = _scored(fitted, source, Wanted(prefix=OWN_PREFIX), dialect)
    return rows, prediction


def probabilities(fitted: Fitted, source: Source, dialect: str) -> tuple[Expr, list[Expr]]:
    """With each class's probability."""
    rows, added = _scored(fitted, source, Wanted(proba=True, prefix=OWN_PREFIX), dialect)
    return rows, added[1:]


def _scored(
    fitted: Fitted, source: Source, wanted: Wanted, dialect: str
) -> tuple[Expr, list[Expr]]:
    existing = [c.name for c in source.columns] or [fitted.target.name]
    query = scoring_query(fitted, source.relation, wanted, existing, dialect)
    added = [column(each.alias) for each in query.expressions if each.alias.startswith(OWN_PREFIX)]
    return subquery(query, "scored"), added
