"""Scoring as one SELECT, alone or as a view, a macro or a dbt model."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sqlglot import exp

from sqltree.errors import SqltreeError, require, unknown
from sqltree.export.sql import contributions, dbt
from sqltree.export.sql.clashes import guarded, refuse_clash
from sqltree.export.sql.contributions import Contributions
from sqltree.export.sql.dialects import DIALECTS, check_size, check_types, translate
from sqltree.export.sql.ensemble_sql import forest_outputs
from sqltree.export.sql.inputs import read_inputs
from sqltree.export.sql.leaves import leaf_and_rule
from sqltree.export.sql.lists import search_in_place
from sqltree.export.sql.outputs import (
    RATE,
    Outputs,
    as_enum,
    chosen_class,
    class_label,
    tree_outputs,
)
from sqltree.export.sql.reasons import reasons
from sqltree.export.sql.splines_sql import splines_outputs
from sqltree.export.sql.steps import computed_once, renamed, select_after, with_values
from sqltree.export.sql.wanted import Wanted
from sqltree.inputs import as_file
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.splines import Splines
from sqltree.model.tree import Tree
from sqltree.sources.readers import reader
from sqltree.sqlkit.build import Expr, column, double, inline, product, ref, render, sql
from sqltree.sqlkit.relations import free_prefix, relation, table
from sqltree.sqlkit.values import as_type_of, cast, value

__all__ = ["Wanted", "export_sql", "macro_sql", "outputs", "scoring_query", "with_values"]

FORMS = ("select", "view", "macro", "dbt")
MACRO_PARAMETER = "sqltree_source"

# For each kind of model, what writes its scores and what writes its contributions.
_WRITERS: dict[type[Any], tuple[Callable[..., Outputs], Callable[..., Contributions]]] = {
    Tree: (tree_outputs, contributions.of_trees),
    Grouped: (tree_outputs, contributions.of_trees),
    Ensemble: (forest_outputs, contributions.of_ensemble),
    Splines: (splines_outputs, contributions.of_splines),
}


def outputs(fitted: Fitted, *, proba: bool, dialect: str | None = None) -> Outputs:
    """Of columns that are as training read them. With a dialect, only that engine may run it."""
    require(fitted.is_classifier or not proba, "proba needs classes, but the target is numeric.")
    write, _ = _WRITERS[type(fitted.body)]
    found = write(fitted, fitted.body, proba=proba, dialect=dialect)
    if not fitted.exposure:
        return found
    exposure = sql("CASE WHEN $x >= 0 THEN $x END", x=cast(value(fitted.exposure), "DOUBLE"))
    amount = product([ref(RATE), exposure])
    return Outputs(amount, steps=found.steps | {RATE: found.prediction})


def _new_columns(
    fitted: Fitted, named: Fitted, wanted: Wanted, dialect: str
) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """The steps, and the columns that scoring adds. `fitted` reads the first step, and `named` has
    the columns' own names.
    """
    by_threshold = wanted.threshold is not None
    require(
        fitted.is_classifier or not by_threshold,
        "threshold needs classes, but the target is numeric.",
    )
    has_classes = fitted.is_classifier or wanted.positive is not None
    positive = fitted.positive_class(wanted.positive) if has_classes else 0
    found = outputs(fitted, proba=wanted.proba or by_threshold, dialect=dialect)
    steps, prediction, probabilities = dict(found.steps), found.prediction, found.probabilities
    if by_threshold:
        if len(probabilities) > 2:  # each is then read several times
            shares = {f"sqltree_share{k}": each for k, each in enumerate(probabilities)}
            steps, probabilities = steps | shares, [ref(step) for step in shares]
        labels = [class_label(fitted, k) for k in range(len(fitted.classes))]
        chosen = chosen_class(probabilities, labels, positive, wanted.threshold)
        prediction = as_type_of(chosen, fitted.target)
    columns = [("prediction", as_enum(prediction, fitted) if dialect == "duckdb" else prediction)]
    if wanted.proba:
        columns += zip((f"p_{label}" for label in fitted.classes), probabilities, strict=True)
    if wanted.segments:
        columns += leaf_and_rule(fitted, named).items()
    if wanted.contributions or wanted.reasons:
        _, explain = _WRITERS[type(fitted.body)]
        why = explain(fitted, fitted.body, positive, found, dialect)
        if wanted.reasons:
            why, ranked = reasons(why, fitted.features, named.features, wanted.reasons)
        steps |= why.steps
        if wanted.contributions:
            columns.append(("contribution_base", why.held_base or double(why.base)))
            parts = [(named.features[feature], part) for feature, part in why.parts.items()]
            if fitted.exposure and named.exposure:
                parts.append((named.exposure, contributions.of_exposure(fitted.exposure, why)))
            columns += [(f"contribution_{of.name}", part) for of, part in parts]
        if wanted.reasons:
            columns += [(f"reason_{rank}", words) for rank, words in enumerate(ranked, 1)]
    return steps, _distinct((wanted.prefix + label, each) for label, each in columns)


def _distinct(columns: Iterable[tuple[str, Expr]]) -> dict[str, Expr]:
    """Names ignore case, but the classes "a" and "A" need a column each."""
    found, taken = {}, set()
    for label, expression in columns:
        while label.lower() in taken:
            label += "_"
        taken.add(label.lower())
        found[label] = expression
    return found


def scoring_query(
    fitted: Fitted,
    rows: Expr,
    wanted: Wanted,
    existing: Sequence[str],
    dialect: str,
    raw: Mapping[str, Expr] | None = None,
) -> Expr:
    """The source's columns, and then the new ones.

    `existing` names the former. Without it, the query itself checks that no name is taken. `raw`
    has the values of any of the model's columns that are not simply the source's of that name.
    """
    needed = fitted.needed_columns()
    check_types([*needed, fitted.target], dialect)
    taken = existing or _likely_names(fitted, rows)
    reading, inputs = read_inputs(fitted, dialect, raw or {}, taken)
    steps, columns = _new_columns(reading, fitted, wanted, dialect)
    steps = renamed(steps, columns.values(), free_prefix([*taken, *inputs, *columns]))
    refuse_clash(columns, existing or [of.name for of in needed])
    if not existing:
        rows = guarded(rows, list(columns), [*inputs, *steps], dialect)
    if dialect == "duckdb":
        search_in_place(reading.features, [*steps.values(), *columns.values()], shown=not existing)
        if len(steps) > 2:
            steps = computed_once(steps)
    return select_after(rows, inputs, steps, columns)


def _likely_names(fitted: Fitted, rows: Expr) -> list[str]:
    """What a source that nobody has seen may call its columns."""
    trained_on = [of.name for of in (*fitted.features, *fitted.needed_columns(), fitted.target)]
    return [*trained_on, *fitted.summary.columns_left_out, *re.findall(r"\w+", inline(rows))]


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
    query = scoring_query(fitted, rows, wanted, (), dialect)
    statement = translate(query, dialect, fitted.needed_columns())
    if form == "view":
        view = inline(table(name or f"{fitted.target.name}_scored", dialect), dialect)
        statement = f"CREATE VIEW {view} AS\n{statement}"
    check_size(len(statement.encode()), dialect, view=form == "view")
    return dbt.model(statement, reference) if form == "dbt" else statement


def macro_sql(fitted: Fitted, wanted: Wanted, called: exp.Table) -> str:
    """A DuckDB table macro that scores the table whose name it is given."""
    # In a macro, a parameter hides any column of its name, unless that is qualified.
    hidden = [of.name for of in fitted.needed_columns() if of.name.lower() == MACRO_PARAMETER]
    raw = {label: column(label, "source") for label in hidden}
    rows = exp.Table(this=exp.Anonymous(this="query_table", expressions=[ref(MACRO_PARAMETER)]))
    query = render(scoring_query(fitted, rows, wanted, (), "duckdb", raw))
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
