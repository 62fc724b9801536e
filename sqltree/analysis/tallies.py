"""The one reading of the rows that an evaluation makes.

A tally has a row for each distinct score (and actual class), and ends in four sizes. Every metric
and table is then a sum over the tally.
"""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqltree.model.columns import Column
from sqltree.sqlkit.build import Expr, binary, case, named, ref, sql
from sqltree.sqlkit.values import as_text, literal, value

Steps = dict[str, Expr]  # named queries, in order; each may read those before it

UNSEEN = -1  # the index of every class that training never saw


def probability(index: int) -> str:
    """The tally's column for a class."""
    return f"p{index}"


def observed(
    rows: Expr, outputs: Mapping[str, Expr], target: Column, weight: Column | None
) -> Expr:
    """Only our own names leave this step, so none of the source's can clash with them."""
    return sql(
        "SELECT $outputs, $actual AS actual, $weight AS weight FROM $rows",
        outputs=[named(output, label) for label, output in outputs.items()],
        actual=value(target),
        weight=sql("CAST($w AS DOUBLE)", w=value(weight)) if weight else 1.0,
        rows=rows,
    )


def sizes(weighted: bool) -> list[Expr]:
    """Rows read, rows that count, their weight, and the least weight of any row."""
    used = sql("actual IS NOT NULL AND weight > 0" if weighted else "actual IS NOT NULL")
    n_used = sql("COUNT(CASE WHEN $used THEN 1 END)", used=used)
    weight = sql("COALESCE(SUM(CASE WHEN $used THEN weight END), 0)", used=used)
    return [
        sql("COUNT(*) AS n_read"),
        named(n_used, "n_used"),
        named(weight if weighted else sql("CAST($n AS DOUBLE)", n=n_used), "weight_used"),
        named(sql("MIN(weight)") if weighted else 1.0, "least_weight"),
    ]


def total_sizes() -> list[Expr]:
    """The sizes of several rows of a tally together."""
    sums = [sql(f"SUM({size}) AS {size}") for size in ("n_read", "n_used", "weight_used")]
    return [*sums, sql("MIN(least_weight) AS least_weight")]


def of_classes(
    rows: Expr,
    outputs: Mapping[str, Expr],
    target: Column,
    classes: Sequence[str],
    weight: Column | None,
) -> Steps:
    """`counted`: the sizes of each distinct combination of the outputs and the actual class."""
    actual = ref("actual")
    index = case(
        ((binary(exp.EQ, actual, literal(label, target)), k) for k, label in enumerate(classes)),
        UNSEEN,
    )
    return {
        "observed": observed(rows, outputs, target, weight),
        "counted": sql(
            """
            SELECT $keys, actual, $index AS actual_class, $sizes
            FROM observed GROUP BY $keys, actual
            """,
            keys=[ref(label) for label in outputs],
            index=index,
            sizes=sizes(bool(weight)),
        ),
    }


def class_tally(counted: Expr, predicted: Expr, n_classes: int, target: Column) -> Expr:
    """(predicted class, probabilities…, actual class, its label if it is new, sizes…)."""
    return sql(
        """
        SELECT $predicted AS predicted, $probabilities, actual_class,
            CASE WHEN actual_class = $unseen THEN $label END AS new_label,
            n_read, n_used, weight_used, least_weight
        FROM $counted
        """,
        predicted=predicted,
        probabilities=[ref(probability(k)) for k in range(n_classes)],
        label=as_text(ref("actual"), target),
        unseen=UNSEEN,
        counted=counted,
    )


def of_numbers(
    rows: Expr,
    outputs: Mapping[str, Expr],
    target: Column,
    weight: Column | None,
    amounts: Mapping[str, Expr],
) -> Steps:
    """`tally`: for each distinct `predicted`, the weighted sums of these expressions of `y`.

    The outputs are `predicted` and `exposure`. A row whose exposure is not above 0 is left out.
    """
    sums = [
        named(sql("SUM(CASE WHEN y IS NOT NULL THEN weight * $each END)", each=each), name)
        for name, each in amounts.items()
    ]
    return {
        "observed": observed(rows, outputs, target, weight),
        "exposed": sql(
            """SELECT predicted, exposure, weight, CASE WHEN exposure > 0 THEN actual END AS actual
            FROM observed"""
        ),
        "outcomes": sql(
            "SELECT *, CASE WHEN weight > 0 THEN CAST(actual AS DOUBLE) END AS y FROM exposed"
        ),
        "tally": sql(
            """
            SELECT predicted, MIN(y) AS least, MAX(y) AS greatest, $sums, $sizes
            FROM outcomes GROUP BY predicted
            """,
            sums=sums,
            sizes=sizes(bool(weight)),
        ),
    }
