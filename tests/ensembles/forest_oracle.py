"""A forest's predictions, worked out a row and a tree at a time."""

import math

import numpy as np

from sqltree.model.columns import to_python
from sqltree.model.tree import Cuts


def branch_of(split, column, value):
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return split.missing
    if isinstance(split, Cuts):
        cuts = [to_python(cut, column.kind) for cut in split.cuts]
        return sum(value > cut if split.inclusive else value >= cut for cut in cuts)
    groups = [[to_python(member, column.kind) for member in group] for group in split.groups]
    return next((branch for branch, group in enumerate(groups) if value in group), split.other)


def leaf_value(fitted, tree, row):
    node = tree.nodes[0]
    while node.split:
        column = fitted.features[node.split.feature]
        node = tree.nodes[node.children[branch_of(node.split, column, row[column.name])]]
    return node.value


def records(con, query):
    result = con.execute(query)
    names = [description[0] for description in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def tree_values(model, rows):
    """Indexed by row, tree and class."""
    fitted = model.fitted
    return np.array([[leaf_value(fitted, tree, row) for tree in fitted.body.trees] for row in rows])
