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
    """pandas aligns on the index, so a new one would put the scores beside the wrong rows."""
    import pandas as pd

    return scored_rows.set_axis(source.index) if isinstance(source, pd.DataFrame) else scored_rows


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
