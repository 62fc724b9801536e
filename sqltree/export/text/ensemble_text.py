"""A forest in a few lines: its size, its out-of-bag score and the columns that it relies on."""

from sqltree.errors import SqltreeError
from sqltree.export.words import amount, counted, show
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted

MOST_COLUMNS = 15
BAR_WIDTH = 30


def oob_score(fitted: Fitted) -> float:
    if not isinstance(fitted.body, Ensemble):
        raise SqltreeError(
            "Only a forest has an out-of-bag score. Use evaluate() on rows kept out of training."
        )
    if fitted.body.out_of_bag is None:
        raise SqltreeError(
            "This forest has no out-of-bag score: oob_score was off, or too few rows were out of "
            "bag. Use evaluate() on rows kept out of training."
        )
    return fitted.body.out_of_bag.score


def mean_leaves(ensemble: Ensemble) -> str:
    leaves = sum(tree.leaf_counts()[0] for tree in ensemble.trees)
    return amount(round(leaves / len(ensemble.trees), 1))


def forest_text(fitted: Fitted, forest: Ensemble) -> str:
    lines = [f"Leaves in a tree: {mean_leaves(forest)} on average"]
    if found := forest.out_of_bag:
        score = f"accuracy: {found.score:.1%}" if fitted.is_classifier else f"R²: {found.score:.3f}"
        lines.append(f"Out-of-bag {score}, on {counted(found.rows, 'row')}")
    return "\n".join(lines + _importance_lines(fitted))


def _importance_lines(fitted: Fitted) -> list[str]:
    used = [(show(name), share) for name, share in fitted.importances().items() if share > 0]
    if not used:
        return []
    listed, largest = used[:MOST_COLUMNS], used[0][1]
    lines = ["", "Importance (share of the fall in impurity):"]
    lines += [
        f"{share:7.1%}  {'█' * round(BAR_WIDTH * share / largest):{BAR_WIDTH}}  {name}"
        for name, share in listed
    ]
    if len(used) > len(listed):
        lines.append(f"  … {len(used) - len(listed):,} more")
    return lines
