"""Files as sources."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    path: str | os.PathLike[str]
