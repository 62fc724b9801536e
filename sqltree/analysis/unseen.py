"""A warning for columns whose values are largely new to the model."""

from collections.abc import Mapping

from sqltree.analysis.matching import matched
from sqltree.engines.base import Engine
from sqltree.errors import warn
from sqltree.export.sql.inputs import known_values, read
from sqltree.export.words import percent
from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.sqlkit.build import Expr, case, name, named, ref, sql
from sqltree.sqlkit.predicates import Condition, Members, predicate
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import cast, operand

NOTABLE_SHARE = 0.05  # of the rows, beyond the share that training pooled


def warn_of_unseen(
    engine: Engine, fitted: Fitted, source: Source, raw: Mapping[str, Expr] | None = None
) -> None:
    """Read the model's categorical columns once. `raw` is from `matched`, if that has run."""
    checked = _training_values(fitted)
    if not checked:
        return
    columns = [of for of, _, _ in checked]
    raw = raw or matched(engine, fitted, source, columns, for_good=False)
    values = [
        named(read(fitted, of, engine.dialect, raw[of.name].copy()), name(of.name))
        for of in columns
    ]
    news, totals = [], []
    for place, (of, known, _) in enumerate(checked):
        is_new = predicate(Condition(of, Members(known, negated=True), missing=False))
        new = case([(is_new, cast(operand(of), "TEXT"))], sql("NULL"))
        news.append(named(new, f"new_{place}"))
        totals += [sql(f"{total}($new)", new=ref(f"new_{place}")) for total in ("COUNT", "MIN")]
    rows = subquery(sql("SELECT $values FROM $rows", values=values, rows=source.relation))
    # In a step of their own: within an aggregate, DuckDB compares a list value by value.
    rows = subquery(sql("SELECT $news FROM $rows", news=news, rows=rows), "tested")
    query = sql("SELECT COUNT(*), $totals FROM $rows", totals=totals, rows=rows)
    [(n_rows, *found)] = engine.fetch(query, "Count the values that training never saw")
    for (of, _, pooled), count, example in zip(checked, found[::2], found[1::2], strict=True):
        if count and count / n_rows >= pooled + NOTABLE_SHARE:
            rare = " or was too rare to learn from" if pooled else ""
            warn(
                f"In {percent(count / n_rows, 0)} of the rows, {of.name!r} has a value that is new "
                f"to the model{rare}, such as {example!r}. Their predictions may be poor."
            )


def _training_values(fitted: Fitted) -> list[tuple[Column, tuple[str, ...], float]]:
    """Each categorical column that is scored, its values, and the share of the rows it pooled."""
    found = []
    for index in sorted(fitted.body.used_features()):
        of = fitted.features[index]
        if not of.categorical or of.kind is Kind.BOOLEAN:
            continue
        known = tuple(known_values(fitted, of))
        if fitted.reference:
            found.append((of, known, fitted.reference.features[index].pooled))
        elif len(known) >= of.categories:
            found.append((of, known, 0.0))
    return found
