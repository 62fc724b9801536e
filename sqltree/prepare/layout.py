"""The shapes of the working tables.

A table of *rows* has `node`, `target` and a small whole-number *code* for each feature, where 0
means missing. It may also have each row's `weight`, and the `share` of the row that is at that
node. A table of *histograms* has `node`, `feature`, `code`, and the totals of that cell's rows.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqltree.prepare.target import Target
from sqltree.sqlkit.build import Expr, column, pick, ref, sql
from sqltree.sqlkit.relations import subquery

# A word is built in halves, each summed as a double: far faster than casting every code.
HALF_WORD_BITS = 31


class Field(NamedTuple):
    """Where a feature's code lies in a row."""

    word: int
    shift: int
    bits: int

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1

    def is_before(self, other: "Field") -> bool:
        """Whether the other begins where this one ends."""
        return (self.word, self.shift + self.bits) == (other.word, other.shift)


@dataclass(frozen=True)
class Layout:
    words: tuple[str, ...]  # the columns that hold codes
    fields: tuple[Field, ...]  # one for each feature
    packed: bool  # whether a word holds several codes
    top_codes: tuple[int, ...] = ()  # each feature's greatest code, once that is known
    packing: tuple[Field, ...] = ()  # where the codes would lie, if another engine would pack them

    @property
    def row_bytes(self) -> int:
        """About what a working row takes up."""
        return 8 + (8 if self.packed else 4) * len(self.words)

    def first(self, n_features: int) -> "Layout":
        """Without the later features."""
        fields = self.fields[:n_features]
        words = self.words[: max((field.word + 1 for field in fields), default=0)]
        tops, packing = self.top_codes[:n_features], self.packing[:n_features]
        return Layout(words, fields, self.packed and bool(fields), tops, packing)

    def unpacked(self, names: Sequence[str]) -> "Layout":
        """The same codes, each in its own column."""
        return replace(named_layout(names), top_codes=self.top_codes, packing=self.fields)

    def code(self, feature: int, table: str | None = None) -> Expr:
        field = self.fields[feature]
        return self.bits(field, table) if self.packed else column(self.words[field.word], table)

    def bits(self, field: Field, table: str | None = None) -> Expr:
        template = "($word >> $shift) & $mask" if field.shift else "$word & $mask"
        word = column(self.words[field.word], table)
        return sql(template, word=word, shift=field.shift, mask=field.mask)

    def locate(self, features: Sequence[int]) -> tuple[dict[str, Sequence[int]], Expr]:
        """For a join of rows `r` to a table `f` that says which feature to read from each row:
        the columns that `f` needs, and the code that they select."""
        fields = [self.fields[feature] for feature in features]
        return self.locate_fields(fields, sorted({field.word for field in fields}))

    def locate_fields(
        self, fields: Sequence[Field], words: Sequence[int]
    ) -> tuple[dict[str, Sequence[int]], Expr]:
        """The same for any fields, which lie within these words."""
        places = {word: index for index, word in enumerate(words)}
        word = pick(ref("word", "f"), [column(self.words[word], "r") for word in places])
        columns: dict[str, Sequence[int]] = {"word": [places[f.word] for f in fields]}
        if not self.packed:
            return columns, word
        columns |= {"shift": [f.shift for f in fields], "mask": [f.mask for f in fields]}
        return columns, sql("($word >> f.shift) & f.mask", word=word)


def named_layout(names: Sequence[str]) -> Layout:
    """A column for each feature, after the user's name. No other column of ours begins so."""
    taken, words = set[str](), []
    for index, users_name in enumerate(names):
        word = "coded_" + re.sub(r"\W", "_", users_name[: 48 if users_name.isascii() else 12])
        while word.lower() in taken:
            word += f"_{index}"
        taken.add(word.lower())
        words.append(word)
    return Layout(tuple(words), tuple(Field(i, 0, 31) for i in range(len(names))), packed=False)


def packed_layout(top_codes: Sequence[int]) -> Layout:
    """Codes side by side in 64-bit words. Each level rewrites the rows, at a cost per column."""
    fields: dict[int, Field] = {}
    word = shift = 0
    for feature in sorted(range(len(top_codes)), key=top_codes.__getitem__):
        bits = max(top_codes[feature].bit_length(), 1)
        if shift + bits > 2 * HALF_WORD_BITS:
            word, shift = word + 1, 0
        fields[feature] = Field(word, shift, bits)
        shift += bits
    words = tuple(f"codes_{index}" for index in range(word + 1))
    return Layout(words, tuple(fields[f] for f in range(len(top_codes))), True, tuple(top_codes))


@dataclass(frozen=True)
class Rows:
    """A working table of rows."""

    table: Expr
    layout: Layout
    target: Target
    weighted: bool  # whether there is a `weight` column
    shared: bool = False  # whether there is a `share` column
    subtractable: bool = True  # whether no row is so light that rounding in a sum could hide it
    is_held: Expr | None = None  # a test for held-out rows, if they travel with the others

    @property
    def weight_names(self) -> list[str]:
        """The columns whose product is what a row counts for."""
        return [label for label, has in (("share", self.shared), ("weight", self.weighted)) if has]

    @property
    def total_names(self) -> tuple[str, ...]:
        """The columns of a histogram's cell, as in Totals."""
        return ("n_rows", "weight", *self.target.sum_names)

    def values(self, table: str | None = None) -> list[Expr]:
        """The columns that a row takes along, unchanged, to any node."""
        others = [*self.target.carried, *(["weight"] if self.weighted else [])]
        return [*(column(w, table) for w in self.layout.words), *(ref(x, table) for x in others)]

    def beside_node(self) -> list[Expr]:
        """All the other columns."""
        return [ref("share"), *self.values()] if self.shared else self.values()

    def at_root(self) -> "Rows":
        """The same rows, all back at node 0."""
        query = sql("SELECT 0 AS node, $values FROM $rows", values=self.values(), rows=self.table)
        return replace(self, table=subquery(query, "all_rows"))

    def numbered(self) -> Expr:
        """The rows, with a `row_id` from 0 that follows from their values alone.

        Equal rows get different numbers, and nothing tells which of them got which.
        """
        return sql(
            "SELECT node, $values, ROW_NUMBER() OVER (ORDER BY $values) - 1 AS row_id FROM $rows",
            values=self.values(),
            rows=self.table,
        )
