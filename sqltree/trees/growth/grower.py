"""The level-wise grower: score, choose, split, route and count, for all of a level's nodes at once.

It grows several trees as easily as one: each root's rows are simply at another node.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqltree.errors import SqltreeError
from sqltree.model.limits import MAX_DEPTH, MAX_NODES
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.criteria.search import SLACK
from sqltree.trees.growth.counts import NodeRange
from sqltree.trees.growth.splitting import carry_out
from sqltree.trees.growth.workspace import Lineage, Routing, Workspace
from sqltree.trees.nodes import Option, Sprout, Trial

LONG_SHOT_SHARE = 0.05  # of a huge table; a smaller node must gain at once to be split
SUBTRACT_FROM_ROWS = 200_000  # below this, counting a node is cheaper than deriving it


@dataclass(frozen=True)
class Growth:
    """What limits and steers growth, whatever the criterion."""

    max_depth: int | None
    min_split: float
    first_splits: Sequence[int] = ()  # the feature to split on at each of the first depths
    features_at: Callable[[Sprout], Sequence[int]] | None = None  # if only some may be tried
    progress_until: float = 0.95  # where the job's progress stands when growth ends


def grow(
    workspace: Workspace, criterion: Criterion, growth: Growth, roots: Sequence[Sprout]
) -> None:
    """Grow the roots, numbered from 0, whose rows are in the workspace."""
    _Grower(workspace, criterion, growth, roots).run()


class _Grower:
    def __init__(
        self, workspace: Workspace, criterion: Criterion, growth: Growth, roots: Sequence[Sprout]
    ) -> None:
        self.workspace, self.criterion, self.growth = workspace, criterion, growth
        self.engine, self.roots = workspace.engine, roots
        self.next_number = self.n_nodes = len(roots)
        self.table_rows = sum(root.rows for root in roots)
        self.depth = 0

    def run(self) -> None:
        level = [root for root in self.roots if self._may_split(root)]
        if not level:
            return
        if not self.workspace.is_counted:
            self._count(level, NodeRange(0, len(self.roots), self.table_rows, True), ())
        trials: dict[Sprout, list[Trial]] = {}
        while level:
            purpose = f"Depth {self.depth}: score each column's best split"
            options = self.criterion.options(self.workspace.score(self.criterion, purpose))
            for node in level:
                node.options = options.get(node.number, ())
            if trials:
                kept = set(self._settle(trials))
                level = [node for node in level if node in kept]
            trials = self._split(level)
            self.depth += 1
            self.engine.log.progress += (
                self.growth.progress_until - self.engine.log.progress
            ) / self._levels_left()
            level = self._descend(trials)
        self._settle(trials)

    def _levels_left(self) -> int:
        return min(max((self.growth.max_depth or MAX_DEPTH) - self.depth + 1, 1), 8)

    def _may_split(self, node: Sprout) -> bool:
        least = max(self.growth.min_split, 2 * self.criterion.problem.min_leaf)
        steered = node.depth < len(self.growth.first_splits)
        if node.weight <= 0:
            node.reason = "no training row arrives"
        elif self.criterion.problem.class_totals and max(node.amounts) >= node.weight - min(
            SLACK, node.weight * SLACK
        ):
            node.reason = "all its rows are of one class"
        elif not self.criterion.problem.features:
            node.reason = "there is no usable column"
        elif self.growth.max_depth is not None and node.depth >= self.growth.max_depth:
            node.reason = f"it is at max_depth = {self.growth.max_depth}"
        elif node.weight < least - SLACK:
            node.reason = f"a split needs a weight of {least:g} rows, and it has less"
        elif not steered and self.criterion.hopeless(node):
            node.reason = "pruned: too little is left to gain to pay for a split"
        else:
            return True
        return False

    def _choose(self, node: Sprout) -> Sequence[Option]:
        if node.depth < len(self.growth.first_splits):
            wanted = [o for o in node.options if o.feature == self.growth.first_splits[node.depth]]
            if wanted:
                node.forced, node.reason = True, "named in first_splits"
                return wanted
        if not node.options:
            node.reason = "no column can part its rows into branches that are large enough"
            return ()
        options = self.criterion.choose(node, node.options)
        if options and self._is_long_shot(node, options[0]):
            node.reason = "pruned: it is a small node, and its best split does not pay for itself"
            return ()
        # At the last level there are no further splits to look ahead to.
        return options[:1] if node.depth + 1 == self.growth.max_depth else options

    def _is_long_shot(self, node: Sprout, best: Option) -> bool:
        criterion = self.criterion
        small = criterion.problem.huge and node.weight < LONG_SHOT_SHARE * criterion.problem.weight
        return small and criterion.prunes and best.gain <= criterion.price(node, best)

    def _split(self, level: Sequence[Sprout]) -> dict[Sprout, list[Trial]]:
        picks = [(node, option) for node in level for option in self._choose(node)]
        trials: dict[Sprout, list[Trial]] = {}
        if picks:
            purpose = f"Depth {self.depth}: total the branches of the chosen splits"
            done = carry_out(self.workspace, self.criterion, picks, purpose)
            for (node, _), trial in zip(picks, done, strict=True):
                if len(trial.children) > 1:
                    trials.setdefault(node, []).append(trial)
                elif node not in trials:
                    node.reason = "the best column's values cannot fill two branches"
        return trials

    def _settle(self, trials: dict[Sprout, list[Trial]]) -> list[Sprout]:
        """Give each node its one split, and return the children."""
        children = []
        for node, tried in trials.items():
            best = self.criterion.look_ahead(node, tried) if len(tried) > 1 else tried[0]
            node.chosen, node.rule, node.children = best
            children += node.children
        self.n_nodes += len(children)
        if self.n_nodes > MAX_NODES or self.depth > MAX_DEPTH:
            raise SqltreeError(
                f"The model has outgrown the limits of {MAX_NODES:,} nodes and {MAX_DEPTH:,} "
                "levels. Set max_depth, or raise min_samples_leaf."
            )
        return children

    def _descend(self, trials: dict[Sprout, list[Trial]]) -> list[Sprout]:
        """Route and count the rows of the children that may split, and return those children."""
        splits = [
            (node.number, t.rule, t.children) for node, tried in trials.items() for t in tried
        ]
        level = [child for _, _, children in splits for child in children if self._may_split(child)]
        if not level:
            return []
        is_open = set(level)
        subtracts = self.workspace.can_subtract(len(level)) and not self.growth.features_at
        subtracts = subtracts and sum(child.rows for child in level) >= SUBTRACT_FROM_ROWS
        counted: list[Sprout] = []
        derived: dict[Sprout, tuple[int, list[Sprout]]] = {}
        for parent, _, children in splits:
            largest = max(children, key=lambda child: child.rows)
            others = [child for child in children if child is not largest and child.rows]
            closed_rows = sum(child.rows for child in others if child not in is_open)
            if subtracts and largest in is_open and largest.rows > closed_rows:
                derived[largest] = parent, others
                counted += others
            else:
                counted += [child for child in children if child in is_open]
        self._route(splits, counted, derived, level)
        return level

    def _route(
        self,
        splits: Sequence[Routing],
        counted: Sequence[Sprout],
        derived: dict[Sprout, tuple[int, list[Sprout]]],
        level: Sequence[Sprout],
    ) -> None:
        # Renumbering in place moves only the counted children: a derived one takes over its
        # parent's number. But it leaves finished rows behind, so now and then a rewrite pays.
        live_rows = sum(child.rows for child in (*counted, *derived))
        in_place = bool(derived) and live_rows > self.table_rows / 2
        in_place = in_place and self.workspace.can_move_in_place(splits)
        for heir, (parent, _) in derived.items():
            heir.number = parent if in_place else self._new_number()
        first = self.next_number
        for child in counted:
            child.number = self._new_number()
        # A derived node's rows are needed only if its own children will be counted.
        carried = () if in_place or self.depth + 1 == self.growth.max_depth else derived
        purpose = f"Depth {self.depth}: send each row to its branch"
        self.workspace.route(splits, {*counted, *carried}, purpose, in_place=in_place)
        self.table_rows = self.table_rows if in_place else live_rows

        lineage = [(n.number, n.number, 1) for n in level if derived and n not in derived]
        for heir, (parent, siblings) in derived.items():
            lineage += [(parent, heir.number, 1), *((s.number, heir.number, -1) for s in siblings)]
        alone = not (in_place or carried)
        rows = sum(child.rows for child in counted)
        self._count(level, NodeRange(first, len(counted), rows, alone), lineage)

    def _new_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1

    def _count(self, level: Sequence[Sprout], nodes: NodeRange, lineage: Sequence[Lineage]) -> None:
        features_at = self.growth.features_at
        drawn = {node.number: features_at(node) for node in level} if features_at else None
        which = "the drawn columns" if features_at else "every column"
        purpose = f"Depth {self.depth}: count {which} at {len(level):,} node(s)"
        self.workspace.count(nodes, purpose, lineage, drawn)
