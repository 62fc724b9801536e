"""Splitting a node as the user says."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from sqltree.editing import splits
from sqltree.editing.edits import edited, in_words, renumbered
from sqltree.editing.recount import countable
from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.export.nodes import true_shares
from sqltree.export.words import counted, show
from sqltree.model.assessment import HELD_OUT_NOTE
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Node, Tree
from sqltree.prepare.target import Totals
from sqltree.sqlkit.build import sql
from sqltree.sqlkit.predicates import path_conditions
from sqltree.sqlkit.relations import Source
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.criteria.named import criterion_of
from sqltree.trees.nodes import GrowingNode
from sqltree.trees.sizing.shrinkage import shrunk
from sqltree.trees.thawing import counted_factors, problem_of, totals_of


def resplit(
    engine: Engine,
    fitted: Fitted,
    source: Source,
    number: int,
    column: str,
    at: object,
    groups: object,
) -> Fitted:
    """The node's children are new leaves. Every node is counted on the source, so that all agree,
    but the others keep their estimates."""
    tree, feature = fitted.tree("nodes to edit"), fitted.feature_index(column)
    of, path = fitted.features[feature], tree.path_to(number)
    require(at is None or groups is None, "Give at or groups, not both.")
    require(
        not fitted.options.get("monotone"),
        "A tree with monotone columns cannot be resplit: the new split could break the constraint.",
    )
    source = engine.stabilise(source, source.columns, "edited")
    [(n_read,)] = engine.fetch(sql("SELECT COUNT(*) FROM $r", r=source.relation), "Count the rows")
    rows = countable(engine, fitted, source, of)
    here = rows.where(path_conditions(tree, fitted.features, path, unseen=True))
    if at is not None:
        split, n_branches = splits.at_cuts(here, feature, at)
    elif groups is not None:
        split, n_branches = splits.by_groups(here, feature, groups)
    else:
        split, n_branches = splits.at_best(here, feature, tree)

    nodes, first = list(tree.nodes), len(tree.nodes)
    children = tuple(range(first, first + n_branches))
    nodes[number] = replace(
        nodes[number], split=split, children=children, reason="chosen by hand, with resplit",
        forced=True, n_cuts=0, runner_up=None, lookahead=(),
    )  # fmt: skip
    nodes += [Node(rows=0, weight=0, value=(), reason="it was made by hand")] * n_branches
    new = renumbered(replace(tree, complexity=()), nodes)
    totals = rows.at_nodes(new)
    new = _recounted(fitted, new, totals, number)
    note = (
        f"Edited: {in_words(fitted, tree, number)} was split on {show(of.name)}, and the tree "
        f"counted again on {counted(totals[0].rows, 'row')}."
    )
    return edited(_described(fitted, source, n_read, totals[0]), new, note)


def _recounted(fitted: Fitted, tree: Tree, totals: Sequence[Totals], number: int) -> Tree:
    """`totals` are without class weights."""
    factors, counted_with = fitted.class_factors, counted_factors(fitted, tree)
    grown = [GrowingNode(t.reweighted(counted_with) if counted_with else t) for t in totals]
    problem = problem_of(fitted, tree)
    measure = "gini" if fitted.is_classifier else "mse"
    criterion = criterion_of(fitted, problem) or Impurity(problem, measure=measure, prune=False)
    # A gain that training charged for luck stands, unless the rows have changed.
    before = totals_of(fitted, tree, tree.nodes[0]).sums
    same_rows = all(map(math.isclose, grown[0].sums, before))
    nodes = list(tree.nodes)
    for n, (node, own) in enumerate(zip(tree.nodes, totals, strict=True)):
        node, own = nodes[n], own.reweighted(factors) if factors else own
        rates = tuple(own.means()) if own.weight else node.value
        agrees = all(map(math.isclose, rates, node.value))
        node = replace(node, rows=own.rows, weight=own.weight, observed=() if agrees else rates)
        if node.children and (n == number or not same_rows):
            below = sum(criterion.impurity(grown[c]) for c in node.children if grown[c].weight)
            node = replace(node, gain=criterion.impurity(grown[n]) - below if own.weight else 0.0)
        nodes[n] = node
        for child in node.children if n == number else ():
            estimate = _estimate(fitted, tree, node, grown[child].totals)
            nodes[child] = replace(nodes[child], value=estimate)
    squared_error = tree.squared_error * nodes[0].weight / tree.nodes[0].weight
    return replace(tree, nodes=tuple(nodes), squared_error=squared_error)


def _estimate(fitted: Fitted, tree: Tree, parent: Node, own: Totals) -> tuple[float, ...]:
    """A new leaf's, drawn towards its parent's as training would have."""
    if not own.weight:
        return parent.value
    afterwards = bool(fitted.class_factors) and not counted_factors(fitted, tree)
    above, root = (
        np.array([true_shares(fitted, node.value) if afterwards else node.value])
        for node in (parent, tree.nodes[0])
    )
    [[estimate]] = shrunk(
        problem_of(fitted, tree).target,
        np.array([[own.weight]]),
        np.array([own.means()]),
        above[None],
        root,
        np.array([fitted.options.get("shrinkage") or 0.0]),
        np.array([[parent.gain]]),
    ).tolist()
    if afterwards:
        estimate = Totals(1, 1, estimate).reweighted(fitted.class_factors).means()
    return tuple(estimate)


def _described(fitted: Fitted, source: Source, n_read: int, whole: Totals) -> Fitted:
    """The summary is now of the rows that were counted."""
    old, rows = fitted.summary, round(whole.rows)
    summary = replace(old, source=source.label, weight_used=whole.weight, rates=(*whole.means(),))
    if (n_read, rows) != (old.rows_read, old.rows_used):
        summary = replace(
            summary,
            rows_read=n_read,
            rows_used=rows,
            rows_left_out={"not usable in training": n_read - rows} if n_read > rows else {},
            class_rows=(),
            notes=tuple(note for note in old.notes if note != HELD_OUT_NOTE),
        )
    return replace(fitted, summary=summary)
