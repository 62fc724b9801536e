"""From a CREATE MODEL statement to a fitted model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sqltree.analysis.evaluation import Evaluation
from sqltree.engines import connect
from sqltree.engines.base import Engine
from sqltree.inputs import as_file
from sqltree.learners.base import request_of
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.relations import Source
from sqltree.workflow.recipe import Recipe
from sqltree.workflow.statements import CreateModel

if TYPE_CHECKING:
    from sqltree.engines.log import OnQuery


def train(
    create: CreateModel, wants: Recipe, con: object, on_query: OnQuery | None
) -> tuple[Fitted, Evaluation | None]:
    """The model, and how it does on any holdout."""
    request, wanted = request_of(**wants.columns), wants.wanted
    with connect(con, on_query=on_query) as engine:
        rows = _training_rows(engine, create)
        wants.learner.check(request)
        if not wants.holdout:
            return wants.learner.train(engine, rows, request), None
        split = wants.holdout.split(engine, rows, request)
        return split.measured(split.fit(wants.learner), wanted.positive, wanted.threshold)


def _training_rows(engine: Engine, create: CreateModel) -> Source:
    """The statement's rows. A query is copied before training, but a table need not be."""
    rows = engine.open(create.query)
    if create.table is None or as_file(create.table.replace('"', "")):
        return rows
    table = engine.open(create.table)
    # Otherwise a name is not a plain column, but such as rowid or current_date.
    plain = set(rows.columns) <= set(table.columns)
    return replace(table, columns=rows.columns) if plain else rows
