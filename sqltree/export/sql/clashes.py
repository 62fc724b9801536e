"""A new column never shares its name with one of the source's: a reader would get the old one."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from sqltree.errors import SqltreeError
from sqltree.sqlkit.build import Expr, all_of, column, inline, name, named, sql, text, verbatim
from sqltree.sqlkit.relations import subquery

_ADVICE = "Set prefix: the source already has a column named "


def refuse_clash(new: Iterable[str], existing: Sequence[str]) -> None:
    taken = {label.lower() for label in new}
    if clash := next((label for label in existing if label.lower() in taken), None):
        raise SqltreeError(
            f"The source already has a column named {clash!r}. "
            "Set prefix, such as 'model_', to give the new columns other names."
        )


def guarded(rows: Expr, new: Sequence[str], steps: Sequence[str], dialect: str) -> Expr:
    """The same rows, from a query that does not compile if they have one of the `new` names."""
    if dialect in ("duckdb", "clickhouse"):  # the others find a step's name ambiguous themselves
        new = [*new, *steps]
    if dialect == "duckdb":
        # COLUMNS allows no error(), but a cast that fails shows its text.
        listed = ", ".join(inline(text(label.lower())) for label in new)
        every_column = verbatim(
            f"COLUMNS(lambda c: CASE WHEN LOWER(c) NOT IN ({listed}) THEN TRUE\n"
            f"      ELSE CAST('{_ADVICE}' || c AS BOOLEAN) END)"
        )
        query = sql("SELECT $columns FROM $rows", columns=every_column, rows=rows)
    elif dialect == "clickhouse":
        # Here an ambiguous name is no error, but the pattern matches no column unless one clashes.
        matched = exp.Columns(this=text(f"^({'|'.join(map(re.escape, new))})$"))
        fails = exp.Anonymous(this="toUInt8", expressions=[text(_ADVICE + "like a new one")])
        each = exp.Lambda(this=fails, expressions=[exp.Identifier(this="c")])
        check = exp.Apply(this=matched, expression=each)
        query = sql("SELECT *, $check FROM $rows", check=check, rows=rows)
    else:
        query = sql(
            "SELECT source.* FROM $rows AS source CROSS JOIN (SELECT $new) AS new_names "
            "WHERE $unambiguous",
            rows=rows,
            new=[named(1, name(label)) for label in new],
            unambiguous=all_of(sql("$label = 1", label=column(label)) for label in new),
        )
    query.comments = ["Fails if the source already has a column that this adds; then set prefix."]
    return subquery(query)
