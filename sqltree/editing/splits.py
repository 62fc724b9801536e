"""The split that the user asks for: at given cuts, by given groups, or at a column's best."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import msgspec

from sqltree.editing.recount import Countable
from sqltree.errors import SqltreeError, require
from sqltree.export.sql.tree_sql import branch_test
from sqltree.export.words import phrase
from sqltree.model.columns import NUMBERS, Column, Kind, canonical, checked, to_python
from sqltree.model.tree import Cuts, Groups, Tree
from sqltree.prepare.profile import Request
from sqltree.prepare.target import Classes
from sqltree.sqlkit.build import case, column, name, named, sql
from sqltree.sqlkit.predicates import Condition, Members, condition, predicate
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import is_missing
from sqltree.trees.counting import tamed
from sqltree.trees.criteria.named import criterion_of
from sqltree.trees.dataset import plant_one, prepare
from sqltree.trees.freezing import frozen_split, write_cuts
from sqltree.trees.growth.first_splits import FirstSplit
from sqltree.trees.growth.grower import Growth, grow
from sqltree.trees.thawing import counted_factors

MISSING, THE_REST = -1, -2
Branching = tuple[Cuts | Groups, int]  # a split, and how many branches it has


def at_cuts(rows: Countable, feature: int, at: object) -> Branching:
    """A value equal to a cut takes the lower branch. Missing ones take the largest."""
    of = rows.fitted.features[feature]
    require(not of.categorical, f"{of.name!r} holds categories. Split it with groups, not at.")
    cuts = [_text(cut, of) for cut in _listed(at)]
    values = [to_python(cut, of.kind) for cut in cuts]
    rises = of.kind is Kind.INTERVAL or all(low < high for low, high in pairwise(values))
    require(bool(cuts) and rises, "at must be a value, or a list of rising values.")
    split = Cuts(feature=feature, cuts=tuple(cuts), inclusive=True, missing=0)
    arms = [(branch_test(split, b, rows.fitted.features), b) for b in range(len(cuts))]
    found = rows.by(case([(is_missing(of), MISSING), *arms], len(cuts)))
    for branch in range(len(cuts) + 1):
        require(
            branch in found, f"The node has no rows where {phrase(condition(split, branch, of))}."
        )
    weights = [found[branch].weight for branch in range(len(cuts) + 1)]
    missing = {"missing": weights.index(max(weights)), "missing_seen": MISSING in found}
    return msgspec.structs.replace(split, **missing, shares=_shares(rows, weights)), len(weights)


def by_groups(rows: Countable, feature: int, groups: object) -> Branching:
    """The node's other values make a last branch. None stands for the missing ones."""
    of, given = rows.fitted.features[feature], _listed(groups)
    require(of.categorical, f"{of.name!r} holds numbers or times. Split it with at, not groups.")
    lists = [_listed(group) for group in given] if any(map(_is_list, given)) else [given]
    texts = [[None if v is None else _text(v, of) for v in group] for group in lists]
    given_values = [text for group in texts for text in group]
    require(
        all(texts) and len(set(given_values)) == len(given_values),
        "Name each value in one group only.",
    )
    c45 = rows.fitted.algorithm == "c45"
    require(
        not c45 or None not in given_values, "C4.5 shares missing values among all the branches."
    )
    places = {text: MISSING if text is None else place for place, text in enumerate(given_values)}
    arms = [
        (predicate(Condition(of, Members((text,)), missing=False)), place)
        for text, place in places.items()
        if text is not None
    ]
    found = rows.by(case([(is_missing(of), MISSING), *arms], THE_REST))
    for text, place in places.items():
        require(place in found, f"The node has no rows where {of.name!r} is {text!r}.")
    weights = [sum(found[places[text]].weight for text in group) for group in texts]
    if THE_REST in found:
        texts, weights = [*texts, []], [*weights, found[THE_REST].weight]
    require(len(texts) > 1, "That is one group of all the values. Give a list for each branch.")
    largest = weights.index(max(weights))
    split = Groups(
        feature=feature,
        groups=tuple(tuple(text for text in group if text is not None) for group in texts),
        other=len(texts) - 1 if THE_REST in found else largest,
        other_seen=THE_REST in found,
        missing=next((b for b, group in enumerate(texts) if None in group), largest),
        missing_seen=MISSING in found,
        shares=_shares(rows, weights),
    )
    return split, len(texts)


def at_best(rows: Countable, feature: int, tree: Tree) -> Branching:
    """As the tree's own algorithm would split these rows, if it had only that column."""
    fitted, of = rows.fitted, rows.fitted.features[feature]
    weight_type = "relative" if fitted.summary.relative_weights else "frequency"
    request = Request(
        fitted.target.name,
        [of.name],
        categorical=[of.name] if of.categorical else [],
        weight=rows.weight.name if rows.weight else None,
        exposure=fitted.exposure.name if fitted.exposure else None,
        weight_type=weight_type if rows.weight else None,
    )
    table = prepare(
        rows.engine,
        _as_trained_on(rows),
        request,
        task="classification" if fitted.is_classifier else "regression",
        max_bins=fitted.options["max_bins"] or "auto",
        of_counts=fitted.options.get("criterion") == "poisson",
    )
    if factors := dict(zip(fitted.classes, counted_factors(fitted, tree), strict=False)):
        weighted = Classes(tuple(factors[label] for label in table.encoding.profile.classes))
        table = replace(table, rows=replace(table.rows, target=weighted))
    data = plant_one(table)
    problem = data.problem(fitted.options["min_samples_leaf"])
    criterion = criterion_of(fitted, replace(problem, validated=tree.validated, large=tree.large))
    if criterion is None:
        raise SqltreeError(f"For a tree of {fitted.algorithm!r}, give at or groups.")
    grow(
        data.workspace,
        criterion,
        Growth(1, 0, [FirstSplit(data.feature_index(of.name))]),
        [data.root],
    )
    if not data.root.rule:
        raise SqltreeError(
            f"{of.name!r} cannot split that node: {data.root.reason}. Give at or groups."
        )
    write_cuts(data, [data.root])
    split = frozen_split(data.encoding, data.root.rule, len(data.root.children))
    return msgspec.structs.replace(split, feature=feature), len(data.root.children)


def _as_trained_on(rows: Countable) -> Source:
    source, target = replace(rows.source, stable=False), rows.target.name
    if not rows.fitted.summary.tamed_to:
        return source
    others = [each for each in source.columns if each.name != target]
    query = sql(
        "SELECT $others, $y FROM $rows",
        others=[column(each.name) for each in others],
        y=named(tamed(rows.fitted, rows.target), name(target)),
        rows=source.relation,
    )
    columns = (*others, Column(target, Kind.FLOAT, "DOUBLE"))
    return replace(source, relation=subquery(query), columns=columns)


def _shares(rows: Countable, weights: Sequence[float]) -> tuple[float, ...]:
    shared = rows.fitted.algorithm == "c45"
    return tuple(weight / sum(weights) for weight in weights) if shared else ()


def _is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _text(given: object, of: Column) -> str:
    """A value as a model holds it. The command line gives every value as text."""
    text = str(given).lower() if of.kind is Kind.BOOLEAN else str(given)
    checked(text, of.kind)
    if of.kind is Kind.INTEGER and not of.categorical:
        require(math.isfinite(float(text)), f"{text!r} is not a whole number.")
        return str(math.floor(Decimal(text)))
    if of.kind not in (*NUMBERS, Kind.TEXT, Kind.INTERVAL):
        value = to_python(text, of.kind)
        require(not isinstance(value, str), f"{text!r} is not a {of.type}, as {of.name!r} is.")
        zoned = of.kind is not Kind.TIMESTAMPTZ or value.tzinfo is not None
        require(zoned, f"{of.name!r} has a time zone, so {text!r} needs one, such as +00:00.")
        text = text if of.kind is Kind.BOOLEAN else str(value)
    return canonical(text, of.kind)
