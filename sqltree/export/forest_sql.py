"""A forest as SQL expressions over the source's columns."""

from sqltree.export.outputs import Outputs
from sqltree.model.fitted import Fitted
from sqltree.model.forest import Forest


def forest_outputs(fitted: Fitted, forest: Forest, *, proba: bool) -> Outputs:
    raise NotImplementedError
