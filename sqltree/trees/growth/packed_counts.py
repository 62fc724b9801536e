"""The fast ways to count rows whose codes are packed into words.

Node, class and codes make one small number, a *cell*, so that a GROUP BY is an array update. A
row's node and class are its *slot*. Neighbouring codes that are counted as one are a *pack*.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from sqltree.engines.base import ARRAY_BITS
from sqltree.prepare.layout import Field, Rows
from sqltree.sqlkit.build import Expr, column, ref, sql, union_all, with_steps
from sqltree.sqlkit.relations import Constants
from sqltree.trees.growth.counts import NodeRange, aggregates, only_at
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
        slots=_slots(rows, nodes, width, rows.layout.words),
    )
    query.args["with_"].expressions[0].set("materialized", True)
    return Scan(query, packs)


def by_word(rows: Rows, nodes: NodeRange, key_bits: int, constants: Constants) -> Scan:
    """A GROUP BY for each word, with each row joined to the word's packs: far less to plan."""
    packs: list[_Pack] = []
    counted = []
    for word, run in groupby(_packs(rows, nodes, key_bits), lambda pack: pack.field.word):
        own = list(run)
        width = max(pack.width for pack in own)
        size = _n_slots(rows, nodes) << width
        key = sql(
            "(slot | (($word >> shift) & mask)) + start", word=column(rows.layout.words[word])
        )
        counted.append(
            sql(
                """SELECT $first + k // $size AS pack, k % $size AS cell, $labels FROM (
                    SELECT $key AS k, $sums FROM ($slots) AS slots CROSS JOIN $packs GROUP BY 1
                ) AS counted""",
                first=len(packs),
                size=size,
                labels=[ref(item.alias) for item in aggregates(rows)],
                key=_provably_small(key, size * len(own), nodes.n_rows * len(own)),
                sums=aggregates(rows),
                slots=_slots(rows, nodes, width, [rows.layout.words[word]]),
                packs=constants(
                    "packs",
                    start=range(0, size * len(own), size),
                    shift=[pack.field.shift for pack in own],
                    mask=[pack.field.mask for pack in own],
                ),
            )
        )
        packs += [pack._replace(width=width) for pack in own]
    return Scan(union_all(counted), packs)


def by_look_up(rows: Rows, nodes: NodeRange, key_bits: int) -> Scan:
    """One GROUP BY for many packs, whose statement differs between levels only in its lists."""
    packs, n_slots = _packs(rows, nodes, key_bits), _n_slots(rows, nodes)
    # A key's high bits name its pack. The low bits leave no gaps, so that few hashes collide.
    sizes = (n_slots << pack.width for pack in packs[:-1])
    offsets = {index: total % 2**31 for index, total in enumerate(accumulate(sizes, initial=0))}
    places = numbers({nodes.first + place: place for place in range(nodes.size)})
    target = ref("target") if rows.class_weights else 0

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
            slot=sql(
                "$place * $n + $target",
                place=look_up(places, ref("node")),
                n=len(rows.amounts),
                target=target,
            ),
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


def _n_slots(rows: Rows, nodes: NodeRange) -> int:
    return nodes.size * len(rows.amounts)


def _packs(rows: Rows, nodes: NodeRange, key_bits: int) -> list[_Pack]:
    # Unpacking must cost far less than the counting that packing saves.
    room = min(key_bits, int(nodes.n_rows // 64).bit_length())
    room -= (_n_slots(rows, nodes) - 1).bit_length()
    packs: list[_Pack] = []
    for feature, field in sorted(enumerate(rows.layout.fields), key=lambda pair: pair[1]):
        features: list[int] = []
        if packs and packs[-1].field.word == field.word and packs[-1].width + field.bits <= room:
            earlier, features, bits = packs.pop()
            field = earlier._replace(bits=bits + field.bits)
        packs.append(_Pack(field, [*features, feature], field.bits))
    return packs


def _slots(rows: Rows, nodes: NodeRange, width: int, words: Sequence[str]) -> Expr:
    """The rows to count, each with its slot moved clear of `width` bits."""
    summed = ["share"] * rows.shared + ["weight"] * rows.weighted
    summed += [] if rows.class_weights else ["target"]
    select = sql(
        """SELECT CAST((r.node - $first) * $n_classes + $target AS BIGINT) * $size AS slot, $kept
        FROM $rows AS r""",
        first=nodes.first,
        n_classes=len(rows.amounts),
        target=ref("target", "r") if rows.class_weights else 0,
        size=1 << width,
        kept=[*map(ref, summed), *map(column, words)],
        rows=rows.table,
    )
    return only_at(select, nodes)


def _provably_small(key: Expr, size: int, n_updates: float) -> Expr:
    """The engine counts into an array only if it can prove the key small. A type proves it for
    nothing. A remainder costs a little for each row, but leaves less of an array to clear."""
    if size <= 1 << 16 and (n_updates > 1_000_000 or size > 1 << 15):
        return sql("CAST($key AS USMALLINT)", key=key)
    if size < min((1 << ARRAY_BITS) - 1, 16 * n_updates):
        return sql("CAST($key AS UINTEGER) % $size", key=key, size=size)
    return key


def by_feature(rows: Rows, nodes: NodeRange, scan: Scan, constants: Constants) -> Expr:
    """From a scan to `class_counts`: a row for each of a pack's features."""
    members = [(i, pack, feature) for i, pack in enumerate(scan.packs) for feature in pack.features]
    fields = rows.layout.fields
    query = sql(
        """
        SELECT $first + (cell >> width) // $n_classes AS node, feature,
            (cell >> shift) & mask AS code, (cell >> width) % $n_classes AS target, $sums
        FROM (SELECT pack, CAST(cell AS BIGINT) AS cell, $sums FROM pack_counts) AS cells
        JOIN $members USING (pack)
        """,
        first=nodes.first,
        n_classes=len(rows.amounts),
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
