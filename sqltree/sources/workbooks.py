"""A workbook's sheet, as a private CSV."""

import csv
import re
from collections.abc import Collection, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from sqltree.errors import SqltreeError, require, unknown
from sqltree.inputs import BLANKS, File
from sqltree.sources.decoding import private_path
from sqltree.sources.delimited import Part
from sqltree.sources.described import Database
from sqltree.sources.inference import Role
from sqltree.sources.layout import HEAD_LINES, NUMERAL, Layout, layout_of


def copy_sheet(
    db: Database, file: File, path: str, expected: Collection[str]
) -> tuple[Part, list[Role]]:
    """The copy, and what the types of the cells say of each column."""
    cells = _sheet(file, path, expected)
    rows = [[_as_text(cell, file) for cell in row] for row in cells]
    head = [[cell.strip() for cell in row] for row in rows[: file.skip + HEAD_LINES]]
    layout = layout_of(head, ",", file, str(file), expected)
    first, copy = layout.skip + (not layout.names), private_path(db, path)
    with copy.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows([layout.header, *filter(any, rows[first:])])
    roles = [_role(each, file) for each in zip(*cells[first:], strict=True)]
    return Part(str(copy), Layout(",", 0, layout.header), "utf-8"), roles


def _sheet(file: File, path: str, expected: Collection[str]) -> list[list[Any]]:
    """The sheet that the user named, or the only one that can be meant."""
    import pandas as pd

    try:
        with pd.ExcelFile(path) as book:
            names = [str(sheet) for sheet in book.sheet_names]
            if file.sheet is not None and file.sheet not in names:
                raise unknown("sheet", file.sheet, names)

            def read(sheet: str, n_rows: int | None) -> list[list[Any]]:
                frame = pd.read_excel(
                    book, sheet, header=None, nrows=n_rows, dtype=object, na_filter=False
                )
                return list(frame.to_numpy().tolist())

            heads = {n: read(n, HEAD_LINES) for n in ([file.sheet] if file.sheet else names)}
            filled = [n for n, head in heads.items() if head]
            require(bool(filled), f"{file} is empty.")
            fitting = [n for n in filled if _mentions(heads[n], expected)] or filled
            require(
                len(fitting) == 1,
                f"{file} has the sheets {', '.join(map(repr, filled))}. Set the file option sheet.",
            )
            return read(fitting[0], None)
    except ImportError as error:
        raise SqltreeError(
            f"Reading {file} needs another package. For .xlsx, run pip install '.[excel]' in "
            f"sqltree's folder. pandas says: {error}"
        ) from None
    except SqltreeError:
        raise
    except Exception as error:  # each of pandas's readers has errors of its own
        raise SqltreeError(f"Cannot read {file} as a workbook: {error}") from None


def _mentions(rows: Sequence[Sequence[object]], names: Collection[str]) -> bool:
    return any(str(cell).strip().lower() in names for row in rows if row[1:] for cell in row)


def _role(cells: Sequence[object], file: File) -> Role:
    if file.decimal or file.thousands:  # these can only be meant for numbers stored as text
        return Role.ANY
    texts = [c.strip() for c in cells if isinstance(c, str) and c.strip() not in BLANKS]
    numbers = {str(c) for c in cells if isinstance(c, int | float) and c == c}
    if not texts:
        return Role.TYPED
    if not numbers:
        return Role.TEXT
    plain = [each for each in {*texts, *numbers} if re.fullmatch(r"-?\d+(\.\d+)?", each)]
    if len(set(map(Decimal, plain))) < len(plain):  # such as 250.1 and the text 250.10
        return Role.CODES
    return Role.MIXED if any(map(NUMERAL.fullmatch, texts)) else Role.ANY


def _as_text(cell: object, file: File) -> str:
    """A cell as the file's options would have it written."""
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())  # a workbook has no type for dates alone
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).replace(".", file.decimal or ".")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
