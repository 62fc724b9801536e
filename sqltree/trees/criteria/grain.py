"""The grain-ratio rule. docs/grain-ratio.md explains each step."""

from collections.abc import Sequence
from functools import cached_property

from sqltree.sqlkit.build import Expr, case, ref, sql, total
from sqltree.trees.criteria.base import RELATIVE_TIE, Criterion, Problem
from sqltree.trees.criteria.impurity import gini, squares_gain
from sqltree.trees.criteria.merging import merge_values
from sqltree.trees.criteria.search import SLACK, Search, Tally
from sqltree.trees.nodes import Option, Sprout, Trial

POWER, GAIN = 0, 1  # places in Option.scores


def grain_ratio(grain: Tally, node: Tally) -> Expr:
    """Leaf weight / branch count."""
    present = (sql("CAST($amount > 1e-9 AS INT)", amount=amount) for amount in grain.amounts)
    return sql("$weight / GREATEST($classes, 1)", weight=grain.weight, classes=total(present))


class GrainRatio(Criterion):
    lookahead_names = ("power", "gain")

    def __init__(
        self, problem: Problem, *, prune: bool, strict: bool, tolerance: float, lookahead: int
    ) -> None:
        super().__init__(problem, prune=prune)
        self.strict, self.tolerance, self.lookahead = strict, tolerance, lookahead
        # The best of many cuts often beats one charge by chance, so a cut pays twice: for its
        # branch and for its place. On a large table, so does the best grouping of many values.
        self._doubled = [
            index
            for index, feature in enumerate(problem.features)
            if problem.large or (feature.ordered and feature.top_code > 2 and not strict)
        ]

    @cached_property
    def search(self) -> Search:
        # Effective power is the sum of leaf weight × Σp², so its rise is the fall in Gini impurity.
        classes = [ref(f"all_class_{k}") for k in range(len(self.problem.class_totals))]
        node_power = sql(
            "$squares / all_weight", squares=total(sql("$c * $c", c=c) for c in classes)
        )
        twice = sql("feature IN ($doubled)", doubled=self._doubled), 2 * self.problem.branch_charge
        doubled = [twice] if self._doubled else []
        return Search(
            orderings=self.problem.cut_orderings(),
            many_way=self.problem.categorical(),
            objective=grain_ratio if self.strict else squares_gain,
            measures={"power": grain_ratio, "rise": squares_gain},
            gain=ref("rise"),
            scores={
                "power": ref("power"),
                "gain": sql(
                    "rise - $rate * (1 - $node_power / all_weight) * (branches - 1)",
                    rate=case(doubled, self.problem.branch_charge),
                    node_power=node_power,
                ),
                "effective_power": sql("$node_power + rise", node_power=node_power),
            },
            min_leaf=self.problem.min_leaf,
        )

    def rank(self, option: Option) -> float:
        return option.scores[POWER if self.strict else GAIN]

    def choose(self, node: Sprout, options: Sequence[Option]) -> Sequence[Option]:
        kept = sorted(options, key=lambda o: -round(self.rank(o) / node.weight, 12))
        if not self.strict:
            best = kept[0].scores[GAIN]
            kept = [o for o in kept if o.scores[GAIN] > best / 2] or kept[: self.lookahead or 1]
        kept = [kept[i] for i in self._near_best(node, [o.scores[POWER] for o in kept])]
        node.reason = "highest power" + ("" if self.strict else " among the columns of high gain")
        if kept[0].scores[POWER] >= node.weight * (1 - RELATIVE_TIE):
            return kept[:1]  # it decides the class, so looking ahead can find nothing better
        if len(kept) > 1 and not self.strict:
            node.reason = "highest gain among the columns of nearly equal power"
            if self.problem.huge and kept[0].scores[GAIN] > 0:
                return kept[:1]
        return kept[: self.lookahead or 1]

    def _near_best(self, node: Sprout, powers: Sequence[float]) -> list[int]:
        floor = max(powers) - (self.tolerance + RELATIVE_TIE) * node.weight
        return [index for index, power in enumerate(powers) if power >= floor]

    def look_ahead(self, node: Sprout, trials: Sequence[Trial]) -> Trial:
        trials = sorted(trials, key=lambda trial: trial.option.feature)
        reach = [self._reach(node, trial) for trial in trials]
        node.lookahead = [(t.option.feature, r) for t, r in zip(trials, reach, strict=True)]
        by, contenders = POWER, list(range(len(trials)))
        if not self.strict:
            by, contenders = GAIN, self._near_best(node, [scores[POWER] for scores in reach])
        decider = "power" if by == POWER or len(contenders) == 1 else "gain"
        node.reason = f"powers were nearly tied, and its children reach the highest {decider}"
        return trials[max(contenders, key=lambda i: round(reach[i][by] / node.weight, 12))]

    def _reach(self, node: Sprout, trial: Trial) -> tuple[float, float]:
        """The power and the gain of a split together with its children's best."""
        power, gain = 0.0, trial.option.gain - self.price(node, trial.option)
        for child in trial.children:
            unsplit = child.weight / max(sum(amount > 1e-9 for amount in child.amounts), 1)
            power += max([unsplit, *(option.scores[POWER] for option in child.options)])
            gain += max([0.0, *(option.scores[GAIN] for option in child.options)])
        return power, gain

    def price(self, node: Sprout, split: Option) -> float:
        charges = (split.branches - 1) * (1 + (split.feature in self._doubled))
        return charges * self.problem.branch_charge * gini(node.amounts)

    def impurity(self, node: Sprout) -> float:
        return node.weight * gini(node.amounts)

    def group_values(self, node: Sprout, amounts: Sequence[Sequence[float]]) -> list[list[int]]:
        # A branch for every value would leave a large table too few rows for later splits.
        joins = self.problem.large and not self.strict
        price = 2 * self.problem.branch_charge * gini(node.amounts) if joins else 0
        return merge_values(amounts, self.problem.min_leaf - SLACK, price)
