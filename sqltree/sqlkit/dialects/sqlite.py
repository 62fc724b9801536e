"""Where SQLite's SQL differs from DuckDB's. It holds dates as text, and NaN as NULL."""

from sqlglot import exp

from sqltree.model.columns import Kind
from sqltree.sqlkit.build import (
    Expr,
    binary,
    case,
    named,
    number,
    pick,
    ref,
    sql,
    verbatim,
    with_steps,
)
from sqltree.sqlkit.dialects import stand_ins
from sqltree.sqlkit.dialects.literals import COMPARISONS, finite_moment
from sqltree.sqlkit.dialects.rewriting import Rules, call, cast_to, kind_of
from sqltree.sqlkit.relations import subquery

# SQLite has no hash functions, so the engine lends it these. Scoring needs neither.
HASH, MD5 = "SQLTREE_HASH", "SQLTREE_MD5"
MOST_ARGUMENTS = 100
_JULIAN_1970, _JULIAN_2000 = "2440587.5", "2451544.5"  # a bare time is on the latter day
_MOMENTS = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.TIME})
_NOT_FINITE = {"Infinity": "9e999", "-Infinity": "-9e999", "NaN": "NULL"}


def _comparison(node: exp.Binary | exp.In) -> Expr:
    # One moment has many spellings, which would not compare as text.
    if kind_of(node.this) in _MOMENTS:
        for operand in list(node.iter_expressions()):
            operand.replace(call("JULIANDAY", operand.copy()))
    return node


def _epoch(node: exp.TimeToUnix) -> Expr:
    start = _JULIAN_2000 if kind_of(node) is Kind.TIME else _JULIAN_1970
    days = binary(exp.Sub, call("JULIANDAY", node.this), number(start))
    return call("ROUND", binary(exp.Mul, days, 86_400), 3)


def _identifier(node: exp.Identifier) -> Expr:
    # In double quotes, the name of a column that the table lacks would be taken for a text.
    if not node.quoted:
        return node
    return verbatim("`" + node.name.replace("`", "``") + "`")


def _cast(node: exp.Cast) -> Expr:
    value: Expr = node.this
    if finite_moment(node, "sqlite"):
        return value
    if node.is_type(exp.DType.TEXT):
        return _as_text(node)
    if node.is_type(exp.DType.TINYINT, exp.DType.SMALLINT, exp.DType.INT, exp.DType.BIGINT):
        return cast_to(value, "INTEGER")
    if not node.is_type(exp.DType.DOUBLE, exp.DType.FLOAT):
        return value
    if value.is_string and value.name in _NOT_FINITE:
        return number(_NOT_FINITE[value.name])
    return cast_to(value, "REAL")


def _as_text(node: exp.Cast) -> Expr:
    value, kind = node.this, kind_of(node)
    if kind is Kind.BOOLEAN:
        return sql("CASE WHEN $x THEN 'true' WHEN NOT $x THEN 'false' END", x=value)
    if kind is Kind.FLOAT:  # a cast keeps only 15 digits
        rounded = binary(exp.NEQ, cast_to(node.copy(), "REAL"), value)
        return case([(rounded, call("PRINTF", "%!.20g", value.copy()))], node.copy())
    if kind is Kind.TEXT:
        return exp.Collate(this=node, expression=exp.Var(this="BINARY"))
    return node


def _hash(node: exp.Anonymous) -> Expr:
    values = node.expressions
    if len(values) > MOST_ARGUMENTS:
        starts = range(0, len(values), MOST_ARGUMENTS)
        values = [call(HASH, *values[start : start + MOST_ARGUMENTS]) for start in starts]
    return call(HASH, *values)


def _values(node: exp.Values) -> Expr:
    """Its columns cannot be given names."""
    alias = node.args.pop("alias")
    items = [named(ref(f"column{n}"), label) for n, label in enumerate(alias.columns, 1)]
    listed = exp.Select(expressions=items).from_(exp.Subquery(this=node), copy=False)
    return subquery(listed, alias.name)


def _subquery(node: exp.Subquery) -> Expr:
    """Brackets may not stand around a whole query, or around a branch of a union."""
    if node.alias or (node.parent and not isinstance(node.parent, exp.Union)):
        return node
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=node))


def _select(select: exp.Select) -> Expr:
    if found := stand_ins.unnested(select):
        item, listed = found
        item.set("this", pick(ref("sqltree_place_in_list"), listed))
        places = exp.values([(n,) for n in range(len(listed))], "places", ["sqltree_place_in_list"])
        select.append("joins", exp.Join(this=_values(places), kind="CROSS"))
    return _without_exclude(select)


def _without_exclude(select: exp.Select) -> Expr:
    """There is no EXCLUDE and no LATERAL, so each new column computes its steps in a subquery."""
    star, *added = select.expressions
    if not (isinstance(star, exp.Star) and star.args.get("except_")):
        return select
    pending = {step.name for step in star.args["except_"]}
    rows, layers = select.args["from_"].this, []
    while pending:
        layers.append(rows.this.expressions[1:])
        pending -= {_name(step) for step in layers[-1]}
        rows = rows.this.args["from_"].this
    columns = [named(_with_steps(each.this, layers), each.args["alias"]) for each in added]
    return sql("SELECT *, $columns FROM $rows", columns=columns, rows=rows)


def _name(step: exp.Alias) -> str:
    """As the columns that read the step spell it."""
    return str(step.args["alias"].name)


def _with_steps(value: Expr, layers: list[list[exp.Alias]]) -> Expr:
    """`(WITH steps SELECT value)`, with those steps that it needs. The last layer comes first."""
    read = {column.name for column in value.find_all(exp.Column)}
    needed: list[list[exp.Alias]] = []
    for layer in layers:
        if steps := [step.copy() for step in layer if _name(step) in read]:
            read |= {column.name for step in steps for column in step.find_all(exp.Column)}
            needed.insert(0, steps)
    if not needed:
        return value
    selects: dict[str, Expr] = {}
    for depth, steps in enumerate(needed, 1):
        select = exp.Select(expressions=[exp.Star(), *steps] if selects else steps)
        if selects:
            select.set("from_", exp.From(this=_table(depth - 1)))
        # OFFSET keeps the planner from copying a step into every place that reads it.
        selects[_table(depth).name] = select.limit(1, copy=False).offset(0, copy=False)
    query = sql("SELECT $value FROM $last", value=value, last=_table(len(needed)))
    return exp.Subquery(this=with_steps(query, **selects))


def _table(depth: int) -> Expr:
    return exp.Table(this=exp.Identifier(this=f"step{depth}"))


RULES: Rules = {
    **dict.fromkeys(COMPARISONS, _comparison),
    exp.TimeToUnix: _epoch,
    exp.Identifier: _identifier,
    exp.Cast: _cast,
    exp.IsNan: lambda node: exp.false(),
    exp.Not: lambda node: exp.true() if node.this == exp.false() else node,
    exp.And: lambda node: node.this if node.expression == exp.true() else node,
    exp.Or: lambda node: node.this if node.expression == exp.false() else node,
    exp.Greatest: lambda node: call("MAX", node.this, *node.expressions),
    exp.Least: lambda node: call("MIN", node.this, *node.expressions),
    exp.Select: _select,
    exp.Subquery: _subquery,
    exp.Values: _values,
    exp.IntDiv: stand_ins.whole_quotient,
    exp.IsInf: lambda node: binary(exp.EQ, call("ABS", node.this), number("9e999")),
    exp.VariancePop: lambda node: sql("AVG($x * $x) - AVG($x) * AVG($x)", x=node.this),
    exp.MD5: lambda node: call(MD5, node.this),
    "HASH": _hash,
    "LIST_POSITION": stand_ins.list_position,
}
