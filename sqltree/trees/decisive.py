"""Columns in which a few values decide a rare class.

Splits that move many rows a little gain more than one that settles a few rows for good. Taken
first, they would scatter those few, until no branch had enough of them to show the pattern.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from sqltree.engines.base import Row
from sqltree.sqlkit.build import Expr, pick, ref, sql, with_steps
from sqltree.trees.criteria.base import MOST_BRANCHES
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth.first_splits import FirstSplit
from sqltree.trees.growth.histograms import Histograms

RARE, UNCOMMON = 0.01, 0.1  # of the rows
FEWEST_CLASS_ROWS = 8  # fewer could share a value by chance
PURITY, RECALL = 0.98, 0.9  # how much of the value is the class, and of the class has the value
LISTED_RECALL = 0.1  # how much of the class the few values of a many-valued column must hold
ONE_VALUE = "one of its values decides a rare class"
BY_FEW_VALUES = "a few of its many values decide an uncommon class"


def decisive_splits(
    data: Dataset, max_depth: int | None, *, lists_values: bool
) -> list[FirstSplit]:
    """For up to a third of the levels. Ask before the root grows.

    `lists_values` also finds a few values of many, for a learner whose scores would miss them.
    """
    if data.target.task != "classification" or not data.features:
        return []
    many = data.problem(1).with_more_values(MOST_BRANCHES) if lists_values else []
    most = (UNCOMMON if many else RARE) * data.root.weight
    classes = {k: own for k, own in enumerate(data.root.sums) if FEWEST_CLASS_ROWS <= own <= most}
    if not classes:
        return []
    histograms = data.workspace.histograms([data.root])

    def ask(query: Expr) -> list[Row]:
        query = with_steps(query, by_class=_by_class(histograms, classes))
        return sorted(histograms.engine.fetch(query, "Look for values that decide a rare class"))

    splits = {feature: FirstSplit(feature, ONE_VALUE, k) for k, feature in ask(_one_value(data))}
    for (feature, k), rows in groupby(ask(_few(data, many)) if many else (), itemgetter(0, 1)):
        codes = frozenset(code for *_, code in rows)
        splits.setdefault(feature, FirstSplit(feature, BY_FEW_VALUES, k, codes))
    return [splits[feature] for feature in sorted(splits)][: (max_depth or 12) // 3]


def _by_class(histograms: Histograms, classes: Mapping[int, float]) -> Expr:
    """The root's cells, by class for these classes: each one's `own` weight beside the cell's."""
    target = histograms.rows.target
    listed = histograms.engine.constants(
        "classes", target=list(classes), class_weight=[*map(float, classes.values())]
    )
    if not target.sparse:
        return sql(
            "SELECT *, $own AS own FROM $cells CROSS JOIN $classes WHERE node = 0",
            own=pick(ref("target"), [ref(label) for label in target.sum_names]),
            cells=histograms.table,
            classes=listed,
        )
    return sql(
        """SELECT * FROM (
            SELECT feature, code, target, weight AS own, SUM(weight) OVER cell AS weight,
                SUM(n_rows) OVER cell AS n_rows
            FROM $cells WHERE node = 0 WINDOW cell AS (PARTITION BY feature, code)
        ) AS cells JOIN $classes USING (target)""",
        cells=histograms.table,
        classes=listed,
    )


def _one_value(data: Dataset) -> Expr:
    return sql(
        """SELECT target, MIN(feature) AS feature FROM by_class
        WHERE class_weight <= $rare AND own >= $purity * weight AND own >= $recall * class_weight
        GROUP BY target""",
        rare=RARE * data.root.weight,
        purity=PURITY,
        recall=RECALL,
    )


def _few(data: Dataset, many: Sequence[int]) -> Expr:
    """(feature, class, code) for the values that are likely to be mostly of that class.

    Some values must prove it, by odds of the table's rows to one. If a share p of the rows has
    such a value, another needs only odds of 1/p.
    """
    return sql(
        """WITH leaning AS (
            SELECT *, $n_rows * (own / weight * LN($all / class_weight) - LN(2)) AS log_odds
            FROM by_class WHERE feature IN ($many) AND own > weight / 2
        ), proven AS (
            SELECT feature, target, SUM(weight) / $all AS p FROM leaning WHERE log_odds > LN($all)
            GROUP BY feature, target HAVING SUM(own) >= $recall * MAX(class_weight)
        )
        SELECT feature, target, code FROM leaning JOIN proven USING (feature, target)
        WHERE log_odds > -LN(p)""",
        many=many,
        n_rows=ref("weight" if data.encoding.profile.weights_are_copies else "n_rows"),
        all=float(data.root.weight),
        recall=LISTED_RECALL,
    )
