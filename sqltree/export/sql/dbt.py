"""Scoring SQL as a dbt model, which is a Jinja template."""

import re

from sqlglot import exp

from sqltree.errors import require
from sqltree.inputs import as_file, is_query
from sqltree.sqlkit.build import Expr, sql
from sqltree.sqlkit.relations import subquery, table

_HOLE = "\0"  # no literal that we write has one
# Jinja would act on these in the user's names and values, and turn a carriage return into \n.
_ACTIVE = re.compile(r"\{(?=[{%#])|\r")


def reference(source: object) -> str | None:
    """`name` as a ref, and `source_name.name` as a source. A query or a file stays as it is."""
    if not isinstance(source, str) or not source.strip() or as_file(source) or is_query(source):
        return None
    if source.startswith("{{") and source.endswith("}}"):
        return source
    parts = [part.name for part in table(source).parts]  # dbt's names keep their letter case
    require(len(parts) <= 2, "For dbt, name a model as name, or a source as source_name.name.")
    return f"{{{{ {'ref' if len(parts) == 1 else 'source'}({', '.join(map(ascii, parts))}) }}}}"


def hole() -> Expr:
    """Where the reference will go. It takes no alias, as under --empty it brings its own."""
    return subquery(sql("SELECT * FROM $rows", rows=exp.Table(this=exp.Var(this=_HOLE))))


def model(select: str, reference: str | None) -> str:
    escaped = _ACTIVE.sub(lambda found: f"{{{{ {found[0]!r} }}}}", select)
    return escaped.replace(_HOLE, reference) if reference else escaped
