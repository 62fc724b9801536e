"""What any model computes for a row, as SQL expressions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from sqltree.export.sql import tree_sql
from sqltree.export.sql.groups_sql import choice
from sqltree.export.sql.leaves import lookup_whole
from sqltree.model.fitted import Fitted
from sqltree.model.grouped import Grouped
from sqltree.model.tree import TIE, Tree, majority
from sqltree.sqlkit.build import Expr, Part, binary, case, double, of_greatest, ref, sql, total
from sqltree.sqlkit.values import as_type_of, literal

RATE = "sqltree_rate"  # the step that an exposure multiplies


@dataclass(frozen=True)
class Outputs:
    """Expressions over the source's columns and over `steps`, which are computed first."""

    prediction: Expr
    probabilities: Sequence[Expr] = ()  # one for each class, if they were asked for
    steps: dict[str, Expr] = field(default_factory=dict)  # by name; each begins with sqltree_


def class_label(fitted: Fitted, index: int) -> Expr:
    return literal(fitted.classes[index], fitted.target)


def as_enum(label: Expr, fitted: Fitted) -> Expr:
    """A class in the target's own ENUM, which DuckDB can spell without knowing its name."""
    labels = fitted.target.labels
    if not labels or not set(fitted.classes) <= set(labels):
        return label
    members = [exp.Literal.string(each) for each in labels]
    return exp.Cast(this=label, to=exp.DataType(this=exp.DType.ENUM, expressions=members))


def likeliest_class(fitted: Fitted, probabilities: Sequence[Expr]) -> Expr:
    """The class of highest probability; the first wins a tie. Pass references to steps."""
    labels = [class_label(fitted, index) for index in range(len(probabilities))]
    return of_greatest(probabilities, labels, TIE)


def chosen_class(
    probabilities: Sequence[Expr], outcomes: Sequence[Part], positive: int, threshold: float | None
) -> Expr:
    """The positive class's outcome from the threshold up, and otherwise the likeliest other's."""
    others = [index for index in range(len(outcomes)) if index != positive]
    if threshold is None or not others:
        return of_greatest(probabilities, outcomes, TIE)
    likely = binary(exp.GTE, probabilities[positive].copy(), float(threshold))
    likeliest = of_greatest([probabilities[k] for k in others], [outcomes[k] for k in others], TIE)
    return case([(likely, outcomes[positive])], likeliest)


def tree_outputs(
    fitted: Fitted, body: Tree | Grouped, *, proba: bool, dialect: str | None
) -> Outputs:
    features, trees = fitted.features, choice(body, fitted.features)

    def value(index: int) -> Expr:
        return trees.of_rows_tree(lambda t: tree_sql.lookup(t, features, _values(t, index), double))

    def winner(tree: Tree) -> Expr:
        winners = [majority(node.value) for node in tree.nodes]
        return tree_sql.lookup(tree, features, winners, lambda k: class_label(fitted, k))

    def blend(index: int) -> Expr:
        return trees.of_rows_tree(lambda t: tree_sql.blend(t, features, _values(t, index), dialect))

    if not fitted.is_classifier:
        return Outputs(value(0), steps=trees.steps)
    classes = range(len(fitted.classes))
    prediction = trees.of_rows_tree(winner)
    shares = [value(k) for k in classes] if proba else []
    if not any(map(tree_sql.shares_rows, trees.trees)):
        return Outputs(as_type_of(prediction, fitted.target), shares, trees.steps)
    # Only the rows that lack a value pay for blending.
    lacks = tree_sql.lacks_a_value(trees.trees, features)
    # The commonest class needs no blend: it takes what the others leave, unless that is rounding.
    rest = majority(trees.trees[0].nodes[0].value)
    blends = {
        f"sqltree_p{k}": case([(lacks, blend(k))], shares[k] if proba else 0.0)
        for k in classes
        if k != rest
    }
    left = sql("1e0 - $others", others=total(map(ref, blends)))
    left = case([(binary(exp.GT, left, TIE), left)], 0.0)
    if proba:  # a row that reaches a single leaf gets that leaf's own value, to the last digit
        whole = trees.of_rows_tree(lambda t: lookup_whole(t, features, _values(t, rest), double))
        left = sql("COALESCE($whole, $left)", whole=whole, left=left)
    steps = trees.steps | blends | {f"sqltree_p{rest}": left}
    blended = [ref(f"sqltree_p{k}") for k in classes]
    prediction = case([(lacks, likeliest_class(fitted, blended))], prediction)
    return Outputs(as_type_of(prediction, fitted.target), blended if proba else [], steps)


def _values(tree: Tree, index: int) -> list[float]:
    return [node.value[index] for node in tree.nodes]
