"""From a CREATE MODEL statement to a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

from sqltree.engines.base import Engine
from sqltree.errors import require, unknown
from sqltree.export.sql.scoring import Wanted
from sqltree.inputs import as_file
from sqltree.learners import LEARNERS, Learner, learner_named
from sqltree.learners.base import request_of
from sqltree.learners.tree import TreeLearner
from sqltree.options import NAMES, SWITCH, Values, declared
from sqltree.prepare.profile import Request
from sqltree.sqlkit.relations import Source
from sqltree.workflow.statements import CreateModel

_TEXT = Values("text in single quotes", "", lambda value: isinstance(value, str))
# The arguments of fit and of to_sql. Every other option is the learner's.
_GENERAL = {
    "algorithm": _TEXT,
    "target": _TEXT,
    "features": NAMES,
    "exclude": NAMES,
    "categorical": NAMES,
    "weight": _TEXT,
    "proba": SWITCH,
    "segments": SWITCH,
    "prefix": _TEXT,
}


_COLUMN_OPTIONS = ("target", "features", "exclude", "categorical", "weight")


@dataclass(frozen=True)
class Recipe:
    """A statement's options, checked."""

    learner: Learner
    request: Request
    wanted: Wanted  # what the macro adds to each row


def recipe(options: dict[str, Any]) -> Recipe:
    general = {k: v for k, v in options.items() if k in _GENERAL and v is not None}
    for option, value in general.items():
        _GENERAL[option].check(option, value)
    require("algorithm" in general, f"OPTIONS needs an algorithm: {', '.join(LEARNERS)}.")
    learner = learner_named(general["algorithm"])
    known = {each.name for other in LEARNERS.values() for each in declared(other)}
    for option in options:
        if option not in known and option not in _GENERAL:
            raise unknown("option", option, [*(each.name for each in declared(learner)), *_GENERAL])
    require("target" in general, "OPTIONS needs a target: the column to predict.")
    single = issubclass(learner, TreeLearner)
    require(
        single or not general.get("segments"),
        f"segments needs a single tree, not {learner.algorithm}.",
    )
    return Recipe(
        learner(**{k: v for k, v in options.items() if k not in _GENERAL}),
        request_of(**{k: general[k] for k in _COLUMN_OPTIONS if k in general}),
        Wanted(**{k: general[k] for k in ("proba", "segments", "prefix") if k in general}),
    )


def training_rows(engine: Engine, create: CreateModel) -> Source:
    """The statement's rows. A query is copied before training, but a table need not be."""
    rows = engine.open(create.query)
    if create.table is None or as_file(create.table.replace('"', "")):
        return rows
    table = engine.open(create.table)
    # Otherwise a name is not a plain column, but such as rowid or current_date.
    plain = set(rows.columns) <= set(table.columns)
    return replace(table, columns=rows.columns) if plain else rows
