"""Where Trino's SQL differs from DuckDB's."""

from sqlglot import exp

from sqltree.model.columns import Kind
from sqltree.sqlkit.build import Expr, any_of, case, chain, ref, sql
from sqltree.sqlkit.dialects import stand_ins
from sqltree.sqlkit.dialects.literals import finite_moment, is_huge
from sqltree.sqlkit.dialects.rewriting import Rules, call, cast_to, kind_of, types

MOST_ARGUMENTS = 100  # of a function, or of an array
MOST_TESTS = 80  # in a piece of an expression, which may hold two smaller pieces


def _literal(node: exp.Literal) -> Expr:
    return exp.Var(this=f"DECIMAL '{node.name}'") if is_huge(node) else node


def _cast(node: exp.Cast) -> Expr:
    finite_moment(node, "trino")
    value, kind = node.this, kind_of(node)
    if (
        node.is_type(exp.DType.TEXT)
        and kind in (None, Kind.FLOAT)
        and not isinstance(value, exp.Null)
    ):
        # A cast would write 0.5 as 5.0E-1.
        test = "TYPEOF($x) IN ('double', 'real') AND $x IS NOT NULL"
        is_float = sql(test, x=value)
        return case([(is_float, call("FORMAT", "%s", value.copy()))], node.copy())
    if kind not in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.TIME):
        return node
    if kind is Kind.TIMESTAMPTZ:
        value = cast_to(call("AT_TIMEZONE", value, "UTC"), "TIMESTAMP(6)")
    clock = stand_ins.without_last_zeros(cast_to(value, "VARCHAR"), "REGEXP_REPLACE", "$1")
    return call("CONCAT", clock, "+00") if kind is Kind.TIMESTAMPTZ else clock


def _epoch(node: exp.TimeToUnix) -> Expr:
    value, kind = node.this, kind_of(node)
    if kind is Kind.TIME:
        value = call("CONCAT", "1970-01-01 ", cast_to(value, "VARCHAR"))
    if kind is not Kind.TIMESTAMPTZ:  # or it would count as in the session's zone
        value = call("WITH_TIMEZONE", cast_to(value, "TIMESTAMP(6)"), "UTC")
    return call("TO_UNIXTIME", value)


def _array(items: list[Expr]) -> Expr:
    starts = range(0, len(items), MOST_ARGUMENTS)
    pieces = [exp.Array(expressions=items[start : start + MOST_ARGUMENTS]) for start in starts]
    return chain(exp.DPipe, pieces, 0)


def _select(select: exp.Select) -> Expr:
    if stand_ins.is_fence(select):
        select.set("offset", None)
    if found := stand_ins.unnested(select):
        item, listed = found
        names = exp.TableAlias(this=exp.Identifier(this="listed"), columns=[item.args["alias"]])
        rows = exp.Unnest(expressions=[_array(listed)], alias=names)
        select.append("joins", exp.Join(this=rows, kind="CROSS"))
        item.replace(ref(item.alias))
    return stand_ins.steps_in_laterals(select, fence=False)


def _n_tests(node: Expr) -> int:
    """The WHENs that would be compiled along with a node. Finished text has a count of its own."""
    parts = node.walk(prune=lambda n: isinstance(n, exp.Try))
    return sum(n.args.get("tests", isinstance(n, exp.If)) for n in parts)


def _apart(node: Expr) -> Expr:
    """An expression becomes one Java method, of at most 64 kB. What TRY holds gets its own."""
    return exp.Try(this=node.copy()) if _n_tests(node) > MOST_TESTS else node


def _case(node: exp.Case) -> Expr:
    subject, arms = node.this, node.args["ifs"]
    if len(arms) > MOST_TESTS:  # each WHEN is also a level of the compiler's recursion
        outer = []
        for start in range(0, len(arms), MOST_TESTS):
            run = arms[start : start + MOST_TESTS]
            tests = [arm.this.copy() for arm in run]
            passes = sql("$x IN ($v)", x=subject, v=tests) if subject else any_of(tests)
            inner = _case(exp.Case(this=subject and subject.copy(), ifs=run))
            outer.append(exp.If(this=exp.Try(this=passes), true=inner))
        node = exp.Case(ifs=outer, default=node.args.get("default"))
    if _n_tests(node) > MOST_TESTS:
        for result in [*(arm.args["true"] for arm in node.args["ifs"]), node.args.get("default")]:
            if result and _n_tests(result):
                result.replace(exp.Try(this=result.copy()))
    return node


def _subquery(node: exp.Subquery) -> Expr:
    """sqlglot looks into each subquery for this dialect, and cannot read the user's own text."""
    if not isinstance(node.this, exp.Var):
        return node
    return exp.Table(this=exp.Var(this=f"({node.this.name})"), alias=node.args.get("alias"))


def _hash(node: exp.Anonymous) -> Expr:
    """It hashes only bytes. A double's text would take far longer to make than its bits."""
    pieces = []
    for value in node.expressions:
        if kind_of(value) is Kind.FLOAT:
            piece = call("TO_IEEE754_64", value)
        else:
            piece = call("TO_UTF8", call("CONCAT", cast_to(value, "VARCHAR"), "|"))
        pieces.append(call("COALESCE", piece, exp.Var(this="X'00'")))
    while len(pieces) > 1:
        runs = [pieces[n : n + MOST_ARGUMENTS] for n in range(0, len(pieces), MOST_ARGUMENTS)]
        pieces = [call("CONCAT", *run) if len(run) > 1 else run[0] for run in runs]
    return call("BITWISE_RIGHT_SHIFT", call("FROM_BIG_ENDIAN_64", call("XXHASH64", *pieces)), 1)


RULES: Rules = {
    exp.Literal: _literal,
    exp.Cast: _cast,
    exp.TimeToUnix: _epoch,
    exp.Select: _select,
    exp.Case: _case,
    exp.Add: _apart,
    exp.CTE: stand_ins.plain_step,
    exp.Subquery: _subquery,
    exp.DataType: types(
        UTINYINT="SMALLINT",
        USMALLINT="INTEGER",
        UINT="BIGINT",
        UBIGINT="DECIMAL(20, 0)",
        INT128="DECIMAL(38, 0)",
        UINT128="DECIMAL(38, 0)",
        # Without a precision, these would keep only milliseconds.
        TIME="TIME(6)",
        TIME_NS="TIME(9)",
        TIMESTAMPTZ="TIMESTAMP(6) WITH TIME ZONE",
        TIMESTAMP_NS="TIMESTAMP(9)",
        **dict.fromkeys(
            ("TIMESTAMP", "TIMESTAMPNTZ", "TIMESTAMP_S", "TIMESTAMP_MS"), "TIMESTAMP(6)"
        ),
    ),
    exp.IntDiv: stand_ins.whole_quotient,
    exp.IsNan: lambda node: call("IS_NAN", node.this),
    exp.IsInf: lambda node: call("IS_INFINITE", node.this),
    exp.Greatest: lambda node: call("GREATEST", node.this, *node.expressions),
    exp.Least: lambda node: call("LEAST", node.this, *node.expressions),
    exp.BitwiseLeftShift: lambda node: call(
        "BITWISE_LEFT_SHIFT", cast_to(node.this, "BIGINT"), node.expression
    ),
    exp.BitwiseRightShift: lambda node: call("BITWISE_RIGHT_SHIFT", node.this, node.expression),
    "HASH": _hash,
    "LIST_POSITION": lambda node: _case(stand_ins.list_position(node)),
}
