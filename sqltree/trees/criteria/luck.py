"""What a two-way split of a column of many values gains by luck.

On pure noise, sorting k values by their rates and cutting the list still gains about k rows' worth
of the node's impurity. Uncharged, such columns crowd out real signal. But picking out a few values
is less of a search than halving the list, and pays less: the bits that it takes to name them.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqltree.sqlkit.build import Expr, product, sql
from sqltree.trees.criteria.base import Problem
from sqltree.trees.criteria.formula import Formula, Step
from sqltree.trees.criteria.impurity import entropy_sql


def with_luck(
    formula: Formula, problem: Problem, many: Sequence[int], fall: str, noise: Expr
) -> Formula:
    """The formula with a column `luck`, right after its sums.

    `fall` is the column or expression that luck inflates, and `noise` what one value adds to it.
    """

    def only_many(value: Expr) -> Expr:
        return sql("CASE WHEN feature IN ($many) THEN $x ELSE 0 END", many=many, x=value)

    naming = sql(
        """(place * LN(CAST(n_values AS DOUBLE) / place)
        + (n_values - place) * LN(CAST(n_values AS DOUBLE) / (n_values - place))) / LN(2)"""
    )
    target, sums = problem.target, dict(formula.sums.columns)
    if target.task == "classification":
        sums["bits_gained"] = only_many(
            sql(
                "weight * ($node - $branch)",
                node=entropy_sql(target, "node_"),
                branch=entropy_sql(target),
            )
        )
        few = sql("$fall * naming_bits / GREATEST(bits_gained, 1e-9)", fall=sql(fall))
    else:
        few = sql("2 * LN(2) * naming_bits * $noise", noise=noise)
    charges = [sql("(n_values - 1) * $noise", noise=noise), few]
    if problem.luck_factor != 1:
        charges = [product([charge, problem.luck_factor]) for charge in charges]
    luck = sql("LEAST($charges)", charges=[sql(fall), *charges])
    steps = [
        Step(
            "naming", "the cost of saying which values go left", {"naming_bits": only_many(naming)}
        ),
        Step("luck", "what so many values would gain on pure noise", {"luck": only_many(luck)}),
    ]
    return replace(
        formula, sums=formula.sums._replace(columns=sums), split=[*steps, *formula.split]
    )
