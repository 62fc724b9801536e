"""A trained model, as users hold it. Each method hands on to the module that does the work."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, overload

from sqltree.engines import connect
from sqltree.errors import SqltreeError, require, warn
from sqltree.export.presenters import presenter
from sqltree.export.sql.scoring import Wanted
from sqltree.inputs import as_file
from sqltree.model import file
from sqltree.model.columns import to_python
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted, Query

if TYPE_CHECKING:
    import pandas as pd

    from sqltree.analysis.evaluation import Evaluation
    from sqltree.analysis.labelled import Weight
    from sqltree.engines.base import Engine
    from sqltree.inspecting.explain import Explanation
    from sqltree.sqlkit.relations import Source

Path = str | os.PathLike[str]


class Model:
    """What `fit` and `load` return. It holds no connection and no rows."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.fitted == other.fitted

    def __str__(self) -> str:
        return presenter(self.fitted).text()

    def __repr__(self) -> str:
        """What a prompt shows: of a large tree, the strongest branches."""
        return presenter(self.fitted).text(shutil.get_terminal_size((100, 24)).columns)

    # What it is.

    @property
    def options(self) -> dict[str, Any]:
        """The options as used, with the defaults that depend on the table's size filled in."""
        return dict(self.fitted.options)

    @property
    def classes(self) -> list[Any]:
        return [to_python(label, self.fitted.target.kind) for label in self.fitted.classes]

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.fitted.features]

    @property
    def queries(self) -> list[Query]:
        """The training statements, in order."""
        return list(self.fitted.queries)

    @property
    def importances(self) -> pd.Series[float]:
        """Each feature's share of what the model gained, the largest first."""
        import pandas as pd

        return pd.Series(self.fitted.importances(), name="importance", dtype=float)

    def effect(self, column: str) -> pd.DataFrame:
        """The prediction, or each class's probability, as one column varies. It needs no data.

        In trees, the other columns vary as in training. In MARS, they take their typical values.
        """
        from sqltree.analysis.effects import effect, effect_frame

        return effect_frame(self.fitted, effect(self.fitted, column))

    def summary(self) -> str:
        """The rows read, how each column was used, and any warnings."""
        return presenter(self.fitted).summary()

    def transcript(self) -> str:
        """The training statements, as a commented script that replays in a plain client."""
        from sqltree.inspecting.transcript import transcript

        return transcript(self.fitted.queries)

    def save(self, path: Path) -> None:
        """Write versioned JSON. An earlier file stays whole until the new one is."""
        _refuse_data_file(path, self.fitted)
        file.save(self.fitted, path)

    # Scoring.

    def to_sql(
        self,
        source: object,
        *,
        dialect: str = "duckdb",
        proba: bool = False,
        threshold: float | None = None,
        positive: object = None,
        contributions: bool = False,
        reasons: int = 0,
        segments: bool = False,
        prefix: str = "",
    ) -> str:
        """A standalone SELECT: the source's columns, then `prediction`.

        `proba` adds `p_<class>`. The class of interest, which `positive` names, is predicted from a
        probability of `threshold` up. `contributions` adds `contribution_base` and
        `contribution_<column>`, `reasons=3` adds `reason_1` to `reason_3`, and `segments` adds
        `leaf` and `rule`. `prefix` goes before each of these names.
        """
        from sqltree.export.sql.scoring import scoring_sql

        wanted = Wanted(proba, segments, prefix, threshold, positive, contributions, reasons)
        return scoring_sql(self.fitted, source, wanted, dialect)

    @overload
    def predict(
        self, source: object, *, into: str, con: object = ..., proba: bool = ...,
        threshold: float | None = ..., positive: object = ..., contributions: bool = ...,
        reasons: int = ..., segments: bool = ..., prefix: str = ..., view: bool = ...,
        replace: bool = ...,
    ) -> None: ...  # fmt: skip
    @overload
    def predict(
        self, source: object, *, into: None = ..., con: object = ..., proba: bool = ...,
        threshold: float | None = ..., positive: object = ..., contributions: bool = ...,
        reasons: int = ..., segments: bool = ..., prefix: str = ...,
    ) -> pd.DataFrame: ...  # fmt: skip

    def predict(
        self,
        source: object,
        *,
        con: object = None,
        proba: bool = False,
        threshold: float | None = None,
        positive: object = None,
        contributions: bool = False,
        reasons: int = 0,
        segments: bool = False,
        prefix: str = "",
        into: str | None = None,
        view: bool = False,
        replace: bool = False,
    ) -> pd.DataFrame | None:
        """The rows of `to_sql` as a data frame or, with `into`, as a new table or `view`."""
        from sqltree.analysis import predict

        require(into is None or con is not None, "into needs con, the database to write to.")
        require(into is not None or not (view or replace), "view and replace go with into.")
        wanted = Wanted(proba, segments, prefix, threshold, positive, contributions, reasons)
        with self.reading(source, con, hand_back="values") as (engine, rows):
            if into is None:
                return predict.with_index(
                    predict.predict(engine, self.fitted, rows, wanted), source
                )
            predict.predict_into(
                engine, self.fitted, rows, wanted, into, view=view, replace=replace
            )
            return None

    def evaluate(
        self,
        source: object,
        *,
        con: object = None,
        positive: object = None,
        threshold: float | None = None,
        weight: Weight = ...,
    ) -> Evaluation:
        """Metrics on rows whose target is known, each with a constant prediction's as its baseline.

        `positive` is the class of interest, which is predicted from a probability of `threshold`
        up. `weight` is by default the column that weighted the training rows, if the source has it.
        """
        from sqltree.analysis.evaluation import evaluate

        with self.reading(source, con) as (engine, rows):
            return evaluate(
                engine, self.fitted, rows, positive=positive, threshold=threshold, weight=weight
            )

    def drift(self, source: object, *, con: object = None, weight: Weight = ...) -> pd.DataFrame:
        """How far each column, and the prediction, has moved from the training rows.

        A row has the `psi`, and the shares of `unseen` categories and `missing` values.
        """
        from sqltree.analysis.drift import drift, drift_frame

        with self.reading(source, con) as (engine, rows):
            return drift_frame(drift(engine, self.fitted, rows, weight))

    def permutation_importances(
        self,
        source: object,
        *,
        con: object = None,
        metric: str = "r2",
        max_rows: int | None = None,
        n_repeats: int | None = None,
        random_state: int = 0,
        weight: Weight = ...,
    ) -> pd.Series[float]:
        """How much worse the model does on these rows when each column is shuffled.

        `metric` is "r2", of the number or of the class probabilities, or "accuracy". At most
        `max_rows` rows are used, and by default fewer rows are shuffled more times.
        """
        from sqltree.analysis.permutation import permutation_importances

        with self.reading(source, con) as (engine, rows):
            return permutation_importances(
                engine,
                self.fitted,
                rows,
                metric=metric,
                max_rows=max_rows,
                n_repeats=n_repeats,
                random_state=random_state,
                weight=weight,
            )

    @contextmanager
    def reading(
        self, source: object, con: object, *, hand_back: Literal["values", "text"] | None = None
    ) -> Iterator[tuple[Engine, Source]]:
        """A job on a source, whose columns take the model's types if it is a file.

        A job that hands the rows back leaves the other columns as written. As "text", so are the
        target and the features that the model does not read.
        """
        from sqltree.sqlkit.relations import Hints

        needed = self.fitted.needed_columns()
        like = needed if hand_back == "text" else (*self.fitted.features, self.fitted.target)
        features = [c.name for c in needed] if hand_back else None
        hints = Hints(features=features, like=like, pass_through=bool(hand_back))
        with connect(con, source) as engine:
            rows = engine.open(source, hints)
            for note in rows.notes:
                warn(note)
            yield engine, rows

    # Single trees.

    def nodes(self) -> pd.DataFrame:
        """A row for each node, root first."""
        import pandas as pd

        from sqltree.export.nodes import node_records

        return pd.DataFrame(node_records(self.fitted)).astype({"parent": "Int64"})

    def segments(
        self,
        holdout: object = None,
        *,
        con: object = None,
        positive: object = None,
        weight: Weight = ...,
    ) -> pd.DataFrame:
        """A row for each leaf: its rule, size, rate and lift, and its rate on any holdout rows.

        Rates are of the class `positive`. `weight` names the holdout's weight column, which is by
        default that of training.
        """
        from sqltree.analysis.segments import segments

        if holdout is None:
            return segments(self.fitted, None, positive=positive)
        with self.reading(holdout, con) as opened:
            return segments(self.fitted, opened, positive=positive, weight=weight)

    def explain(self, node: int = 0, *, source: str | None = None) -> Explanation:
        """Why a node split as it did, or stopped, with a query on `source` that shows it."""
        from sqltree.inspecting.explain import explain

        require(
            isinstance(node, Real),
            f"explain takes a node's number, not a {type(node).__name__}. To see why rows get "
            "their predictions, call predict with reasons=3 or segments=True.",
        )
        return explain(self.fitted, node, source)

    def cut_back(self, *, max_depth: int | None = None, max_leaves: int | None = None) -> Model:
        """A smaller tree, without retraining."""

        from sqltree.editing.cut_back import cut_back

        return Model(cut_back(self.fitted, max_depth=max_depth, max_leaves=max_leaves))

    def collapse(self, node: int) -> Model:
        """A tree in which that node is a leaf. The nodes after it are numbered anew."""
        from sqltree.editing.cut_back import collapse

        return Model(collapse(self.fitted, node))

    def resplit(
        self,
        node: int,
        column: str,
        *,
        at: object = None,
        groups: object = None,
        source: object = None,
        con: object = None,
    ) -> Model:
        """A tree in which that node splits on `column` into new leaves, counted on `source`.

        `at` is a cut, or a list of them. `groups` has a list of values for each branch. With
        neither, it is the column's best split. The source is by default that of training.
        """
        from sqltree.editing.resplit import resplit

        self.fitted.tree("nodes to edit")
        source = self.fitted.summary.source or None if source is None else source
        require(source is not None, "resplit needs source, the rows to count.")
        with self.reading(source, con) as (engine, rows):
            return Model(resplit(engine, self.fitted, rows, node, column, at, groups))

    @property
    def cp_table(self) -> pd.DataFrame:
        """CART's nested subtrees, each with the least cp that gives it."""
        import pandas as pd
        from msgspec.structs import asdict

        steps = self.fitted.tree("a cp table").complexity
        require(bool(steps), "Only CART has a cp table, and not after resplit.")
        return pd.DataFrame(map(asdict, steps)).dropna(axis="columns", how="all")

    # Models fitted with `by`.

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each group that has a tree of its own, indexed by its values."""
        from sqltree.analysis.groups import groups_frame

        return groups_frame(self.fitted)

    def group(self, *values: object) -> Model:
        """One group's tree, named by a value for each column of `by`; None is a missing value.

        With no values, the tree of all rows, which scores new and small groups.
        """
        from sqltree.analysis.groups import one_group

        return Model(one_group(self.fitted, values))

    # Forests.

    @property
    def oob_score(self) -> float:
        """Accuracy, or R², on the rows that each tree did not see."""
        body, advice = self.fitted.body, "Use evaluate() on rows kept out of training."
        if not isinstance(body, Ensemble) or body.boosted:
            raise SqltreeError(f"Only a forest has an out-of-bag score. {advice}")
        if body.out_of_bag is None:
            raise SqltreeError(
                "This forest has no out-of-bag score: oob_score was off, or too few rows were out "
                f"of bag. {advice}"
            )
        return body.out_of_bag.score

    # Pictures.

    def to_svg(self, *, max_leaves: int | None = None, direction: str = "auto") -> str:
        """A picture of a tree. With `max_leaves`, its weaker splits are folded away.

        The tree grows "down" or to the "right". By default, its width decides.
        """
        from sqltree.export.pictures.svg import to_svg

        return to_svg(self.fitted, max_leaves=max_leaves, direction=direction)

    def to_dot(self) -> str:
        from sqltree.export.pictures.dot import to_dot

        return to_dot(self.fitted)

    def report(
        self,
        path: Path | None = None,
        holdout: object = None,
        *,
        con: object = None,
        positive: object = None,
    ) -> str:
        """One self-contained HTML page, also written to `path`.

        Its metrics are on the `holdout` rows or, without them, on those held out of the fit.
        `positive` is the class of interest.
        """
        from sqltree.analysis.report import report

        if path is not None:
            _refuse_data_file(path, self.fitted)
        if holdout is None:
            page = report(self.fitted, None, positive)
        else:
            with self.reading(holdout, con) as opened:
                page = report(self.fitted, opened, positive)
        if path is not None:
            file.write_atomically(path, page.encode())
        return page

    def _repr_html_(self) -> str | None:
        return presenter(self.fitted).notebook_html()

    def __rich__(self) -> object:
        from sqltree.export.pictures.terminal import OnScreen

        return OnScreen(presenter(self.fitted).lines)


def _refuse_data_file(path: Path, fitted: Fitted) -> None:
    """A slip of the hand must not put a model or a report in the place of data."""
    require(isinstance(path, str | os.PathLike), f"Expected a path, not {type(path).__name__}.")
    if os.path.isfile(path) and os.path.getsize(path):
        name, source = os.fspath(path), fitted.summary.source
        is_data = name.endswith((".duckdb", ".db")) or (
            as_file(name) and not name.endswith(".json")
        )
        is_source = os.path.isfile(source) and os.path.samefile(source, path)
        require(
            not (is_data or is_source), f"{name} holds data. Name another file, or delete it first."
        )
