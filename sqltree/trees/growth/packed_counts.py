"""The fast ways to count rows whose codes are packed into words.

Node, class and codes make one small number, a *cell*, so that a GROUP BY is an array update. A
row's node and class are its *slot*. Neighbouring codes that are counted as one are a *pack*.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from typing import NamedTuple

from sqlglot import exp

from sqltree.engines.base import ARRAY_BITS
from sqltree.prepare.layout import Field, Rows, packed_layout
from sqltree.sqlkit.build import Expr, case, column, named, ref, sql, total, union_all, with_steps
from sqltree.sqlkit.dialects.stand_ins import fenced, once
from sqltree.sqlkit.relations import Constants
from sqltree.sqlkit.values import cast
from sqltree.trees.growth.counts import NodeRange, aggregates, class_key, only_at
from sqltree.trees.growth.lookups import WORDS_PER_SCAN, look_up, numbers, records


class _Pack(NamedTuple):
    field: Field
    features: list[int]
    width: int  # the bits that a cell keeps for its codes


class Scan(NamedTuple):
    """A query of (pack, cell, aggregates…), and the packs that it numbers."""

    query: Expr
    packs: Sequence[_Pack]


def by_pack(rows: Rows, nodes: NodeRange, key_bits: int) -> Scan:
    """One scan feeds a GROUP BY for each pack: the least work for each row."""
    packs = _packs(rows, nodes, key_bits)
    width = sorted(pack.width for pack in packs)[len(packs) // 2]
    packs = [pack._replace(width=max(pack.width, width)) for pack in packs]

    def counted(index: int, pack: _Pack) -> Expr:
        extra = pack.width - width
        slot = sql("slot * $more", more=1 << extra) if extra else ref("slot")
        cell = sql("$slot | $codes", slot=slot, codes=rows.layout.bits(pack.field))
        return sql(
            "SELECT $index AS pack, $cell AS cell, $sums FROM slots GROUP BY 2",
            index=index,
            cell=_provably_small(cell, _n_slots(rows, nodes) << pack.width, nodes.n_rows),
            sums=aggregates(rows),
        )

    query = with_steps(
        union_all(counted(index, pack) for index, pack in enumerate(packs)),
        slots=_slots(rows, nodes, width),
    )
    query.args["with_"].expressions[0].set("materialized", True)
    return Scan(query, packs)


def by_look_up(rows: Rows, nodes: NodeRange, key_bits: int) -> Scan:
    """One GROUP BY for many packs, whose statement differs between levels only in its lists."""
    packs, n_slots = _packs(rows, nodes, key_bits), _n_slots(rows, nodes)
    # A key's high bits name its pack. The low bits leave no gaps, so that few hashes collide.
    sizes = (n_slots << pack.width for pack in packs[:-1])
    offsets = {index: total % 2**31 for index, total in enumerate(accumulate(sizes, initial=0))}
    places = numbers({nodes.first + place: place for place in range(nodes.size)})

    def counted(own: Sequence[int]) -> Expr:
        starts = [(index << 40) + offsets[index] for index in own]
        fields = [packs[index].field for index in own]
        columns, codes = rows.layout.locate_fields(fields, sorted({f.word for f in fields}))
        return sql(
            """
            SELECT f.start + slot * (f.mask + 1) + $codes AS k, $sums FROM (
                SELECT *, UNNEST(CASE WHEN slot IS NOT NULL THEN $packs END) AS f
                FROM (SELECT *, $slot AS slot FROM $rows) AS slots
            ) AS r GROUP BY 1
            """,
            codes=codes,
            sums=aggregates(rows),
            packs=records(range(len(own)), "BIGINT", start=starts, **columns),
            slot=_slot(rows, look_up(places, ref("node"))),
            rows=rows.table,
        )

    runs = groupby(range(len(packs)), lambda index: packs[index].field.word // WORDS_PER_SCAN)
    query = sql(
        """SELECT k >> 40 AS pack, (k & $low_bits) - $offset AS cell, $labels
        FROM ($counted) AS counted""",
        offset=look_up(numbers(offsets), sql("k >> 40")),
        low_bits=(1 << 40) - 1,
        labels=[ref(item.alias) for item in aggregates(rows)],
        counted=union_all(counted(list(own)) for _, own in runs),
    )
    return Scan(query, packs)


def by_list(rows: Rows, nodes: NodeRange, key_bits: int) -> tuple[Scan, Rows]:
    """One scan of rows that have a column for each code. Also gives the rows as it packs them.

    Any held-out rows count as at further nodes: their own, plus the number of nodes.
    """
    layout, place, table = rows.layout, _place(nodes), rows.table
    if rows.is_held:
        place = total([place, case([(rows.is_held.copy(), nodes.size)], 0)])
        nodes, table = nodes._replace(size=2 * nodes.size), once(table)
    top_codes = layout.top_codes or [field.mask for field in layout.fields]
    packed = replace(rows, layout=packed_layout(top_codes))
    packs, fields = _packs(packed, nodes, key_bits), packed.layout.fields
    width = max(pack.width for pack in packs)
    size = _n_slots(rows, nodes) << width

    def narrow(key: Expr) -> Expr:
        return cast(key, "INT" if size * len(packs) < 2**31 else "BIGINT")

    def codes(index: int, pack: _Pack) -> Expr:
        (lowest, _), *others = ((f, fields[f].shift - pack.field.shift) for f in pack.features)
        terms = [sql("$code * $place", code=layout.code(f), place=1 << at) for f, at in others]
        return total([layout.code(lowest), *terms, *([index * size] if index else [])])

    labels = [f"pack_{index}" for index in range(len(packs))]
    summed = [ref(label) for label in (*rows.weight_names, *rows.target.summed)]
    slots = sql(
        "SELECT $slot AS slot, $summed, $packs FROM $rows AS r",
        slot=sql("$slot * $step", slot=narrow(_slot(rows, place)), step=1 << width),
        summed=summed,
        packs=[named(codes(index, pack), labels[index]) for index, pack in enumerate(packs)],
        rows=table,
    )
    query = sql(
        """WITH listed AS (SELECT $summed, UNNEST($keys) AS k FROM slots),
        counted AS (SELECT k, $sums FROM listed GROUP BY 1)
        SELECT k // $size AS pack, k % $size AS cell, $labels FROM counted""",
        summed=summed,
        keys=exp.Array(expressions=[narrow(total([ref("slot"), ref(x)])) for x in labels]),
        sums=aggregates(rows),
        size=size,
        labels=[ref(item.alias) for item in aggregates(rows)],
    )
    query = with_steps(query, slots=fenced(only_at(slots, nodes)))
    return Scan(query, [pack._replace(width=width) for pack in packs]), packed


def _place(nodes: NodeRange) -> Expr:
    return sql("node - $first", first=nodes.first) if nodes.first else ref("node")


def _n_slots(rows: Rows, nodes: NodeRange) -> int:
    return nodes.size * rows.target.n_keys


def _packs(rows: Rows, nodes: NodeRange, key_bits: int) -> list[_Pack]:
    # Unpacking must cost far less than the counting that packing saves.
    room = min(key_bits, int(nodes.n_rows // 64).bit_length())
    room -= (_n_slots(rows, nodes) - 1).bit_length()
    packs: list[_Pack] = []
    for field, feature in sorted((rows.layout.fields[f], f) for f in nodes.features(rows)):
        features: list[int] = []
        if packs and packs[-1].field.is_before(field) and packs[-1].width + field.bits <= room:
            earlier, features, bits = packs.pop()
            field = earlier._replace(bits=bits + field.bits)
        packs.append(_Pack(field, [*features, feature], field.bits))
    return packs


def _provably_small(key: Expr, size: int, n_updates: float) -> Expr:
    """The engine counts into an array only if it can prove the key small. A type proves it for
    nothing. A remainder costs a little for each row, but leaves less of an array to clear."""
    if size <= 1 << 16 and (n_updates > 1_000_000 or size > 1 << 15):
        return sql("CAST($key AS USMALLINT)", key=key)
    if size < min((1 << ARRAY_BITS) - 1, 16 * n_updates):
        return sql("CAST($key AS UINTEGER) % $size", key=key, size=size)
    return key


def _slot(rows: Rows, place: Expr) -> Expr:
    """A row's node, by its place among those counted, and its class, as one number."""
    if not rows.target.keys:
        return place
    return sql("$place * $n + $key", place=place, n=rows.target.n_keys, key=class_key(rows)[0])


def _slots(rows: Rows, nodes: NodeRange, width: int) -> Expr:
    """The rows to count, each with its slot moved clear of `width` bits."""
    words = {rows.layout.fields[feature].word for feature in nodes.features(rows)}
    select = sql(
        "SELECT CAST($slot AS BIGINT) * $size AS slot, $summed, $words FROM $rows AS r",
        slot=_slot(rows, _place(nodes)),
        size=1 << width,
        summed=[ref(label) for label in (*rows.weight_names, *rows.target.summed)],
        words=[column(rows.layout.words[word]) for word in sorted(words)],
        rows=rows.table,
    )
    return only_at(select, nodes)


def by_feature(rows: Rows, nodes: NodeRange, scan: Scan, constants: Constants) -> Expr:
    """From a scan to `class_counts`: a row for each of a pack's features."""
    members = [(i, pack, feature) for i, pack in enumerate(scan.packs) for feature in pack.features]
    fields, n_keys = rows.layout.fields, rows.target.n_keys
    slot = sql("CAST(cell AS BIGINT) >> width")
    node = sql("$slot // $n", slot=slot, n=n_keys) if rows.target.keys else slot
    query = sql(
        """
        SELECT $node AS node, feature, (CAST(cell AS BIGINT) >> shift) & mask AS code, $key, $sums
        FROM pack_counts JOIN $members USING (pack)
        """,
        node=total([nodes.first, node]) if nodes.first else node,
        key=[named(sql("$slot % $n", slot=slot, n=n_keys), key) for key in rows.target.keys],
        sums=[ref(item.alias) for item in aggregates(rows)],
        members=constants(
            "members",
            pack=[index for index, _, _ in members],
            width=[pack.width for _, pack, _ in members],
            feature=[feature for _, _, feature in members],
            shift=[fields[f].shift - pack.field.shift for _, pack, f in members],
            mask=[fields[f].mask for _, _, f in members],
        ),
    )
    return with_steps(query, pack_counts=scan.query)
