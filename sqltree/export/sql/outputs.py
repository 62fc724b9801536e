"""What any model computes for a row, as SQL expressions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqltree.export.sql import tree_sql
from sqltree.model.fitted import Fitted
from sqltree.model.tree import TIE, Tree, majority
from sqltree.sqlkit.build import Expr, case, double, of_greatest, ref
from sqltree.sqlkit.values import as_type_of, literal


@dataclass(frozen=True)
class Outputs:
    """Expressions over the source's columns and over `steps`, which are computed first."""

    prediction: Expr
    probabilities: Sequence[Expr] = ()  # one for each class, if they were asked for
    steps: dict[str, Expr] = field(default_factory=dict)  # by name; each begins with sqltree_


def class_label(fitted: Fitted, index: int) -> Expr:
    return literal(fitted.classes[index], fitted.target)


def likeliest_class(fitted: Fitted, probabilities: Sequence[Expr]) -> Expr:
    """The class of highest probability; the first wins a tie. Pass references to steps."""
    labels = [class_label(fitted, index) for index in range(len(probabilities))]
    return of_greatest(probabilities, labels, TIE)


def tree_outputs(fitted: Fitted, tree: Tree, *, proba: bool) -> Outputs:
    features = fitted.features
    columns = list(zip(*(node.value for node in tree.nodes), strict=True))
    if not fitted.is_classifier:
        return Outputs(tree_sql.lookup(tree, features, columns[0], double))
    winners = [majority(node.value) for node in tree.nodes]
    prediction = tree_sql.lookup(tree, features, winners, lambda k: class_label(fitted, k))
    shares = [tree_sql.lookup(tree, features, c, double) for c in columns] if proba else []
    if not tree_sql.shares_rows(tree):
        return Outputs(as_type_of(prediction, fitted.target), shares)
    # Blending visits every leaf, so only the rows that lack a value pay for it.
    lacks = tree_sql.lacks_a_value(tree, features)
    steps = {
        f"sqltree_p{k}": case(
            [(lacks, tree_sql.blend(tree, features, values))], shares[k] if proba else 0.0
        )
        for k, values in enumerate(columns)
    }
    blended = [ref(step) for step in steps]
    prediction = case([(lacks, likeliest_class(fitted, blended))], prediction)
    return Outputs(as_type_of(prediction, fitted.target), blended if proba else [], steps)
