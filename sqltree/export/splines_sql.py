"""A MARS model as SQL expressions over the source's columns."""

from sqltree.export.outputs import Outputs
from sqltree.model.fitted import Fitted
from sqltree.model.splines import Splines


def splines_outputs(fitted: Fitted, splines: Splines, *, proba: bool) -> Outputs:
    raise NotImplementedError
