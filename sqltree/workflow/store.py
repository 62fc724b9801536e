"""Models in files and in the database."""

import os

from sqltree.model import file
from sqltree.models import Model


def load(model: str | os.PathLike[str], *, con: object = None) -> Model:
    return Model(file.load(model))
