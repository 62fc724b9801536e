"""Scored rows, as a data frame or as a table in the database."""

import pandas as pd

from sqltree.analysis.scored import scored
from sqltree.engines.base import Engine
from sqltree.export.scoring import Wanted
from sqltree.model.fitted import Fitted
from sqltree.queries.sources import Source


def predict(engine: Engine, fitted: Fitted, source: Source, wanted: Wanted) -> pd.DataFrame:
    return engine.frame(scored(engine, fitted, source, wanted))


def predict_into(
    engine: Engine,
    fitted: Fitted,
    source: Source,
    wanted: Wanted,
    into: str,
    *,
    view: bool,
    replace: bool,
) -> None:
    engine.create(into, scored(engine, fitted, source, wanted), view=view, replace=replace)
