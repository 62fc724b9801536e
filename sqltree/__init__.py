"""Decision trees, forests and MARS, trained and scored in SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sqltree.errors import SqltreeError, SqltreeWarning
from sqltree.learners import C45, CART, CHAID, ID3, MARS, GradientBoosting, GrainTree, RandomForest

if TYPE_CHECKING:
    from sqltree.inputs import File
    from sqltree.trained import Model
    from sqltree.validation.comparison import Holdout, compare, cross_validate, fit_with_holdout
    from sqltree.workflow.script import run
    from sqltree.workflow.store import load

__all__ = [
    "C45", "CART", "CHAID", "ID3", "MARS", "File", "GradientBoosting", "GrainTree", "Holdout",
    "Model", "RandomForest", "SqltreeError", "SqltreeWarning", "compare", "cross_validate",
    "fit_with_holdout", "load", "run",
]  # fmt: skip

# These load on first use, so that `sqltree --help` need not wait for sqlglot and DuckDB.
_LAZY = {
    "File": "inputs",
    "Holdout": "validation.comparison",
    "Model": "trained",
    "compare": "validation.comparison",
    "cross_validate": "validation.comparison",
    "fit_with_holdout": "validation.comparison",
    "load": "workflow.store",
    "run": "workflow.script",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'sqltree' has no attribute {name!r}")
    return getattr(import_module(f"sqltree.{_LAZY[name]}"), name)
