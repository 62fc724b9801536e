"""sqltree evaluate"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from sqltree.cli import common
from sqltree.cli.terminal import progress, say, say_wrapped
from sqltree.errors import require

if TYPE_CHECKING:
    from sqltree.analysis.results import Evaluation

Costs = tuple[float, float] | None  # of a miss, and of a false alarm


def _costs(miss_cost: float | None = None, false_alarm_cost: float | None = None) -> Costs:
    if miss_cost is None:
        require(false_alarm_cost is None, "--false-alarm-cost needs --miss-cost.")
        return None
    costs = miss_cost, 1.0 if false_alarm_cost is None else false_alarm_cost
    require(all(0 < cost < math.inf for cost in costs), "A cost must be a number above 0.")
    return costs


cost_options = common.gathered("costs", "Choosing a threshold", [
    common.Option("--miss-cost", type=float, metavar="X",
                  help="The cost of missing a row of the class. Finds the cheapest threshold."),
    common.Option("--false-alarm-cost", type=float, metavar="X",
                  help="The cost of flagging a row wrongly. [default: 1]"),
], _costs)  # fmt: skip


@click.command(
    cls=common.Command,
    epilog="""\b
Examples:
  sqltree evaluate churn.json later_customers.csv
  sqltree evaluate churn.json later_customers.csv --miss-cost 200 --false-alarm-cost 15
  sqltree evaluate churn "FROM customers WHERE year = 2026" --db shop.duckdb --json""",
)
@click.argument("model")
@click.argument("source")
@common.positive_option
@click.option("--threshold", type=float, metavar="P", help=common.THRESHOLD_HELP)
@cost_options
@click.option("--tables", is_flag=True, help="Also print the figures by decile and threshold.")
@common.weight_option
@click.option("--json", "as_json", is_flag=True, help="Print the metrics as one JSON object.")
@common.file_options
@common.database_options
def evaluate(
    model: str,
    source: str,
    positive: str | None,
    threshold: float | None,
    costs: Costs,
    tables: bool,
    weight: str | None,
    as_json: bool,
    reading: dict[str, Any],
    database: common.Database,
) -> None:
    """Measure a model on rows whose target is known.

    MODEL is a file that fit saved or, with --db, the name of a stored model. SOURCE is a table or
    view in --db, a SELECT, or a path or glob of files.
    """
    rows = common.source_of(source, reading)
    with database.open() as con, progress("scoring the rows"):
        result = database.load(model, con).evaluate(
            rows,
            con=con,
            positive=positive,
            threshold=threshold,
            weight=... if weight is None else weight,
        )
    if as_json:
        say(_as_json(result, costs, tables))
    else:
        say_wrapped(evaluation_text(result, costs, tables))


def evaluation_text(result: Evaluation, costs: Costs, tables: bool) -> str:
    from sqltree.analysis.results import class_name, thresholds_text

    parts = [str(result)]
    if tables:
        parts.append(result.calibration_text())
    if costs:
        best = result.best_threshold(miss=costs[0], false_alarm=costs[1])
        parts += [
            thresholds_text(result.threshold_curve().costs(*costs)),
            f"A miss costs {costs[0]:g} and a false alarm {costs[1]:g}. It is cheapest to "
            f"predict {class_name(result.positive)} at a probability of {best} or more: "
            f"--threshold {best}",
        ]
    elif tables and result.curve:
        parts.append(thresholds_text(result.threshold_records))
    return "\n\n".join(parts)


def _as_json(result: Evaluation, costs: Costs, tables: bool) -> str:
    found = _finite(result)
    if costs:
        found["best_threshold"] = result.best_threshold(miss=costs[0], false_alarm=costs[1])
    if tables:
        found["baseline"] = _finite(result.baseline)
        found["deciles"] = [_finite(each) for each in result.deciles]
        found["thresholds"] = result.threshold_records
    return json.dumps(found)


def _finite(figures: Mapping[str, float]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}
