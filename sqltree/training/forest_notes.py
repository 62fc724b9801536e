"""What a forest's fit tells the user about their data."""

from sqltree.model.forest import Forest
from sqltree.training.dataset import Dataset
from sqltree.training.forest import Plan
from sqltree.training.summary import leak_notes


def forest_notes(data: Dataset, plan: Plan, forest: Forest) -> list[str]:
    # A column that nearly decides the target wins every root at which it is drawn.
    notes = list(dict.fromkeys(note for tree in forest.trees for note in leak_notes(data, tree)))
    if data.rows.weighted and data.weight < data.statistics[0] / 2:
        notes.append("Weights count as rows, so the trees draw few. Scale them to a mean of 1.")
    if plan.draws < round(data.weight):
        notes.append(f"Each tree drew about {plan.draws:,.0f} rows (max_samples).")
    if not forest.used_features():
        notes.append(f"Every tree is a single leaf: {_why_no_split(data)}.")
    return notes


def _why_no_split(data: Dataset) -> str:
    if not data.features:
        return "there is no usable column"
    if len(data.rows.class_weights) == 1 or (data.is_regression and not data.squared_error):
        return "the target has one value"
    return "no column can part the rows. Check min_samples_leaf and min_samples_split"
