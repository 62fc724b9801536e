"""The comment that opens a log: what its features, codes and classes stand for."""

from sqltree.export.words import listed, show, show_value
from sqltree.prepare.encoding import Encoding
from sqltree.prepare.layout import Layout

MOST_CODES = 12  # of a column, spelled out

_PACKING = (
    "The codes are compressed into the 64-bit columns codes_0, codes_1 and so on, because",
    "writing and reading a table costs by the column. (codes_0 >> 6) & 63 reads bits 6 to 11.",
)


def legend(encoding: Encoding) -> list[str]:
    profile, layout = encoding.profile, encoding.rows.layout
    lines = ["Each value becomes a small whole number, its `code`. Code 0 is a missing value."]
    lines += _PACKING if layout.packed else ()
    for index, column in enumerate(profile.features):
        name = f"{show(column.name)}{_place(layout, index)}"
        lines.append(f"  feature {index} is {name}: {_codes(encoding, index)}")
    target = show(profile.target.name)
    if not profile.target.categorical:
        return [*lines, f"`target` is {target}, less a typical value to keep its sums precise."]
    lines.append(f"`target` is the class of {target}, and `class_…` the weight of a class's rows.")
    for k, label in enumerate(profile.classes):
        lines.append(f"  class_{k} is {target} = {show_value(label, profile.target)}")
    return lines


def _place(layout: Layout, feature: int) -> str:
    field = layout.fields[feature]
    last_bit = field.shift + field.bits - 1
    bits = f" (bits {field.shift} to {last_bit} of {layout.words[field.word]})"
    return bits if layout.packed else ""


def _codes(encoding: Encoding, feature: int) -> str:
    column = encoding.profile.features[feature]
    if categories := encoding.profile.categories.get(feature):
        shown = categories.values[: MOST_CODES + 2]
        codes = [f"{code} = {show_value(v, column)}" for code, v in enumerate(shown, 1)]
        pooled = f"; {len(categories.values) + 1} = any rare value" if categories.pooled else ""
        return listed(codes + categories.values[len(shown) :], MOST_CODES) + pooled
    if feature not in encoding.bins:
        return "1 is its smallest value, 2 the next, and so on"
    edges = encoding.bins[feature].edges
    shown = [show_value(edge, column) for edge in edges[: MOST_CODES + 1]]
    bins = [f"{code} from {edge}" for code, edge in enumerate(shown + edges[len(shown) :], 2)]
    return listed([f"1 below {shown[0]}", *bins], MOST_CODES) if edges else "1 is any value"
