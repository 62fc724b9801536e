"""Everything that a fit produces, and all that a model file holds."""

from typing import Any

from msgspec import Struct

from sqltree.errors import SqltreeError
from sqltree.model.columns import Column
from sqltree.model.ensemble import Ensemble
from sqltree.model.splines import Splines
from sqltree.model.tree import Tree


class Query(Struct, frozen=True, omit_defaults=True):
    """A statement that ran."""

    sql: str
    purpose: str
    seconds: float
    rows: int | None = None  # returned or written, where the engine says
    progress: float = 0  # an estimate of how much of the whole job is done, from 0 to 1
    plan: str = ""
    local: bool = False  # whether it ran in DuckDB, on counts that a server had sent
    stage: str = ""  # what the job was at, such as "depth 3" or "tree 40 of 100"
    comment: str = ""  # what a reader of the log should know before this statement


class Summary(Struct, frozen=True, forbid_unknown_fields=True):
    """What a fit read, and what it made of it."""

    source: str  # as the user named it; empty for a data frame
    rows_read: int
    rows_used: int
    weight_used: float
    weight_column: str | None
    rows_left_out: dict[str, int]  # by reason
    columns_left_out: dict[str, str]  # the reason for each
    binned: bool
    class_rows: tuple[int, ...] = ()  # unweighted
    notes: tuple[str, ...] = ()


class Fitted(Struct, frozen=True, forbid_unknown_fields=True):
    algorithm: str
    options: dict[str, Any]  # as used, with the defaults that depend on size filled in
    target: Column
    classes: tuple[str, ...]  # empty for regression
    features: tuple[Column, ...]
    summary: Summary
    body: Tree | Ensemble | Splines
    class_factors: tuple[float, ...] = ()  # what class_weight multiplied each class's rows by
    queries: tuple[Query, ...] = ()  # a record only: never run again

    @property
    def is_classifier(self) -> bool:
        return self.target.categorical

    def tree(self, purpose: str) -> Tree:
        """The body, for something that only a single tree has."""
        if not isinstance(self.body, Tree):
            raise SqltreeError(f"Only a single tree has {purpose}, and this is {self.body.noun}.")
        return self.body

    def needed_columns(self) -> list[Column]:
        """The features that scoring reads."""
        return [self.features[index] for index in sorted(self.body.used_features())]

    def importances(self) -> dict[str, float]:
        """Each feature's share of what the model gained, the largest first."""
        gains = self.body.importances(len(self.features))
        ranked = sorted(zip(self.features, gains, strict=True), key=lambda pair: -pair[1])
        return {column.name: gain / (sum(gains) or 1) for column, gain in ranked}
