"""A local file's bytes as text, and a private place for a copy that DuckDB can read."""

import codecs
import csv
import gzip
import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from sqltree.errors import SqltreeError
from sqltree.folders import private_folder
from sqltree.inputs import File, extension
from sqltree.sources.described import Database

_MARKED = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def is_readable(path: str) -> bool:
    """Whether Python's own library can read it."""
    return "://" not in path and extension(path)[1] != "zst"


def open_bytes(path: str) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if extension(path)[1] else open(path, "rb")


def byte_order_mark(path: str) -> bytes:
    if not is_readable(path):
        return b""
    with open_bytes(path) as stream:
        return next(filter(stream.read(4).startswith, _MARKED), b"")


def encoding_of(file: File, path: str) -> str:
    """The one that the option or the file itself states."""
    return file.codec if file.encoding else _MARKED.get(byte_order_mark(path), file.codec)


@contextmanager
def open_text(path: str, encoding: str, label: str) -> Iterator[IO[str]]:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(open_bytes(path), codec, newline="") as stream:
            if "\0" in stream.read(2):  # as in UTF-16 without its mark
                raise UnicodeError
            stream.seek(0)
            yield stream
    except UnicodeError:
        raise SqltreeError(
            f"{label} is not in {encoding.upper()}. Set the file option encoding, such as 'cp1252' "
            "or 'utf-16-le'."
        ) from None
    except csv.Error as error:
        raise SqltreeError(f"Cannot read {label} as CSV. Is a quote left open? {error}") from None


def private_path(db: Database, original: str) -> Path:
    """A place for a copy, within the same partition folders."""
    root = db.cleanup.enter_context(private_folder())
    folder = Path(root, *(part for part in Path(original).parent.parts if "=" in part))
    folder.mkdir(parents=True, exist_ok=True)
    return folder / "rows"


def utf8_copy(db: Database, file: File, path: str) -> str:
    copy = private_path(db, path)
    with (
        open_text(path, encoding_of(file, path), path) as lines,
        copy.open("w", encoding="utf-8", newline="") as out,
    ):
        shutil.copyfileobj(lines, out)
    return str(copy)
