"""Scoring as one SELECT, alone or as a view, a macro or a dbt model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqltree.errors import SqltreeError, require, unknown
from sqltree.export.sql import dbt
from sqltree.export.sql.clashes import guarded, refuse_clash
from sqltree.export.sql.dialects import DIALECTS, check_size, translate
from sqltree.export.sql.ensemble_sql import forest_outputs
from sqltree.export.sql.leaves import lookup_whole
from sqltree.export.sql.lists import search_in_place
from sqltree.export.sql.outputs import Outputs, tree_outputs
from sqltree.export.sql.splines_sql import splines_outputs
from sqltree.export.words import rule
from sqltree.inputs import as_file
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree
from sqltree.sources.readers import reader
from sqltree.sqlkit.build import Expr, inline, name, named, own, ref, render, sql, text
from sqltree.sqlkit.predicates import path_conditions
from sqltree.sqlkit.relations import relation, subquery, table

FORMS = ("select", "view", "macro", "dbt")
MACRO_PARAMETER = "sqltree_source"


OWN_PREFIX = "sqltree_model_"  # keeps scores that we read apart from a column named `prediction`


@dataclass(frozen=True)
class Wanted:
    """The columns that scoring adds."""

    proba: bool = False
    segments: bool = False  # each row's leaf, and its rule
    prefix: str = ""  # put before every new column's name


def outputs(fitted: Fitted, *, proba: bool, dialect: str | None = None) -> Outputs:
    """With a dialect, a large forest may take a faster form that only that engine can run."""
    if proba and not fitted.is_classifier:
        raise SqltreeError("proba needs classes, but this model predicts an amount.")
    if isinstance(fitted.body, Tree):
        return tree_outputs(fitted, fitted.body, proba=proba)
    if isinstance(fitted.body, Ensemble):
        return forest_outputs(fitted, fitted.body, proba=proba, dialect=dialect)
    return splines_outputs(fitted, fitted.body, proba=proba)


def new_columns(
    fitted: Fitted, wanted: Wanted, dialect: str | None = None
) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """The steps that scoring computes first, and the columns that it adds."""
    require(isinstance(wanted.prefix, str), f"prefix must be text, not {wanted.prefix!r}.")
    found = outputs(fitted, proba=wanted.proba, dialect=dialect)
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
        "" if tree.nodes[number].children else rule(path_conditions(tree, features, path))
        for number, path in tree.walk()
    ]
    return {
        "leaf": lookup_whole(tree, features, range(len(rules)), own),
        "rule": lookup_whole(tree, features, rules, text),
    }


def scoring_query(
    fitted: Fitted,
    rows: Expr,
    wanted: Wanted,
    existing: Sequence[str] = (),
    dialect: str | None = None,
) -> Expr:
    """The source's columns, and then the new ones.

    `existing` names the former. Without it, the query itself checks that no name is taken.
    """
    steps, columns = new_columns(fitted, wanted, dialect)
    refuse_clash([*columns, *steps], existing or [c.name for c in fitted.needed_columns()])
    if not existing:
        rows = guarded(rows, [*columns, *steps], dialect)
    if dialect == "duckdb":
        search_in_place(fitted.features, [*steps.values(), *columns.values()], shown=not existing)
    added = [named(value, name(label)) for label, value in columns.items()]
    star = exp.Star(except_=[ref(step) for step in steps])
    return sql(
        "SELECT $star, $added FROM $rows", star=star, added=added, rows=with_values(rows, steps)
    )


def with_values(rows: Expr, steps: Mapping[str, Expr]) -> Expr:
    """The rows and their steps. A step that reads an earlier one starts a new subquery."""
    layers: list[dict[str, Expr]] = []
    for step, value in steps.items():
        if not layers or any(c.name in layers[-1] for c in value.find_all(exp.Column)):
            layers.append({})
        layers[-1][step] = value
    for layer in layers:
        values = [named(value, step) for step, value in layer.items()]
        rows = subquery(sql("SELECT *, $values FROM $rows", values=values, rows=rows), "steps")
    return rows


def scoring_sql(fitted: Fitted, source: object, wanted: Wanted, dialect: str) -> str:
    """A standalone SELECT. It needs no connection, so it knows the source by name alone."""
    return export_sql(fitted, source, wanted, dialect, "select", None)


def export_sql(
    fitted: Fitted, source: object, wanted: Wanted, dialect: str, form: str, name: str | None
) -> str:
    """Scoring in one of the FORMS. A view or macro is called `name`; a macro needs no source."""
    if dialect not in DIALECTS:
        raise unknown("dialect", dialect, DIALECTS)
    if form not in FORMS:
        raise unknown("form", form, FORMS)
    if form == "macro":
        require(dialect == "duckdb", f"Only DuckDB has table macros. For {dialect}, make a view.")
        return macro_sql(fitted, wanted, table(name or f"predict_{fitted.target.name}"))
    reference = dbt.reference(source) if form == "dbt" else None
    rows = dbt.hole() if reference else _rows(fitted, source, dialect)
    statement = translate(scoring_query(fitted, rows, wanted, (), dialect), dialect, fitted)
    if form == "view":
        view = inline(table(name or f"{fitted.target.name}_scored", dialect), dialect)
        statement = f"CREATE VIEW {view} AS\n{statement}"
    check_size(statement, dialect, view=form == "view")
    return dbt.model(statement, reference) if form == "dbt" else statement


def macro_sql(fitted: Fitted, wanted: Wanted, called: exp.Table) -> str:
    """A DuckDB table macro that scores the table whose name it is given."""
    # In a macro, a parameter hides any column of its name.
    refuse_clash([MACRO_PARAMETER], [column.name for column in fitted.needed_columns()])
    rows = exp.Table(this=exp.Anonymous(this="query_table", expressions=[ref(MACRO_PARAMETER)]))
    query = render(scoring_query(fitted, rows, wanted, (), "duckdb"))
    return f"CREATE MACRO {inline(called)}({MACRO_PARAMETER}) AS TABLE\n{query}"


def _rows(fitted: Fitted, source: object, dialect: str) -> Expr:
    if file := as_file(source):
        require(dialect == "duckdb", f"Only DuckDB's SQL reads files. For {dialect}, name a table.")
        return reader(file, fitted.needed_columns())
    if not isinstance(source, str):
        raise SqltreeError(
            "Standalone SQL needs a table's name, a SELECT or a file, "
            f"not {type(source).__name__}. To score a data frame or relation, use predict."
        )
    require(bool(source.strip()), "The source is empty. Name a table, a SELECT or a file.")
    return relation(source, dialect)
