"""What users name as a source: a file with its reading options, or a query."""

import codecs
import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from sqltree.errors import SqltreeError, require, unknown

FORMATS = {
    **dict.fromkeys(("csv", "tsv", "txt"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), "excel"),
    "parquet": "parquet",
}
TYPES = {
    "text": "VARCHAR", "number": "DOUBLE", "integer": "BIGINT", "boolean": "BOOLEAN",
    "date": "DATE", "timestamp": "TIMESTAMP", "time": "TIME",
}  # fmt: skip
# These mean "no value" among numbers, dates and booleans. In a column of text they are text.
BLANKS = ("", "NA", "N/A", "n/a", "NULL", "null", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")
DUCKDB_ENCODINGS = {
    "utf-8": "utf-8",
    "utf-8-sig": "utf-8",
    "utf-16": "utf-16",
    "iso8859-1": "latin-1",
}

_EXTENSION = re.compile(r"\.(\w+?)(?:\.(gz|zst))?$", re.I)
_TEXT_OPTIONS = {"decimal", "thousands", "date_format", "missing", "types", "exact_text"}
_OPTIONS_OF = {
    "csv": _TEXT_OPTIONS | {"skip", "names", "encoding", "delimiter"},
    "excel": _TEXT_OPTIONS | {"skip", "names", "sheet"},
    "json": _TEXT_OPTIONS | {"encoding"},
    "parquet": set(),
}
_COMMENTS = r"(?:\s|--[^\n]*\n|/\*.*?\*/)*+"
_QUERY = re.compile(
    _COMMENTS + r"(\(|(select|with|from|values|pivot|unpivot)[\s(*\"])", re.I | re.S
)


@dataclass(frozen=True)
class File:
    """A path or glob, with options for reading it. docs/sources.md describes each."""

    path: str | os.PathLike[str]
    _: KW_ONLY
    format: str | None = None  # by default, the extension says
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip: int = 0  # lines above the header
    names: Sequence[str] = ()  # of the columns, for a file with no header
    sheet: str | None = None
    date_format: str | None = None
    missing: Sequence[str] = ()  # texts that mean "no value" in every column
    types: Mapping[str, str] = field(default_factory=dict, hash=False)
    exact_text: bool = False  # keep outer spaces, separate accents and quoted empty strings

    def __post_init__(self) -> None:
        require(isinstance(self.path, str | os.PathLike), "A File's path must be text or a Path.")
        if isinstance(self.missing, str):
            object.__setattr__(self, "missing", (self.missing,))
        require(
            not isinstance(self.names, str) and all(isinstance(n, str) and n for n in self.names),
            "names must be a list of the columns' names.",
        )
        if self.kind not in _OPTIONS_OF:
            raise unknown("file format", self.kind, _OPTIONS_OF)
        for option in sorted((_OPTIONS_OF["csv"] | {"sheet"}) - _OPTIONS_OF[self.kind]):
            require(not getattr(self, option), f"{option} does not apply to {self.kind} files.")
        require(isinstance(self.skip, int) and self.skip >= 0, "skip must be a number of lines.")
        require(self.decimal in (None, ".", ","), "decimal must be '.' or ','.")
        require(
            self.thousands in (None, ",", ".", " ", "'", "_")
            and self.thousands != (self.decimal or "."),
            "thousands must be a comma, point, space or apostrophe, and differ from decimal.",
        )
        for wanted in self.types.values():
            if wanted not in TYPES:
                raise unknown("column type", wanted, TYPES)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SqltreeError(f"There is no encoding {self.encoding!r}.") from None

    def __str__(self) -> str:
        return os.fspath(self.path)

    @property
    def kind(self) -> str:
        """csv, json, parquet or excel."""
        return self.format or FORMATS.get(extension(str(self))[0], "csv")

    @property
    def is_remote(self) -> bool:
        return "://" in str(self)

    @property
    def is_glob(self) -> bool:
        return glob.has_magic(str(self)) and not os.path.exists(self.path)

    @property
    def is_native(self) -> bool:
        """Whether DuckDB can read it alone, with no conversion in Python."""
        return self.kind != "excel" and self.codec in DUCKDB_ENCODINGS

    @property
    def codec(self) -> str:
        return codecs.lookup(self.encoding or "utf-8").name

    def pattern(self) -> str:
        """The path as a glob. A file that exists means itself, whatever is in its name."""
        path = os.path.expanduser(self.path)
        return glob.escape(path) if os.path.exists(path) else path

    def matches(self) -> list[Path]:
        found = map(Path, sorted(glob.glob(self.pattern(), recursive=True)))
        return [path for path in found if not path.is_dir()]


def extension(path: str) -> tuple[str, str]:
    found = _EXTENSION.search(path.lower())
    return (found[1], found[2] or "") if found else ("", "")


def as_file(source: object) -> File | None:
    """The file that a source names, or None for a table, a query or a data frame."""
    if isinstance(source, File):
        return source
    if isinstance(source, os.PathLike):
        return File(source)
    if isinstance(source, str) and extension(source)[0] in FORMATS:
        # "from 2024.csv" is a file if it exists, and otherwise a query.
        return File(source) if not is_query(source) or os.path.isfile(source) else None
    return None


def is_query(source: str) -> bool:
    return _QUERY.match(source) is not None
