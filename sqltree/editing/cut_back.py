"""A smaller tree from a fitted one, without the rows."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from sqltree.editing.edits import as_leaf, edited, in_words, renumbered
from sqltree.errors import require
from sqltree.model.fitted import Fitted
from sqltree.model.tree import TIE, ComplexityStep, Tree
from sqltree.options import whole
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.growth.budget import keep_best_splits
from sqltree.trees.pruning.complexity import cp_table
from sqltree.trees.thawing import problem_of, thaw


def cut_back(
    fitted: Fitted, *, max_depth: int | None = None, max_leaves: int | None = None
) -> Fitted:
    """The top of the tree, within both limits. Its nodes keep their counts, but are renumbered."""
    tree = fitted.tree("splits to cut back")
    limits = {"max_depth": max_depth, "max_leaves": max_leaves}
    given = {name: limit for name, limit in limits.items() if limit is not None}
    require(bool(given), "Give max_depth, max_leaves or both.")
    for name, limit in given.items():
        whole(1).check(name, limit)
    depths, forced = _depths(tree), _forced(fitted, tree)
    deepest = max_depth or math.inf
    thawed = thaw(fitted, tree, forced)
    keep_best_splits(thawed[0], max_leaves or math.inf, lambda node: "", deepest)
    remaining = set(thawed[0].descend())
    kept = {number for number, node in enumerate(thawed) if node in remaining and node.children}
    if len(kept) == sum(bool(node.children) for node in tree.nodes):
        return fitted

    def reason(number: int) -> str:
        limit = "max_depth" if depths[number] >= deepest else "max_leaves"
        return f"its split was cut back, for {limit} = {given[limit]}"

    cut = {
        n: reason(n)
        for n, node in enumerate(tree.nodes)
        if node.children and thawed[n] in remaining and n not in kept
    }
    smaller = _without(fitted, tree, cut)
    options = fitted.options
    if max_depth is not None:
        options = options | {"max_depth": int(min(max_depth, options["max_depth"] or max_depth))}
    asked = " and ".join(f"{name} = {limit}" for name, limit in given.items())
    before, after = tree.leaf_counts()[0], smaller.leaf_counts()[0]
    note = f"Cut back from {before:,} leaves to {after:,}, for {asked}."
    if not kept:
        note += f" The first split alone needs {len(tree.nodes[0].children)} leaves."
    return edited(replace(fitted, options=options), smaller, note)


def collapse(fitted: Fitted, number: int) -> Fitted:
    """The tree in which that node is a leaf."""
    tree = fitted.tree("nodes to edit")
    where = in_words(fitted, tree, number)
    require(bool(tree.nodes[number].children), f"Node {number} is a leaf already.")
    smaller = _without(fitted, tree, {number: "it was collapsed by hand"})
    leaves = tree.leaf_counts()[number]
    return edited(fitted, smaller, f"Edited: {where} was collapsed, from {leaves:,} leaves to one.")


def _depths(tree: Tree) -> list[int]:
    return [len(path) for _, path in tree.walk()]


def _forced(fitted: Fitted, tree: Tree) -> set[int]:
    """The splits that pruning keeps. A file of version 1 marks none, but has `first_splits`."""
    asked = [name.lower() for name in fitted.options.get("first_splits", ())]
    return {
        number
        for number, (node, depth) in enumerate(zip(tree.nodes, _depths(tree), strict=True))
        if node.forced
        or (node.split and [fitted.features[node.split.feature].name.lower()] == asked[depth:][:1])
    }


def _without(fitted: Fitted, tree: Tree, reasons: Mapping[int, str]) -> Tree:
    """The tree in which these nodes are leaves."""
    nodes = [as_leaf(n, reasons[k]) if k in reasons else n for k, n in enumerate(tree.nodes)]
    smaller = renumbered(tree, nodes)
    return replace(smaller, complexity=tree.complexity and _cp_table(fitted, tree, smaller))


def _cp_table(fitted: Fitted, whole: Tree, smaller: Tree) -> tuple[ComplexityStep, ...]:
    """The smaller tree's own table. Cross-validated errors stay with the subtrees that had them."""
    options = fitted.options
    criterion = Impurity(
        problem_of(fitted, whole),
        measure=options["criterion"],
        prune=options["prune"],
        cp=options["cp"],
        on_error=options["prune_on"] == "error",
    )
    earlier = {step.n_splits: step for step in whole.complexity}
    steps = []
    for step in cp_table(thaw(fitted, smaller, _forced(fitted, smaller))[0], criterion):
        old = earlier.get(step.n_splits)
        if old and abs(old.rel_error - step.rel_error) < TIE:
            step = replace(step, cv_error=old.cv_error, cv_std=old.cv_std)
        steps.append(step)
    return tuple(steps)
