"""Scoring as one SELECT."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqltree.errors import SqltreeError
from sqltree.export.forest_sql import forest_outputs
from sqltree.export.outputs import Outputs, tree_outputs
from sqltree.export.splines_sql import splines_outputs
from sqltree.export.tree_sql import lookup
from sqltree.export.words import rule
from sqltree.model.fitted import Fitted
from sqltree.model.forest import Forest
from sqltree.model.tree import Tree
from sqltree.queries.build import Expr, name, named, own, ref, render, sql, text
from sqltree.queries.predicates import path_conditions
from sqltree.queries.sources import relation, subquery


@dataclass(frozen=True)
class Wanted:
    """The columns that scoring adds."""

    proba: bool = False
    segments: bool = False  # each row's leaf, and its rule
    prefix: str = ""  # put before every new column's name


def outputs(fitted: Fitted, *, proba: bool) -> Outputs:
    if proba and not fitted.classes:
        raise SqltreeError("proba needs classes, but this model predicts an amount.")
    if isinstance(fitted.body, Tree):
        return tree_outputs(fitted, fitted.body, proba=proba)
    if isinstance(fitted.body, Forest):
        return forest_outputs(fitted, fitted.body, proba=proba)
    return splines_outputs(fitted, fitted.body, proba=proba)


def new_columns(fitted: Fitted, wanted: Wanted) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """The steps that scoring computes first, and the columns that it adds."""
    found = outputs(fitted, proba=wanted.proba)
    columns = {"prediction": found.prediction}
    for label, probability in zip(fitted.classes, found.probabilities, strict=False):
        # Names ignore case, but the classes "a" and "A" need a column each.
        label = f"p_{label}"
        while label.lower() in map(str.lower, columns):
            label += "_"
        columns[label] = probability
    if wanted.segments:
        columns |= _segment_columns(fitted)
    return found.steps, {wanted.prefix + label: value for label, value in columns.items()}


def _segment_columns(fitted: Fitted) -> dict[str, Expr]:
    tree, features = fitted.tree("segments"), fitted.features
    rules = [
        "" if tree.nodes[number].children else rule(path_conditions(tree, features, path), 20)
        for number, path in tree.walk()
    ]
    return {
        "leaf": lookup(tree, features, range(len(rules)), own),
        "rule": lookup(tree, features, rules, text),
    }


def refuse_clash(new: Mapping[str, Expr], existing: Sequence[str]) -> None:
    taken = {label.lower() for label in new}
    if clash := next((label for label in existing if label.lower() in taken), None):
        raise SqltreeError(
            f"The source already has a column named {clash!r}. "
            "Set prefix, such as 'model_', to give the new columns other names."
        )


def scoring_sql(fitted: Fitted, source: object, wanted: Wanted, dialect: str) -> str:
    """A standalone SELECT. It needs no connection, so it knows the source by name alone."""
    assert isinstance(source, str)
    return render(scoring_query(fitted, relation(source, dialect), wanted), dialect)


def scoring_query(fitted: Fitted, rows: Expr, wanted: Wanted, existing: Sequence[str] = ()) -> Expr:
    """The source's columns, and then the new ones. `existing` names the former, if known."""
    steps, columns = new_columns(fitted, wanted)
    refuse_clash(columns, existing or [c.name for c in fitted.needed_columns()])
    added = [named(value, name(label)) for label, value in columns.items()]
    if not steps:
        return sql("SELECT *, $added FROM $rows", added=added, rows=rows)
    first = sql(
        "SELECT *, $steps FROM $rows", steps=[named(v, k) for k, v in steps.items()], rows=rows
    )
    star = exp.Star(except_=[ref(step) for step in steps])
    return sql(
        "SELECT $star, $added FROM $rows", star=star, added=added, rows=subquery(first, "steps")
    )
