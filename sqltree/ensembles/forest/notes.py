"""What a forest's fit tells the user about their data."""

from sqltree.ensembles.forest.grow import Plan
from sqltree.ensembles.forest.judging import SHRINKAGES
from sqltree.model.ensemble import Ensemble
from sqltree.model.tree import Tree
from sqltree.trees.dataset import Dataset
from sqltree.trees.notes import leak_notes, pooling_notes


def forest_notes(
    data: Dataset, plan: Plan, forest: Ensemble, scout: Tree, shrinkage: float
) -> list[str]:
    notes = leak_notes(data, scout) + pooling_notes(data, forest.used_features())
    if plan.draws < round(data.totals.weight):
        notes.append(f"Each tree drew about {plan.draws:,.0f} rows (max_samples).")
    if not forest.used_features():
        notes.append(f"Every tree is a single leaf: {_why_no_split(data)}.")
    elif shrinkage >= SHRINKAGES[-1] and plan.shrinkage is None:
        notes.append(
            "The forest is nearly a constant: its trees did not predict the rows out of bag "
            "clearly better. These columns may say little about the target."
        )
    return notes


def _why_no_split(data: Dataset) -> str:
    if not data.features:
        return "there is no usable column"
    if not data.squared_error and len(data.totals.sums) == 1:
        return "the target has one value"
    return "no column can divide the rows. Check min_samples_leaf and min_samples_split"
