"""Dealing rows into those that grow a tree and those that test it.

A row's lot follows from its values alone, by plain arithmetic. So it is the same in any row order,
on any engine, and for a whole weight as for so many copies.
"""

import math
from dataclasses import dataclass, replace

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.prepare.profile import Profile
from sqltree.prepare.target import Numeric
from sqltree.sqlkit.build import Expr, case, column, described, ref, sql, total, with_steps
from sqltree.sqlkit.draws import LOTS, lot, stream
from sqltree.sqlkit.relations import subquery

FOLDS = 3
ENOUGH_HELD_ROWS = 12_000  # no more folds are tested than it takes to hold out this many
SLICE_FROM_ROWS = 100_000  # distinct ones; a tree of so many does not miss a slice of them
SLICE_SHARE, MOST_SLICE_ROWS = 0.1, 150_000


@dataclass(frozen=True)
class Deal:
    """Node 0 of `grown` is the root of the tree that will be kept.

    With `folds`, it has every row, and nodes 1, 2, … each grow a trial tree without one fold. With
    none, node 1 is a slice that grows nothing, and tests the kept tree itself.
    """

    grown: Rows
    held: Rows  # at nodes 0, 1, …: one for each tree that is tested
    folds: int


def deal(engine: Engine, rows: Rows, profile: Profile) -> Deal:
    # A row stands for as many copies as its weight, unless weights are only relative.
    are_copies = rows.weighted and not (profile.exposure or profile.relative_weights)
    copies = sql("SUM(weight)" if are_copies else "COUNT(*)")
    if profile.weight_used >= SLICE_FROM_ROWS:
        share = min(SLICE_SHARE, MOST_SLICE_ROWS / profile.weight_used)
        sliced = _slice(engine, rows, share)
        [(repeats,)] = engine.fetch(_repeats(sliced.held, copies), "See how often rows repeat")
        # Equal rows are all in the slice or all out of it, which is fair only if they are few.
        if repeats and profile.weight_used / float(repeats) >= SLICE_FROM_ROWS:
            return sliced
    return _folds(engine, rows, copies)


def _row_lot(rows: Rows) -> Expr:
    terms = [sql("$word % $lots", word=column(word), lots=LOTS) for word in rows.layout.words]
    if isinstance(rows.target, Numeric):
        turns = sql("(target + $centre) * 7548776662466927e-13", centre=rows.target.centre)
        terms.append(sql("CAST(FLOOR(($t - FLOOR($t)) * 1024) AS BIGINT)", t=turns))
    else:
        terms.append(ref("target"))
    factors = (stream(0, "slice", index) % 2**18 + 1 for index in range(len(terms)))
    weighted = zip(terms, factors, strict=True)
    return lot(total(sql("CAST($x AS BIGINT) * $k", x=x, k=k) for x, k in weighted))


def _slice(engine: Engine, rows: Rows, share: float) -> Deal:
    is_held = sql("$lot < $edge", lot=_row_lot(rows), edge=round(share * LOTS))
    purpose = f"Hold out {share:.1%} of the rows, to choose the tree's size"
    if engine.moves_by == "update":
        marking = sql("UPDATE $rows SET node = 1 WHERE $held", rows=rows.table, held=is_held)
        engine.update(marking, purpose)
    else:
        marked = sql(
            "SELECT $node AS node, $values FROM $rows",
            node=case([(is_held, 1)], 0),
            values=rows.values(),
            rows=rows.table,
        )
        rows = replace(rows, table=subquery(marked, "marked"))
    query = sql(
        "SELECT 0 AS node, $values FROM $rows WHERE node = 1", values=rows.values(), rows=rows.table
    )
    held = engine.store("held", query, "Copy the held-out rows")
    return Deal(rows, replace(rows, table=held), folds=0)


def _repeats(held: Rows, copies: Expr) -> Expr:
    """How many rows share a row's lot, on average."""
    lots = sql(
        "SELECT CAST($copies AS DOUBLE) AS copies FROM $rows GROUP BY $lot",
        copies=copies,
        rows=held.table,
        lot=_row_lot(held),
    )
    return with_steps(sql("SELECT SUM(copies * copies) / SUM(copies) FROM lots"), lots=lots)


def _folds(engine: Engine, rows: Rows, copies: Expr) -> Deal:
    """Of m equal rows, √m go to one fold by lot, and the rest are spread evenly.

    Each fold's count then varies as much as if every copy had drawn its own lot. Were all spread
    evenly, each fold would echo the noise in the others.
    """
    values = replace(rows, weighted=False).values()
    equal_rows = sql(
        """SELECT $values, CAST($copies AS DOUBLE) AS copies, $weight AS weight,
            ROW_NUMBER() OVER (ORDER BY $order) AS row_id
        FROM $rows GROUP BY $values""",
        values=values,
        copies=copies,
        weight=sql("SUM(weight)" if rows.weighted else "CAST(COUNT(*) AS DOUBLE)"),
        order=[*map(rows.layout.code, range(len(rows.layout.fields))), ref("target")],
        rows=rows.table,
    )
    query = sql(
        """SELECT $values, copies, weight / copies AS each_weight, $lot % $folds AS own_fold,
            GREATEST(FLOOR((copies - SQRT(copies)) / $folds * 16) / 16, 0) AS in_each_fold
        FROM equal_rows""",
        values=values,
        lot=lot(sql("CAST(row_id AS BIGINT) * 48271")),
        folds=FOLDS,
    )
    query = with_steps(query, equal_rows=described(equal_rows, "one for each distinct row"))
    dealt = engine.store("dealt", query, f"Deal the rows into {FOLDS} folds, to choose the size")
    distinct = engine.log.queries[-1].rows or 1
    tested = min(math.ceil(FOLDS * ENOUGH_HELD_ROWS / distinct), FOLDS)
    in_fold = sql(
        """SELECT *, CASE WHEN fold = own_fold THEN copies - $others * in_each_fold
            ELSE in_each_fold END AS held_copies
        FROM $dealt CROSS JOIN $folds""",
        others=FOLDS - 1,
        dealt=dealt,
        folds=engine.constants("folds", fold=range(tested)),
    )
    held = sql(
        """SELECT fold AS node, $values, held_copies * each_weight AS weight
        FROM in_fold WHERE held_copies > 0""",
        values=values,
    )
    grown = sql(
        """SELECT 0 AS node, $values, $weight AS weight FROM $rows
        UNION ALL
        SELECT fold + 1 AS node, $values, (copies - held_copies) * each_weight AS weight
        FROM in_fold WHERE held_copies < copies""",
        values=values,
        weight=ref("weight") if rows.weighted else 1.0,
        rows=rows.table,
    )
    held = engine.store("held", with_steps(held, in_fold=in_fold.copy()), "List each fold's rows")
    purpose = "Give the tree every row, and each trial tree all but one fold"
    grown = engine.store("rows", with_steps(grown, in_fold=in_fold), purpose)
    engine.drop("dealt")
    rows = replace(rows, weighted=True)
    return Deal(replace(rows, table=grown), replace(rows, table=held), tested)
