"""The learners: what users configure, and call `fit` on."""

from sqltree.errors import unknown
from sqltree.learners.base import Learner
from sqltree.learners.boosting import GradientBoosting
from sqltree.learners.c45 import C45
from sqltree.learners.cart import CART
from sqltree.learners.chaid import CHAID
from sqltree.learners.forest import RandomForest
from sqltree.learners.grain import GrainTree
from sqltree.learners.id3 import ID3
from sqltree.learners.mars import MARS

__all__ = [
    "C45",
    "CART",
    "CHAID",
    "ID3",
    "LEARNERS",
    "MARS",
    "GradientBoosting",
    "GrainTree",
    "Learner",
    "RandomForest",
    "learner_named",
]

LEARNERS: dict[str, type[Learner]] = {
    learner.algorithm: learner
    for learner in (GrainTree, ID3, C45, CART, CHAID, MARS, RandomForest, GradientBoosting)
}


def learner_named(algorithm: str) -> type[Learner]:
    if algorithm.lower() not in LEARNERS:
        raise unknown("algorithm", algorithm, LEARNERS)
    return LEARNERS[algorithm.lower()]
