"""Growing a tree whose size and shrinkage are chosen on held-out rows."""

from dataclasses import replace
from typing import NamedTuple

from sqltree.prepare.target import add_up
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth import counts
from sqltree.trees.growth.grower import Growth, Level, grow
from sqltree.trees.growth.recount import Recount
from sqltree.trees.nodes import middle
from sqltree.trees.pruning.by_price import prune_by_price
from sqltree.trees.sizing.shrinkage import shrink
from sqltree.trees.sizing.validation import Choice, Validation

NO_BETTER = "pruned: further splits here did not improve the predictions for held-out rows"


class Sized(NamedTuple):
    levels: list[Level]
    choice: Choice
    sentences: list[str]  # what was chosen and why


def grow_and_size(
    data: Dataset, criterion: Criterion, growth: Growth, shrinkage: float | None
) -> Sized:
    """Grow the data's root, and prune it if the criterion does."""
    assert data.trials
    engine, root, trials = data.engine, data.root, data.trials
    held = Recount(engine, trials.held, trials.held_totals, "Test on the held-out rows")
    if data.target.task == "classification":
        squares = sum(totals.weight for totals in trials.held_totals.values())
    else:
        found = engine.fetch(counts.squared_errors(trials.held, 0), "Total the held-out squares")
        squares = sum(own for _, own in found)
    prunes = criterion.prunes
    validation = Validation(criterion, held, squares, prunes=prunes, shrinkage=shrinkage)
    growth = replace(growth, goes_on=validation.is_improving) if prunes else growth
    levels = grow(data.workspace, criterion, growth, list({root: None, **trials.held_totals}))
    choice, grown = validation.choice(), root.n_leaves()
    shrink(data.target, [root], choice.shrinkage)
    if prunes:
        price = min(choice.price, criterion.highest_price)
        choice = choice._replace(price=price)
        prune_by_price(root, criterion, lambda node: price * (len(node.children) - 1), NO_BETTER)
    if root in trials.held_totals:
        _rejoin(data, held)
    return Sized(levels, choice, _sentences(data, choice, grown, validation.held_weight, prunes))


def _rejoin(data: Dataset, held: Recount) -> None:
    """Count the slice's rows in. Each cut must then lie where it sent them."""
    for node in data.root.descend():
        node.totals = add_up([node.totals, held.totals[node]])
        if node.rule:
            node.rule.gaps = tuple((middle(gap), middle(gap) + 1) for gap in node.rule.gaps)


def _sentences(
    data: Dataset, choice: Choice, grown: int, held_rows: float, prunes: bool
) -> list[str]:
    assert data.trials
    trees = len(data.trials.held_totals)
    if data.root in data.trials.held_totals:
        how = f"{held_rows:,.0f} rows that were held out while it grew, and counted in afterwards"
    else:
        trial = "a trial tree" if trees == 1 else f"{trees} trial trees"
        how = f"{held_rows:,.0f} rows, held out from {trial}"
    sentences = [
        f"The tree was tested on {how}. Its squared error there was {choice.loss:.1%} of a "
        "constant prediction's."
    ]
    if prunes:
        sentences.append(
            f"Of {grown:,} leaves grown, {data.root.n_leaves():,} were kept: more did not predict "
            "those rows clearly better."
        )
    if choice.shrinkage and data.root.children:
        sentences.append(
            f"Each node's estimate is drawn towards its parent's, as if by {choice.shrinkage:,g} "
            "more rows (shrinkage)."
        )
    return sentences
