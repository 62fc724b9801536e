"""What a tree's fit tells the user."""

from sqltree.model.tree import Tree, majority
from sqltree.prepare.summary import leak_note
from sqltree.trees.criteria.impurity import gini
from sqltree.trees.dataset import Dataset

OF_THE_SHAPE = ("The tree is a single leaf", "Every leaf predicts")  # notes that an edit outdates


def tree_notes(data: Dataset, tree: Tree, single_leaf_advice: str) -> list[str]:
    notes = leak_notes(data, tree) + pooling_notes(data, tree.used_features())
    return notes + _single_leaf_notes(data, tree, single_leaf_advice) + _one_class_notes(data, tree)


def leak_notes(data: Dataset, tree: Tree) -> list[str]:
    """Judged by the splits at the top of the tree that all use the root's column."""
    root = tree.nodes[0]
    if not root.split:
        return []
    removed, stack = 0.0, [root]
    while stack:
        node = stack.pop()
        if node.split and node.split.feature == root.split.feature:
            children = [tree.nodes[child] for child in node.children]
            removed += sum(
                child.weight * (own - parents) ** 2
                for child in children
                for own, parents in zip(child.rates, node.rates, strict=True)
            )
            stack += children
    has_classes = data.target.task == "classification"
    variance = gini(root.rates) if has_classes else data.squared_error / data.totals.weight
    column = data.features[root.split.feature]
    return leak_note(data.encoding.profile, column, removed / ((variance or 1) * root.weight))


def pooling_notes(data: Dataset, used: set[int]) -> list[str]:
    return [
        f"{data.features[index].name!r} is split by its {categories.distinct:,} values, which new "
        "rows may never repeat. If it holds dates or numbers, cast it. If it is a key, exclude it."
        for index, categories in data.encoding.profile.categories.items()
        if categories.pooled and index in used
    ]


def _single_leaf_notes(data: Dataset, tree: Tree, advice: str) -> list[str]:
    root = tree.nodes[0]
    if root.split:
        return []
    if not root.candidates and not root.reason.startswith(("pruned", "no split")):
        advice = "Check the target, the columns left out, and the limits on depth and size."
    elif data.trials and root.reason.startswith("pruned"):
        return [
            "The tree is a single leaf: no split predicted held-out rows better than a constant "
            "did. These columns may say little about the target. To see the best splits anyway, "
            "set prune=False and a small max_depth."
        ]
    return [f"The tree is a single leaf ({root.reason}). {advice}"]


def _one_class_notes(data: Dataset, tree: Tree) -> list[str]:
    winners = {majority(node.value) for node in tree.nodes if not node.children}
    if data.target.task == "regression" or len(tree.nodes) == 1 or len(winners) > 1:
        return []
    return [
        f"Every leaf predicts {data.encoding.profile.classes[winners.pop()]!r}, the likeliest "
        "class in each, though their rates differ. To rank rows, score with proba. To flag the "
        "riskiest, give a threshold."
    ]
