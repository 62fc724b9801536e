"""The GROUP BY queries that count one level of a tree: every node and feature at once.

Each `by_…` is a way to fill `class_counts`, with the same result. `cells` turns any of them into
a table of counts.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp

from sqltree.queries.build import (
    Expr,
    case,
    column,
    named,
    own,
    pick,
    product,
    ref,
    sql,
    union_all,
    with_steps,
)
from sqltree.queries.layout import Field, Rows

Constants = Callable[..., Expr]  # Engine.constants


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


def _filtered(select: Expr, nodes: NodeRange) -> Expr:
    if not nodes.whole_table:
        select.set("where", exp.Where(this=sql("r.node >= $first", first=nodes.first)))
    return select


def by_column(rows: Rows, nodes: NodeRange) -> Expr:
    """One GROUP BY for each feature: the plainest to read, and fast in a column store."""
    return union_all(
        _filtered(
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


def by_join(
    rows: Rows, nodes: NodeRange, constants: Constants, pairs: Sequence[tuple[int, int]] | None
) -> Expr:
    """One scan, with each row joined to every feature or, given (node, feature) pairs, to some."""
    features = [feature for _, feature in pairs] if pairs else range(len(rows.layout.fields))
    columns, code = rows.layout.locate(features)
    if pairs:
        columns["node"] = [node for node, _ in pairs]
    keys = [ref("node", "r"), ref("feature", "f"), named(code, "code"), *class_key(rows, "r")]
    select = sql(
        "SELECT $keys, $sums FROM $rows AS r JOIN $features ON $match GROUP BY $positions",
        keys=keys,
        sums=aggregates(rows, "r"),
        rows=rows.table,
        features=constants("f", feature=features, **columns),
        match=sql("f.node = r.node") if pairs else exp.true(),
        positions=range(1, len(keys) + 1),
    )
    return _filtered(select, nodes)


def by_one_key(rows: Rows, nodes: NodeRange, constants: Constants) -> Expr:
    """by_join for packed rows, grouped by one number, which hashes faster than four. Only its
    constants differ between levels, so an engine that compiles queries does so once."""
    features = range(len(rows.layout.fields))
    columns, code = rows.layout.locate(features)
    return sql(
        """
        SELECT cell // $n_features // $n_codes // $n_classes AS node,
            CAST(cell % $n_features AS INT) AS feature, (cell // $n_features) % $n_codes AS code,
            (cell // $n_features // $n_codes) % $n_classes AS target, $labels
        FROM (
            SELECT ((CAST(r.node AS BIGINT) * $n_classes + $target) * $n_codes + $code)
                * $n_features + f.feature AS cell, $sums
            FROM $rows AS r JOIN $features ON r.node >= f.first_node GROUP BY 1
        ) AS cells
        """,
        n_features=len(features),
        n_codes=max(field.mask for field in rows.layout.fields) + 2,  # odd, to spread the keys
        n_classes=max(len(rows.class_weights), 1),
        labels=[ref(item.alias) for item in aggregates(rows)],
        target=ref("target", "r") if rows.class_weights else 0,
        code=code,
        sums=aggregates(rows, "r"),
        rows=rows.table,
        features=constants(
            "f", feature=features, first_node=[nodes.first] * len(features), **columns
        ),
    )


def by_pack(rows: Rows, nodes: NodeRange, constants: Constants, key_bits: int) -> Expr:
    """The fast path for packed rows. Node, class and neighbouring codes make one small number,
    so that each GROUP BY is an array update, and counts several features."""
    n_classes = max(len(rows.class_weights), 1)
    slot_bits = (nodes.size * n_classes - 1).bit_length()
    # Unpacking must cost far less than the scans that packing saves.
    room = min(key_bits, int(nodes.n_rows // 64).bit_length()) - slot_bits
    packs = _packs(rows.layout.fields, room)
    width = max(room, sorted(pack.bits for pack, _ in packs)[len(packs) // 2])
    slot = sql(
        "CAST((r.node - $first) * $n_classes + $target AS BIGINT) * $size AS slot",
        first=nodes.first,
        n_classes=n_classes,
        target=ref("target", "r") if rows.class_weights else 0,
        size=1 << width,
    )
    summed = ["share"] * rows.shared + ["weight"] * rows.weighted
    summed += [] if rows.class_weights else ["target"]
    kept = [*map(ref, summed), *map(column, rows.layout.words)]
    slots = sql("SELECT $slot, $kept FROM $rows AS r", slot=slot, kept=kept, rows=rows.table)
    counted = union_all(
        sql(
            "SELECT $index AS pack, $cell AS cell, $sums FROM slots GROUP BY 2",
            index=index,
            cell=_cell(rows, pack, width, slot_bits, nodes.n_rows),
            sums=aggregates(rows),
        )
        for index, (pack, _) in enumerate(packs)
    )
    members = [(i, pack, feature) for i, (pack, group) in enumerate(packs) for feature in group]
    unpack = sql(
        """
        SELECT $first + (cell >> width) // $n_classes AS node, feature,
            (cell >> shift) & mask AS code, (cell >> width) % $n_classes AS target, $sums
        FROM (SELECT pack, CAST(cell AS BIGINT) AS cell, $sums FROM pack_counts) AS cells
        JOIN $members USING (pack)
        """,
        first=nodes.first,
        n_classes=n_classes,
        sums=[ref(item.alias) for item in aggregates(rows)],
        members=constants(
            "members",
            pack=[index for index, _, _ in members],
            width=[max(pack.bits, width) for _, pack, _ in members],
            feature=[feature for _, _, feature in members],
            shift=[rows.layout.fields[f].shift - pack.shift for _, pack, f in members],
            mask=[rows.layout.fields[f].mask for _, _, f in members],
        ),
    )
    query = with_steps(unpack, slots=_filtered(slots, nodes), pack_counts=counted)
    query.args["with_"].expressions[0].set("materialized", True)
    return query


def _packs(fields: Sequence[Field], room: int) -> list[tuple[Field, list[int]]]:
    """Runs of neighbouring fields of at most `room` bits, and their features."""
    packs: list[tuple[Field, list[int]]] = []
    for feature, field in sorted(enumerate(fields), key=lambda pair: pair[1]):
        if packs and packs[-1][0].word == field.word and packs[-1][0].bits + field.bits <= room:
            pack, features = packs.pop()
            packs.append((pack._replace(bits=pack.bits + field.bits), [*features, feature]))
        else:
            packs.append((field, [feature]))
    return packs


def _cell(rows: Rows, pack: Field, width: int, slot_bits: int, n_rows: float) -> Expr:
    extra = max(pack.bits - width, 0)
    slot = sql("slot * $more", more=1 << extra) if extra else ref("slot")
    cell = sql("$slot | $codes", slot=slot, codes=rows.layout.bits(pack))
    # The engine counts into an array only if it can prove the key small. A remainder proves it
    # smaller than a type does, which saves clearing a large array but costs a little for each row.
    bits = slot_bits + width + extra
    if bits == 16 or (bits < 16 and n_rows > 1_000_000):
        return sql("CAST($cell AS USMALLINT)", cell=cell)
    return sql("CAST($cell AS UINTEGER) % $size", cell=cell, size=1 << bits) if bits < 20 else cell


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
