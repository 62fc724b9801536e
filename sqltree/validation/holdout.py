"""Setting rows aside: a holdout, or the folds of a cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

import msgspec

from sqltree.analysis.assessment import assess
from sqltree.analysis.evaluation import Evaluation, evaluate
from sqltree.engines import connect
from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.export.words import counted, show
from sqltree.inputs import as_file
from sqltree.learners.base import names
from sqltree.model.assessment import HELD_OUT_NOTE
from sqltree.model.fitted import Fitted, Query
from sqltree.model.limits import MAX_CLASSES
from sqltree.options import Values, between, whole
from sqltree.prepare.profile import Request
from sqltree.sqlkit.build import Expr, case, sql, verbatim
from sqltree.sqlkit.relations import Hints, Source, subquery
from sqltree.validation import parts

if TYPE_CHECKING:
    from sqltree.learners.base import Learner

DEFAULT_FRACTION = 0.2
_HELD_OUT = 1  # the holdout's part; training's is 0


@dataclass(frozen=True)
class Split:
    """Rows to train on and rows to test on, for as long as the engine's job lasts."""

    engine: Engine
    train: Source
    test: Source
    test_rows: int
    request: Request
    queries: tuple[Query, ...]  # the statements that parted them
    which: str  # the rows to test on, in words

    def fit(self, learner: Learner) -> Fitted:
        """A model whose queries are those that parted the rows and then only its own."""
        learner.check(self.request)
        self.engine.log.queries[:] = self.queries
        fitted = learner.train(self.engine, self.train, self.request)
        summary = msgspec.structs.replace(
            fitted.summary,
            rows_read=fitted.summary.rows_read + self.test_rows,
            rows_left_out={"held out": self.test_rows} | fitted.summary.rows_left_out,
        )
        return msgspec.structs.replace(fitted, summary=summary)

    def measured(
        self, fitted: Fitted, positive: object = None, threshold: float | None = None
    ) -> tuple[Fitted, Evaluation]:
        """The model, carrying its figures on the rows to test on, and their evaluation."""
        result = evaluate(self.engine, fitted, self.test, positive=positive, threshold=threshold)
        which = f"Measured on {counted(result['rows'], 'row')} held out of training: {self.which}."
        assessment = assess(self.engine, fitted, self.test, result, which)
        return msgspec.structs.replace(fitted, holdout=assessment), result


@dataclass(frozen=True)
class Holdout:
    """Which rows to keep out of training, in order to test on them.

    `Holdout(0.2)` takes a fifth of the rows, and of each class. With `key`, it takes about a fifth
    of that column's values, each with all its rows. With `where`, it takes the rows that pass.
    """

    fraction: float | None = None
    _: KW_ONLY
    key: str | Sequence[str] | None = None
    where: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        whole(0, 2**63).check("seed", self.seed)
        if self.where is not None:
            _CONDITION.check("where", self.where)
            alone = self.fraction is None and self.key is None
            require(alone, "A holdout with where cannot also have a fraction or a key.")
            return
        if self.fraction is None:
            object.__setattr__(self, "fraction", DEFAULT_FRACTION)
        between(0, 1, ends=False).check("The holdout's fraction", self.fraction)
        if self.key is not None:
            require(bool(names(self.key)), "key must name at least one column.")
            object.__setattr__(self, "key", self.key if isinstance(self.key, str) else (*self.key,))

    def to_sql(self, source: object, target: str, *, con: object = None) -> tuple[str, str]:
        """Two SELECTs, of the training rows and of the held-out rows. Each can be a source."""
        with connect(con, source) as engine:
            rows = engine.open(source, Hints(target))
            file = as_file(source)
            require(not file or file.is_native, "SQL cannot read this file. Load it into a table.")
            require(
                bool(rows.label),
                "SQL needs a source with a name. Give it one, as with con.register('rows', frame).",
            )
            parted = self._parted(engine, rows, target, None)
            train, test = (parts.one_part(parted, rows.columns, part) for part in (0, 1))
            return engine.translate(train), engine.translate(test)

    def split(self, engine: Engine, source: Source, request: Request) -> Split:
        """Part the rows within a job that is under way."""
        parted, sizes = self._deal(engine, source, request, None)
        total = sum(sizes.values())
        advice = "Check the condition." if self.where else "Use more rows, or another fraction."
        require(
            _HELD_OUT in sizes, f"The holdout is empty: it got none of {total:,} rows. {advice}"
        )
        require(len(sizes) > 1, f"The holdout leaves none of {total:,} rows to train on. {advice}")
        return self._split(engine, parted, request, _HELD_OUT, sizes[_HELD_OUT])

    def folds(self, engine: Engine, source: Source, request: Request, n: int) -> list[Split]:
        """A split for each of `n` folds, by this holdout's key and seed."""
        whole(2, 1000).check("folds", n)
        require(self.where is None, "where picks one holdout, so it cannot go with folds.")
        parted, sizes = self._deal(engine, source, request, int(n))
        units = "keys" if self.key else "rows"
        require(len(sizes) == n, f"{n} folds need {n} {units}, but there are only {len(sizes)}.")
        return [self._split(engine, parted, request, fold, sizes[fold]) for fold in range(n)]

    def _deal(
        self, engine: Engine, source: Source, request: Request, folds: int | None
    ) -> tuple[Source, dict[int, int]]:
        """The rows, each with a part that stays as it is, and the size of each part."""
        # Check the names before the rows are copied.
        for name in (request.target, *(request.features or ()), *request.exclude):
            source.column(name)
        if self._shuffles:
            source = engine.stabilise(source, source.columns, "unparted")
        relation = self._parted(engine, source, request.target, folds)
        # Only a key settles a row's part cheaply, and the same way, at each reading.
        if not (self.key and source.stable and not folds):
            rows = sql("SELECT * FROM $rows", rows=relation)
            relation = engine.store("parts", rows, "Set rows aside to test on")
            engine.drop("unparted")
        found = engine.fetch(
            parts.part_sizes(relation, source.columns), "Count the rows of each part"
        )
        sizes = {int(part): size for part, size in found}
        require(bool(sizes), "The source has no rows.")
        return replace(source, relation=relation, stable=True), sizes

    @property
    def _shuffles(self) -> bool:
        return not (self.key or self.where)

    def _which(self) -> str:
        if self.where:
            return f"those where {' '.join(self.where.split())}"
        share = f"{100 * float(self.fraction or 0):g}%"
        if self.key:
            values = f"the values of {', '.join(map(show, names(self.key)))}"
            return f"those of about {share} of {values}, drawn with seed {self.seed}"
        return f"a random {share} of the source, drawn with seed {self.seed}"

    def _parted(self, engine: Engine, source: Source, target: str, folds: int | None) -> Expr:
        """The source's rows with their parts, fit for FROM."""
        rows, fraction = source.relation, float(self.fraction or 0)
        if self.where:
            # On lines of its own, so that a closing comment hides nothing.
            part = verbatim(f"(\n{self.where}\n)")
        elif self.key:
            key = [source.column(name) for name in names(self.key)]
            part = (
                parts.key_fold(key, folds, self.seed)
                if folds
                else parts.key_holdout(key, fraction, self.seed)
            )
        else:
            y = source.column(target)
            [(distinct, known)] = engine.fetch(
                parts.distinct_targets(rows, y), "See whether the target has classes"
            )
            by_class = distinct <= min(MAX_CLASSES, known / 4)
            shuffled = parts.shuffled(rows, source.columns, y, self.seed, by_class=by_class)
            rows = subquery(shuffled, "shuffled")
            part = (
                parts.place_fold(source.columns, folds)
                if folds
                else parts.place_holdout(source.columns, fraction)
            )
        part = part if folds else case([(part, _HELD_OUT)], 0)
        return subquery(parts.with_part(rows, source.columns, part), "parted")

    def _split(
        self, engine: Engine, parted: Source, request: Request, part: int, size: int
    ) -> Split:
        notes = (*parted.notes, HELD_OUT_NOTE)

        def rows(*, others: bool) -> Source:
            query = parts.one_part(parted.relation, parted.columns, part, others=others)
            return replace(parted, relation=subquery(query), notes=notes)

        if self.key and request.features is None:
            request = replace(request, exclude=(*request.exclude, *names(self.key)))
        train, test = rows(others=True), rows(others=False)
        return Split(engine, train, test, size, request, tuple(engine.log.queries), self._which())


_CONDITION = Values("a condition in SQL", "SQL", lambda v: isinstance(v, str) and bool(v.strip()))
