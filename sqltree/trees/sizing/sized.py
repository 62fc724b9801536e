"""Growing a tree whose size and shrinkage are chosen on held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from sqltree.engines.base import Engine
from sqltree.prepare.cuts import middle
from sqltree.prepare.layout import Rows
from sqltree.prepare.target import Totals, add_up
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth import counts
from sqltree.trees.growth.grower import Growth, Level, grow
from sqltree.trees.growth.recount import Recount
from sqltree.trees.growth.screening import Screen
from sqltree.trees.nodes import GrowingNode
from sqltree.trees.pruning.by_price import prune_by_price
from sqltree.trees.sizing.shrinkage import shrink, shrinkage_in_words
from sqltree.trees.sizing.validation import Choice, Validation

NO_BETTER = "pruned: further splits here did not improve the predictions for held-out rows"


class Sized(NamedTuple):
    choice: Choice
    sentences: list[str]  # what was chosen and why


def grow_and_size(
    datasets: Sequence[Dataset], criterion: Criterion, growth: Growth, shrinkage: float | None
) -> tuple[list[Level], list[Sized]]:
    """Grow the datasets' roots, and prune each if the criterion does."""
    first, trials = datasets[0], [data.trials for data in datasets if data.trials]
    # In the order of their nodes: every tree's first trial, then every tree's second.
    totals = dict(chain(*zip(*(each.held_totals.items() for each in trials), strict=True)))
    purpose, counted = "Test on the held-out rows", first.workspace.held_parts
    held = Recount(first.engine, trials[0].held, totals, purpose, counted)
    squares = _squares(first.engine, trials[0].held, totals)
    validations = {
        data.root: Validation(
            criterion.of(data.root),
            held,
            [*own.held_totals],
            sum(map(squares.__getitem__, own.held_totals)),
            shrinkage=shrinkage,
        )
        for data, own in zip(datasets, trials, strict=True)
    }

    def prices() -> dict[int, float]:
        held.catch_up()
        found: dict[int, float] = {}
        for root, validation in validations.items():
            trees = (each.tree for each in (root, *validation.roots))
            found |= dict.fromkeys(trees, validation.price_to_grow())
        return found

    growth = replace(growth, prices=prices) if criterion.prunes else growth
    if first.large and not first.within:
        needed = {each.feature for each in growth.first_splits}
        growth = replace(growth, screen=Screen(criterion, first.root, needed))
    levels = grow(first.workspace, criterion, growth, list({**validations, **totals}))
    held.catch_up()
    sized = [_size(data, validations[data.root], held) for data in datasets]
    sized[0].sentences.extend(growth.screen.in_words() if growth.screen else ())
    return levels, sized


def _squares(
    engine: Engine, rows: Rows, totals: Mapping[GrowingNode, Totals]
) -> dict[GrowingNode, float]:
    """The sum of the held-out targets' squares, for each tree that they test."""
    if rows.target.task == "classification":  # a row's class is a 1 among zeros
        return {root: own.weight for root, own in totals.items()}
    found = engine.fetch(counts.squared_errors(rows), "Total the held-out squares")
    squares = {node: float(own) for node, own in found}
    return {root: squares.get(node, 0.0) for node, root in enumerate(totals)}


def _size(data: Dataset, validation: Validation, held: Recount) -> Sized:
    root, criterion = data.root, validation.criterion
    choice, grown = validation.choice(), root.n_leaves()
    shrink(data.target, [root], choice.shrinkage)
    if criterion.prunes:
        price = choice.price
        prune_by_price(root, criterion, lambda node: price * (len(node.children) - 1), NO_BETTER)
    if root in validation.roots:
        _rejoin(data, held)
    return Sized(choice, _sentences(data, choice, grown, validation.held_weight, criterion.prunes))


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
    if prunes and data.root.n_leaves() < grown:
        sentences.append(
            f"It keeps {data.root.n_leaves():,} of the {grown:,} leaves grown: more did not "
            "predict those rows clearly better."
        )
    if choice.shrinkage and data.root.children:
        sentences.append(shrinkage_in_words(choice.shrinkage))
    return sentences
