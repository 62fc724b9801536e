"""What a model keeps of its training rows, for drift to compare new rows with."""

from msgspec.structs import replace

from sqltree.analysis.scores import probabilities, scores
from sqltree.engines.base import Engine
from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.reference import SCORE, Distribution, Reference
from sqltree.model.tree import TIE, Tree, majority
from sqltree.prepare import distributions
from sqltree.prepare.encoding import Encoding
from sqltree.sqlkit.build import Expr, named, of_greatest, sql
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import as_double, cast

_WEIGHT = Column("weight", Kind.FLOAT, "DOUBLE")


def gather(
    engine: Engine, fitted: Fitted, encoding: Encoding, predictions: Distribution | None
) -> Reference:
    """`predictions` is given by a learner that has fairer ones than those on its own rows."""
    survey, has_leaves = encoding.survey, isinstance(fitted.body, Tree | Grouped)
    features = distributions.of_features(engine, encoding.profile, fitted.features, survey)
    if predictions or (has_leaves and not any(map(_blends, fitted.trees))):
        return Reference(features, predictions)
    rows, weight, _ = survey.sample
    source = Source(rows, (*fitted.features, *filter(None, [weight])), stable=True)
    rows, score = watched_score(fitted, source, engine.dialect)
    items = [
        named(score, SCORE.name),
        *([named(as_double(weight), _WEIGHT.name)] if weight else []),
    ]
    scored = subquery(sql("SELECT $items FROM $rows", items=items, rows=rows), "watched")
    return Reference(features, distributions.measure_scores(engine, scored, weight and _WEIGHT))


def _blends(tree: Tree) -> bool:
    """Whether some training rows got a blend of several leaves, as C4.5 gives."""
    return any(node.split.shares and node.split.missing_seen for node in tree.nodes if node.split)


def watched_score(fitted: Fitted, source: Source, dialect: str) -> tuple[Expr, Expr]:
    """The scored rows, and the number in them to watch. With an exposure, that is the rate."""
    if not fitted.is_classifier:
        rows, score = scores(replace(fitted, exposure=None), source, dialect)
    else:
        rows, shares = probabilities(fitted, source, dialect)
        score = of_greatest(shares, range(len(shares)), TIE) if len(shares) > 2 else shares[-1]
    return rows, cast(score, "DOUBLE")


def prediction_distribution(fitted: Fitted) -> Distribution:
    """A single tree's follows from its leaves, so it stays right when the tree is cut back."""
    if fitted.reference and fitted.reference.prediction:
        return fitted.reference.prediction
    body = fitted.body
    weights = body.weights() if isinstance(body, Grouped) else [fitted.trees[0].nodes[0].weight]
    leaves = [
        (node, weight / tree.nodes[0].weight)  # the tree of all rows scores only some of them
        for tree, weight in zip(fitted.trees, weights, strict=True)
        for node in tree.nodes
        if weight and not node.children
    ]
    if not fitted.is_classifier:
        return distributions.of_scores((leaf.value[0], leaf.weight * part) for leaf, part in leaves)
    return distributions.of_scores(
        (
            majority(leaf.value) if len(leaf.value) > 2 else leaf.value[-1],
            sum(fitted.class_amounts(leaf)) * part,
        )
        for leaf, part in leaves
    )
