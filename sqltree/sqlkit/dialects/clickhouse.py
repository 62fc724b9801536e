"""Where ClickHouse's SQL differs from DuckDB's."""

from itertools import count

from sqlglot import exp

from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, any_of, binary, case, named, own, ref, sql, verbatim
from sqltree.sqlkit.dialects import stand_ins
from sqltree.sqlkit.dialects.literals import COMPARISONS, finite_moment, is_decimal, is_huge
from sqltree.sqlkit.dialects.rewriting import Rule, Rules, call, is_double, kind_of
from sqltree.sqlkit.relations import subquery

_CONVERSIONS = {
    "DOUBLE": "toFloat64",
    "FLOAT": "toFloat32",
    "BIGINT": "toInt64",
    "INT": "toInt32",
    "SMALLINT": "toInt16",
    "TEXT": "toString",
}


def _literal(node: exp.Literal) -> Expr:
    if is_decimal(node):
        return call("toDecimal256", node.name, len(node.name.partition(".")[2]))
    return call("toInt256", node.name) if is_huge(node) else node


def _epoch(node: exp.TimeToUnix) -> Expr:
    zoned = kind_of(node) is Kind.TIMESTAMPTZ
    moment = call("toDateTime64", node.this, 6) if zoned else as_it_reads(node.this)
    return binary(exp.Div, call("toUnixTimestamp64Micro", moment), 1e6)


def _comparison(node: exp.Binary | exp.In) -> Expr:
    kind = kind_of(node.this)
    if kind is Kind.TIMESTAMP:
        node.set("this", as_it_reads(node.this))
    elif kind is Kind.DECIMAL and isinstance(node, exp.In):
        # IN wants the column's own type, and the column may be a double.
        return any_of(binary(exp.EQ, node.this, each) for each in node.expressions)
    return node


def as_it_reads(column: Expr) -> Expr:
    """Every timestamp has a zone here. One that had none in training counts by its clock."""
    return call("toDateTime64", call("toString", column), 6, "UTC")


def _is_double(node: Expr) -> bool:
    node = node.unnest()
    if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Floor):
        return any(map(_is_double, node.iter_expressions()))
    if isinstance(node, exp.Literal):
        return is_double(node)
    return isinstance(node, exp.Div) or node.name == "toFloat64"


def _case(node: exp.Case) -> Expr:
    arms = node.args["ifs"]
    if subject := node.args.pop("this", None):  # this form is far slower
        for arm in arms:
            arm.set("this", binary(exp.EQ, subject.copy(), arm.this))
    # A 64-bit integer and a double have no common type, so together they would be a Variant.
    results = [*(arm.args["true"] for arm in arms), *filter(None, [node.args.get("default")])]
    if any(map(_is_double, results)):
        for result in results:
            if not (_is_double(result) or isinstance(result, exp.Literal | exp.Null | exp.Case)):
                result.replace(call("toFloat64", result.copy()))
    return node


def _cast(node: exp.Cast) -> Expr:
    if moment := finite_moment(node, "clickhouse"):
        if node.is_type(exp.DType.DATE):
            return call("toDate32", moment)
        return call("toDateTime64", moment.removesuffix("+00:00"), 6, "UTC")
    kind = kind_of(node)
    if kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        zone = ["UTC"] if kind is Kind.TIMESTAMPTZ else []
        clock = call("toString", node.this, *zone)
        clock = stand_ins.without_last_zeros(clock, "replaceRegexpOne", r"\1")
        return call("concat", clock, "+00") if zone else clock
    # A cast would make the type Nullable, which is far slower.
    function = _CONVERSIONS.get(node.to.this.name)
    return call(function, node.this) if function and not isinstance(node.this, exp.Null) else node


def _select(select: exp.Select) -> Expr:
    if stand_ins.is_fence(select):
        select.set("offset", None)
    for join in select.args.get("joins") or ():
        if join.side == "LEFT":
            _fill_with_nulls(join)
    for item in select.expressions if select.args.get("joins") else ():
        if isinstance(item, exp.Column) and item.table and not item.is_star:
            item.replace(named(item.copy(), item.this))  # or its name might keep the table's
    return _without_capture(select)


def _fill_with_nulls(join: exp.Join) -> None:
    """A row with no match gets each column's default value, which is NULL only if it may be."""
    right = join.this
    steps = (step for step in join.root().find_all(exp.CTE) if step.alias == right.name)
    query = right.this if isinstance(right, exp.Subquery) else next(steps).this
    label = right.alias_or_name
    items = [named(call("toNullable", ref(each, label)), each) for each in query.named_selects]
    join.set("this", subquery(exp.Select(expressions=items).from_(right, copy=False), label))


def _without_capture(select: exp.Select) -> Expr:
    """After `SUM(x) AS x`, every other x in the SELECT means the sum. So name it further out."""
    items = select.expressions
    given = {
        item.alias
        for item in items
        if isinstance(item, exp.Alias)
        and not (isinstance(item.this, exp.Column) and item.this.name == item.alias)
    }
    scope = select.walk(prune=lambda node: node is not select and isinstance(node, exp.Query))
    columns = [node for node in scope if isinstance(node, exp.Column) and not node.table]
    order = select.args.get("order")
    sorted_by = [key.this for key in order.expressions] if order else []
    outputs = {id(key) for key in sorted_by}
    captured = given & {each.name for each in columns if id(each) not in outputs}
    if not captured:
        return select
    outer: list[Expr] = []
    spare: dict[str, exp.Identifier] = {}
    for place, item in enumerate(items):
        if item.is_star:
            continue
        if item.alias in captured or not item.output_name:
            spare[item.alias] = exp.Identifier(this=f"sqltree_item_{place}")
            label = item.args.get("alias") or spare[item.alias].copy()
            outer.append(named(ref(spare[item.alias].name), label))
            item.replace(named(item.unalias().copy(), spare[item.alias]))
        else:
            outer.append(exp.Column(this=(item.args.get("alias") or item.this).copy()))
    for key in sorted_by:
        if isinstance(key, exp.Column) and key.name in captured:
            key.replace(ref(spare[key.name].name))
    if any(item.is_star for item in items):
        outer.insert(0, exp.Star(except_=[each.unalias().copy() for each in outer]))
    steps = select.args.pop("with_", None)
    renamed = exp.Select(expressions=outer, with_=steps)
    return renamed.from_(subquery(select.copy(), "unnamed"), copy=False)


def _values(node: exp.Values) -> Expr:
    """An array for each column, which needs neither types nor the right to a table function."""
    alias, rows = node.args["alias"], [row.expressions for row in node.expressions]
    lists = [
        named(verbatim(exp.Array(expressions=list(values)).sql("clickhouse")), label)
        for values, label in zip(zip(*rows, strict=True), alias.columns, strict=True)
    ]
    joined = exp.Join(this=lists[0], expressions=lists[1:], kind="ARRAY")
    listed = sql("SELECT $labels FROM system.one", labels=[ref(c.name) for c in alias.columns])
    listed.set("joins", [joined])
    return subquery(listed, alias.name)


def _window(node: exp.Window) -> Expr:
    if isinstance(node.this, exp.Lead):
        node.set("this", call("leadInFrame", call("toNullable", node.this.this)))
        ends = {"start": "CURRENT ROW", "end": "1", "end_side": "FOLLOWING"}
        node.set("spec", exp.WindowSpec(kind="ROWS", **ends))
    return node


def _hash(node: exp.Anonymous) -> Expr:
    # Outside a tuple, one NULL would make the hash NULL.
    mixed = call("cityHash64", call("tuple", *node.expressions))
    return call("toInt64", call("bitShiftRight", mixed, 1))


def _list_position(node: exp.Anonymous) -> Expr:
    listed, value = node.expressions
    if not all(each.is_string for each in listed.expressions):
        tests = (_comparison(exp.EQ(this=value.copy(), expression=e)) for e in listed.expressions)
        return case(zip(tests, count(1)), exp.null())
    places = exp.Array(expressions=[own(n + 1) for n in range(len(listed.expressions))])
    return call("nullIf", call("transform", value, listed, places, 0), 0)


def _as_call(function: str) -> Rule:
    return lambda node: call(function, *node.iter_expressions())


RULES: Rules = {
    **dict.fromkeys(COMPARISONS, _comparison),
    exp.Literal: _literal,
    exp.TimeToUnix: _epoch,
    exp.Cast: _cast,
    exp.Case: _case,
    exp.Select: _select,
    exp.CTE: stand_ins.plain_step,
    exp.Values: _values,
    exp.Window: _window,
    exp.BitwiseAnd: _as_call("bitAnd"),
    exp.BitwiseOr: _as_call("bitOr"),
    exp.BitwiseLeftShift: lambda node: call(
        "bitShiftLeft", call("toInt64", node.this), node.expression
    ),
    exp.BitwiseRightShift: _as_call("bitShiftRight"),
    exp.IntDiv: _as_call("intDiv"),
    exp.VariancePop: _as_call("varPopStable"),
    "HASH": _hash,
    "LIST_POSITION": _list_position,
}
