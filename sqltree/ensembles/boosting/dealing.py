"""Which of the pool's rows each tree trains on, and which are held out to say when to stop.

A small table is dealt into *lanes*, whose trees grow side by side in the same statements. Lane 0
trains the model on every row, and each other lane holds out a fifth. A large table can spare its
held rows, so it has one lane. That trains on one *batch* of the rows after another.
"""

import math
from dataclasses import dataclass

from sqltree.ensembles.boosting.exact import rounded
from sqltree.ensembles.boosting.pool import Pool, fair_cap
from sqltree.prepare.target import by_class
from sqltree.sqlkit.build import Expr, Part, own, ref, sql, union_all
from sqltree.sqlkit.draws import stream, uniform

FOLDS = 5
ENOUGH_HELD_ROWS = 3_000
SPARE_ROWS = 100_000  # from here, holding some out of the model costs it next to nothing
BATCH_ROWS = 215_000  # with the held rows, two of DuckDB's row groups
HELD_ODDS = 1 / 8  # a large table's held rows for each row of a batch


@dataclass(frozen=True)
class Deal:
    pool: Pool
    seed: int
    folds: int  # the lanes beside the model's own
    held_odds: float  # in the model's own lane
    parts: tuple[int, ...]  # for each class, the batches that its rows are spread over

    @property
    def lanes(self) -> int:
        return 1 + self.folds

    @property
    def is_large(self) -> bool:
        return sum(self.pool.sizes) >= SPARE_ROWS

    @property
    def holds_out(self) -> bool:
        return bool(self.folds or self.held_odds)

    @property
    def n_batches(self) -> int:
        return max(self.parts)

    @property
    def batch_rows(self) -> float:
        """About how many distinct rows one of the model's trees trains on."""
        return sum(n * share for n, share in zip(self.pool.sizes, self._trained, strict=True))

    @property
    def batch_weight(self) -> float:
        return sum(w * share for w, share in zip(self.pool.weights, self._trained, strict=True))

    @property
    def factors(self) -> tuple[float, ...]:
        """What each class's rows count for, to make up for those that a batch lacks."""
        taken = [rate * share for rate, share in zip(self.pool.rates, self._trained, strict=True)]
        return tuple(max(taken) / share for share in taken)

    @property
    def _trained(self) -> list[float]:
        return [1 / (parts + self.held_odds) for parts in self.parts]

    def rows(self, batch: int) -> Expr:
        """(lane, values…, share, held): the weight that trains, and that which is held out."""
        draw = uniform(ref("row_key"), stream(self.seed, "held"))
        held, in_batch = own(0.0), own(1.0)
        if self.held_odds:
            share = by_class([self.held_odds * each for each in self._trained])
            held = _dealt(share, sql("$draw < $share", draw=draw, share=share))
        if self.n_batches > 1:
            parts = by_class(self.parts)
            chosen = sql(
                "FLOOR($draw * $parts) = $batch % $parts",
                draw=uniform(ref("row_key"), stream(self.seed, "batch")),
                parts=parts,
                batch=batch,
            )
            in_batch = _dealt(by_class([1 / each for each in self.parts]), chosen)
        folds = (
            _dealt(1 / FOLDS, sql("FLOOR($draw * $n) = $fold", draw=draw, n=FOLDS, fold=fold))
            for fold in range(self.folds)
        )
        return union_all(
            sql(
                """SELECT $lane AS lane, $values, $share AS share, $held AS held
                FROM (SELECT *, $held_part AS held_part, $in_batch AS in_batch FROM $pool) AS dealt
                WHERE held_part > 0 OR in_batch > 0""",
                lane=lane,
                values=self.pool.values,
                share=rounded(sql("weight * (1 - held_part) * in_batch"), self.pool.unit),
                held=rounded(sql("weight * held_part"), self.pool.unit),
                held_part=held_part,
                in_batch=in_batch,
                pool=self.pool.table,
            )
            for lane, held_part in enumerate([held, *folds])
        )


def _dealt(share: Part, chosen: Expr) -> Expr:
    """The part of a row's copies that falls to a share. A single copy is chosen or not, and of
    many the part has the same mean and variance as if each had been drawn by itself."""
    return sql(
        "$share * (1 - 1 / SQRT(copies)) + CASE WHEN $chosen THEN 1 / SQRT(copies) ELSE 0e0 END",
        share=share,
        chosen=chosen,
    )


def deal(pool: Pool, seed: int, *, holds_out: bool) -> Deal:
    n_rows = sum(pool.sizes)
    if n_rows < SPARE_ROWS:
        folds = min(math.ceil(ENOUGH_HELD_ROWS * FOLDS / n_rows), FOLDS) if holds_out else 0
        return Deal(pool, seed, folds, 0.0, (1,) * len(pool.sizes))
    odds = HELD_ODDS if holds_out else 0.0
    cap = fair_cap(pool.sizes, BATCH_ROWS * (1 + HELD_ODDS))
    return Deal(pool, seed, 0, odds, tuple(max(round(n / cap), 1) for n in pool.sizes))
