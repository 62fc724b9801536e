"""The criterion that grew a fitted tree, to explain a split or to choose another."""

from sqltree.model.fitted import Fitted
from sqltree.trees.criteria.base import Criterion, Problem
from sqltree.trees.criteria.c45 import GainRatio
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.criteria.chaid import ChiSquare
from sqltree.trees.criteria.grain import GrainRatio
from sqltree.trees.criteria.id3 import InformationGain


def criterion_of(fitted: Fitted, problem: Problem) -> Criterion | None:
    """None for an algorithm of the user's own. Options that only prune are left out."""
    options = fitted.options
    match fitted.algorithm:
        case "grain":
            return GrainRatio(problem, prune=True, strict=bool(options.get("strict")))
        case "id3":
            return InformationGain(problem, prune=True)
        case "c45":
            return GainRatio(problem, prune=True, needs_gain=False)
        case "cart":
            return Impurity(problem, measure=str(options.get("criterion")), prune=True)
        case "chaid":
            return ChiSquare(
                problem, alpha_merge=options["alpha_merge"], merge_share=options["merge_share"]
            )
    return None
