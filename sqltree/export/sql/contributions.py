"""Each column's part in a row's score.

A split's column is credited with the change in the estimate from the node to the child that the
row takes. So each leaf has fixed contributions, and the SQL that scores can look them up.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from sqltree.export.sql import tree_sql
from sqltree.export.sql.ensemble_sql import sum_trees
from sqltree.export.sql.groups_sql import choice
from sqltree.export.sql.outputs import RATE, Outputs
from sqltree.export.sql.splines_sql import LOG_ODDS, term_value
from sqltree.export.sql.steps import renamed
from sqltree.model.columns import Column
from sqltree.model.ensemble import Ensemble
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.splines import MOST_LOG_ODDS, Splines
from sqltree.model.tree import Tree
from sqltree.sqlkit.build import Expr, case, double, item, long_list, own, ref, sql, total
from sqltree.sqlkit.values import cast, value


@dataclass(frozen=True)
class Contributions:
    """The base and the parts add up to the prediction, a probability, or a score before a link."""

    base: float
    parts: dict[int, Expr]  # by feature, for those that the model uses
    steps: dict[str, Expr] = field(default_factory=dict)  # these may read the model's own
    logarithmic: bool = False  # whether they add up to the prediction's logarithm
    held_base: Expr | None = None  # in place of `base`, where that may itself pass a limit


def along_paths(
    tree: Tree, features: Sequence[int], index: int, scale: float = 1.0
) -> list[tuple[float, ...]]:
    """For each node, how much each of the features changed `value[index]` on the way there."""
    places = {feature: place for place, feature in enumerate(features)}
    found = [(0.0,) * len(features)] * len(tree.nodes)
    for number, node in enumerate(tree.nodes):
        for child in node.children:
            assert node.split
            parts = list(found[number])
            change = tree.nodes[child].value[index] - node.value[index]
            parts[places[node.split.feature]] += change * scale
            found[child] = tuple(parts)
    return found


def of_trees(
    fitted: Fitted, body: Tree | Grouped, index: int, scores: Outputs, dialect: str
) -> Contributions:
    """The columns of `by` share the step from all the rows' estimate to that of the group."""
    features, used, trees = (
        fitted.features,
        sorted(body.used_features()),
        choice(body, fitted.features),
    )
    base = trees.trees[0].nodes[0].value[index]
    values = {}  # by a tree's group: for each feature, its part at each node
    for tree in trees.trees:
        own_values = dict(zip(used, zip(*along_paths(tree, used, index), strict=True), strict=True))
        step = (tree.nodes[0].value[index] - base) / (len(tree.within) or 1)
        values[tree.within] = own_values | {f: (step,) * len(tree.nodes) for f, _ in tree.within}

    steps = {}
    if dialect == "duckdb":  # one walk down the tree, and then a list for each column
        leaves = [
            (tree.within, number)
            for tree in trees.trees
            for number, node in enumerate(tree.nodes)
            if not node.children
        ]
        places = {leaf: place for place, leaf in enumerate(leaves, 1)}
        steps["sqltree_leaf"] = trees.of_rows_tree(
            lambda t: tree_sql.lookup(
                t, features, [places.get((t.within, n), 0) for n in range(len(t.nodes))], own
            )
        )
    if shares_rows := any(map(tree_sql.shares_rows, trees.trees)):
        steps["sqltree_shared"] = tree_sql.lacks_a_value(trees.trees, features)

    def part(f: int) -> Expr:
        if dialect == "duckdb":
            at_leaves = long_list([values[group][f][n] for group, n in leaves], "DOUBLE")
            whole = item(at_leaves, ref("sqltree_leaf"))
        else:
            whole = trees.of_rows_tree(
                lambda t: tree_sql.lookup(t, features, values[t.within][f], double)
            )
        if not shares_rows:
            return whole
        blend = trees.of_rows_tree(
            lambda t: tree_sql.blend(t, features, values[t.within][f], dialect)
        )
        return case([(ref("sqltree_shared"), blend)], whole)

    return Contributions(base, {feature: part(feature) for feature in used}, steps)


def of_ensemble(
    fitted: Fitted, ensemble: Ensemble, index: int, scores: Outputs, dialect: str
) -> Contributions:
    """Scores a copy of the ensemble, whose nodes hold their contributions in place of values."""
    used, sign = sorted(ensemble.used_features()), 1.0
    if ensemble.boosted and len(fitted.classes) == 2:  # it holds only the second's log-odds
        index, sign = 0, 1.0 if index else -1.0
    scale = sign * ensemble.factor
    trees = []
    for tree in ensemble.trees:
        nodes = zip(tree.nodes, along_paths(tree, used, index, scale), strict=True)
        trees.append(Tree(tuple(replace(node, value=parts) for node, parts in nodes)))
    steps, sums = sum_trees(fitted, Ensemble(tuple(trees)), range(len(used)), dialect)
    base = scale * sum(tree.nodes[0].value[index] for tree in ensemble.trees)
    base += sign * ensemble.base[index] if ensemble.base else 0
    steps, parts = renamed(steps, sums, "sqltree_why_"), dict(zip(used, sums, strict=True))
    return Contributions(base, parts, steps, logarithmic=ensemble.link == "log")


def of_exposure(exposure: Column, of_rate: Contributions) -> Expr:
    """What takes the sum from the rate to the prediction."""
    template = (
        "CASE WHEN $x > 0 THEN LN($x) WHEN $x = 0 THEN CAST('-Infinity' AS DOUBLE) END"
        if of_rate.logarithmic
        else "CASE WHEN $x >= 0 THEN $rate * ($x - 1) END"
    )
    return sql(template, x=cast(value(exposure), "DOUBLE"), rate=ref(RATE))


def of_splines(
    fitted: Fitted, splines: Splines, index: int, scores: Outputs, dialect: str
) -> Contributions:
    """A term goes to its columns in equal parts. Of two classes, the score is the log-odds."""
    sign = -1.0 if len(fitted.classes) == 2 and index == 0 else 1.0
    base = sign * splines.intercept
    if not splines.terms:
        return Contributions(base, {})
    terms: dict[int, list[Expr]] = {feature: [] for feature in sorted(splines.used_features())}
    for term in splines.terms:
        shared = replace(term, coefficient=sign * term.coefficient / len(term.factors))
        for factor in term.factors:
            terms[factor.feature].append(term_value(fitted, shared))
    score = ref(LOG_ODDS) if fitted.is_classifier else scores.prediction.copy()
    parts = {feature: total(each) for feature, each in terms.items()}
    unbounded = MOST_LOG_ODDS if fitted.is_classifier else math.inf
    low, high = splines.bounds or (-unbounded, unbounded)
    score = score if sign > 0 else sql("-$score", score=score)
    return _held_to(score, base, parts, not low <= splines.intercept <= high)


def _held_to(
    score: Expr, base: float, parts: dict[int, Expr], base_is_beyond: bool
) -> Contributions:
    """Where a limit has cut the score short, the parts that pushed it there give up the excess."""
    steps = {f"sqltree_terms{feature}": part for feature, part in parts.items()}
    terms = {feature: ref(f"sqltree_terms{feature}") for feature in parts}
    steps["sqltree_excess"] = sql(
        "$sum - $score", sum=total([base, *(term.copy() for term in terms.values())]), score=score
    )
    steps["sqltree_pushed"] = total(
        sql("CASE WHEN $x * sqltree_excess > 0 THEN $x ELSE 0e0 END", x=term.copy())
        for term in terms.values()
    )
    # A smaller excess is only rounding.
    steps["sqltree_kept"] = sql(
        """CASE WHEN sqltree_pushed <> 0 AND ABS(sqltree_excess) > 1e-12 * ABS(sqltree_pushed)
        THEN 1e0 - sqltree_excess / sqltree_pushed ELSE 1e0 END"""
    )
    held = {
        feature: sql("CASE WHEN $x * sqltree_excess > 0 THEN $x * sqltree_kept ELSE $x END", x=term)
        for feature, term in terms.items()
    }
    held_base = sql(
        """CASE WHEN sqltree_pushed = 0 AND ABS(sqltree_excess) > $rounding
        THEN $base - sqltree_excess ELSE $base END""",
        base=base,
        rounding=1e-12 * abs(base),
    )
    return Contributions(base, held, steps, held_base=held_base if base_is_beyond else None)
