"""The GROUP BY queries that count one level of a tree: every node and feature at once.

Each `by_…` is a way to fill `class_counts`, with the same result. `cells` turns any of them into
a table of counts. packed_counts.py has the faster ways for packed rows.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import (
    Expr,
    case,
    named,
    own,
    pick,
    product,
    ref,
    sql,
    union_all,
    with_steps,
)
from sqltree.sqlkit.relations import Constants

Drawn = Mapping[int, Sequence[int]]  # for each node, the only features to count


class NodeRange(NamedTuple):
    """The nodes to count."""

    first: int
    size: int
    n_rows: float
    whole_table: bool  # whether the rows are at no other node; others have lower numbers


def aggregates(rows: Rows, table: str | None = None) -> list[Expr]:
    """What is summed over the rows of a cell and class."""
    share = [ref("share", table)] * rows.shared
    weight = share + [ref("weight", table)] * rows.weighted
    sums = [sql("SUM($x) AS n_rows", x=share[0]) if share else sql("COUNT(*) AS n_rows")]
    if rows.weighted:
        sums.append(sql("SUM($x) AS weight", x=product(weight)))
    if not rows.class_weights:
        sums.append(sql("SUM($x) AS total", x=product([*weight, ref("target", table)])))
    return sums


def class_key(rows: Rows, table: str | None = None) -> list[Expr]:
    return [ref("target", table)] if rows.class_weights else []


def statistics(rows: Rows) -> list[Expr]:
    """From the aggregates of each class to Rows.statistics."""
    weight = ref("weight" if rows.weighted else "n_rows")
    if any(factor != 1 for factor in rows.class_weights):
        factors = [own(factor) for factor in rows.class_weights]
        weight = product([weight, pick(ref("target"), factors)])
    by_class = [
        case([(sql("target = $k", k=k), weight)], 0) for k in range(len(rows.class_weights))
    ]
    terms = [ref("n_rows"), weight, *(by_class or [ref("total")])]
    return [
        named(sql("SUM(CAST($term AS DOUBLE))", term=term), label)
        for term, label in zip(terms, rows.statistics, strict=True)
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
        for feature in range(len(rows.layout.fields))
    )


def by_join(rows: Rows, nodes: NodeRange, constants: Constants, drawn: Drawn | None = None) -> Expr:
    """One scan, with each row joined to every feature, or to those drawn for its node."""
    features: Sequence[int] = range(len(rows.layout.fields))
    features = [feature for own in drawn.values() for feature in own] if drawn else features
    columns, code = rows.layout.locate(features)
    if drawn:
        columns["node"] = [node for node, own in drawn.items() for _ in own]
    keys = [ref("node", "r"), ref("feature", "f"), named(code, "code"), *class_key(rows, "r")]
    select = sql(
        "SELECT $keys, $sums FROM $rows AS r JOIN $features ON $match GROUP BY $positions",
        keys=keys,
        sums=aggregates(rows, "r"),
        rows=rows.table,
        features=constants("f", feature=features, **columns),
        match=sql("f.node = r.node") if drawn else exp.true(),
        positions=range(1, len(keys) + 1),
    )
    return only_at(select, nodes)


def cells(rows: Rows, class_counts: Expr) -> Expr:
    query = sql(
        """SELECT CAST(node AS INT) AS node, feature, CAST(code AS INT) AS code, $statistics
        FROM class_counts GROUP BY 1, 2, 3""",
        statistics=statistics(rows),
    )
    return with_steps(query, class_counts=class_counts)


def with_subtraction(rows: Rows, counted: Expr, parents: Expr, lineage: Expr) -> Expr:
    """Add the nodes that were not counted: each is its parent less its siblings.

    `lineage` says which node's counts go into which, and with what sign.
    """
    whole = rows.class_weights and not (rows.shared or rows.weighted)
    exact = whole and all(factor == 1 for factor in rows.class_weights)
    # Where fractions cancel, rounding leaves a trace that must not pass for a class.
    cleaned = "CASE WHEN ABS(SUM(sign * $x)) > 1e-11 * MAX(ABS($x)) THEN SUM(sign * $x) ELSE 0 END"
    sums = [
        named(sql("SUM(sign * $x)" if exact else cleaned, x=ref(label)), label)
        for label in rows.statistics
    ]
    query = sql(
        """
        SELECT * FROM (
            SELECT lineage.heir AS node, feature, code, $sums
            FROM (SELECT * FROM counted UNION ALL SELECT * FROM $parents) AS known
            JOIN $lineage ON lineage.node = known.node
            GROUP BY 1, 2, 3
        ) AS derived
        WHERE n_rows > 0 AND weight > 0
        """,
        sums=sums,
        parents=parents,
        lineage=lineage,
    )
    return with_steps(query, counted=counted)


def census(rows: Rows, counts: Expr) -> Expr:
    """From the root's counts: each feature's missing rows, top code, and the statistics."""
    return sql(
        """SELECT feature, SUM(CASE WHEN code = 0 THEN n_rows ELSE 0 END) AS missing,
        MAX(code) AS top_code, $sums FROM $counts GROUP BY feature ORDER BY feature""",
        sums=[named(sql("SUM($x)", x=ref(label)), label) for label in rows.statistics],
        counts=counts,
    )


def node_statistics(rows: Rows, centre: float = 0.0) -> Expr:
    """Each node's statistics, straight from its rows. In regression, the squared error about
    `centre` follows them."""
    squares = [ref("share")] * rows.shared + [ref("weight")] * rows.weighted
    squares += [sql("target - $centre", centre=centre) for _ in range(2)]
    regression = not rows.class_weights
    return sql(
        """
        SELECT node, $statistics, $squared_error
        FROM (SELECT node, $target, $sums, $squares FROM $rows GROUP BY node, $target) AS classes
        GROUP BY node
        """,
        statistics=statistics(rows),
        squared_error=[sql("SUM(squares) AS squared_error")] * regression,
        target=class_key(rows),
        sums=aggregates(rows),
        squares=[sql("SUM($x) AS squares", x=product(squares))] * regression,
        rows=rows.table,
    )
