"""The first look at a source: which rows and columns take part, and what the target is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from sqltree.engines.base import Engine
from sqltree.errors import SqltreeError
from sqltree.model.columns import NUMBERS, Column, Kind, canonical
from sqltree.model.limits import MANY_CATEGORIES, MAX_CLASSES, MAX_COLUMNS
from sqltree.prepare import profile_queries as queries
from sqltree.prepare import weights
from sqltree.prepare.columns import (
    Categories,
    common_values,
    could_be_key,
    is_evident,
    never_repeat,
    overview,
    spare_prefix,
    without_rare,
)
from sqltree.prepare.exposure import UNEXPOSED, exposed_rows, exposure_column
from sqltree.prepare.target import Task
from sqltree.prepare.weights import Weights
from sqltree.sqlkit.build import Expr, own, sql
from sqltree.sqlkit.cleaning import as_learnt
from sqltree.sqlkit.hinges import within
from sqltree.sqlkit.relations import Source
from sqltree.sqlkit.types import describe
from sqltree.sqlkit.values import as_double, as_text, usable, value

SAMPLE_ROWS = 8_000  # on average
SAMPLE_VALUES, FEWEST_SAMPLE_ROWS = 1_000_000, 3_000  # a wide table has a smaller sample
MOST_AMBIGUOUS_VALUES = 20
ROW_LABELS = "a saved index or row names (name it in features to use it)"
KEY = "a key, with a different value in every row (name it in features to use it)"


@dataclass(frozen=True)
class Request:
    """The columns that the user named."""

    target: str
    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    exposure: str | None = None
    weight_type: str | None = None  # "frequency" or "relative"; None leaves it to the values
    by: Sequence[str] = ()  # these become the last features


@dataclass(frozen=True)
class Profile:
    rows: Expr  # the rows that take part; within Engine.snapshot, the same at each reading
    sample: Expr  # some of them, or all of a small table
    sample_rows: int
    sample_size: int  # the rows that a sample is meant to have
    target: Column
    classes: tuple[str, ...]  # empty for regression
    class_rows: tuple[int, ...]
    rates: tuple[float, ...]  # each class's share of the weight, or the target's mean alone
    target_range: tuple[float, float]  # of a numeric target
    weight: Column | None  # in `rows` and `sample`, relative weights are already scaled
    weight_name: str | None  # in the source
    exposure: Column | None
    features: tuple[Column, ...]
    categories: Mapping[int, Categories]  # for each categorical feature
    label: str
    notes: tuple[str, ...]
    rows_read: int
    rows_used: int
    weight_used: float
    least_weight: float
    rows_left_out: dict[str, int]
    columns_left_out: dict[str, str]
    relative_weights: bool
    weight_scale: float  # the working weight is the source's times this
    prefix: str  # for columns of our own beside the source's
    tamed: bool = False  # whether some of the target's values lie outside `target_range`

    @property
    def weights_are_copies(self) -> bool:
        """Whether a working row of weight 3 is as much evidence as three rows."""
        return bool(self.weight) and not (self.relative_weights or self.exposure)

    def frequency(self) -> Expr:
        """How many rows a row stands for."""
        return as_double(self.weight) if self.weight and not self.relative_weights else own(1)

    def number(self, centre: float) -> Expr:
        """A numeric target as training reads it: within `target_range`, and less `centre`."""
        y = as_double(self.target)
        if self.tamed:
            y = within(y, *self.target_range)
        return sql("$y - $centre", y=y, centre=centre) if centre else y


class _Count(NamedTuple):
    read: int
    used: int
    left_out: dict[str, int]
    weights: Weights
    mean: float  # this and the range are of a target that is a number
    target_range: tuple[float, float]


def profile(
    engine: Engine,
    source: Source,
    request: Request,
    task: Task | None,
    only_classes: str = "",
    *,
    regresses_whole: bool = False,
    takes_exposure: bool = False,
) -> Profile:
    """`only_classes` is the name of a learner that cannot do regression. With `regresses_whole`, a
    target of a few whole numbers is regressed, and not taken as ambiguous."""
    target, weight = _target_and_weight(source, request)
    exposure, unexposed = None, 0
    if request.exposure is not None:
        exposure = exposure_column(source, request.exposure, target, allowed=takes_exposure)
    columns, left_out = _candidates(source, request, target, weight, exposure)
    by = _grouping_columns(source, request, [target, weight, exposure])
    columns = [c for c in columns if c.name not in {each.name for each in by}] + by
    needed = [*columns, target, *dict.fromkeys(filter(None, [weight, exposure]))]
    stable = engine.stabilise(source, needed)
    if exposure:
        stable, unexposed = exposed_rows(engine, stable, exposure)
    counted = _count_rows(engine, stable.relation, target, weight, request.weight_type)
    used, relative = counted.used, counted.weights.relative
    engine.expect_rows(used)
    rows = (stable.where(usable(target, weight)) if counted.left_out else stable).relation
    prefix, weight_name = spare_prefix(source.columns), weight.name if weight else None
    if weight and relative:
        # An exposure that is also the weight must stay as it is.
        working = describe(f"{prefix}weight" if weight == exposure else weight.name, "DOUBLE")
        needed = [c for c in needed if c.name != working.name]
        rows = weights.scaled(rows, needed, weight, counted.weights.scale, working.name)
        weight, needed = working, [*needed, working]

    size = min(max(SAMPLE_VALUES // (len(columns) or 1), FEWEST_SAMPLE_ROWS), SAMPLE_ROWS)
    sample = rows
    if is_sampled(used, size):
        picked = queries.sample(rows, needed, [*columns, target], size / used)
        sample = engine.store("sample", picked, "Sample the rows, to choose bins and spot keys")
    facts = overview(engine, sample, [*columns, target])
    # Equal rows are all in or all out, so a table of few distinct rows may give next to none.
    if sample is not rows and facts[target.name].known < size / 4:
        sample, facts = rows, overview(engine, rows, [*columns, target])
    sample_rows = facts[target.name].known
    classes = _classes(engine, rows, sample, target, task, only_classes, regresses_whole)
    if not classes and max(map(abs, counted.target_range)) > 1e100:
        [(too_large,)] = engine.fetch(queries.too_large(rows, target), "Check the target's size")
        raise SqltreeError(
            f"The target {target.name!r} is infinite or too large to square in {too_large:,} rows."
        )

    as_found = set(source.columns)
    named = {c.name for c in columns if request.features is not None or c not in as_found}
    named |= {c.name for c in by}
    suspects = [
        c
        for c in columns
        if c.name not in named and could_be_key(c, facts[c.name], used, alone=len(columns) == 1)
    ]
    # Spot keys before listing values, unless the table is so small that one listing does both.
    early = [c for c in suspects if sample is not rows or not c.categorical]
    found = common_values(engine, sample, early, 1, "Look for keys")
    keys = never_repeat(early, found, facts, sample_rows)
    if sample is not rows:
        doubtful = [c for c in keys if not is_evident(c)]
        found = common_values(engine, rows, doubtful, 1, "Check likely keys on every row")
        keys = [c for c in keys if is_evident(c) or found[c.name].distinct == used]
    unsure = [c for c in columns if (c.categorical or not facts[c.name].known) and c not in keys]
    found = common_values(engine, rows, unsure, MANY_CATEGORIES, "List each column's values")
    keys += never_repeat([c for c in suspects if c not in early], found, facts, used)
    left_out |= dict.fromkeys((c.name for c in keys), KEY)
    for column in unsure:
        if column.name not in found:
            if request.features is not None or column in by:
                raise SqltreeError(f"The feature {column.name!r} is NULL in every row.")
            left_out[column.name] = "it is NULL in every row"
    features = [c for c in columns if c.name not in left_out]
    categories = {
        index: without_rare(engine, rows, c, found[c.name], None if relative else weight, index)
        for index, c in enumerate(features)
        if c.categorical
    }
    for index, (values, distinct, value_rows, _) in categories.items():
        column = replace(features[index], categories=distinct)
        features[index] = as_learnt(column, values, complete=sum(value_rows) == used)
    return Profile(
        rows=rows,
        sample=sample,
        sample_rows=sample_rows,
        sample_size=size,
        target=replace(target, categorical=bool(classes)),
        classes=tuple(classes),
        class_rows=tuple(classes.values()),
        rates=_rates(engine, rows, target, weight, classes, counted.mean),
        target_range=counted.target_range,
        weight=weight,
        weight_name=weight_name,
        exposure=exposure,
        features=tuple(features),
        categories=categories,
        label=source.label,
        notes=source.notes,
        rows_read=counted.read + unexposed,
        rows_used=used,
        weight_used=counted.weights.total,
        least_weight=counted.weights.least,
        rows_left_out=counted.left_out | ({UNEXPOSED: unexposed} if unexposed else {}),
        columns_left_out=left_out,
        relative_weights=relative,
        weight_scale=counted.weights.scale,
        prefix=prefix,
    )


def is_sampled(n_rows: int, sample_size: int) -> bool:
    return n_rows >= 4 * sample_size


def _target_and_weight(source: Source, request: Request) -> tuple[Column, Column | None]:
    target = source.column(request.target)
    if target.kind is Kind.OTHER:
        raise SqltreeError(f"The target {target.name!r} is of type {target.type}: cast it first.")
    if target in map(source.column, request.categorical):
        target = replace(target, categorical=True)
    weight = None if request.weight is None else source.column(request.weight)
    if weight and weight.kind not in NUMBERS:
        raise SqltreeError(f"The weight {weight.name!r} must be a number, not {weight.type}.")
    if weight and weight.name == target.name:
        raise SqltreeError(f"{target.name!r} cannot be both the target and the weight.")
    return target, weight


def _grouping_columns(
    source: Source, request: Request, with_roles: Sequence[Column | None]
) -> list[Column]:
    columns = list(dict.fromkeys(map(source.column, request.by)))
    for column in columns:
        if column.name in {each.name for each in with_roles if each}:
            raise SqltreeError(f"by cannot name {column.name!r}: it is the target or a weight.")
        if column.kind is Kind.OTHER:
            raise SqltreeError(f"by names {column.name!r}, of type {column.type}: cast it first.")
    return [replace(column, categorical=True) for column in columns]


def _candidates(
    source: Source, request: Request, target: Column, weight: Column | None, exposure: Column | None
) -> tuple[list[Column], dict[str, str]]:
    """The columns that may be features, and the reasons why others may not."""
    roles = {target.name: "the target"} | ({weight.name: "the weight"} if weight else {})
    roles |= {exposure.name: "the exposure"} if exposure else {}
    excluded = {source.column(name).name for name in request.exclude}
    categorical = {source.column(name).name for name in request.categorical}
    named = request.features is not None
    wanted = dict.fromkeys(map(source.column, request.features or ())) if named else source.columns
    columns, left_out = [], {}
    for column in wanted:
        if named and column.name in roles:
            raise SqltreeError(
                f"{column.name!r} is {roles[column.name]}, so it cannot be a feature."
            )
        if column.name in roles or column.name in excluded:
            continue
        if column.name in source.row_labels and not named:
            left_out[column.name] = ROW_LABELS
        elif column.kind is not Kind.OTHER:
            columns.append(
                replace(column, categorical=True) if column.name in categorical else column
            )
        elif named:
            raise SqltreeError(
                f"The feature {column.name!r} is of type {column.type}: cast it first."
            )
        elif column.type == "NULL":
            left_out[column.name] = "it is NULL in every row"
        else:
            left_out[column.name] = f"its type, {column.type}, cannot be split"
    if len(columns) > MAX_COLUMNS:
        raise SqltreeError(
            f"The source has {len(columns):,} usable columns, and the limit is {MAX_COLUMNS:,}. "
            "Choose some with features."
        )
    return columns, left_out


def _count_rows(
    engine: Engine, rows: Expr, target: Column, weight: Column | None, weight_type: str | None
) -> _Count:
    [found] = engine.fetch(queries.row_totals(rows, target, weight), "Count the rows")
    read, without_target, used, *facts = found
    amount, low, high, *of_weights = facts if target.kind in NUMBERS else (0, 0, 0, *facts)
    if not read:
        raise SqltreeError("The source has no rows.")
    if weight:
        weights.refuse_wrong(weight, of_weights)
    reasons = {"no target": without_target, "no weight, or 0": read - without_target - used}
    left_out = {reason: count for reason, count in reasons.items() if count}
    if not used:
        needs = f"a value of {target.name!r}" + (" and a weight above 0" if weight else "")
        raise SqltreeError(f"None of the source's {read:,} rows has {needs}.")
    weighed = (
        weights.read(weight, of_weights, used, weight_type) if weight else Weights(float(used), 1.0)
    )
    mean = float(amount or 0) * weighed.scale / weighed.total
    return _Count(read, used, left_out, weighed, mean, (float(low or 0), float(high or 0)))


def _rates(
    engine: Engine,
    rows: Expr,
    target: Column,
    weight: Column | None,
    classes: Mapping[str, int],
    mean: float,
) -> tuple[float, ...]:
    """To twelve digits, so that the order of a sum does not show."""
    amounts: Mapping[str, float] = classes
    if classes and weight:
        query = queries.weights_by(rows, 0, as_text(value(target), target), weight)
        found = engine.fetch(query, "Weigh each class")
        amounts = {canonical(label, target.kind): amount for _, label, amount in found}
    rates = [amounts[label] / sum(amounts.values()) for label in classes] if classes else [mean]
    return tuple(float(f"{rate:.12g}") for rate in rates)


def _classes(
    engine: Engine,
    rows: Expr,
    sample: Expr,
    target: Column,
    task: Task | None,
    only_classes: str,
    regresses_whole: bool,
) -> dict[str, int]:
    """Each class and its rows, or none for regression."""
    name = repr(target.name)
    if task == "regression":
        if target.kind not in NUMBERS:
            raise SqltreeError(f"Regression needs a number, but {name} is of type {target.type}.")
        return {}
    by_values = target.kind in NUMBERS and not target.categorical and task is None
    limit = MOST_AMBIGUOUS_VALUES if by_values else MAX_CLASSES
    classes: dict[str, int] = {}
    distinct = 0
    # A sample with too many values spares a pass over all the rows.
    for some in [rows] if sample is rows or target.kind is Kind.BOOLEAN else [sample, rows]:
        found = common_values(engine, some, [target], limit, f"List the values of {name}")
        if found:
            values, distinct, counts, _ = found[target.name]
            classes = dict(zip(values, counts, strict=True))
        if distinct > limit:
            break
    if by_values and distinct > 2:
        whole = distinct <= MOST_AMBIGUOUS_VALUES and all(float(v).is_integer() for v in classes)
        whole = whole and not regresses_whole
        if whole and not only_classes:
            raise SqltreeError(
                f"The target {name} holds {distinct} whole numbers, which could be classes or "
                "quantities. Set task to 'classification' or 'regression'."
            )
        if only_classes and not whole:
            raise SqltreeError(
                f"{only_classes} predicts classes, but {name} looks like a quantity. Use CART, "
                f"RandomForest or MARS for regression, or list {name} in categorical."
            )
        if not whole:
            return {}
    if distinct > MAX_CLASSES:
        raise SqltreeError(
            f"The target {name} has at least {distinct:,} distinct values, and the limit is "
            f"{MAX_CLASSES} classes. Is it the right column? If so, group its values first."
        )
    return classes
