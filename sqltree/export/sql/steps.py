"""Steps: named values that a scoring query computes first, and leaves out of its result."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from sqltree.sqlkit.build import Expr, name, named, ref, sql
from sqltree.sqlkit.relations import subquery

OURS = "sqltree_"  # begins the name of each step as it is built


def renamed(steps: Mapping[str, Expr], readers: Iterable[Expr], prefix: str) -> dict[str, Expr]:
    """The steps under another prefix. They and their `readers` are changed to match."""
    for value in *steps.values(), *readers:
        for node in value.find_all(exp.Identifier):
            if not node.quoted and node.name.startswith(OURS):  # the user's names are all quoted
                node.set("this", prefix + node.name.removeprefix(OURS))
    return {prefix + step.removeprefix(OURS): value for step, value in steps.items()}


def computed_once(steps: dict[str, Expr]) -> dict[str, Expr]:
    """The same steps, for DuckDB. Under ORDER BY with a small LIMIT, it would write each one out in
    full wherever it is read, which can take gigabytes. It does not do so across an UNNEST."""
    *_, last = steps
    once = sql("UNNEST([$value])", value=steps[last])
    once.add_comments(["UNNEST has each step computed only once."])
    return steps | {last: once}


def with_values(rows: Expr, steps: Mapping[str, Expr]) -> Expr:
    """The rows and their steps. A step that reads an earlier one comes in a later subquery."""
    layers: list[list[Expr]] = []
    depths: dict[str, int] = {}
    for step, value in steps.items():
        depth = 1 + max((depths.get(c.name, -1) for c in value.find_all(exp.Column)), default=-1)
        depths[step] = depth
        if depth == len(layers):
            layers.append([])
        layers[depth].append(named(value, step))
    for layer in layers:
        rows = subquery(sql("SELECT *, $values FROM $rows", values=layer, rows=rows), "steps")
    return rows


def select_after(
    rows: Expr, inputs: Mapping[str, Expr], steps: Mapping[str, Expr], columns: Mapping[str, Expr]
) -> Expr:
    """The rows' own columns and then `columns`, which read `steps`, which read `inputs`."""
    if inputs:
        values = [named(value, name(label)) for label, value in inputs.items()]
        read = sql("SELECT *, $values FROM $rows", values=values, rows=rows)
        rows = subquery(read, "inputs")
    hidden = [*(exp.Column(this=name(label)) for label in inputs), *map(ref, steps)]
    return sql(
        "SELECT $star, $added FROM $rows",
        star=exp.Star(except_=hidden),
        added=[named(value, name(label)) for label, value in columns.items()],
        rows=with_values(rows, steps),
    )
