"""Each metric's formula, as SQL over a tally.

A formula is applied twice: to the model's predictions, and to a constant's for its baseline.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from sqltree import losses as trained
from sqltree.analysis import tallies
from sqltree.analysis.tallies import UNSEEN, Steps, probability
from sqltree.sqlkit.build import Expr, Part, case, named, own, pick, ref, sql, text

Loss = Callable[[Expr, Expr], Expr]  # of the actual and the predicted number
Figures = dict[str, tuple[Part, Part]]  # each metric's value and baseline

_LEAST_PROBABILITY = sys.float_info.epsilon  # keeps the log loss finite, as scikit-learn does
_SIDES = ("", "baseline_")

ERRORS: dict[str, Loss] = {
    "squared": lambda y, guess: sql("($y - $guess) * ($y - $guess)", y=y, guess=guess),
    "absolute": lambda y, guess: sql("ABS($y - $guess)", y=y, guess=guess),
}


def listed(figures: Figures, rows: Expr, *beside: Expr) -> Steps:
    """`metrics`: (metric, value, baseline) in order, from expressions that give one row."""
    columns = [
        named(sql("CAST($each AS DOUBLE)", each=each), f"{side}{name}_value")
        for name, pair in figures.items()
        for side, each in zip(_SIDES, pair, strict=True)
    ]
    value, baseline = (
        exp.Case(
            this=ref("metric"),
            ifs=[exp.If(this=text(name), true=ref(f"{side}{name}_value")) for name in figures],
        )
        for side in _SIDES
    )
    names = exp.values(list(enumerate(figures)), "metric_names", ["place", "metric"])
    one_row = sql("SELECT $columns FROM $rows", columns=columns, rows=rows)
    one_row.set("joins", [exp.Join(this=own(each), kind="CROSS") for each in beside])
    return {
        "figures": one_row,
        "metrics": sql(
            """
            SELECT metric, $value AS value, $baseline AS baseline
            FROM figures CROSS JOIN $names ORDER BY place
            """,
            value=value,
            baseline=baseline,
            names=names,
        ),
    }


# Classes.


def confusion(tally: Expr, rates: Sequence[float]) -> Expr:
    """(actual class, its label if new, predicted class, log loss, its baseline, sizes…)."""
    model = [ref(probability(k)) for k in range(len(rates))]
    losses = [
        sql(
            """SUM(-weight_used * LN(GREATEST(
                CASE WHEN actual_class = $unseen THEN 0 ELSE $given END, $least
            )))""",
            unseen=UNSEEN,
            given=pick(ref("actual_class"), probabilities),
            least=_LEAST_PROBABILITY,
        )
        for probabilities in (model, [own(float(rate)) for rate in rates])
    ]
    return sql(
        """
        SELECT actual_class, new_label, predicted, $losses, $sizes
        FROM $tally GROUP BY actual_class, new_label, predicted
        """,
        losses=[named(loss, f"{side}loss") for side, loss in zip(_SIDES, losses, strict=True)],
        sizes=tallies.total_sizes(),
        tally=tally,
    )


def class_totals(cells: Expr, guess: Expr) -> Expr:
    """One row. `guess` is the class that the baseline always predicts."""
    return sql(
        """
        SELECT $guess AS guess, SUM(loss) AS loss, SUM(baseline_loss) AS baseline_loss, $sizes
        FROM $cells
        """,
        guess=guess,
        sizes=tallies.total_sizes(),
        cells=cells,
    )


def per_class(cells: Expr, pairs: Expr, totals: Expr, wanted: int) -> Steps:
    """`per_class`: each class's figures against the rest.

    It lists the classes that occur or are predicted, and the `wanted` one.
    """
    rates = {
        "precision": "COALESCE($hits / NULLIF($predicted, 0), 0)",
        "recall": "COALESCE($hits / NULLIF(actual, 0), 0)",
        "f1": "COALESCE(2 * $hits / NULLIF(actual + $predicted, 0), 0)",
    }
    return {
        "sides": sql(
            """
            SELECT actual_class AS class_index, new_label, weight_used AS actual, 0e0 AS predicted,
                CASE WHEN actual_class = predicted THEN weight_used ELSE 0 END AS hits
            FROM $cells WHERE n_used > 0
            UNION ALL SELECT predicted, NULL, 0e0, weight_used, 0e0 FROM $cells WHERE n_used > 0
            UNION ALL SELECT guess, NULL, 0e0, 0e0, 0e0 FROM $totals
            UNION ALL SELECT $wanted, NULL, 0e0, 0e0, 0e0
            """,
            cells=cells,
            totals=totals,
            wanted=wanted,
        ),
        "by_class": sql(
            """
            SELECT class_index, new_label, SUM(actual) AS actual, SUM(predicted) AS predicted,
                SUM(hits) AS hits,
                SUM(CASE WHEN class_index = guess THEN actual ELSE 0 END) AS baseline_hits,
                MAX(CASE WHEN class_index = guess THEN weight_used ELSE 0 END)
                    AS baseline_predicted,
                SUM(CASE WHEN SUM(actual) > 0 THEN 1 ELSE 0 END) OVER () AS classes_present,
                MAX(weight_used) - SUM(actual) AS others
            FROM sides CROSS JOIN $totals GROUP BY class_index, new_label
            """,
            totals=totals,
        ),
        "per_class": sql(
            """
            SELECT by_class.*, $rates, lift,
                CASE WHEN classes_present > 1 AND others > 0 AND right_pairs IS NOT NULL
                THEN LEAST(GREATEST(right_pairs / (actual * others), 0), 1) END AS auc
            FROM by_class LEFT JOIN $pairs AS pairs ON pairs.class_index = by_class.class_index
            """,
            rates=[
                named(
                    sql(formula, hits=ref(f"{side}hits"), predicted=ref(f"{side}predicted")),
                    f"{side}class_{name}",
                )
                for side in _SIDES
                for name, formula in rates.items()
            ],
            pairs=pairs,
        ),
    }


def of_classes(by_class: Expr, totals: Expr, wanted: int, *, averaged: bool) -> Steps:
    """The metrics of the `wanted` class or, if `averaged`, means over the classes in play."""
    is_wanted = sql("class_index = $wanted", wanted=wanted)

    def mean(figure: Expr, side: str = "") -> Expr:
        in_play = sql("actual + $predicted > 0", predicted=ref(f"{side}predicted"))
        counts = in_play if averaged else is_wanted
        return sql("AVG(CASE WHEN $counts THEN $figure END)", counts=counts, figure=figure)

    def both(formula: Callable[[str], Expr]) -> tuple[Expr, Expr]:
        return formula(_SIDES[0]), formula(_SIDES[1])

    def rate(name: str) -> tuple[Expr, Expr]:
        return both(lambda side: mean(ref(f"{side}class_{name}"), side))

    def against_chance(figure: Expr, chance: float) -> tuple[Expr, Expr]:
        """A constant ranks no row above another."""
        return figure, sql("CASE WHEN $x IS NOT NULL THEN $chance END", x=figure, chance=chance)

    lift = sql("MAX(CASE WHEN $is_wanted THEN lift END)", is_wanted=is_wanted)
    figures: Figures = {
        "accuracy": both(lambda side: sql(f"SUM({side}hits) / NULLIF(SUM(actual), 0)")),
        "precision": rate("precision"),
        "recall": rate("recall"),
        "f1": rate("f1"),
        "auc": against_chance(mean(ref("auc")), 0.5),
        "log_loss": both(lambda side: sql(f"MAX({side}loss / NULLIF(weight_used, 0))")),
        "lift": against_chance(lift, 1.0),
        "rows": (sql("MAX(n_used)"), exp.null()),
    }
    return listed(figures, by_class, totals)


# Numbers.


def defined(loss: trained.Loss) -> Loss:
    """The loss, or NaN for a target that it cannot take, where a logarithm would be an error."""
    if loss.link != "log":
        return loss.loss
    taken = "$y > 0" if loss.name == "gamma" else "$y >= 0"
    return lambda y, guess: case(
        [(sql(taken, y=y), loss.loss(y, sql("GREATEST($guess, 1e-100)", guess=guess)))], math.nan
    )


def number_amounts(constant: Expr, centre: float, losses: Mapping[str, Loss]) -> dict[str, Expr]:
    """What a tally sums for each row. The baseline predicts `constant`.

    Squares are taken about a centre near the mean, because about 0 they could lose every digit.
    """
    amounts = {
        "amount": ref("y"),
        "distance": sql("y - $centre", centre=centre),
        "squared_distance": ERRORS["squared"](ref("y"), own(centre)),
    }
    for name, loss in {**ERRORS, **losses}.items():
        amounts[name] = loss(ref("y"), ref("predicted"))
        amounts[f"baseline_{name}"] = loss(ref("y"), constant)
    return amounts


def number_totals(tally: Expr, amounts: Sequence[str]) -> Expr:
    """One row: (the target's least value, its greatest, sums…, sizes…)."""
    return sql(
        "SELECT MIN(least) AS least, MAX(greatest) AS greatest, $sums, $sizes FROM $tally",
        sums=[named(sql("SUM($each)", each=ref(name)), name) for name in amounts],
        sizes=tallies.total_sizes(),
        tally=tally,
    )


def of_numbers(totals: Expr, losses: Sequence[str]) -> Steps:
    """RMSE, MAE and R², and the mean of each of the other `losses`."""
    mean = "$total / NULLIF(weight_used, 0)"
    r2 = """CASE WHEN least < greatest THEN 1 - $total
        / NULLIF(GREATEST(squared_distance - distance * distance / weight_used, 0), 0) END"""
    formulas = {
        "rmse": (f"SQRT({mean})", "squared"),
        "mae": (mean, "absolute"),
        "r2": (r2, "squared"),
    } | {name: (mean, name) for name in losses}
    figures: Figures = {
        name: (sql(formula, total=ref(loss)), sql(formula, total=ref(f"baseline_{loss}")))
        for name, (formula, loss) in formulas.items()
    }
    return listed(figures | {"rows": (ref("n_used"), exp.null())}, totals)
