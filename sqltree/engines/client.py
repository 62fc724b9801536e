"""A read-only engine, given a driver that can stream a query's rows and name its types."""

from __future__ import annotations

import csv
import io
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, ClassVar

from sqlglot import exp

from sqltree.engines.base import Row
from sqltree.engines.read_only import ReadOnly
from sqltree.engines.remote import frame_of
from sqltree.errors import SqltreeError
from sqltree.inputs import as_file
from sqltree.model.columns import Column
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, sql
from sqltree.sqlkit.relations import NO_HINTS, Hints, Source
from sqltree.sqlkit.types import refuse_repeats

if TYPE_CHECKING:
    import pandas as pd

Result = tuple[Sequence[str], Iterable[Sequence[Any]]]  # the columns' names, and the rows


class Client(ReadOnly):
    title: ClassVar[str]

    @abstractmethod
    def stream(self, statement: str) -> AbstractContextManager[Result]:
        """Run a statement. The driver's errors become SqltreeErrors, and Ctrl-C cancels it."""

    @abstractmethod
    def describe(self, relation: Expr, hints: Hints) -> list[Column]: ...

    def is_held_still(self, relation: Expr) -> bool:
        """Whether every statement of the job is sure to see the same rows in it."""
        return False

    def begin(self) -> None:
        pass

    def open(self, source: object, hints: Hints = NO_HINTS) -> Source:
        if not isinstance(source, str) or as_file(source):
            raise SqltreeError(
                f"On {self.title}, the source must be a table, a view or a SELECT. "
                "To read a file or a data frame, leave out the connection."
            )
        relation = relations.relation(source, self.dialect)
        columns = tuple(self.describe(relation, hints))
        refuse_repeats(of.name for of in columns)
        return self.opened(Source(relation, columns, self.is_held_still(relation), source))

    def execute(self, statement: str) -> list[Row]:
        with self.stream(statement) as (_, rows):
            return list(map(tuple, rows))

    def frame(self, query: Expr) -> pd.DataFrame:
        with self.stream(self.translate(query)) as (names, rows):
            return frame_of(names, rows)

    def copy_csv(self, query: Expr, out: IO[bytes]) -> None:
        """Stream a query's rows, with a header."""
        with self.stream(self.translate(query)) as (names, rows):
            rest, block = map(tuple, rows), [tuple(names)]
            while block:
                lines = io.StringIO()
                csv.writer(lines, lineterminator="\n").writerows(block)
                out.write(lines.getvalue().encode())
                block = list(islice(rest, 10_000))

    def write(self, table: str, select: str, purpose: str, *, exists: bool) -> None:
        raise AssertionError("a read-only engine stores queries, and never their rows")

    def snapshot(self) -> AbstractContextManager[None]:
        return nullcontext()

    def long_constants(self, columns: Mapping[str, Sequence[int | float | str]]) -> Expr:
        return sql("SELECT * FROM $listed", listed=self.listed("listed", columns))

    def is_temporary(self, table: str) -> bool:
        return False

    def create_or_replace(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        try:
            self.create_new(target, query, view=view)
        except SqltreeError as error:
            if "already exists" not in str(error):
                raise
            raise SqltreeError(
                f"On {self.title}, replacing {target.name!r} would lose what is set on it. "
                "Drop it first, or choose another name."
            ) from None
