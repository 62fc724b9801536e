"""The options of the commands that train: columns, holdouts, and those that learners declare."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sqltree.cli.common import Decorator, Option, gathered, list_option, split_list
from sqltree.errors import require
from sqltree.learners import LEARNERS, Learner
from sqltree.options import Declared, Values, declared

if TYPE_CHECKING:
    from sqltree.validation.holdout import Holdout

column_options = gathered("columns", "Columns", [
    Option("--target", metavar="COLUMN", required=True, help="The column to predict."),
    list_option("--features", "Use only these columns."),
    list_option("--exclude", "Leave these columns out."),
    list_option("--categorical", "Treat these numbers or dates as categories."),
    Option("--weight", metavar="COLUMN", help="A column of row weights."),
    Option(
        "--weight-type",
        metavar="frequency|relative",
        help="[default: frequency if all weights are whole numbers, else relative]",
    ),
    Option("--exposure", metavar="COLUMN", help="Learn a rate per unit of this column."),
    list_option("--by", "Grow a tree for each value, or combination, of these columns."),
])  # fmt: skip

holdout_options = gathered("testing", "Testing on unseen rows", [
    Option("--holdout", type=float, metavar="FRACTION", help="Test on this share of the rows."),
    list_option("--holdout-key", "Hold out rows with the same key together."),
    Option("--holdout-where", metavar="SQL", help="Test on the rows that meet this condition."),
    Option("--holdout-seed", type=int, metavar="N", help="The random seed. [default: 0]"),
    Option("--folds", type=int, metavar="K", help="Cross-validate, in place of one holdout."),
])  # fmt: skip


def holdout_of(testing: Mapping[str, Any]) -> Holdout:
    from sqltree.validation.holdout import Holdout

    require(
        "folds" not in testing or testing.keys().isdisjoint({"holdout", "holdout_where"}),
        "--folds tests on every row in turn, so it cannot go with --holdout or --holdout-where.",
    )
    return Holdout(
        testing.get("holdout"),
        key=testing.get("holdout_key"),
        where=testing.get("holdout_where"),
        seed=testing.get("holdout_seed", 0),
    )


def learner_options(shown: type[Learner] | None) -> Decorator:
    """Every learner's options are accepted, so that a learner can say whose a wrong one is."""
    own = {each.name: each for each in declared(shown)} if shown else {}
    others = {each.name: each for learner in LEARNERS.values() for each in declared(learner)}
    options = [_option(each, hidden=False) for each in own.values()]
    options += [_option(each, hidden=True) for name, each in others.items() if name not in own]
    return gathered("options", "The algorithm", options)


def _option(each: Declared, *, hidden: bool) -> Option:
    flag = each.name.replace("_", "-")
    if each.values.accepts(True):
        default = "" if each.default is None else f" [default: {'on' if each.default else 'off'}]"
        return Option(
            f"--{flag}/--no-{flag}", default=None, help=each.help + default, hidden=hidden
        )
    default = "" if each.default in (None, ()) else f" [default: {each.default}]"
    metavar = each.values.metavar + "|none" * (bool(default) and each.values.accepts(None))
    return Option(
        f"--{flag}", multiple=True, metavar=metavar, help=each.help + default, hidden=hidden
    )


def make_learner(learner: type[Learner], typed: Mapping[str, Any]) -> Learner:
    values = {each.name: each.values for each in declared(learner)}
    return learner(**{
        name: _value(given, values[name]) if name in values and isinstance(given, tuple) else given
        for name, given in typed.items()
    })  # fmt: skip


def _value(texts: tuple[str, ...], values: Values) -> Any:
    """The first reading that the option accepts, or else one for the learner to complain of."""
    readings = list(_readings(texts))
    plainest = readings[-1] if isinstance(readings[0], list) else readings[0]
    return next((reading for reading in readings if values.accepts(reading)), plainest)


def _readings(texts: tuple[str, ...]) -> Iterator[object]:
    """Lists add up when an option is repeated; of anything else, the last counts."""
    last, items = texts[-1], split_list(texts)
    if last.lower() == "none":
        yield None
    for number in int, float:
        with suppress(ValueError):
            yield number(last)
    with suppress(ValueError):
        yield {label: float(x) for label, x in (item.rsplit("=", 1) for item in items)}
    yield items
    yield last
