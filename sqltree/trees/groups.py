"""The groups of `by`: a root for each, so that all their trees grow in the same statements."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from sqltree.errors import require
from sqltree.export.words import counted
from sqltree.model.columns import Column
from sqltree.model.grouped import Grouped
from sqltree.model.limits import FEWEST_GROUP_ROWS, MAX_GROUPS
from sqltree.prepare.target import SLACK, Totals, add_up
from sqltree.sqlkit.build import all_of, named, ref, sql
from sqltree.sqlkit.relations import subquery
from sqltree.trees.dataset import Dataset, Encoded, plant
from sqltree.trees.notes import leak_notes, pooling_notes

FEWEST_PRIOR_ROWS = 0.5  # so that no group's rate is 0 or 1


def _by(table: Encoded) -> range:
    return range(len(table.rows.layout.fields), len(table.encoding.profile.features))


def grouping_columns(table: Encoded) -> tuple[Column, ...]:
    """The last features, each with its missing rows."""
    layout, features = table.encoding.rows.layout, table.encoding.profile.features
    missing = [
        sql("COUNT(CASE WHEN $code = 0 THEN 1 END)", code=layout.code(f)) for f in _by(table)
    ]
    query = sql("SELECT $missing FROM $rows", missing=missing, rows=table.rows.table)
    [found] = table.engine.fetch(query, "Count the rows whose group is missing")
    pairs = zip(_by(table), found, strict=True)
    return tuple(msgspec.structs.replace(features[f], missing=float(n)) for f, n in pairs)


def plant_groups(table: Encoded, *, shrinks: bool) -> list[Dataset]:
    """One for each group that is large enough, in the order of their values."""
    engine, profile, layout = table.engine, table.encoding.profile, table.encoding.rows.layout
    by = _by(table)
    labels = [f"key_{place}" for place in range(len(by))]
    rows = replace(table.rows, layout=layout)
    weight = sql("SUM(weight)" if rows.weighted else "COUNT(*)")
    evidence = weight if profile.weights_are_copies else sql("COUNT(*)")
    # A pooled code stands for many rare values, so it names no group.
    named_values = (
        sql("$code <= $top", code=layout.code(f), top=len(profile.categories[f].values)) for f in by
    )
    query = sql(
        """SELECT $keys, COUNT(*) AS n_rows, $weight AS weight FROM $rows WHERE $named
        GROUP BY $codes HAVING $evidence >= $fewest""",
        keys=[
            named(layout.code(feature), label) for feature, label in zip(by, labels, strict=True)
        ],
        weight=weight,
        rows=rows.table,
        named=all_of(named_values),
        codes=[layout.code(feature) for feature in by],
        evidence=evidence.copy(),
        fewest=FEWEST_GROUP_ROWS - SLACK,
    )
    found = sorted(engine.fetch(query, "List the groups that are large enough for a tree"))
    require(
        len(found) <= MAX_GROUPS,
        f"by makes {len(found):,} groups, and the limit is {MAX_GROUPS:,}.",
    )
    if not found:
        return []
    keys = [row[: len(by)] for row in found]
    codes = dict(zip(labels, zip(*keys, strict=True), strict=True))
    matches = (
        sql("$code = $key", code=layout.code(feature, "r"), key=ref(label, "g"))
        for feature, label in zip(by, labels, strict=True)
    )
    query = sql(
        "SELECT g.node, $values FROM $rows AS r JOIN $groups ON $matches",
        values=table.rows.values("r"),
        rows=rows.table,
        groups=engine.constants("g", node=range(len(keys)), **codes),
        matches=all_of(matches),
    )
    at_roots = replace(table.rows, table=subquery(query, "at_roots"))
    stored = engine.store("grouped", query.copy(), "Send each row to the root of its group's tree")
    sizes = [Totals(n_rows, float(weight), ()) for *_, n_rows, weight in found]
    planted = plant(replace(table, rows=replace(table.rows, table=stored)), sizes, at_roots)
    if shrinks and table.judged_by:
        prior = _prior(planted)
        for data in planted:
            for root in data.root, *(data.trials.held_totals if data.trials else ()):
                root.prior = prior
    values = {feature: [None, *profile.categories[feature].values] for feature in by}
    return [
        replace(data, within=tuple((f, values[f][code]) for f, code in zip(by, key, strict=True)))
        for data, key in zip(planted, keys, strict=True)
    ]


def _prior(groups: Sequence[Dataset]) -> Totals:
    """Imaginary rows with the rates of all the groups. The less the groups differ beyond chance,
    the more rows: the variance within them over that between them, as in a one-way ANOVA."""
    whole, n = add_up(data.totals for data in groups), len(groups)
    means = whole.means()
    between = sum(
        data.totals.weight * math.dist(data.totals.means(), means) ** 2 for data in groups
    )
    if scale := groups[0].exposure_scale:
        within = means[0] * scale  # a count's variance is its mean
    else:
        errors = sum(data.problem(1).variance * data.totals.weight for data in groups)
        within = errors / max(whole.weight - n, 1)
    spread = whole.weight - sum(data.totals.weight**2 for data in groups) / whole.weight
    by_chance = (n - 1 + math.sqrt(2 * (n - 1))) * within  # its mean, and one standard error
    beyond_chance = (between - by_chance) / max(spread, 1)
    rows = min(within / beyond_chance if beyond_chance > 0 else math.inf, whole.weight)
    is_rate = scale or groups[0].target.task == "classification"
    return whole.scaled(max(rows, FEWEST_PRIOR_ROWS if is_rate else 0) / whole.weight)


def group_notes(whole: Dataset, body: Grouped) -> list[str]:
    used = body.used_features().difference(body.by)
    notes = leak_notes(whole, body.fallback) + pooling_notes(whole, used)
    if others := round(whole.totals.rows - sum(each.tree.nodes[0].rows for each in body.groups)):
        notes.append(
            f"Groups of under {FEWEST_GROUP_ROWS} rows get no tree of their own. They hold "
            f"{counted(others, 'row')}, which the tree of all rows scores."
        )
    return notes
