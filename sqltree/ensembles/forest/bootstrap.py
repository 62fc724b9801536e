"""The queries that draw each tree's rows, and those that it leaves out of its bag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import Expr, Part, column, own, ref, sql, total
from sqltree.sqlkit.draws import poisson, stream, uniform
from sqltree.sqlkit.relations import Constants

_TREE_STRIDE = 1_099_511_628_211  # more than any table's rows


@dataclass(frozen=True)
class Bootstrap:
    """Each tree draws each row a Poisson number of times, `rate` times its weight on average.

    A whole weight stands for so many copies of the row. The first copy is drawn apart from the
    rest, so that it can be out of the bag while others are in it, just as in a table of repeats.
    """

    rows: Rows  # with row_id
    rate: float
    seed: int
    weights_are_copies: bool

    def drawn(self, trees: Sequence[int], constants: Constants) -> Expr:
        """The rows that these trees draw, at nodes 0, 1, …, with each count as the `share`."""
        words = self.rows.layout.words
        means = self._means()
        draws = [
            sql("$draw AS sqltree_draw", draw=self._draw(0)),
            *[sql("$draw AS sqltree_redraw", draw=self._draw(1))] * self.rows.weighted,
        ]
        pairs = list(zip([ref("sqltree_draw"), ref("sqltree_redraw")], means, strict=False))
        return sql(
            """
            SELECT node, CAST($count AS INT) AS share, target, $words
            FROM (
                SELECT trees.node, $draws, $weight, target, $words FROM $rows AS r CROSS JOIN $trees
            ) AS r
            WHERE $any_drawn
            """,
            count=total(poisson(draw, mean) for draw, mean in pairs),
            any_drawn=sql("$count > 0", count=total(poisson(draw, mean) for draw, mean in pairs))
            if self.rows.weighted
            else sql("sqltree_draw >= EXP(-$mean)", mean=means[0]),
            draws=draws,
            weight=[ref("weight")] * self.rows.weighted,
            words=[column(word, "r") for word in words],
            rows=self.rows.table,
            trees=constants("trees", tree=trees, node=range(len(trees))),
        )

    def drawn_rows(self, table: Expr) -> Rows:
        """What a table of `drawn` holds. The weights are now in the counts."""
        return replace(self.rows, table=table, weighted=False, shared=True)

    def left_out(self, trees: Sequence[int], roots: Sequence[int], constants: Constants) -> Expr:
        """Each row at the root of every tree that did not draw it."""
        return sql(
            """SELECT trees.node, row_id, $words FROM $rows AS r CROSS JOIN $trees
            WHERE $draw < EXP(-LEAST($mean, 100))""",
            words=[column(word, "r") for word in self.rows.layout.words],
            rows=self.rows.table,
            trees=constants("trees", tree=trees, node=roots),
            draw=self._draw(0),
            mean=self._means()[0],
        )

    def _means(self) -> list[Part]:
        """The mean count of a row's first copy and, with weights, of the rest."""
        if not self.rows.weighted:
            return [self.rate]
        whole = "CASE WHEN weight = FLOOR(weight) THEN 1 ELSE weight END"
        first = sql(whole if self.weights_are_copies else "weight")
        return [
            sql("$rate * $first", rate=self.rate, first=first),
            sql("$rate * (weight - $first)", rate=self.rate, first=first),
        ]

    def _draw(self, part: int) -> Expr:
        start = sql(
            "CAST(trees.tree AS BIGINT) * $stride + $start",
            stride=_TREE_STRIDE,
            start=own(stream(self.seed, "bootstrap", part)),
        )
        return uniform(ref("row_id"), start)
