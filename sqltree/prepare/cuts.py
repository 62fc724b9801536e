"""Turning a cut between two codes back into a value."""

from collections.abc import Collection, Sequence

from sqltree.engines.base import Engine
from sqltree.model.columns import NUMBERS, canonical, midpoint
from sqltree.prepare import codes as queries
from sqltree.prepare.encoding import Encoding

Gap = tuple[int, int, int]  # a feature, and the nearest codes on either side of a cut


def middle(gap: tuple[int, int]) -> int:
    """The last code below a cut that lies halfway between two codes."""
    return (sum(gap) - 1) // 2


def place_cuts(
    engine: Engine, encoding: Encoding, gaps: Collection[Gap], *, on_a_value: bool
) -> dict[Gap, tuple[int, str]]:
    """For each gap, a cut near its middle: the last code below the cut, and the cut's value.

    With `on_a_value`, an exact cut is the table's greatest value not above the middle, as in C4.5.
    """
    if encoding.max_bins or not gaps:
        codes = {gap: middle(gap[1:]) for gap in gaps}
        return {gap: (code, encoding.bins[gap[0]].edges[code - 1]) for gap, code in codes.items()}
    kinds = [column.kind for column in encoding.profile.features]
    at = _values(engine, encoding, [(feature, code) for feature, *ends in gaps for code in ends])
    if not on_a_value:
        return {
            (f, low, high): (middle((low, high)), midpoint(at[f, low], at[f, high], kinds[f]))
            for f, low, high in gaps
        }
    codes = {gap: gap[1] for gap in gaps}
    wide = [gap for gap in gaps if gap[2] > gap[1] + 1 and kinds[gap[0]] in NUMBERS]
    if wide:
        ends = [(float(at[f, low]), float(at[f, high])) for f, low, high in wide]
        table = engine.constants(
            "gaps",
            gap=range(len(wide)),
            feature=[gap[0] for gap in wide],
            low=[gap[1] for gap in wide],
            high=[gap[2] for gap in wide],
            # A middle can round to just under a value of the data.
            limit_value=[low / 2 + high / 2 + (high - low) * 1e-9 for low, high in ends],
        )
        features = {gap[0]: encoding.profile.features[gap[0]] for gap in wide}
        query = queries.last_codes_below(encoding.rows.table, encoding.rows.layout, features, table)
        codes |= {wide[i]: code for i, code in engine.fetch(query, "Move each cut onto a value")}
        at |= _values(engine, encoding, [(gap[0], codes[gap]) for gap in wide])
    return {gap: (code, at[gap[0], code]) for gap, code in codes.items()}


def _values(
    engine: Engine, encoding: Encoding, wanted: Sequence[tuple[int, int]]
) -> dict[tuple[int, int], str]:
    features = encoding.profile.features
    codes: dict[int, list[int]] = {}
    for feature, code in sorted(set(wanted)):
        codes.setdefault(feature, []).append(code)
    query = queries.values_at(encoding.rows.table, encoding.rows.layout, features, codes)
    return {
        (feature, code): canonical(text, features[feature].kind)
        for feature, code, text in engine.fetch(query, "Look up the values beside each cut")
    }
