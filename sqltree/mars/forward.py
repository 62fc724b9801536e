"""The forward pass: add the best pair of hinges, again and again."""

import math
from dataclasses import dataclass

import numpy as np

from sqltree.mars.basis import EXACT_FIT, Basis
from sqltree.mars.candidates import Candidate, Parent, first_best
from sqltree.mars.evidence import price_of_luck
from sqltree.mars.sums import TARGET, Product, combination, is_active, term

MOST_PARENTS = 40  # past this many, those with the least to offer are given up
HOPELESS = 11  # times the intercept's GCV: a generalised R² of -10
PATIENCE = 4  # steps in a row that gain no more than luck would; one may open the way to a product
LUCK = 0.1


@dataclass(frozen=True)
class Settings:
    degree: int
    max_terms: int
    penalty: float
    threshold: float
    cautious: bool  # whether terms must also pass `evidence`
    extrapolate: bool


def forward(basis: Basis, settings: Settings) -> str:
    """Grow the basis, and say why that ended."""
    if not basis.null_error:
        return "the target is constant"
    if not basis.design.features:
        return "no column is usable"
    engine, parents = basis.design.engine, dict[int, Parent]()
    started, scanned, last_real = engine.log.progress, 0, 0
    steps = (settings.max_terms - 1) // 2  # as in earth, each counts as a pair of terms
    null_gcv = basis.gcv([0], basis.null_error, settings.penalty)
    for step in range(1, steps + 1):
        engine.log.stage = f"term {len(basis) + 1}"
        _scan(basis, parents, scanned, settings.degree, f"Step {step}: sum each bin and category")
        scanned, error = len(basis), basis.error
        best = _choose(parents, basis.price_of_freedom(error))
        if best:
            new = [(*best.parent, factor) for factor in best.factors]
            basis.add(new, best.freedom, f"Step {step}: multiply the new terms by the others")
        engine.log.progress = started + (0.9 - started) * step / steps
        if len(basis) == scanned:
            return "no term improves the fit"
        if basis.error <= max(settings.threshold, EXACT_FIT) * basis.null_error:
            return f"R² reached {1 - settings.threshold:g}"
        if error - basis.error < settings.threshold * basis.null_error:
            return f"R² rose by less than {settings.threshold:g}"
        if basis.gcv(range(len(basis)), basis.error, settings.penalty) >= HOPELESS * null_gcv:
            return "there are too few rows for more terms"
        if error - basis.error > price_of_luck(basis, scanned, LUCK) * basis.error / basis.weight:
            last_real = step
        if settings.cautious and step - last_real >= PATIENCE:
            return f"{PATIENCE} steps in a row gained no more than chance would"
    return f"max_terms allows only {steps} step{'s' * (steps > 1)}"


def _scan(
    basis: Basis, parents: dict[int, Parent], scanned: int, degree: int, purpose: str
) -> None:
    """Bring the parents up to date with the terms from `scanned` on, and add the new parents."""
    size = len(basis)
    fresh = [k for k in range(scanned, size) if len(basis.terms[k]) < degree]
    directions = {
        f"sqltree_direction_{k}": combination(basis.directions[: k + 1, k].tolist())
        for k in range(scanned, size)
        if parents
    }
    active = {f"sqltree_active_{k}": is_active(k) for k in fresh}
    products: list[tuple[Product, int]] = [
        ((*term(k), direction), 1) for k in parents for direction in directions
    ]
    for k, label in zip(fresh, active, strict=True):
        products += [((label,), 0), ((*term(k), TARGET), 1)]
        products += [(term(k) + term(other), 2 if other == k else 1) for other in range(size)]
    sums = iter(basis.design.cell_totals(basis.terms, directions | active, products, purpose))

    for parent in parents.values():
        parent.project(np.stack([next(sums) for _ in directions], axis=1), basis.target[scanned:])
    for k in fresh:
        weight, target, *with_terms = (next(sums) for _ in range(size + 2))
        parents[k] = Parent(basis.design, basis.terms[k], weight, with_terms[k], target)
        projected = np.stack([each[:, :2] for each in with_terms], axis=2) @ basis.directions
        parents[k].project(projected.swapaxes(1, 2), basis.target)


def _choose(parents: dict[int, Parent], price: float) -> Candidate | None:
    offers = {k: list(parent.candidates(price)) for k, parent in parents.items()}
    worth = {k: max((c.score for c in offers[k]), default=-np.inf) for k in parents if k}
    for k in sorted(worth, key=lambda k: -worth[k])[MOST_PARENTS:]:
        del parents[k]
    found = [candidate for offer in offers.values() for candidate in offer]
    # An interaction is the best of many parents' offers, so it is likelier to have fitted noise.
    search = price * math.log(len(offers))
    scores = np.array([c.score - search * bool(c.parent) for c in found])
    return found[first_best(scores)] if found else None
