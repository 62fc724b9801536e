"""An ensemble in a few lines: its size, its score and the columns that it relies on."""

from collections.abc import Sequence

from sqltree.export.text.lines import Line, Span
from sqltree.export.words import amount, percent, show
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted

MOST_COLUMNS = 15
BAR_WIDTH = 30


def mean_leaves(ensemble: Ensemble) -> str:
    leaves = sum(tree.leaf_counts()[0] for tree in ensemble.trees)
    return amount(round(leaves / len(ensemble.trees), 1))


def ensemble_lines(fitted: Fitted, ensemble: Ensemble, facts: Sequence[str]) -> list[Line]:
    leaves = f"Leaves in a tree: {mean_leaves(ensemble)} on average"
    return [[Span(line)] for line in (leaves, *facts, *_importance_lines(fitted))]


def _importance_lines(fitted: Fitted) -> list[str]:
    used = [(show(name), share) for name, share in fitted.importances().items() if share > 0]
    if not used:
        return []
    listed, largest = used[:MOST_COLUMNS], used[0][1]
    lines = ["", "Importance (share of what the splits gained):"]
    lines += [
        f"{percent(share):>7}  {'█' * round(BAR_WIDTH * share / largest):{BAR_WIDTH}}  {name}"
        for name, share in listed
    ]
    if len(used) > len(listed):
        lines.append(f"  … {len(used) - len(listed):,} more")
    return lines
