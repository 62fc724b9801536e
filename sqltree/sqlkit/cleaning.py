"""Cleaning a column's values in SQL, in the same way for training and for scoring."""

import math
from contextlib import suppress

from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.sqlkit.build import Expr, column, double, sql, text


def cleaned(of: Column, raw: Expr | None = None, *, normalize: bool = True) -> Expr:
    """The column, or `raw`, cleaned as it was for training. Cleaning twice changes nothing.

    `normalize` is False for an engine that has no function for Unicode normalization.
    """
    value, how = column(of.name) if raw is None else raw, of.cleaning
    if how is None:
        return value
    if of.kind is Kind.TEXT:
        if how.trim:
            value = sql("TRIM(REPLACE($x, $no_break, ' '))", x=value, no_break=text("\u00a0"))
        if how.normalize and normalize:
            value = sql("NFC_NORMALIZE($x)", x=value)
        for word in how.missing:
            value = sql("NULLIF($x, $word)", x=value, word=text(word))
        if how.null_as is not None:
            value = sql("COALESCE($x, $word)", x=value, word=text(how.null_as))
    elif of.kind in NUMBERS:
        for word in how.missing:
            with suppress(ValueError):
                if math.isfinite(float(word)):
                    value = sql("NULLIF($x, $code)", x=value, code=double(float(word)))
    return value
