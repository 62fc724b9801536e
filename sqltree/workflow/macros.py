"""The table macros of a stored model, which any DuckDB client can call."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from sqltree.analysis.drift import drift_query
from sqltree.analysis.evaluation import metrics_query
from sqltree.export.sql.scoring import MACRO_PARAMETER, macro_sql
from sqltree.export.sql.wanted import Wanted
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, inline, ref, render

ENDINGS = ("", "_evaluate", "_drift")  # what follows the model's name in each macro's
_CHECK_PARAMETER = "sqltree_checked"


def is_ours(ending: str, parameters: Sequence[str]) -> bool:
    """A parameter's name tells our macros from the user's, and from another model's."""
    expected = _CHECK_PARAMETER if ending else MACRO_PARAMETER
    return [each.rstrip("_") for each in parameters] == [expected]


def definitions(
    fitted: Fitted, wanted: Wanted, called: Callable[[str], exp.Table]
) -> dict[str, str]:
    """CREATE MACRO for each of the ENDINGS. `called` makes a macro's name from its ending."""
    # In a macro, a parameter hides any column of its name.
    columns = {of.name.lower() for of in (*fitted.features, fitted.target)}
    parameter = _CHECK_PARAMETER
    while parameter in columns:
        parameter += "_"

    def rows() -> Expr:
        return exp.Table(this=exp.Anonymous(this="query_table", expressions=[ref(parameter)]))

    checks = {
        "_evaluate": metrics_query(
            fitted, rows(), positive=wanted.positive, threshold=wanted.threshold
        ),
        "_drift": drift_query(fitted, rows(), weighted=True),
    }
    return {"": macro_sql(fitted, wanted, called(""))} | {
        ending: f"CREATE MACRO {inline(called(ending))}({parameter}) AS TABLE\n{render(query)}"
        for ending, query in checks.items()
    }
