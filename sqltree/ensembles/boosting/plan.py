"""A boosted model's options, with every default settled."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    rounds: int  # the most
    most_sql_bytes: float  # the rounds also end before the scoring SQL would outgrow this
    learning_rate: float
    max_depth: int
    min_leaf: float
    smoothing: float  # in rows
    split_penalty: float
    screens: bool  # whether most trees read only the columns that have proved useful
    directions: Mapping[int, int]  # by feature: 1 if the score may only rise, -1 if only fall
