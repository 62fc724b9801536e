"""The working tables of a fit: the rows, each at its node, and the histograms of one level."""

from collections.abc import Sequence

from sqltree.engines.base import Engine, SourceChanged
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import Totals
from sqltree.sqlkit.build import Expr, sql
from sqltree.sqlkit.relations import subquery
from sqltree.trees.growth import counts, packed_counts
from sqltree.trees.growth.counts import NodeRange
from sqltree.trees.growth.histograms import Histograms, Question
from sqltree.trees.growth.partition import Partition
from sqltree.trees.growth.plan import LevelPlan, Shape, plan_level
from sqltree.trees.nodes import GrowingNode, Split


class Workspace:
    """Gives the grower `histograms` and `partition`. Subtraction and renumbering stay in here."""

    samples_features = False  # whether each node counts only some features

    def __init__(self, engine: Engine, rows: Rows, roots: Sequence[GrowingNode]) -> None:
        """The rows' `node` numbers the roots from 0."""
        self.engine = engine
        self.placed = Partition(engine, rows, roots)
        self.plan = self._plan(roots, (), None)
        size = len(roots) // 2 if rows.is_held else len(roots)  # the others are the slices
        self._nodes = NodeRange(0, size, self.plan.counted_rows, whole_table=True)
        self._lineage: list[tuple[int, int, int]] = []
        self._histograms: dict[Engine, Histograms] = {}
        self._held: Histograms | None = None  # of every level, if held-out rows are counted here
        if rows.is_held:
            self._held = Histograms(engine.local, rows, self.placed.numbers, "held_histograms")
        self._is_counted = False

    def histograms(self, level: Sequence[GrowingNode]) -> Histograms:
        """Count the level's rows by node, feature and code."""
        scorer = self.engine.local if self.plan.scored_locally else self.engine
        if scorer not in self._histograms:
            self._histograms[scorer] = Histograms(scorer, self.placed.rows, self.placed.numbers)
        histograms = self._histograms[scorer]
        if not self._is_counted:
            self._count(level, histograms)
            self._is_counted = True
        return histograms

    def partition(
        self,
        splits: Sequence[Split],
        level: Sequence[GrowingNode],
        *,
        last: bool,
        skipped: frozenset[int] = frozenset(),
    ) -> None:
        """Send the rows down the splits, to the children in `level`. None follows the `last`.

        The features that are `skipped` will not be counted there.
        """
        plan = self.plan = self._plan(level, splits, self.plan)
        numbers, purpose = (
            self.placed.numbers,
            f"Depth {level[0].depth}: send each row to its branch",
        )
        if self.placed.should_update(splits, plan):
            self.placed.update(splits, plan, purpose)
            whole_table = False
        else:
            # A derived node's rows are needed only if its own children will be counted.
            self.placed.number(plan.derived)
            self.placed.number(plan.counted)
            carried = [] if last else list(plan.derived)
            self.placed.rewrite(splits, {*carried, *plan.counted}, purpose)
            whole_table = not carried
        first = numbers[plan.counted[0]]
        self._nodes = NodeRange(first, len(plan.counted), plan.counted_rows, whole_table, skipped)
        self._lineage = self._signs(level, plan) if plan.derived else []
        self._is_counted = False

    def _plan(
        self, level: Sequence[GrowingNode], splits: Sequence[Split], before: LevelPlan | None
    ) -> LevelPlan:
        return plan_level(
            level, splits, self.placed.rows, self.engine, before=before,
            samples_features=self.samples_features,
        )  # fmt: skip

    def _signs(self, level: Sequence[GrowingNode], plan: LevelPlan) -> list[tuple[int, int, int]]:
        """(node, heir, sign): whose histograms go into whose, added or taken away."""
        numbers = self.placed.numbers
        signs = [(numbers[node], numbers[node], 1) for node in level if node not in plan.derived]
        for heir, (parent, siblings) in plan.derived.items():
            signs.append((numbers[parent], numbers[heir], 1))
            signs += [(numbers[sibling], numbers[heir], -1) for sibling in siblings]
        return signs

    def _count(self, level: Sequence[GrowingNode], into: Histograms) -> None:
        purpose = f"Depth {level[0].depth}: count every column at {len(level):,} node(s)"
        rows, scorer = self.placed.rows, into.engine
        packed = self.plan.shape in (Shape.BY_PACK, Shape.BY_LOOK_UP, Shape.BY_LIST)
        query = counts.cells(rows, self._class_counts(scorer, purpose), packed=packed)
        if self._held:
            both = scorer.store("both", query, purpose)
            query, held = counts.held_apart(rows, both, self._nodes)
            held = self._with_derived(held, self._held)
            if level[0].depth:
                held = sql("FROM $above UNION ALL FROM ($held)", above=self._held.table, held=held)
            self._held.store(held, "Keep the held-out rows' counts")
        into.store(self._with_derived(query, into), purpose)
        if self.engine.may_change and level[0].depth:
            self._check(level, into)

    def _with_derived(self, counted: Expr, parents: Histograms) -> Expr:
        if not self._lineage:
            return counted
        node, heir, sign = zip(*self._lineage, strict=True)
        lineage = parents.engine.constants("lineage", node=node, heir=heir, sign=sign)
        rows = self.placed.rows
        known: Expr = parents.table
        if self._nodes.skipped:
            still_counted = "SELECT * FROM $known WHERE feature IN ($features)"
            known = subquery(sql(still_counted, known=known, features=self._nodes.features(rows)))
        return counts.with_subtraction(rows, counted, known, lineage)

    def held_parts(self, splits: Sequence[Split]) -> list[dict[int, Totals]] | None:
        """For each split, the held-out rows' totals in its parts, if they were counted here."""
        if not self._held:
            return None
        questions = [Question(each.node, each.rule.feature, each.rule.cut, 0) for each in splits]
        return [{part.number: part.totals for part in own} for own in self._held.parts(questions)]

    def _check(self, level: Sequence[GrowingNode], histograms: Histograms) -> None:
        """Each node must have the rows that the scan before promised it."""
        [feature, *_] = self._nodes.features(self.placed.rows)
        found = histograms.node_totals("Check that no node's rows have changed", feature)
        for node in level:
            own = found.get(self.placed.numbers[node])
            if abs((own.rows if own else 0) - node.rows) > 0.5:
                raise SourceChanged

    def _class_counts(self, scorer: Engine, purpose: str) -> Expr:
        engine, rows, nodes = self.engine, self.placed.rows, self._nodes
        match self.plan.shape:
            case Shape.BY_COLUMN:
                return counts.by_column(rows, nodes)
            case Shape.BY_JOIN:
                return counts.by_join(rows, nodes, engine.constants)
            case Shape.BY_PACK:
                scan = packed_counts.by_pack(rows, nodes, engine.pack_bits)
            case Shape.BY_LOOK_UP:
                rows = self.placed.padded(nodes.n_rows)
                scan = packed_counts.by_look_up(rows, nodes, engine.pack_bits)
            case Shape.BY_LIST:
                rows = self.placed.at_or_after(nodes.first)
                scan, rows = packed_counts.by_list(rows, nodes, engine.pack_bits)
        if scorer is not engine:
            scan = scan._replace(query=engine.bring(scan.query, purpose))
        return packed_counts.by_feature(rows, nodes, scan, scorer.constants)
