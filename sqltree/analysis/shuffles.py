"""The queries that shuffle one column at a time among a sample of rows, and measure the harm."""

from collections.abc import Sequence

from sqltree.model.columns import Column
from sqltree.sqlkit.build import Expr, case, column, name, named, ref, sql, total, with_steps
from sqltree.sqlkit.draws import stream, uniform
from sqltree.sqlkit.relations import Constants, subquery
from sqltree.sqlkit.values import as_double, literal, value

UNSHUFFLED = -1
_ROUND_STRIDE = 1 << 40


def even_sample(
    rows: Expr,
    columns: Sequence[Column],
    target: Column,
    weight: Column | None,
    *,
    size: int,
    total_weight: float,
    constants: Constants,
) -> Expr:
    """`size` rows, numbered from 0 in `sqltree_row`, with the target as `sqltree_actual`.

    The rows are laid end to end in an order that their values decide, each as long as its weight,
    and are picked at even steps. So without weights no row is picked twice.
    """
    values = [*(column(c.name) for c in columns), column(target.name)]
    laid_out = sql(
        """
        SELECT $names, $actual AS sqltree_actual, $weight AS sqltree_length,
            SUM($weight) OVER (ORDER BY HASH(HASH($values)), $values, $weight_key
                ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) AS sqltree_end
        FROM $rows
        """,
        names=values[:-1],
        actual=value(target),
        weight=as_double(weight) if weight else 1.0,
        weight_key=[column(weight.name)] if weight else [],
        values=values,
        rows=rows,
    )
    picks = sql(
        """SELECT *, FLOOR((sqltree_end - sqltree_length) * $scale + 5e-1) AS sqltree_first,
        FLOOR(sqltree_end * $scale + 5e-1) AS sqltree_next FROM laid_out""",
        scale=size / total_weight,
    )
    match = "sqltree_row >= sqltree_first AND sqltree_row < sqltree_next"
    query = sql(
        """SELECT sqltree_row, sqltree_actual, $names FROM picks JOIN $numbers ON $match
        WHERE sqltree_first < sqltree_next""",
        names=[column(c.name) for c in columns],
        numbers=constants("numbers", sqltree_row=range(size)),
        match=sql(match if weight else "sqltree_row = sqltree_first"),
    )
    return with_steps(query, laid_out=laid_out, picks=picks)


def shuffled(
    sample: Expr, columns: Sequence[Column], repeats: int, seed: int, constants: Constants
) -> Expr:
    """The sample as it is and, `repeats` times, with each column in turn taken from other rows.

    `sqltree_shuffled` is that column's index.
    """
    start = sql(
        "CAST(sqltree_round AS BIGINT) * $stride + $start",
        stride=_ROUND_STRIDE,
        start=stream(seed, "shuffles"),
    )
    donors = sql(
        """
        SELECT *, ROW_NUMBER() OVER (PARTITION BY sqltree_round ORDER BY $draw, sqltree_row) - 1
            AS sqltree_taker
        FROM $sample CROSS JOIN $rounds
        """,
        draw=uniform(ref("sqltree_row"), start),
        sample=sample,
        rounds=constants("rounds", sqltree_round=range(repeats)),
    )
    swapped = [
        named(
            case(
                [(sql("sqltree_shuffled = $index", index=index), column(c.name, "donor"))],
                column(c.name, "taker"),
            ),
            name(c.name),
        )
        for index, c in enumerate(columns)
    ]
    return sql(
        """
        SELECT sqltree_shuffled, taker.sqltree_actual, $swapped
        FROM $sample AS taker JOIN $donors ON donor.sqltree_taker = taker.sqltree_row
        CROSS JOIN $variants
        WHERE sqltree_shuffled <> $unshuffled OR sqltree_round = 0
        """,
        swapped=swapped,
        sample=sample,
        donors=subquery(donors, "donor"),
        variants=constants("variants", sqltree_shuffled=range(UNSHUFFLED, len(columns))),
        unshuffled=UNSHUFFLED,
    )


def truths(target: Column, classes: Sequence[str]) -> list[Expr]:
    """What a model aims at: for each class 1 or 0, or else the amount."""
    indicators = [
        case([(sql("sqltree_actual = $label", label=literal(label, target)), 1.0)], 0.0)
        for label in classes
    ]
    return indicators or [sql("CAST(sqltree_actual AS DOUBLE)")]


def variance(sample: Expr, aims: Sequence[Expr]) -> Expr:
    spread = total(sql("VAR_POP($aim)", aim=aim) for aim in aims)
    return sql("SELECT $spread AS spread FROM $sample", spread=spread, sample=sample)


def squared_error(aims: Sequence[Expr], scores: Sequence[Expr]) -> Expr:
    return total(
        sql("POWER($aim - $score, 2)", aim=aim, score=score)
        for aim, score in zip(aims, scores, strict=True)
    )


def miss(prediction: Expr) -> Expr:
    return case([(sql("sqltree_actual = $prediction", prediction=prediction), 0.0)], 1.0)


def mean_losses(scored: Expr, loss: Expr) -> Expr:
    return sql(
        "SELECT sqltree_shuffled, AVG($loss) AS loss FROM $scored GROUP BY sqltree_shuffled",
        loss=loss,
        scored=scored,
    )
