"""A criterion's score as named steps, each of which becomes a CTE.

Information gain, for instance, is::

    node     node_entropy = entropy(node_class_0, node_class_1)
    branch   entropy = entropy(class_0, class_1)
    sums     bits = SUM(weight * (node_entropy - entropy))
    split    information_gain = bits / node_weight

Training runs the steps on a level's histograms, and `explain` on the user's own table.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from sqltree.sqlkit.build import Expr, described, named, ref, sql, total

SIDES = ("left", "right")


class Step(NamedTuple):
    name: str
    about: str
    columns: Mapping[str, Expr]  # they may read those of earlier steps


@dataclass(frozen=True, kw_only=True)
class Formula:
    constants: Mapping[str, float | Expr] = field(default_factory=dict)
    node: Sequence[Step] = ()  # of `node_weight`, and `node_…` for each of the target's sums
    branch: Sequence[Step] = ()  # of a branch's `weight` and sums
    sums: Step  # each of these is added up over a split's branches
    split: Sequence[Step] = ()  # of those, `feature`, `branches`, `n_values`, `place` and `n_cuts`
    objective: str  # the column that picks among a feature's two-way splits
    gain: str  # the fall in impurity, times the weight
    scores: tuple[str, ...]  # the columns that explain a choice; the first one mainly decides it

    @property
    def _steps(self) -> list[Step]:
        return [*self.branch, self.sums, *self.split]

    @property
    def last_step(self) -> str:
        return self._steps[-1].name

    def needs(self, columns: Iterable[str]) -> set[str]:
        """These columns, and all that they are computed from."""
        needed = set(columns)
        for step in reversed(self._steps):
            for label in needed & step.columns.keys():
                needed |= columns_read([step.columns[label]])
        return needed

    def reads(self, label: str) -> bool:
        """Whether any step reads this total, of a branch or of the node."""
        values = (value for step in (*self.node, *self._steps) for value in step.columns.values())
        return bool({label, f"node_{label}"} & columns_read(values))

    def node_steps(self, after: str) -> dict[str, Expr]:
        return chained(self.node, after)

    def two_way_steps(self, after: str, totals: Sequence[str]) -> dict[str, Expr]:
        """The steps that give the objective, for rows that hold both sides of a split."""
        needed = self.needs([self.objective])
        of_a_side = {*totals, *(label for step in self.branch for label in step.columns)}

        def at(side: str, value: Expr) -> Expr:
            def renamed(node: Expr) -> Expr:
                is_own = isinstance(node, exp.Column) and node.name in of_a_side
                return ref(f"{side}_{node.name}") if is_own else node

            return value.transform(renamed)

        steps = []
        for place, step in enumerate(self._steps):
            own = {label: value for label, value in step.columns.items() if label in needed}
            if step is self.sums:
                own = {label: total(at(side, x) for side in SIDES) for label, x in own.items()}
            elif place < len(self.branch):
                own = {f"{s}_{label}": at(s, x) for s in SIDES for label, x in own.items()}
            if own:
                steps.append(Step(f"cut_{step.name}", "", own))
        return chained(steps, after)

    def many_way_steps(
        self, after: str, keys: Sequence[str], having: Expr | None = None
    ) -> dict[str, Expr]:
        """All the steps, for a table with a row for each branch of the splits that `keys` name."""
        steps = chained(self.branch, after)
        later = [value for step in self.split for value in step.columns.values()]
        made = {"branches", *(label for step in self._steps for label in step.columns)}
        read = columns_read([*later, having] if having else later) - {*made, *keys, "weight"}
        carried = [ref(label) for label in (*keys, *sorted(read))]
        summed = sql(
            "SELECT $carried, COUNT(*) AS branches, $sums FROM $rows GROUP BY $carried",
            carried=carried,
            sums=[named(sql("SUM($x)", x=x.copy()), n) for n, x in self.sums.columns.items()],
            rows=exp.table_(last(steps, after)),
        )
        if having:
            summed.set("having", exp.Having(this=having))
        steps[self.sums.name] = described(summed, self.sums.about)
        return steps | chained(self.split, self.sums.name)


def chained(steps: Iterable[Step], after: str) -> dict[str, Expr]:
    """A SELECT for each step, which adds its columns to those of the one before."""
    selects = {}
    for step in steps:
        columns = [named(value.copy(), label) for label, value in step.columns.items()]
        select = sql("SELECT *, $columns FROM $rows", columns=columns, rows=exp.table_(after))
        selects[step.name], after = described(select, step.about), step.name
    return selects


def last(steps: Mapping[str, Expr], otherwise: str) -> str:
    return next(reversed(list(steps)), otherwise)


def columns_read(values: Iterable[Expr]) -> set[str]:
    return {column.name for value in values for column in value.find_all(exp.Column)}
