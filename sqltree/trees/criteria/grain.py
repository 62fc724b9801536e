"""The grain-ratio rule. docs/grain-ratio.md explains each step."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from sqltree.prepare.target import SLACK
from sqltree.sqlkit.build import ref, sql
from sqltree.trees.criteria.base import RELATIVE_TIE, Criterion, Problem
from sqltree.trees.criteria.formula import Formula, Step
from sqltree.trees.criteria.impurity import gini, gini_sql, over_classes, sum_of_squares
from sqltree.trees.criteria.luck import with_luck
from sqltree.trees.criteria.merging import merge_values
from sqltree.trees.nodes import GrowingNode, Split, SplitCandidate

LOOKAHEAD_SHARE = 0.05  # of the table


class Reach(NamedTuple):
    """What a split achieves together with its children's best."""

    power: float
    gain: float


class GrainRatio(Criterion):
    lookahead_names = Reach._fields

    def __init__(
        self,
        problem: Problem,
        *,
        prune: bool,
        strict: bool,
        tolerance: float = 0,
        lookahead: int = 0,
    ) -> None:
        super().__init__(problem, prune=prune)
        self.strict, self.tolerance, self.lookahead = strict, tolerance, lookahead
        self._many_rows = problem.validated or problem.large
        # The best of many cuts often beats one charge by chance, so a cut pays twice: for its
        # branch and for its place. Where values share branches, so does their best grouping.
        self._doubled = [
            index
            for index, feature in enumerate(problem.features)
            if self._many_rows or (feature.ordered and feature.top_code > 2 and not strict)
        ]

    @cached_property
    def formula(self) -> Formula:
        target = self.problem.target
        unsplit = {
            "unsplit_power": sql("$squares / node_weight", squares=sum_of_squares(target, "node_")),
            "node_gini": gini_sql(target, "node_"),
        }
        present = over_classes(target, "classes_present")
        grains = {
            "leaf_weight": ref("weight"),
            "branch_count": sql("GREATEST($classes, 1)", classes=present),
            "effective_branch_count": sql(
                "weight * weight / $squares", squares=sum_of_squares(target)
            ),
        }
        ratios = {
            "grain_ratio": sql("leaf_weight / branch_count"),
            "effective_grain_ratio": sql("leaf_weight / effective_branch_count"),
        }
        powers = {"power": ref("grain_ratio"), "effective_power": ref("effective_grain_ratio")}
        charge = sql("(branches - 1) * branch_charge * node_gini")
        if len(self._doubled) == len(self.problem.features):
            charge = sql("$charge * 2", charge=charge)
        elif self._doubled:
            twice = "$charge * CASE WHEN feature IN ($doubled) THEN 2 ELSE 1 END"
            charge = sql(twice, charge=charge, doubled=self._doubled)
        rise = "effective_power - unsplit_power"
        rises = {"rise": sql(f"{rise} - luck" if self.grouped else rise), "charge": charge}
        formula = Formula(
            constants={"branch_charge": self.problem.branch_charge},
            node=[Step("unsplit", "the effective power of a node as one grain", unsplit)],
            branch=[
                Step("grains", "a grain's rows, and how many classes they have", grains),
                Step("grain_ratios", "", ratios),
            ],
            sums=Step("powers", "a column's power is the sum of its grain ratios", powers),
            split=[
                Step("charges", "each branch past the first must pay for itself", rises),
                Step("gains", "", {"gain": sql("rise - charge")}),
            ],
            objective="power" if self.strict else "rise",
            gain="rise",
            scores=("power", "gain", "effective_power"),
        )
        if self.grouped:
            noise = sql("node_gini / $free", free=max(target.n_keys - 1, 1))
            return with_luck(formula, self.problem, self.grouped, rise, noise)
        return formula

    def _power(self, candidate: SplitCandidate) -> float:
        return self.score(candidate, "power")

    def _gain(self, candidate: SplitCandidate) -> float:
        return self.score(candidate, "gain")

    def rank(self, candidate: SplitCandidate) -> float:
        return self._power(candidate) if self.strict else self._gain(candidate)

    def choose(
        self, node: GrowingNode, candidates: Sequence[SplitCandidate]
    ) -> Sequence[SplitCandidate]:
        kept = sorted(candidates, key=lambda each: -round(self.rank(each) / node.weight, 12))
        if not self.strict:
            half = self._gain(kept[0]) / 2
            kept = [each for each in kept if self._gain(each) > half] or kept[: self.lookahead or 1]
        kept = [kept[i] for i in self._near_best(node, [self._power(each) for each in kept])]
        node.reason = "highest power" + ("" if self.strict else " among the columns of high gain")
        if self._power(kept[0]) >= node.weight * (1 - RELATIVE_TIE):
            return kept[:1]  # it decides the class, so looking ahead can find nothing better
        if len(kept) > 1 and not self.strict:
            node.reason = "highest gain among the columns of nearly equal power"
            if not self._looks_ahead(node, kept[0]):
                return kept[:1]
        return kept[: self.lookahead or 1]

    def _looks_ahead(self, node: GrowingNode, favourite: SplitCandidate) -> bool:
        """Beyond small tables, it pays only at a large node where no column gains by itself."""
        problem = self.problem
        is_large = node.weight >= LOOKAHEAD_SHARE * problem.totals.weight
        return not self._many_rows or (is_large and self._gain(favourite) <= 0)

    def _near_best(self, node: GrowingNode, powers: Sequence[float]) -> list[int]:
        floor = max(powers) - (self.tolerance + RELATIVE_TIE) * node.weight
        return [index for index, power in enumerate(powers) if power >= floor]

    def look_ahead(self, node: GrowingNode, splits: Sequence[Split]) -> Split:
        splits = sorted(splits, key=lambda split: split.candidate.feature)
        reach = [self._reach(split) for split in splits]
        node.lookahead = [(s.candidate.feature, (*r,)) for s, r in zip(splits, reach, strict=True)]
        contenders, decided_by = list(range(len(splits))), [each.power for each in reach]
        if not self.strict:
            contenders = self._near_best(node, decided_by)
            decided_by = [each.gain for each in reach]
        decider = "power" if self.strict or len(contenders) == 1 else "gain"
        node.reason = f"powers were nearly tied, and its children reach the highest {decider}"
        return splits[max(contenders, key=lambda i: round(decided_by[i] / node.weight, 12))]

    def _reach(self, split: Split) -> Reach:
        power, gain = 0.0, split.candidate.gain - self.price(split.node, split.candidate)
        for child in split.children:
            unsplit = child.weight / max(sum(weight > 1e-9 for weight in child.sums), 1)
            power += max([unsplit, *map(self._power, child.candidates)])
            gain += max([0.0, *map(self._gain, child.candidates)])
        return Reach(power, gain)

    def price(self, node: GrowingNode, split: SplitCandidate) -> float:
        charges = (split.branches - 1) * (2 if split.feature in self._doubled else 1)
        return charges * self.problem.branch_charge * gini(node.sums)

    def group_values(
        self, node: GrowingNode, weights: Sequence[Sequence[float]]
    ) -> list[list[int]]:
        # A branch for every value would leave a large table too few rows for later splits.
        joins = self._many_rows and not self.strict
        price = 2 * self.problem.branch_charge * gini(node.sums) if joins else 0
        return merge_values(weights, self.problem.min_leaf - SLACK, price)
