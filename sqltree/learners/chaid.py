from __future__ import annotations

from dataclasses import dataclass

from sqltree.learners.base import Learner


@dataclass(frozen=True, kw_only=True, repr=False)
class CHAID(Learner):
    algorithm = "chaid"
