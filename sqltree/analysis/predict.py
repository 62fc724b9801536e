"""Scored rows, as a data frame or as a table in the database."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sqlglot import exp

from sqltree.analysis.scored import scored
from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError, require
from sqltree.export.sql.scoring import Wanted
from sqltree.inputs import as_file
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import column, name, named, sql
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import cast

if TYPE_CHECKING:
    import pandas as pd


def predict(engine: Engine, fitted: Fitted, source: Source, wanted: Wanted) -> pd.DataFrame:
    import pandas as pd

    query = scored(engine, fitted, source, wanted)
    long = [c.name for c in source.columns if _is_long(c)]
    if fitted.is_classifier and _is_long(fitted.target):
        long.append(f"{wanted.prefix}prediction")
    if not long or engine.dialect != "duckdb":
        return engine.frame(query)
    spelt = exp.Star(replace=[named(cast(column(each), "TEXT"), name(each)) for each in long])
    frame = engine.frame(sql("SELECT $spelt FROM $rows", spelt=spelt, rows=subquery(query)))
    for each in long:
        numbers = [None if pd.isna(digits) else int(digits) for digits in frame[each]]
        fits = all(abs(number) < 2**63 for number in filter(None, numbers))
        frame[each] = pd.Series(numbers, dtype="Int64" if fits else object)
    return frame


def _is_long(of: Column) -> bool:
    """Whether it holds whole numbers that DuckDB would round to doubles for a data frame."""
    return bool(re.fullmatch(r"U?HUGEINT|DECIMAL\((1[6-9]|[23]\d), ?0\)", of.type))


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
