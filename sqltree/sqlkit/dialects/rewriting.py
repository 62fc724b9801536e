"""The mechanism that rewrites our expressions where sqlglot alone would change their meaning.

A dialect has a table of rules. A rule's key is a node's class, or the name of a function that
sqlglot does not know. It gets the node, whose operands are rewritten already, and returns that
node or another. What it returns is not rewritten again.
"""

from collections.abc import Callable, Mapping
from typing import Any

from sqlglot import exp

from sqltree.model.columns import Kind
from sqltree.sqlkit.build import OPERATORS, Expr, Part, own, text

Rule = Callable[[Any], Expr]
Rules = Mapping[type[Expr] | str, Rule]


def rewrite(expression: Expr, rules: Rules) -> Expr:
    """A rewritten copy, made from the leaves up and without recursion."""

    def applied(node: Any) -> Any:
        rule = rules.get(node.name.upper() if isinstance(node, exp.Anonymous) else type(node))
        if not rule:
            return node
        operand = isinstance(node.parent, OPERATORS)
        new = rule(node)
        loose = operand and new is not node and isinstance(new, OPERATORS)
        return exp.Paren(this=new) if loose else new

    root = expression.copy()
    for parent in reversed(list(root.bfs())):
        for key, child in list(parent.args.items()):
            if isinstance(child, list):
                parent.set(key, [applied(each) for each in child])
            elif isinstance(child, Expr):
                parent.set(key, applied(child))
    rewritten: Expr = applied(root)
    return rewritten


def call(function: str, *arguments: Part | str) -> Expr:
    """A function call that sqlglot writes as it stands. A string is a text literal."""
    nodes = [text(each) if isinstance(each, str) else moved(each) for each in arguments]
    return exp.Anonymous(this=function, expressions=nodes)


def cast_to(value: Part, type_name: str) -> Expr:
    """A cast to a type in the dialect's own spelling."""
    return exp.Cast(this=moved(value), to=raw_type(type_name))


def raw_type(type_name: str) -> Expr:
    return exp.DataType(this=exp.DType.USERDEFINED, kind=type_name)


def moved(part: Part) -> Expr:
    """An operand of the node being replaced, which needs no copy."""
    return part if isinstance(part, Expr) else own(part)


def types(**spellings: str) -> Rule:
    """The rule for exp.DataType that respells types, given by their names in sqlglot."""

    def rule(node: exp.DataType) -> Expr:
        spelling = spellings.get(getattr(node.this, "name", ""))
        return raw_type(spelling) if spelling else node

    return rule


def is_double(literal: exp.Literal) -> bool:
    return not literal.is_string and "e" in literal.name.lower()


def is_condition(node: Expr) -> bool:
    return isinstance(node.unnest(), exp.Predicate | exp.Connector | exp.Not | exp.Boolean)


def kind_of(node: Expr) -> Kind | None:
    """The kind of the value that an EPOCH() or a cast to text reads. See values.reading."""
    return node.meta.get("kind")
