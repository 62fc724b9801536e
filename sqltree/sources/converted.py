"""Files that DuckDB cannot read alone, as a private CSV that it can."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path

from sqltree.errors import SqltreeError, require, unknown
from sqltree.inputs import File


@contextmanager
def converted(file: File) -> Iterator[File]:
    require(
        not (file.is_glob or file.is_remote),
        "A workbook, or a file in this encoding, must be a single local file.",
    )
    [path] = file.matches()
    with tempfile.TemporaryDirectory(prefix="sqltree-") as folder:
        copy = Path(folder, "rows.csv")
        if file.kind == "excel":
            _copy_sheet(file, path, copy)
            yield replace(file, path=copy, format="csv", sheet=None, skip=0, delimiter=",")
        else:
            _recode(file, path, copy)
            yield replace(file, path=copy, encoding=None)


def _recode(file: File, path: Path, copy: Path) -> None:
    require(
        path.suffix.lower() not in (".gz", ".zst"), f"Unpack {file} to read it as {file.codec}."
    )
    try:
        with (
            path.open(encoding=file.codec, newline="") as original,
            copy.open("w", encoding="utf-8", newline="") as recoded,
        ):
            shutil.copyfileobj(original, recoded)
    except (OSError, UnicodeError) as error:
        raise SqltreeError(f"Cannot read {file} as {file.encoding}: {error}") from None


def _copy_sheet(file: File, path: Path, copy: Path) -> None:
    import pandas as pd

    try:
        with pd.ExcelFile(path) as book:
            sheets = [str(sheet) for sheet in book.sheet_names]
            if file.sheet is None and len(sheets) > 1:
                listed = ", ".join(map(repr, sheets))
                raise SqltreeError(f"{file} has the sheets {listed}. Set the file option sheet.")
            if file.sheet is not None and file.sheet not in sheets:
                raise unknown("sheet", file.sheet, sheets)
            cells = pd.read_excel(
                book,
                file.sheet or 0,
                header=None,
                skiprows=file.skip,
                dtype=object,
                na_filter=False,
            )
    except ImportError as error:
        raise SqltreeError(
            f"Reading {file} needs another package. For .xlsx, run pip install '.[excel]' in "
            f"sqltree's folder. pandas says: {error}"
        ) from None
    except SqltreeError:
        raise
    except Exception as error:  # each of pandas's readers has errors of its own
        raise SqltreeError(f"Cannot read {file} as a workbook: {error}") from None
    require(not cells.empty, f"{file} is empty.")
    cells.map(lambda cell: _as_text(cell, file)).to_csv(copy, header=False, index=False)


def _as_text(cell: object, file: File) -> str:
    """A cell as the file's options would have it written."""
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())  # a workbook has no type for dates alone
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).replace(".", file.decimal or ".")
    return str(cell)
