"""What any fit tells the user about their data."""

from collections.abc import Sequence

from sqltree.inputs import BLANKS
from sqltree.model.columns import Column
from sqltree.model.fitted import Summary
from sqltree.model.limits import MANY_CATEGORIES
from sqltree.prepare.profile import Profile

LEAK_SHARE = 0.95  # of the target's impurity that one column removes
LEAK_ROWS = 50  # in fewer, a perfect column is a textbook example
SURVEY_WEIGHT = 20  # a table of counts seldom has none smaller


def summarise(
    profile: Profile, *, binned: bool, notes: Sequence[str], choices: Sequence[str]
) -> Summary:
    return Summary(
        source=profile.label,
        rows_read=profile.rows_read,
        rows_used=profile.rows_used,
        weight_used=profile.weight_used,
        weight_column=profile.weight_name,
        rows_left_out=profile.rows_left_out,
        columns_left_out=profile.columns_left_out,
        binned=binned,
        class_rows=profile.class_rows,
        rates=profile.rates,
        relative_weights=profile.relative_weights,
        tamed_to=profile.target_range if profile.tamed else None,
        weight_scale=profile.weight_scale,
        kept_values={
            profile.features[index].name: len(each.values)
            for index, each in profile.categories.items()
            if each.distinct > MANY_CATEGORIES
        },
        notes=(*profile.notes, *_blank_class_notes(profile), *_weight_notes(profile), *notes),
        choices=tuple(choices),
    )


def _blank_class_notes(profile: Profile) -> list[str]:
    return [
        f"{rows:,} rows have the text {label!r} as their class. If that means no value, make it "
        "NULL, or list it in the file option missing."
        for label, rows in zip(profile.classes, profile.class_rows, strict=True)
        if label in BLANKS
    ]


def _weight_notes(profile: Profile) -> list[str]:
    if not profile.weights_are_copies or profile.least_weight < SURVEY_WEIGHT:
        return []
    return [
        f"The weights count as {profile.weight_used:,.0f} rows in all. If they are survey weights "
        "and not counts, set weight_type to 'relative', or the model will fit noise."
    ]


def leak_note(profile: Profile, column: Column, explained: float) -> list[str]:
    """A warning, if that share of the target's variation is suspiciously much for one column."""
    if explained < LEAK_SHARE or profile.rows_used < LEAK_ROWS:
        return []
    return [
        f"{column.name!r} nearly decides {profile.target.name!r} alone, which is a likely leak. "
        "If it is not known before the target is, exclude it."
    ]
