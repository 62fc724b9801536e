"""The learners as scikit-learn estimators. Training and scoring still run in DuckDB."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sqltree.errors import SqltreeError, require
from sqltree.learners.base import Learner
from sqltree.learners.mars import MARS
from sqltree.sqlkit.relations import free_prefix
from sqltree.validation.comparison import as_learner

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import validation
    from sklearn.utils.multiclass import check_classification_targets
except ImportError as error:
    raise ImportError(
        "sqltree.sklearn needs scikit-learn 1.6 or later. From sqltree's checkout, run: "
        "pip install '.[sklearn]'"
    ) from error

Array = NDArray[Any]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        algorithm: str | Learner = "cart",
        *,
        categorical: Sequence[str | int] = (),
        **options: Any,
    ) -> None:
        self.algorithm = algorithm
        self.categorical = categorical
        self._options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._options}

    def set_params(self, **params: Any) -> Self:
        own = {name: params.pop(name) for name in ("algorithm", "categorical") if name in params}
        super().set_params(**own)
        self._options = self._options | params
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of what the model gained, in the order of X."""
        validation.check_is_fitted(self)
        shares = self.model_.fitted.importances()
        return np.array([shares.get(name, 0.0) for name in self._columns])

    def _learner(self, task: str) -> Learner:
        template = as_learner(self.algorithm)
        options = {f.name: getattr(template, f.name) for f in fields(template)} | self._options
        if hasattr(template, "task"):
            require(options["task"] in (None, task), f"{type(self).__name__} is for {task}.")
            options["task"] = task
        return type(template)(**options)

    def _frame(self, X: Any, *, fitting: bool) -> pd.DataFrame:
        """X under the names that the model knows, with each column in its own type."""
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        if isinstance(X, pd.DataFrame):
            validation.validate_data(self, X, reset=fitting, skip_check_array=True)
            frame = X.reset_index(drop=True)
        else:
            # As one NumPy array, a list of mixed rows would turn its numbers into text.
            rows = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            checks = {"dtype": None, "ensure_all_finite": False}
            frame = pd.DataFrame(validation.validate_data(self, rows, reset=fitting, **checks))
        if fitting:
            given = list(getattr(self, "feature_names_in_", ()))
            # In SQL, names that differ only in case are the same name.
            usable = len({name.lower() for name in given if name}) == frame.shape[1]
            self._columns = given if usable else [f"x{i}" for i in range(frame.shape[1])]
        return frame.set_axis(self._columns, axis="columns").infer_objects()

    def _column(self, given: str | int) -> str:
        """A column's name, from its name or its position."""
        if isinstance(given, str):
            return given
        last = len(self._columns) - 1
        require(given in range(last + 1), f"X has no column {given!r}: they run from 0 to {last}.")
        return self._columns[int(given)]

    def _fit(self, task: str, frame: pd.DataFrame, y: Array, label: object, weights: Any) -> Self:
        validation.check_consistent_length(frame, y, weights)
        listed = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        categorical = [self._column(each) for each in listed]
        target = _unused(label if isinstance(label, str) and label else "y", self._columns)
        added, weight = {target: y}, None
        if weights is not None:
            weight = _unused("sample_weight", [*self._columns, target])
            added[weight] = validation.column_or_1d(weights, dtype=float)
            if not added[weight].any():
                raise ValueError("Every sample_weight is zero.")
        self.model_ = self._learner(task).fit(
            pd.concat([frame, pd.DataFrame(added)], axis="columns"),
            target,
            categorical=[*categorical, target] if task == "classification" else categorical,
            weight=weight,
        )
        return self

    def _scores(self, X: Any, *, proba: bool) -> pd.DataFrame:
        """The prediction, and then any probabilities."""
        validation.check_is_fitted(self, "model_")
        frame = self._frame(X, fitting=False)
        prefix = free_prefix(frame.columns)
        return self.model_.predict(frame, proba=proba, prefix=prefix).iloc[:, frame.shape[1] :]


class SqltreeClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier by any algorithm, as in `SqltreeClassifier("c45", max_depth=4)`.

    The learner's options are the estimator's parameters. `categorical` names numeric columns, or
    gives their positions, to split by value. After `fit`, `model_` is the sqltree model.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame, values = self._frame(X, fitting=True), _target(y)
        check_classification_targets(values)
        self.classes_, codes = np.unique(values, return_inverse=True)
        plain = self.classes_.dtype.kind in "biuf"
        labels = self.classes_ if plain else np.array([str(c) for c in self.classes_], dtype=object)
        self._index = {label: k for k, label in enumerate(labels.tolist())}
        return self._fit("classification", frame, labels[codes], _name(y), sample_weight)

    def predict(self, X: Any) -> Array:
        predicted = self._scores(X, proba=False).iloc[:, 0]
        labels: Array = self.classes_[[self._index[label] for label in predicted.tolist()]]
        return labels

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        scores = self._scores(X, proba=True).iloc[:, 1:]
        # The model lacks any class whose rows all had a weight of 0.
        shares = np.zeros((len(scores), len(self.classes_)))
        shares[:, [self._index[label] for label in self.model_.classes]] = scores.to_numpy(float)
        return shares


class SqltreeRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor by "cart", "forest", "boost" or "mars". Parameters are as for the classifier."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        learner = as_learner(self.algorithm)
        if not (hasattr(learner, "task") or isinstance(learner, MARS)):
            raise SqltreeError(
                f"{type(learner).__name__} predicts classes. For regression, set algorithm to "
                "'cart', 'forest', 'boost' or 'mars'."
            )
        frame, values = self._frame(X, fitting=True), _target(y).astype(float)
        return self._fit("regression", frame, values, _name(y), sample_weight)

    def predict(self, X: Any) -> Array:
        validation.check_is_fitted(self, "model_")
        if amounts := self.model_.classes:
            # MARS takes two amounts for classes. Their expected value is the prediction.
            expected: Array = self._scores(X, proba=True).iloc[:, 1:].to_numpy(float) @ amounts
            return expected
        return self._scores(X, proba=False).iloc[:, 0].to_numpy(float)


def _target(y: Any) -> Array:
    values: Array = validation.column_or_1d(y, warn=True)
    validation.assert_all_finite(values, input_name="y")
    return values


def _name(y: Any) -> object:
    return getattr(y, "name", None)


def _unused(name: str, taken: Collection[str]) -> str:
    while name.lower() in map(str.lower, taken):
        name += "_"
    return name
