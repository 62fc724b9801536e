"""Plain SQL for constructs of DuckDB's that several other engines lack."""

from sqlglot import exp

from sqltree.sqlkit.build import Expr, own, sql
from sqltree.sqlkit.dialects.rewriting import call, cast_to
from sqltree.sqlkit.relations import subquery


def list_position(node: exp.Anonymous) -> exp.Case:
    # Unlike a search of an array, this compares by the column's own type.
    listed, value = node.expressions
    arms = [exp.If(this=item, true=own(place)) for place, item in enumerate(listed.expressions, 1)]
    return exp.Case(this=value, ifs=arms)


def whole_quotient(node: exp.IntDiv) -> Expr:
    return exp.Div(this=cast_to(node.this, "BIGINT"), expression=node.expression, typed=True)


def without_last_zeros(clock: Expr, replace: str, group: str) -> Expr:
    """A time's text as DuckDB spells it: 10:00:00.25, not 10:00:00.250000."""
    return call(replace, clock, r"\.0*$|(\.\d*[1-9])0+$", group)


def plain_step(node: exp.CTE) -> Expr:
    node.set("materialized", None)
    return node


def fenced(select: Expr) -> Expr:
    """OFFSET 0 keeps a planner from copying each item into every place that reads it."""
    select.set("offset", exp.Offset(expression=own(0)))
    return select


def once(rows: Expr) -> Expr:
    """The same rows, fit for FROM, with each column computed once however often it is read."""
    if isinstance(rows, exp.Subquery) and isinstance(rows.this, exp.Select) and is_fence(rows.this):
        return rows
    return subquery(fenced(sql("SELECT * FROM $rows", rows=rows.copy())), "computed")


def is_fence(select: exp.Select) -> bool:
    return bool(select.args.get("offset")) and not select.args.get("limit")


def steps_in_laterals(select: exp.Select, *, fence: bool) -> Expr:
    """`SELECT * EXCLUDE (s), … FROM (SELECT *, … AS s FROM t)`, with the steps in laterals."""
    star = select.expressions[0] if select.expressions else None
    if not (isinstance(star, exp.Star) and star.args.get("except_")):
        return select
    excluded = {step.name for step in star.args["except_"]}
    rows = select.args["from_"].this
    laterals: list[Expr] = []
    while excluded:
        steps = rows.this.expressions[1:]
        excluded -= {step.alias for step in steps}
        once = exp.Select(expressions=steps)
        lateral = exp.Lateral(
            this=exp.Subquery(this=fenced(once) if fence else once), alias=rows.args["alias"]
        )
        laterals.insert(0, exp.Join(this=lateral, kind="CROSS"))
        rows = rows.this.args["from_"].this
    label = rows.args["alias"].this if rows.alias else rows.this
    for index, join in enumerate(laterals):
        alias = f"sqltree_steps{index or ''}"
        join.this.set("alias", exp.TableAlias(this=exp.Identifier(this=alias)))
    star.replace(exp.Column(this=exp.Star(), table=label.copy()))
    select.set("from_", exp.From(this=rows))
    select.set("joins", laterals)
    return select


def unnested(select: exp.Select) -> tuple[exp.Alias, list[Expr]] | None:
    """The item `UNNEST([a, b, …]) AS label` of a SELECT, and its list."""
    for item in select.expressions:
        if isinstance(item, exp.Alias) and isinstance(item.this, exp.Explode):
            return item, item.this.this.expressions
    return None
