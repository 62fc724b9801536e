"""Columns in which one value decides a rare class.

Splits that move many rows a little gain more than one that settles a few rows for good. Taken
first, they would scatter those few, until no branch had enough of them to show the pattern.
"""

from sqltree.sqlkit.build import case, ref, sql
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth.grower import FirstSplit

RARE = 0.01  # of the rows
FEWEST_CLASS_ROWS = 8  # fewer could share a value by chance
PURITY, RECALL = 0.98, 0.9  # how much of the value is the class, and of the class has the value
REASON = "one of its values decides a rare class"


def decisive_splits(data: Dataset, max_depth: int | None) -> list[FirstSplit]:
    """For up to a third of the levels. Ask before the root grows."""
    if data.target.task != "classification" or not data.features:
        return []
    test = "$own >= $purity * weight AND $own >= $most"
    rare = [
        (sql(test, own=ref(label), purity=PURITY, most=RECALL * weight), code)
        for code, (label, weight) in enumerate(
            zip(data.target.sum_names, data.root.sums, strict=True)
        )
        if FEWEST_CLASS_ROWS <= weight <= RARE * data.root.weight
    ]
    if not rare:
        return []
    histograms = data.workspace.histograms([data.root])
    query = sql(
        "SELECT $decided AS class, MIN(feature) AS feature FROM $cells WHERE node = 0 GROUP BY 1",
        decided=case(rare, -1),
        cells=histograms.table,
    )
    found = histograms.engine.fetch(query, "Look for a value that decides a rare class")
    decided = {feature: code for code, feature in sorted(found) if code >= 0}
    splits = [FirstSplit(feature, REASON, code) for feature, code in sorted(decided.items())]
    return splits[: (max_depth or 12) // 3]
