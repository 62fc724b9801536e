"""The groups of a model that was fitted with `by`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sqltree.errors import SqltreeError, require
from sqltree.export.nodes import true_shares, true_weight, whole_if_so
from sqltree.export.words import listed, show
from sqltree.model.columns import Column, to_python
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Group, Grouped
from sqltree.model.reference import Reference

if TYPE_CHECKING:
    import pandas as pd


def _grouped(fitted: Fitted) -> Grouped:
    if not isinstance(fitted.body, Grouped):
        raise SqltreeError("This model has no groups: it was fitted without by.")
    return fitted.body


def groups_frame(fitted: Fitted) -> pd.DataFrame:
    import pandas as pd

    body = _grouped(fitted)
    by = [fitted.features[feature] for feature in body.by]
    rates = [f"p_{label}" for label in fitted.classes] or ["mean"]
    keys, figures = [], []
    for tree in body.trees[1:]:
        root = tree.nodes[0]
        keys.append([_in_python(text, of) for of, (_, text) in zip(by, tree.within, strict=True)])
        shares = true_shares(fitted, root.rates)
        figures.append([whole_if_so(root.rows), tree.leaf_counts()[0], tree.depth, *shares])
    index = pd.DataFrame(keys, columns=[of.name for of in by], dtype=object)
    labels = ["rows", "leaves", "depth", *rates]
    return pd.DataFrame(figures, index.set_index(list(index)).index, labels)


def _in_python(text: str | None, of: Column) -> object:
    return None if text is None else to_python(text, of.kind)


def one_group(fitted: Fitted, values: Sequence[object]) -> Fitted:
    """That group's tree as a model of its own. With no values, the tree of all rows."""
    body = _grouped(fitted)
    if not values:
        return replace(fitted, body=body.fallback, holdout=None, reference=_without_scores(fitted))
    group = _named(fitted, body, values)
    root = group.tree.nodes[0]
    summary = replace(
        fitted.summary,
        rows_used=round(root.rows),
        weight_used=true_weight(fitted, root),
        rows_left_out=fitted.summary.rows_left_out
        | {"other groups": fitted.summary.rows_used - round(root.rows)},
        class_rows=(),
        rates=tuple(true_shares(fitted, root.rates)),
        notes=(),
        choices=group.choices,
    )
    return replace(
        fitted,
        body=group.tree,
        options=fitted.options | group.options,
        summary=summary,
        holdout=None,
        reference=_without_scores(fitted),
    )


def _without_scores(fitted: Fitted) -> Reference | None:
    return fitted.reference and replace(fitted.reference, prediction=None)


def _named(fitted: Fitted, body: Grouped, values: Sequence[object]) -> Group:
    by = [fitted.features[feature] for feature in body.by]
    names = " and ".join(show(of.name) for of in by)
    require(len(values) == len(by), f"Name a group by a value for each of {names}.")
    for group in body.groups:
        pairs = zip(values, by, group.tree.within, strict=True)
        if all(given in (text, _in_python(text, of)) for given, of, (_, text) in pairs):
            return group
    known = [", ".join(str(text) for _, text in each.tree.within) for each in body.groups]
    raise SqltreeError(
        f"{', '.join(map(repr, values))} has no tree of its own, so the tree of all rows scores "
        f"it. The groups are: {listed([show(each) for each in known], 10) or 'none'}."
    )
