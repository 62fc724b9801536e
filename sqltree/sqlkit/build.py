"""Small tools for building sqlglot expressions.

Fixed SQL is written as templates with $holes. A hole takes an expression or a number and never a
string, so that users' text can enter a query only as a quoted name or a literal.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from numbers import Real

import msgspec
import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.generator import Generator

Expr = exp.Expr
Part = Expr | int | float

# How tightly each operator binds. Any other is always put in brackets.
_BINDING: dict[type, int] = {
    exp.Or: 1,
    exp.And: 2,
    exp.Not: 3,
    **dict.fromkeys((exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Is, exp.In), 4),
    **dict.fromkeys((exp.Add, exp.Sub), 5),
    **dict.fromkeys((exp.Mul, exp.Div, exp.Mod), 6),
}
_UNQUOTED = "text must be quoted with name() or text()"
LINE_BREAK = Generator().SENTINEL_LINE_BREAK  # stands for one that sqlglot must not indent
OPERATORS = (exp.Binary, exp.Not, exp.Neg, exp.In, exp.Between)


@cache
def _template(text: str) -> Expr:
    return sqlglot.parse_one(text, read="duckdb")


@cache
def _type(type_name: str) -> Expr:
    return exp.DataType.build(type_name, dialect="duckdb")


def sql(template: str, /, **parts: Part | Sequence[Part]) -> Expr:
    """Fill a template. A sequence is spliced into the list that holds its hole."""
    tree = _template(template).copy()
    for hole in list(tree.find_all(exp.Placeholder)):
        part, parent = parts[hole.name], hole.parent
        assert not isinstance(part, str), _UNQUOTED
        if isinstance(part, Sequence) and isinstance(parent, exp.Func) and hole.index is None:
            # sqlglot keeps a function's first argument apart from the rest.
            first, *rest = map(own, part)
            parent.set("expressions", [*rest, *parent.expressions])
            hole.replace(first)
        elif isinstance(part, Sequence) and isinstance(parent, exp.Ordered):
            parent.replace([exp.Ordered(**parent.args | {"this": own(each)}) for each in part])
        elif isinstance(part, Sequence):
            hole.replace([own(each) for each in part])
        elif isinstance(parent, exp.Table):
            relation = own(part)
            for key in ("alias", "joins"):
                if parent.args.get(key):
                    relation.set(key, parent.args[key])
            parent.replace(relation)
        else:
            hole.replace(_operand(part, type(parent), first=hole.arg_key == "this"))
    return tree


def own(part: Part) -> Expr:
    """A node that can join a tree: copied only if it is in one already."""
    if isinstance(part, Expr):
        return part if part.parent is None else part.copy()
    assert isinstance(part, Real), _UNQUOTED
    return double(part) if isinstance(part, float) else number(str(part))


def _operand(part: Part, operator: type, *, first: bool) -> Expr:
    node = own(part)
    if not (isinstance(node, OPERATORS) and issubclass(operator, OPERATORS)):
        return node
    inner, outer = _BINDING.get(type(node), 0), _BINDING.get(operator, 9)
    chained = inner == outer and first and inner != _BINDING[exp.EQ]
    return node if inner > outer or chained else exp.Paren(this=node)


def binary(operator: type[exp.Binary], left: Part, right: Part) -> Expr:
    return operator(
        this=_operand(left, operator, first=True),
        expression=_operand(right, operator, first=False),
    )


def _balanced(join: Callable[[Expr, Expr], Expr], parts: Sequence[Expr]) -> Expr:
    """Chain a few parts, and halve many: engines limit the depth of an expression."""
    if len(parts) == 1:
        return parts[0]
    split = len(parts) - 1 if len(parts) <= 12 else len(parts) // 2
    return join(_balanced(join, parts[:split]), _balanced(join, parts[split:]))


def chain(operator: type[exp.Binary], parts: Iterable[Part], empty: Part) -> Expr:
    nodes = [own(part) for part in parts] or [own(empty)]
    return _balanced(lambda left, right: binary(operator, left, right), nodes)


def total(parts: Iterable[Part]) -> Expr:
    return chain(exp.Add, parts, 0)


def product(parts: Iterable[Part]) -> Expr:
    return chain(exp.Mul, parts, 1)


def all_of(parts: Iterable[Expr]) -> Expr:
    return chain(exp.And, parts, exp.true())


def any_of(parts: Iterable[Expr]) -> Expr:
    return chain(exp.Or, parts, exp.false())


def union_all(selects: Iterable[Expr]) -> Expr:
    def join(first: Expr, second: Expr) -> Expr:
        if isinstance(second, exp.Union):
            second = exp.Subquery(this=second)
        return exp.Union(this=first, expression=second, distinct=False)

    return _balanced(join, list(selects))


def described(step: Expr, about: str) -> Expr:
    """A step with a comment for the query's reader. The words are ours, never a user's."""
    # DuckDB takes an apostrophe in a comment for a quote, and then alters spaces in real strings.
    step.meta["about"] = about.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")
    return step


def _steps_of(query: Expr) -> list[Expr]:
    return list(query.args["with_"].expressions) if query.args.get("with_") else []


def with_steps(query: Expr, **steps: Expr) -> Expr:
    """Put named steps, in order, before a query and any steps of its own. A step's own steps go
    before it, so that the reader meets one flat list."""
    own_steps = _steps_of(query)
    taken, named = {*steps, *(step.alias for step in own_steps)}, []
    for label, step in steps.items():
        step = own(step)
        inner = {each.alias for each in _steps_of(step)}
        if inner and not inner & taken:
            named += _steps_of(step)
            taken |= inner
            step.set("with_", None)
        named.append(exp.CTE(this=step, alias=exp.TableAlias(this=exp.Identifier(this=label))))
        if about := step.meta.get("about"):
            named[-1].add_comments([about])
    query.set("with_", exp.With(expressions=named + own_steps))
    return query


def case(arms: Iterable[tuple[Expr, Part]], otherwise: Part) -> Expr:
    ifs = [exp.If(this=own(test), true=own(result)) for test, result in arms]
    return exp.Case(ifs=ifs, default=own(otherwise)) if ifs else own(otherwise)


def pick(index: Expr, options: Sequence[Expr], first: int = 0) -> Expr:
    """The option that `index` counts to, found by halving."""
    if len(options) <= 4:
        arms = [(binary(exp.EQ, index, first + i), option) for i, option in enumerate(options)]
        return case(arms[:-1], options[-1])
    half = len(options) // 2
    lower = pick(index, options[:half], first)
    return case(
        [(binary(exp.LT, index, first + half), lower)], pick(index, options[half:], first + half)
    )


def of_greatest(values: Sequence[Expr], outcomes: Sequence[Part], tie: float = 0.0) -> Expr:
    """The outcome for the greatest value; the first wins a tie.

    By halves, because comparing each with the greatest of all grows as the square of their number.
    """
    if len(values) == 1:
        return own(outcomes[0])
    half = len(values) // 2
    first, second = (
        sql("GREATEST($all)", all=side) if len(side) > 1 else own(side[0]).copy()
        for side in (values[:half], values[half:])
    )
    wins = binary(exp.GTE, first, binary(exp.Sub, second, tie) if tie else second)
    return case(
        [(wins, of_greatest(values[:half], outcomes[:half], tie))],
        of_greatest(values[half:], outcomes[half:], tie),
    )


def joined_lists(expression: Expr) -> list[exp.In]:
    """The IN lists that DuckDB would run as joins."""
    tests = expression.find_all(exp.In)
    return [test for test in tests if len(test.expressions) >= 5 or test.args.get("query")]


def number(digits: str) -> Expr:
    return exp.Literal(this=digits, is_string=False)


def double(value: float) -> Expr:
    """A DOUBLE literal. Without an exponent, DuckDB would read a DECIMAL."""
    if not math.isfinite(value):
        word = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return sql("CAST($word AS DOUBLE)", word=text(word))
    digits = repr(float(value)).removesuffix(".0")
    return number(digits if "e" in digits else f"{digits}e0")


def text(value: str) -> Expr:
    if "\0" not in value and LINE_BREAK not in value:
        return exp.Literal.string(value)
    # A NUL would end the statement early in clients that pass C strings, and sqlglot would take
    # its own marker for a line break. So both are written in pieces.
    pieces = re.split(f"(\0)|(?<=_)(?={LINE_BREAK[1:]})", value)
    literals = [
        sql("CHR(0)") if piece == "\0" else exp.Literal.string(piece)
        for piece in pieces
        if piece is not None
    ]
    return chain(exp.DPipe, literals, 0)


def data_type(type_name: str) -> Expr:
    """A type, by its name in DuckDB."""
    return _type(type_name).copy()


def long_list(items: Sequence[object], item_type: str) -> Expr:
    """One literal for a whole list, which parses far faster than one for each item."""
    kind = data_type(f"{item_type}[]")
    if item_type == "DOUBLE":  # msgspec is far faster, but writes infinity as null
        listed = text(json.dumps(items, separators=(",", ":")))
    else:
        listed = text(msgspec.json.encode(items).decode())
    # The plain cast to a list does not undo JSON's escapes.
    return exp.Cast(this=sql("JSON($x)", x=listed) if item_type == "TEXT" else listed, to=kind)


def item(items: Expr, place: Expr) -> Expr:
    """A list's item, counted from 1. Past the end, it is NULL."""
    return exp.Anonymous(this="LIST_EXTRACT", expressions=[own(items), own(place)])


def name(users_name: str) -> exp.Identifier:
    """A name that the user chose. It is always quoted, so no keyword or letter case matters."""
    return exp.Identifier(this=users_name, quoted=True)


def column(users_name: str, table: str | None = None) -> Expr:
    return exp.Column(this=name(users_name), table=table and exp.Identifier(this=table))


def ref(our_name: str, table: str | None = None) -> Expr:
    """A column that we named."""
    return exp.Column(
        this=exp.Identifier(this=our_name), table=table and exp.Identifier(this=table)
    )


def named(part: Part, label: str | exp.Identifier) -> Expr:
    """`part AS label`. Pass a user's name through name()."""
    alias = exp.Identifier(this=label) if isinstance(label, str) else own(label)
    return exp.Alias(this=own(part), alias=alias)


def verbatim(users_sql: str) -> Expr:
    """SQL that the user wrote, passed on unparsed and with its line breaks as they are."""
    return exp.Var(this=users_sql.replace("\n", LINE_BREAK))


def _if_short(spread: str, opening: str, body: str, closing: str = "") -> str:
    return spread if "\n" in body or len(body) > 80 else f"{opening}{body}{closing}"


def _paren(writer: Generator, expression: exp.Paren) -> str:
    body = writer.sql(expression, "this")
    return _if_short(f"(\n{writer.indent(body)}\n)", "(", body, ")")


def _where(writer: Generator, expression: exp.Where) -> str:
    body = writer.sql(expression, "this")
    return _if_short(f"\nWHERE\n{writer.indent(body)}", "\nWHERE ", body)


def _group(writer: Generator, expression: exp.Group) -> str:
    body = writer.expressions(expression, flat=True) or "ALL"
    return _if_short(writer.group_sql(expression), "\nGROUP BY ", body)


def _ordered(writer: Generator, expression: exp.Ordered) -> str:
    # Always with a direction: the user's default_order setting may be descending.
    expression.set("desc", bool(expression.args.get("desc")))
    return writer.ordered_sql(expression)


# What writes each class of node. Short brackets and clauses stay on one line, where sqlglot would
# spread them. Its compiled build allows no subclass of a generator, so ours gets this table.
_TIDY: dict[type[Expr], Callable[..., str]] = {
    **DuckDB().generator()._dispatch,
    exp.Paren: _paren,
    exp.Where: _where,
    exp.Group: _group,
    exp.Ordered: _ordered,
}


def render(expression: Expr, dialect: str = "duckdb") -> str:
    """Formatted SQL. Only DuckDB's generator leaves our expressions unchanged, sparing a copy."""
    if dialect != "duckdb":
        return expression.sql(dialect, pretty=True, max_text_width=100)
    tidy = DuckDB().generator(pretty=True, max_text_width=100)
    tidy._dispatch = _TIDY
    return tidy.generate(expression, copy=False)


def inline(expression: Expr, dialect: str = "duckdb") -> str:
    """SQL on one line, but for the line breaks in the user's own."""
    written = expression.sql(dialect, copy=dialect != "duckdb")
    return written.replace(LINE_BREAK, "\n")
