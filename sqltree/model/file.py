"""The model file: versioned JSON."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from sqltree.errors import SqltreeError, require
from sqltree.folders import private_folder
from sqltree.model.columns import Kind, checked
from sqltree.model.fitted import Fitted
from sqltree.model.limits import MAX_FILE_BYTES

FORMAT_VERSION = 2


class _Header(msgspec.Struct):
    format_version: int


class _File(_Header):
    model: Fitted


def _read_version_1(content: bytes | str) -> _File:
    """Its one kind of ensemble was tagged as a forest. All else that is new has a default."""
    saved = msgspec.json.decode(content)
    match saved:
        case {"model": {"body": {"type": "forest"} as body}}:
            body["type"] = "ensemble"
    return msgspec.convert(saved, _File)


_READERS = {1: _read_version_1, FORMAT_VERSION: msgspec.json.Decoder(_File).decode}


def to_json(fitted: Fitted) -> bytes:
    content = msgspec.json.encode(_File(FORMAT_VERSION, fitted))
    _check_size(len(content), "The model")
    return content


def from_json(content: bytes | str, origin: str) -> Fitted:
    try:
        version = msgspec.json.decode(content, type=_Header).format_version
        if version in _READERS:
            fitted = _READERS[version](content).model
            _check(fitted)
            return fitted
    except (msgspec.DecodeError, UnicodeError, RecursionError, SqltreeError) as error:
        raise SqltreeError(f"{origin} is not a whole sqltree model: {error}") from None
    raise SqltreeError(
        f"{origin} has format version {version}, but this sqltree reads up to {FORMAT_VERSION}. "
        "If it was saved by a newer sqltree, upgrade."
    )


def _check(fitted: Fitted) -> None:
    for column in (*fitted.features, fitted.target):
        require(bool(column.name), "a column has no name")
        require(column.kind is not Kind.OTHER, f"{column.name!r} is of a type that cannot be split")
    require(len(set(fitted.classes)) == len(fitted.classes), "a class is listed twice")
    require(len(fitted.class_factors) in (0, len(fitted.classes)), "class weights do not fit")
    for label in fitted.classes:
        checked(label, fitted.target.kind)
    require(
        len(fitted.summary.rates) in (0, len(fitted.classes) or 1), "the training rates do not fit"
    )
    if fitted.reference:
        fitted.reference.check(fitted.features)
    fitted.body.check(fitted.features, len(fitted.classes))


def _check_size(size: int, what: str) -> None:
    require(size <= MAX_FILE_BYTES, f"{what} has {size:,} bytes, past a model's limit of 1 GiB.")


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    write_atomically(path, to_json(fitted))


def load(path: str | os.PathLike[str]) -> Fitted:
    try:
        _check_size(Path(path).stat().st_size, str(path))
        return from_json(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise SqltreeError(f"Cannot read {path}: {error.strerror}.") from None


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, which takes the path's place only once it is whole and on disk."""
    target = Path(path).resolve()
    try:
        require(target.is_file() or not target.exists(), f"Cannot write {path}: it is not a file.")
        with private_folder(target.parent, prefix=".sqltree-") as folder:
            draft = folder / target.name
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                _copy_access(target, draft)
            draft.replace(target)
    except OSError as error:
        raise SqltreeError(f"Cannot write {path}: {error.strerror}.") from None


def _copy_access(old: Path, new: Path) -> None:
    """Those who could read the old file can read the new: its mode, access list and owners."""
    before = old.stat()
    if hasattr(os, "chown"):
        for owners in (-1, before.st_gid), (before.st_uid, -1):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, *owners)
    shutil.copystat(old, new)
    os.utime(new)
