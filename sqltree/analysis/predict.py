"""Scored rows, as a data frame or as a table in the database."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqltree.analysis.scored import scored
from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, require
from sqltree.export.sql.scoring import Wanted
from sqltree.inputs import as_file
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.relations import Source

if TYPE_CHECKING:
    import pandas as pd


def predict(engine: Engine, fitted: Fitted, source: Source, wanted: Wanted) -> pd.DataFrame:
    return engine.frame(scored(engine, fitted, source, wanted))


def with_index(scored_rows: pd.DataFrame, source: object) -> pd.DataFrame:
    """Beside a data frame's own columns and index: pandas aligns on that, and not by position."""
    import pandas as pd

    if not isinstance(source, pd.DataFrame):
        return scored_rows
    scores = scored_rows.iloc[:, source.shape[1] :].set_axis(source.index)
    first = scores.columns[0]
    if isinstance(predicted := scores[first].dtype, pd.CategoricalDtype):
        # DuckDB's categories are always ordered, and would not compare with the target's.
        own = (t for t in source.dtypes if isinstance(t, pd.CategoricalDtype))
        same = (t for t in own if list(t.categories) == list(predicted.categories))
        scores[first] = scores[first].astype(next(same, pd.CategoricalDtype(predicted.categories)))
    return pd.concat([source, scores], axis="columns")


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
    require(
        isinstance(into, str) and bool(into.strip()) and not as_file(into),
        f"into must be the name of a table or view, not {into!r}.",
    )
    require(
        not view or (bool(source.label) and source.lasting),
        "A view cannot read a data frame or a converted file, which is gone after this call. "
        "Make a table instead.",
    )
    query = scored(engine, fitted, source, wanted, in_order=False, for_good=view)
    try:
        engine.create(into, query, view=view, replace=replace)
    except SqltreeError as error:
        if replace or "already exists" not in str(error):
            raise
        raise SqltreeError(
            f"{into!r} already exists. Choose another name, or set replace (--replace)."
        ) from error
