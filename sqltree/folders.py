"""Private folders for users' rows, which do not outlast even a process that is killed."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

# The folder's process holds a lock on this file, and the system frees it however the process ends.
_LOCK = ".sqltree-lock"


@contextmanager
def private_folder(
    parent: str | os.PathLike[str] | None = None, prefix: str = "sqltree-"
) -> Iterator[Path]:
    """A temporary folder. Making one removes those that killed processes left beside it."""
    with ExitStack() as locks, TemporaryDirectory(prefix=prefix, dir=parent) as name:
        folder = Path(name)
        if sys.platform != "win32":
            for lock in Path(parent or gettempdir()).glob(f"{prefix}*/{_LOCK}"):
                _remove_if_abandoned(lock)
            with suppress(OSError):  # without file locks, no other process will touch the folder
                # Locked before it has its name, so that it never looks abandoned.
                unnamed = folder / f"{_LOCK}-new"
                locks.enter_context(_locked(unnamed, os.O_CREAT))
                unnamed.rename(folder / _LOCK)
        yield folder


def _remove_if_abandoned(lock: Path) -> None:
    with suppress(OSError):
        if lock.parent.lstat().st_uid == os.getuid():
            with _locked(lock):
                shutil.rmtree(lock.parent)


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    import fcntl

    descriptor = os.open(path, os.O_RDWR | flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
