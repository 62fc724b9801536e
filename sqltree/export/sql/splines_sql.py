"""A MARS model as SQL expressions over the source's columns."""

from sqlglot import exp

from sqltree.export.sql.outputs import Outputs, class_label
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Axis, Factor, Hinge, Splines, Term
from sqltree.sqlkit import hinges
from sqltree.sqlkit.build import Expr, case, double, product, ref, sql, total
from sqltree.sqlkit.predicates import Condition, Members, predicate
from sqltree.sqlkit.values import as_type_of

LOG_ODDS = "sqltree_log_odds"


def splines_outputs(
    fitted: Fitted, splines: Splines, *, proba: bool, dialect: str | None = None
) -> Outputs:
    if len(fitted.classes) == 1:
        only = as_type_of(class_label(fitted, 0), fitted.target)
        return Outputs(only, [double(1.0)] if proba else [])
    hinged = {f.feature for term in splines.terms for f in term.factors if isinstance(f, Hinge)}
    steps = {
        _step(feature): _input(fitted.features[feature], axis, held=bool(splines.bounds))
        for feature, axis in splines.axes().items()
        if feature in hinged
    }
    terms = [term_value(fitted, term) for term in splines.terms]
    formula = total([splines.intercept, *(exp.Paren(this=term) for term in terms)])  # a line each
    if not fitted.is_classifier:
        held = hinges.within(formula, *splines.bounds) if splines.bounds else formula
        return Outputs(held, steps=steps)
    steps[LOG_ODDS] = hinges.bounded(formula, splines.bounds)
    second = sql("$log_odds > 0", log_odds=ref(LOG_ODDS))
    prediction = case([(second, class_label(fitted, 1))], class_label(fitted, 0))
    shares = [hinges.probability(ref(LOG_ODDS), of_second=k) for k in (False, True) if proba]
    return Outputs(as_type_of(prediction, fitted.target), shares, steps)


def term_value(fitted: Fitted, term: Term) -> Expr:
    """It reads the steps of `splines_outputs`."""
    return product([term.coefficient, *(_factor(fitted, factor) for factor in term.factors)])


def _input(of: Column, axis: Axis, *, held: bool) -> Expr:
    place = hinges.finite_place(of, axis.origin, axis.low, axis.typical, axis.high)
    return hinges.within(place, axis.low, axis.high) if held else place


def _step(feature: int) -> str:
    return f"sqltree_x{feature}"


def _factor(fitted: Fitted, factor: Factor) -> Expr:
    if isinstance(factor, Hinge):
        return hinges.hinge(factor, ref(_step(factor.feature)))
    test = Condition(fitted.features[factor.feature], Members(factor.values), factor.missing)
    return hinges.indicator(predicate(test))
