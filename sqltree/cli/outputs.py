"""Checks that are made before any long work, so that no output destroys what the user has."""

import os
from collections.abc import Sequence
from pathlib import Path

from sqltree.errors import SqltreeError, require

MODEL_START = b'{"format_version"'


def ending_of(path: str, allowed: Sequence[str]) -> str:
    for ending in allowed:
        if path.lower().endswith(ending):
            return ending
    endings = f"{', '.join(allowed[:-1])} or {allowed[-1]}"
    raise SqltreeError(f"-o must end in {endings}, and {path} does not.")


def check_output(
    path: str | None,
    *,
    replace: bool,
    db: str | None,
    source: object = None,
    model: str | None = None,
    earlier: bytes | None = None,
) -> None:
    """A file that starts with `earlier` is an earlier output of this kind, and may be renewed."""
    from sqltree.inputs import as_file

    if path is None:
        return
    target = Path(path).resolve()
    require(target.parent.is_dir(), f"Cannot write {path}: its folder does not exist.")
    require(os.access(target.parent, os.W_OK), f"Cannot write {path}: its folder is read-only.")
    if not target.exists():
        return
    require(target.is_file(), f"Cannot write {path}: it is not a file.")
    require(not _is_among(target, [db, f"{db}.wal"]), f"{path} is the database. Name another file.")
    if replace:
        return
    file = as_file(source)
    for role, inputs in ("the source", file.matches() if file else []), ("the model", [model]):
        require(
            not _is_among(target, inputs),
            f"{path} is {role}. Name another file, or add --replace to overwrite it.",
        )
    with target.open("rb") as existing:
        renewable = earlier is not None and existing.read(len(earlier)) in (earlier, b"")
    require(renewable, f"{path} exists. Name another file, or add --replace to overwrite it.")


def _is_among(target: Path, paths: Sequence[str | Path | None]) -> bool:
    return any(path and os.path.exists(path) and target.samefile(path) for path in paths)
