"""Cleaning a column's values in SQL, in the same way for training and for scoring."""

import math
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from sqltree.model.columns import NUMBERS, Cleaning, Column, Kind
from sqltree.sqlkit.build import Expr, column, double, sql, text

_NULL_IN_PANDAS = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan"}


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


def as_learnt(of: Column, categories: Sequence[str], *, complete: bool) -> Column:
    """A feature, with the cleaning that its categories call for. `complete` means no NULLs."""
    if of.kind is not Kind.TEXT:
        return of
    if of.cleaning is None:
        # An empty Cleaning tells the file reader to keep spaces, as the training table did.
        tidy = all(
            each and each == unicodedata.normalize("NFC", each).replace("\u00a0", " ").strip(" ")
            for each in categories
        )
        return of if tidy else replace(of, cleaning=Cleaning())
    words = [each for each in categories if each in _NULL_IN_PANDAS]
    how = replace(
        of.cleaning,
        normalize=of.cleaning.normalize and not all(each.isascii() for each in categories),
        null_as=words[0] if complete and len(words) == 1 else None,
    )
    return replace(of, cleaning=how)
