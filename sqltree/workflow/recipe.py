"""The options of CREATE MODEL. Each is declared by the code that it is handed to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from inspect import signature
from typing import Any, get_type_hints

from sqltree.errors import require, unknown
from sqltree.export.sql.wanted import Wanted
from sqltree.learners import LEARNERS, Learner, learner_named
from sqltree.learners.base import request_of
from sqltree.learners.tree import TreeLearner
from sqltree.options import NAMES, Values, declared
from sqltree.prepare.profile import Request
from sqltree.validation.holdout import Holdout

_TEXT = Values("text in single quotes", "", lambda value: isinstance(value, str))
_VALUES = {str: _TEXT, str | None: _TEXT, Sequence[str]: NAMES, Sequence[str] | None: NAMES}

# From an option's name to the keyword that takes it.
_FIT = {keyword: keyword for keyword in signature(request_of).parameters}
_HOLDOUT = {
    "holdout" if field.name == "fraction" else f"holdout_{field.name}": field.name
    for field in fields(Holdout)
}
# The longer name is for an algorithm that has an option of the shorter, as MARS has threshold.
_SCORING = {
    prefix + field.name: field.name for prefix in ("", "predict_") for field in fields(Wanted)
}


@dataclass(frozen=True)
class Recipe:
    """A statement's options, checked."""

    learner: Learner
    columns: dict[str, Any]  # keywords of fit
    holdout: Holdout | None
    wanted: Wanted  # what the macro adds to each row


def recipe(options: Mapping[str, Any]) -> Recipe:
    left = dict(options)
    algorithm = left.pop("algorithm", None)
    require(algorithm is not None, f"OPTIONS needs an algorithm: {', '.join(LEARNERS)}.")
    _TEXT.check("algorithm", algorithm)
    learner = learner_named(algorithm)
    own = {each.name: left.pop(each.name) for each in declared(learner) if each.name in left}
    columns, testing, scoring = (_take(left, group) for group in (_FIT, _HOLDOUT, _SCORING))
    _refuse_unknown(left, learner)
    _check_columns(columns)
    wanted = Wanted(**scoring)
    require(
        issubclass(learner, TreeLearner) or not wanted.segments,
        f"segments needs a single tree, not {learner.algorithm}.",
    )
    # What is left is another learner's, and this one says whose.
    return Recipe(learner(**own, **left), columns, Holdout(**testing) if testing else None, wanted)


def _take(options: dict[str, Any], keywords: Mapping[str, str]) -> dict[str, Any]:
    """Remove these options, and give them by keyword. NULL leaves one at its default."""
    taken: dict[str, Any] = {}
    for option, keyword in keywords.items():
        if (value := options.pop(option, None)) is not None:
            require(keyword not in taken, f"The option {keyword} is given twice.")
            taken[keyword] = value
    return taken


def _refuse_unknown(options: Iterable[str], learner: type[Learner]) -> None:
    of_any_learner = {each.name for other in LEARNERS.values() for each in declared(other)}
    for option in options:
        if option not in of_any_learner:
            own = [each.name for each in declared(learner)]
            raise unknown("option", option, [*own, *_FIT, *_HOLDOUT, *_SCORING])


def _check_columns(columns: Mapping[str, Any]) -> None:
    require("target" in columns, "OPTIONS needs a target: the column to predict.")
    for option, kind in get_type_hints(Request).items():
        if option in columns and kind in _VALUES:
            _VALUES[kind].check(option, columns[option])
    request_of(**columns)
