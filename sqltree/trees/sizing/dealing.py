"""Dealing rows into those that grow a tree and those that test it.

A row's lot follows from the table's values alone, by plain arithmetic. So it is the same in any
row order, on any engine, and for a whole weight as for so many copies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.prepare.profile import Profile
from sqltree.prepare.target import Numeric
from sqltree.sqlkit.build import Expr, Part, column, described, own, ref, sql, total, with_steps
from sqltree.sqlkit.dialects.stand_ins import once
from sqltree.sqlkit.draws import LOTS, lot, stream

FOLDS = 3
ENOUGH_HELD_ROWS = 12_000  # no more folds are tested than it takes to hold out this many
SLICE_FROM_ROWS = 100_000  # distinct ones; a tree of so many does not miss a slice of them
SLICE_SHARE, FEWEST_SLICE_ROWS, MOST_SLICE_ROWS = 0.1, 10_000, 150_000


@dataclass(frozen=True)
class Deal:
    """The first nodes of `grown` are the roots of the trees that will be kept: one, or one a group.

    With `folds`, they have every row, and as many more for each fold grow trial trees without it.
    With none, as many more hold a slice that grows nothing, and tests the kept trees themselves.
    """

    grown: Rows
    held: Rows  # at nodes 0, 1, …: one for each tree that is tested
    folds: int


def deal(engine: Engine, rows: Rows, profile: Profile, weights: Sequence[float]) -> Deal:
    """`weights` are those at the rows' nodes."""
    copies = sql("SUM(weight)" if profile.weights_are_copies else "COUNT(*)")
    if sum(weights) >= SLICE_FROM_ROWS:
        sliced = _slice(
            engine, rows, [_slice_share(weight) for weight in weights], profile.rows_used
        )
        [(repeats,)] = engine.fetch(_repeats(sliced.held, copies), "See how often rows repeat")
        # Equal rows are all in the slice or all out of it, which is fair only if they are few.
        if repeats and float(repeats) <= max(fmean(weights) / SLICE_FROM_ROWS, 2):
            return sliced
    return _folds(engine, rows, copies, len(weights))


def _slice_share(weight: float) -> float:
    held = min(max(weight * SLICE_SHARE, FEWEST_SLICE_ROWS), MOST_SLICE_ROWS)
    return min(held / weight, 1 / FOLDS)


def _row_lot(rows: Rows) -> Expr:
    """Packed or not, the same codes draw the same lot."""
    layout = rows.layout
    fields = layout.packing or layout.fields
    n_words = max(field.word for field in fields) + 1
    *factors, last = (stream(0, "slice", index) % 2**18 + 1 for index in range(n_words + 1))
    if layout.packed:
        masks = [sum(f.mask << f.shift for f in fields if f.word == i) for i in range(n_words)]
        terms = [
            (sql("($word & $mask) % $lots", word=column(word), mask=mask, lots=LOTS), k)
            for word, mask, k in zip(layout.words, masks, factors, strict=True)
        ]
    else:
        terms = [
            (layout.code(i), (factors[f.word] << f.shift) % LOTS) for i, f in enumerate(fields)
        ]
    target = ref("target")
    if isinstance(rows.target, Numeric):
        turns = sql("(target + $centre) * 7548776662466927e-13", centre=rows.target.centre)
        target = sql("FLOOR(($t - FLOOR($t)) * 1024)", t=turns)
    return lot(total(sql("CAST($x AS BIGINT) * $k", x=x, k=k) for x, k in [*terms, (target, last)]))


def _slice(engine: Engine, rows: Rows, shares: Sequence[float], n_rows: int) -> Deal:
    n, purpose = len(shares), "Hold out a slice of the rows, to choose the size"
    if engine.read_only and n == 1:
        # Each scan counts the slice too, apart from the rest, so that it needs no scans of its own.
        is_held = sql("$lot < $edge", lot=_row_lot(rows), edge=round(shares[0] * LOTS))
        query = sql("SELECT * FROM $rows WHERE $held", rows=once(rows.table), held=is_held.copy())
        held = engine.store("held", query, purpose)
        return Deal(replace(rows, is_held=is_held), replace(rows, table=held), folds=0)
    edges = engine.constants("slices", root=range(n), edge=[round(s * LOTS) for s in shares])
    parts: dict[str, Part] = {"rows": rows.table, "edges": edges, "lot": _row_lot(rows), "n": n}
    if engine.moves_by == "update":
        marking = """UPDATE $rows SET node = node + $n FROM (SELECT * FROM $edges) AS slices
            WHERE node = root AND $lot < edge"""
        engine.update(sql(marking, **parts), purpose)
    else:
        marking = """SELECT CASE WHEN $lot < edge THEN node + $n ELSE node END AS node, $values
            FROM $rows JOIN $edges ON node = root"""
        query = sql(marking, values=rows.values(), **parts)
        n_bytes = n_rows * rows.layout.row_bytes
        rows = replace(rows, table=engine.store_rows("rows", query, purpose, n_bytes))
    query = sql(
        "SELECT node - $n AS node, $values FROM $rows WHERE node >= $n",
        values=rows.values(),
        rows=rows.table,
        n=n,
    )
    held = engine.store("held", query, "Copy the held-out rows")
    return Deal(rows, replace(rows, table=held), folds=0)


def _repeats(held: Rows, copies: Expr) -> Expr:
    """How many rows share a row's lot, on average."""
    lots = sql(
        "SELECT CAST($copies AS DOUBLE) AS copies FROM $rows GROUP BY node, $lot",
        copies=copies,
        rows=held.table,
        lot=_row_lot(held),
    )
    return with_steps(sql("SELECT SUM(copies * copies) / SUM(copies) FROM lots"), lots=lots)


def _folds(engine: Engine, rows: Rows, copies: Expr, n_roots: int) -> Deal:
    """Of m equal rows, √m go to one fold by lot, and the rest are spread evenly.

    Each fold's count then varies as much as if every copy had drawn its own lot. Were all spread
    evenly, each fold would echo the noise in the others.
    """
    values = replace(rows, weighted=False).values()
    # A slice that proved unfair may have left its mark.
    root = sql("node % $n", n=n_roots) if n_roots > 1 else own(0)
    by_root = [root] if n_roots > 1 else []
    equal_rows = sql(
        """SELECT $root AS root, $values, CAST($copies AS DOUBLE) AS copies, $weight AS weight,
            ROW_NUMBER() OVER (ORDER BY $order) AS row_id
        FROM $rows GROUP BY $keys""",
        root=root,
        keys=[*by_root, *values],
        values=values,
        copies=copies,
        weight=sql("SUM(weight)" if rows.weighted else "CAST(COUNT(*) AS DOUBLE)"),
        order=[*by_root, *map(rows.layout.code, range(len(rows.layout.fields))), ref("target")],
        rows=rows.table,
    )
    query = sql(
        """SELECT root, $values, copies, weight / copies AS each_weight, $lot % $folds AS own_fold,
            GREATEST(FLOOR((copies - SQRT(copies)) / $folds * 16) / 16, 0) AS in_each_fold
        FROM equal_rows""",
        values=values,
        lot=lot(sql("CAST(row_id AS BIGINT) * 48271")),
        folds=FOLDS,
    )
    query = with_steps(query, equal_rows=described(equal_rows, "one for each distinct row"))
    dealt = engine.store("dealt", query, f"Divide the rows into {FOLDS} folds, to choose the size")
    [(distinct,)] = engine.fetch(sql("SELECT COUNT(*) FROM $t", t=dealt), "Count the distinct rows")
    tested = min(math.ceil(FOLDS * ENOUGH_HELD_ROWS / distinct), FOLDS)
    in_fold = sql(
        """SELECT *, CASE WHEN fold = own_fold THEN copies - $others * in_each_fold
            ELSE in_each_fold END AS held_copies
        FROM $dealt CROSS JOIN $folds""",
        others=FOLDS - 1,
        dealt=dealt,
        folds=engine.constants("folds", fold=range(tested)),
    )
    tree = sql("fold * $n + root", n=n_roots) if by_root else ref("fold")
    held = sql(
        """SELECT $tree AS node, $values, held_copies * each_weight AS weight
        FROM in_fold WHERE held_copies > 0""",
        tree=tree,
        values=values,
    )
    grown = sql(
        """SELECT $root AS node, $values, $weight AS weight FROM $rows
        UNION ALL
        SELECT $tree + $n AS node, $values, (copies - held_copies) * each_weight AS weight
        FROM in_fold WHERE held_copies < copies""",
        root=root,
        tree=tree,
        n=n_roots,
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
