"""The GROUP BY queries that count one level of a tree: every node and feature at once.

Each `by_…` is a way to fill `class_counts`, with the same result. `cells` turns any of them into
a table of histograms. packed_counts.py has the faster ways for packed rows.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import Totals
from sqltree.sqlkit.build import (
    Expr,
    named,
    product,
    ref,
    sql,
    union_all,
    with_steps,
)
from sqltree.sqlkit.relations import Constants
from sqltree.sqlkit.values import cast

Drawn = Mapping[int, Sequence[int]]  # for each node, the only features to count


class NodeRange(NamedTuple):
    """The nodes to count, and any features to leave out."""

    first: int
    size: int
    n_rows: float
    whole_table: bool  # whether the rows are at no other node; others have lower numbers
    skipped: frozenset[int] = frozenset()

    def features(self, rows: Rows) -> list[int]:
        return [index for index in range(len(rows.layout.fields)) if index not in self.skipped]


def aggregates(rows: Rows, table: str | None = None) -> list[Expr]:
    """What is summed over the rows of a cell and class."""
    weights = [ref(label, table) for label in rows.weight_names]
    count = sql("SUM($x)", x=ref("share", table)) if rows.shared else sql("COUNT(*)")
    sums = [named(count, "n_rows")]
    if rows.weighted:
        sums.append(sql("SUM($x) AS weight", x=product(weights)))
    return sums + rows.target.aggregates(weights, table)


def _of_one_row(rows: Rows) -> list[Expr]:
    """The aggregates of a classified row `r` by itself."""
    count = cast(ref("share", "r"), "DOUBLE") if rows.shared else 1.0
    weight = product(ref(label, "r") for label in rows.weight_names)
    return [named(count, "n_rows"), *[named(weight, "weight")] * rows.weighted]


def class_key(rows: Rows, table: str | None = None) -> list[Expr]:
    return [ref(key, table) for key in rows.target.keys]


def cell_keys(rows: Rows) -> list[Expr]:
    return class_key(rows) if rows.target.sparse else []


def summed(rows: Rows) -> list[Expr]:
    """The totals of some of a histogram's cells."""
    return [named(sql("SUM($x)", x=ref(label)), label) for label in rows.total_names]


def totals(rows: Rows, *, grouped: bool = True) -> list[Expr]:
    """From the aggregates of each class to Rows.total_names."""
    weight = rows.target.weighted(ref("weight" if rows.weighted else "n_rows"))
    terms = [ref("n_rows"), weight, *rows.target.sums(weight)]
    return [
        named(
            sql("CAST(SUM($term) AS DOUBLE)" if grouped else "CAST($term AS DOUBLE)", term=term),
            label,
        )
        for term, label in zip(terms, rows.total_names, strict=True)
    ]


def only_at(select: Expr, nodes: NodeRange) -> Expr:
    if not nodes.whole_table:
        select.set("where", exp.Where(this=sql("r.node >= $first", first=nodes.first)))
    return select


def by_column(rows: Rows, nodes: NodeRange) -> Expr:
    """One GROUP BY for each feature: the plainest to read, and fast in a column store."""
    return union_all(
        only_at(
            sql(
                """SELECT node, $feature AS feature, $code AS code, $target, $sums FROM $rows AS r
                GROUP BY node, $code, $target""",
                feature=feature,
                code=rows.layout.code(feature, "r"),
                target=class_key(rows),
                sums=aggregates(rows),
                rows=rows.table,
            ),
            nodes,
        )
        for feature in nodes.features(rows)
    )


def by_join(rows: Rows, nodes: NodeRange, constants: Constants, drawn: Drawn | None = None) -> Expr:
    """One scan, with each row joined to every feature, or to those drawn for its node."""
    features = [f for own in drawn.values() for f in own] if drawn else nodes.features(rows)
    columns, code = rows.layout.locate(features)
    if drawn:
        columns["node"] = [node for node, own in drawn.items() for _ in own]
    keys = [ref("node", "r"), ref("feature", "f"), named(code, "code"), *class_key(rows, "r")]
    join = "JOIN $features ON f.node = r.node" if drawn else "CROSS JOIN $features"
    # With many cells the GROUP BY is most of the work, so two classes leave it all to `cells`.
    two_classes = rows.target.n_keys == 2
    group_by = "" if two_classes else "GROUP BY $positions"
    select = sql(
        f"SELECT $keys, $sums FROM $rows AS r {join} {group_by}",
        keys=keys,
        sums=_of_one_row(rows) if two_classes else aggregates(rows, "r"),
        rows=rows.table,
        features=constants("f", feature=features, **columns),
        positions=range(1, len(keys) + 1),
    )
    return only_at(select, nodes)


def cells(rows: Rows, class_counts: Expr, *, packed: bool = True) -> Expr:
    """If not `packed`, and with no classes to give columns, nothing is left to add up."""
    grouped = packed or (bool(rows.target.keys) and not rows.target.sparse)
    query = sql(
        "SELECT CAST(node AS INT) AS node, feature, CAST(code AS INT) AS code, $keys, $totals "
        + ("FROM class_counts GROUP BY 1, 2, 3, $keys" if grouped else "FROM class_counts"),
        keys=cell_keys(rows),
        totals=totals(rows, grouped=grouped),
    )
    return with_steps(query, class_counts=class_counts)


def with_subtraction(rows: Rows, counted: Expr, parents: Expr, lineage: Expr) -> Expr:
    """Add the nodes that were not counted: each is its parent less its siblings.

    `lineage` says which node's counts go into which, and with what sign.
    """
    exact = rows.target.counts_rows and not rows.weight_names
    # Where fractions cancel, rounding leaves a trace that must not pass for a class.
    cleaned = "CASE WHEN ABS(SUM(sign * $x)) > 1e-11 * MAX(ABS($x)) THEN SUM(sign * $x) ELSE 0 END"
    sums = [
        named(sql("SUM(sign * $x)" if exact else cleaned, x=ref(label)), label)
        for label in rows.total_names
    ]
    query = sql(
        """
        WITH known AS (
            SELECT * FROM counted UNION ALL SELECT * FROM $parents
        ), derived AS (
            SELECT lineage.heir AS node, feature, code, $keys, $sums
            FROM known JOIN $lineage ON lineage.node = known.node
            GROUP BY 1, 2, 3, $keys
        )
        SELECT * FROM derived WHERE n_rows > 0 AND weight > 0
        """,
        keys=cell_keys(rows),
        sums=sums,
        parents=parents,
        lineage=lineage,
    )
    return with_steps(query, counted=counted)


def held_apart(rows: Rows, both: Expr, nodes: NodeRange) -> tuple[Expr, Expr]:
    """From histograms that have held-out rows at further nodes: the others', and theirs.

    At the top they also stay among the others, as roots of their own.
    """
    end = nodes.first + nodes.size
    others = "SELECT * FROM $both WHERE node < $end" if nodes.first else "SELECT * FROM $both"
    return sql(others, both=both, end=end), sql(
        "SELECT node - $size AS node, feature, code, $totals FROM $both WHERE node >= $end",
        size=nodes.size,
        totals=[*cell_keys(rows), *map(ref, rows.total_names)],
        both=both,
        end=end,
    )


def census(histograms: Expr) -> Expr:
    """From the roots' histograms: (node, feature, missing rows, top code)."""
    return sql(
        """SELECT node, feature, SUM(CASE WHEN code = 0 THEN n_rows ELSE 0 END) AS missing,
        MAX(code) AS top_code FROM $histograms GROUP BY node, feature""",
        histograms=histograms,
    )


def node_totals(engine: Engine, rows: Rows, purpose: str) -> dict[int, Totals]:
    """Of each node that has rows, in order, straight from the rows."""
    class_counts = sql(
        "SELECT node, $target, $sums FROM $rows GROUP BY node, $target",
        target=class_key(rows),
        sums=aggregates(rows),
        rows=rows.table,
    )
    query = sql(
        "SELECT node, $keys, $totals FROM class_counts GROUP BY node, $keys",
        keys=cell_keys(rows),
        totals=totals(rows),
    )
    found = sorted(engine.fetch(with_steps(query, class_counts=class_counts), purpose))
    return {node: own for (node,), own in rows.target.gather(found, 1).items()}


def squared_errors(rows: Rows, about: Expr | None = None) -> Expr:
    """(node, the sum of a numeric target's squared distances from `about`)."""
    distance = sql("target - $about", about=about) if about else ref("target")
    return sql(
        "SELECT node, SUM($square) AS squared_error FROM $rows GROUP BY node",
        square=product([*map(ref, rows.weight_names), distance, distance.copy()]),
        rows=rows.table,
    )
