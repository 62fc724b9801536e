"""Trying fewer cuts at a small node: those of a coarse grid, laid at random over its codes.

Counting and scoring cost by the cell, and most of a forest's nodes are small. Between them the
trees still cut everywhere, and a grid gets finer as the splits above it narrow the column's range.
"""

from collections.abc import Mapping, Sequence

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, sql
from sqltree.trees.growth.histograms import Histograms, Part, Question
from sqltree.trees.nodes import NO_CUT, GrowingNode, Split

FEWEST_CELLS = 8
ROWS_PER_CELL = 32


class Grids:
    def __init__(self, top_codes: Mapping[int, int]) -> None:
        """Of the features that may have a grid."""
        self._whole = {feature: (1, top_code) for feature, top_code in top_codes.items()}
        self._narrowed: dict[GrowingNode, dict[int, tuple[int, int]]] = {}  # first and last codes

    def spans(self, node: GrowingNode, features: Sequence[int]) -> list[int]:
        """For each feature, the codes in a cell: a power of two."""
        cells = max(int(node.rows + 0.5) // ROWS_PER_CELL, FEWEST_CELLS)
        narrowed, spans = self._narrowed.get(node, {}), []
        for feature in features:
            first, last = narrowed.get(feature) or self._whole.get(feature, (0, 0))
            spans.append(1 << ((last - first + 1) // cells >> 1).bit_length())
        return spans

    def descend(self, splits: Sequence[Split]) -> None:
        above, self._narrowed = self._narrowed, {}
        for node, _, rule, children in splits:
            own = above.get(node, {})
            if rule.cut == NO_CUT or not rule.gaps or rule.feature not in self._whole:
                self._narrowed.update(dict.fromkeys(children, own))
                continue
            first, last = own.get(rule.feature) or self._whole[rule.feature]
            [(below, beyond)] = rule.gaps
            self._narrowed[children[0]] = {**own, rule.feature: (first, below)}
            self._narrowed[children[1]] = {**own, rule.feature: (beyond, last)}


def top_of_cell(code: Expr) -> Expr:
    """The last code of a cell that has `f.span` of them, in a grid that is moved by `f.phase`."""
    return sql(
        "CASE WHEN $code = 0 THEN 0 ELSE (($code + f.phase) | (f.span - 1)) - f.phase END",
        code=code,
    )


class GridHistograms(Histograms):
    """Each `code` is the last of its cell."""

    def __init__(self, engine: Engine, rows: Rows, numbers: Mapping[GrowingNode, int]) -> None:
        super().__init__(engine, rows, numbers)
        self.spans: dict[int, dict[int, int]] = {}  # by node and feature, where not 1

    def parts(self, questions: Sequence[Question]) -> list[list[Part]]:
        found = super().parts(questions)
        for question, parts in zip(questions, found, strict=True):
            span = self.spans.get(self.numbers[question.node], {}).get(question.feature, 1)
            if span > 1 and parts[-1].number == 2:
                parts[-1] = parts[-1]._replace(low=parts[-1].low - span + 1)
        return found
