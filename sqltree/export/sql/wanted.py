"""What a caller can ask of scoring."""

from dataclasses import dataclass

from sqltree.errors import require
from sqltree.options import between, whole


@dataclass(frozen=True)
class Wanted:
    """The columns that scoring adds."""

    proba: bool = False
    segments: bool = False  # each row's leaf, and its rule
    prefix: str = ""  # put before every new column's name
    threshold: float | None = None  # the class of interest is predicted from this probability up
    positive: object = None  # the class of interest, if it is not the model's own
    contributions: bool = False
    reasons: int = 0

    def __post_init__(self) -> None:
        require(isinstance(self.prefix, str), f"prefix must be text, not {self.prefix!r}.")
        for switch in "proba", "segments", "contributions":
            given = getattr(self, switch)
            require(given in (True, False, None), f"{switch} must be True or False, not {given!r}.")
        check_threshold(self.threshold)
        whole(0, 20).or_(None).check("reasons", self.reasons)


def check_threshold(threshold: object) -> None:
    between(0, 1).or_(None).check("threshold", threshold)
