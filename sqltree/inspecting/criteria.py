"""The criterion that grew a fitted tree, so that its formula can run on the user's own table."""

from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree
from sqltree.trees.criteria.base import Criterion
from sqltree.trees.criteria.c45 import GainRatio
from sqltree.trees.criteria.cart import Impurity
from sqltree.trees.criteria.chaid import ChiSquare
from sqltree.trees.criteria.grain import GrainRatio
from sqltree.trees.criteria.id3 import InformationGain
from sqltree.trees.thawing import problem_of


def criterion_of(fitted: Fitted, tree: Tree) -> Criterion | None:
    """None for an algorithm of the user's own. Options that no score depends on are left out."""
    problem, options = problem_of(fitted, tree), fitted.options
    match fitted.algorithm:
        case "grain":
            return GrainRatio(problem, prune=True, strict=bool(options.get("strict")))
        case "id3":
            return InformationGain(problem, prune=True)
        case "c45":
            return GainRatio(problem, prune=True)
        case "cart":
            return Impurity(problem, measure=str(options.get("criterion")), prune=True)
        case "chaid":
            return ChiSquare(problem)
    return None
