"""Impurity measures that several criteria share, in SQL and in Python."""

import math
from collections.abc import Sequence

from sqltree.prepare.target import Target
from sqltree.sqlkit.build import Expr, ref, sql, total
from sqltree.trees.criteria.class_sums import TERMS
from sqltree.trees.criteria.formula import Step
from sqltree.trees.nodes import GrowingNode


def sum_of_squares(target: Target, prefix: str = "") -> Expr:
    return over_classes(target, "squares", prefix)


def over_classes(target: Target, label: str, prefix: str = "") -> Expr:
    """One of the sums in class_sums.py. For sparse classes, the search has it ready."""
    if target.sparse:
        return ref(prefix + label)
    return total(sql(TERMS[label], n=ref(prefix + name)) for name in target.sum_names)


def gini_sql(target: Target, prefix: str = "") -> Expr:
    """1 - Σp²"""
    squares, weight = sum_of_squares(target, prefix), ref(f"{prefix}weight")
    return sql("1 - $squares / ($weight * $weight)", squares=squares, weight=weight)


def entropy_sql(target: Target, prefix: str = "") -> Expr:
    """Σ p·log₂(1/p)"""
    if target.sparse:
        n_log_n, weight = over_classes(target, "n_log_n", prefix), ref(f"{prefix}weight")
        return sql("(LN($weight) - $n_log_n / $weight) / LN(2)", n_log_n=n_log_n, weight=weight)
    nats = total(
        sql(
            "CASE WHEN $n > 1e-9 THEN $n / $weight * LN($weight / $n) ELSE 0 END",
            n=ref(prefix + label),
            weight=ref(f"{prefix}weight"),
        )
        for label in target.sum_names
    )
    return sql("$nats / LN(2)", nats=nats)


def entropy_steps(target: Target) -> tuple[Step, Step]:
    """The node's entropy, and each branch's."""
    return (
        Step("node_entropies", "in bits", {"node_entropy": entropy_sql(target, "node_")}),
        Step("entropies", "each branch's, in bits", {"entropy": entropy_sql(target)}),
    )


def entropy_fall() -> Expr:
    """A branch's part of the information gain, times the node's weight."""
    return sql("weight * (node_entropy - entropy)")


def gini(weights: Sequence[float]) -> float:
    whole = sum(weights)
    return 1 - sum(weight * weight for weight in weights) / whole**2 if whole else 0.0


def entropy(weights: Sequence[float]) -> float:
    whole = sum(weights)
    return -sum(w / whole * math.log2(w / whole) for w in weights if w > 0)


def errors(node: GrowingNode) -> float:
    return node.weight - max(node.sums)
