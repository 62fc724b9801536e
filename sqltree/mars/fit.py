"""From a source to splines: prepare, grow, prune, and describe the result."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from sqltree.engines.base import Engine
from sqltree.errors import require
from sqltree.mars.backward import backward
from sqltree.mars.basis import Basis
from sqltree.mars.design import Design
from sqltree.mars.evidence import supported
from sqltree.mars.forward import Settings, forward
from sqltree.mars.logistic import MOST_PASSES, fit_logistic
from sqltree.mars.sums import Factors
from sqltree.model.columns import NUMBERS
from sqltree.model.splines import MOST_LOG_ODDS, Hinge, Quality, Splines, Term
from sqltree.prepare.encoding import DEFAULT_BINS, Encoding, MaxBins, encode
from sqltree.prepare.profile import Profile, Request, profile
from sqltree.prepare.summary import leak_note
from sqltree.prepare.target import Numeric
from sqltree.sqlkit.relations import Source


def prepare(engine: Engine, source: Source, request: Request, max_bins: MaxBins) -> Encoding:
    with engine.snapshot():
        described = profile(engine, source, request, None, regresses_whole=True)
        require(
            len(described.classes) <= 2,
            f"MARS predicts a number or one of two classes, but {described.target.name!r} has "
            f"{len(described.classes)} classes. Use CART or RandomForest.",
        )
        engine.log.progress = 0.05
        encoding = encode(
            engine, described, max_bins, auto_bins=DEFAULT_BINS, keep_values=True, tame=True
        )
    engine.log.progress = 0.15
    return encoding


def default_max_terms(described: Profile) -> int:
    """earth's rule, in which a categorical column counts once for each value but the first."""
    extra = sum(max(len(each.values) - 2, 0) for each in described.categories.values())
    return min(200, max(20, 2 * (len(described.features) + extra))) + 1


def fit_splines(
    design: Design, encoding: Encoding, settings: Settings
) -> tuple[Splines, list[str], list[str]]:
    """The model, what the user should know about it, and how its size was chosen."""
    basis, described = Basis(design), encoding.profile
    stopped = forward(basis, settings)
    design.engine.log.stage = "pruning"
    kept = by_gcv = backward(basis, settings.penalty)
    if settings.cautious:
        kept = supported(basis, by_gcv, relative_weights=described.relative_weights)
    design.engine.log.progress = 0.9
    coefficients, error, _ = basis.solve(kept)
    if isinstance(encoding.rows.target, Numeric):
        coefficients[0] += encoding.rows.target.centre
    quality = _quality(basis, kept, error, settings.penalty, stopped)
    notes = _notes(basis, kept, described, stopped)
    if len(kept) == 1 and settings.degree == 1 and len(described.features) > 1:
        notes.append("If columns matter only together, set degree to 2.")
    if len(described.classes) == 2:
        design.engine.log.stage = "logistic fit"
        coefficients, log_loss, converged = fit_logistic(basis, kept)
        quality = replace(quality, log_loss=log_loss)
        if not converged:
            notes.append(f"The logistic fit had not settled after {MOST_PASSES} passes.")

    intercept, terms = float(coefficients[0]), []
    for k, coefficient in zip(kept[1:], coefficients[1:].tolist(), strict=True):
        factors, shift = _plainest(design, basis.terms[k])
        intercept += coefficient * shift
        terms.append(Term(coefficient, factors))
    terms.sort(key=_reading_order)
    used = sorted({feature for k in kept for feature in _features(basis.terms[k])})
    without = [[k for k in kept if feature not in _features(basis.terms[k])] for feature in used]
    inputs = tuple(design.table.axes.get(feature) or design.levels[feature] for feature in used)
    gains = tuple(max(basis.solve(rest)[1] - error, 0.0) for rest in without)
    bounds = _bounds(described) if terms and not settings.extrapolate else None
    splines = Splines(intercept, tuple(terms), inputs, gains, quality, bounds)
    return splines, notes, _choices(len(by_gcv), len(kept))


def _bounds(described: Profile) -> tuple[float, float]:
    """The target's range. No probability is nearer to 0 or 1 than half a row of the table."""
    if not described.target.categorical:
        return described.target_range
    most = min(math.log(2 * max(described.weight_used, described.rows_used) + 1), MOST_LOG_ODDS)
    return -most, most


def _choices(n_by_gcv: int, n_kept: int) -> list[str]:
    if n_kept == n_by_gcv:
        return []
    return [
        f"Of the {n_by_gcv} terms that GCV chose, {n_by_gcv - n_kept} went because chance or a few "
        "extreme rows could explain them. Setting penalty keeps GCV's choice."
    ]


def _features(factors: Factors) -> list[int]:
    return [factor.feature for factor in factors]


def _reading_order(term: Term) -> tuple[object, ...]:
    knots = [factor.knot for factor in term.factors if isinstance(factor, Hinge)]
    return len(term.factors), _features(term.factors), knots


def _plainest(design: Design, factors: Factors) -> tuple[Factors, float]:
    """A line alone as x, not x - low, unless it is far from 0. Also gives the constant left out."""
    line = factors[0]
    if len(factors) == 1 and isinstance(line, Hinge) and line.side == "both":
        axis = design.table.axes[line.feature]
        plain = design.features[line.feature].kind in NUMBERS and not axis.origin
        if plain and abs(axis.low) <= 10 * (axis.high - axis.low):
            return (replace(line, knot=0.0),), -line.knot
    return factors, 0.0


def _quality(
    basis: Basis, kept: Sequence[int], error: float, penalty: float, stopped: str
) -> Quality:
    gcv, null_gcv = basis.gcv(kept, error, penalty), basis.gcv([0], basis.null_error, penalty)
    return Quality(
        r2=1 - error / basis.null_error if len(kept) > 1 else 0.0,
        gcv=gcv if math.isfinite(gcv) else None,
        generalised_r2=1 - gcv / null_gcv if len(kept) > 1 else None,
        forward_terms=len(basis),
        stopped=stopped,
    )


def _notes(basis: Basis, kept: Sequence[int], described: Profile, stopped: str) -> list[str]:
    if len(kept) == 1:
        return [_why_constant(basis, described, stopped)]
    alone: dict[int, list[int]] = {}
    for k in kept:
        if len(basis.terms[k]) == 1:
            alone.setdefault(basis.terms[k][0].feature, [0]).append(k)
    return [
        note
        for feature, terms in alone.items()
        for note in leak_note(
            described, described.features[feature], 1 - basis.solve(terms)[1] / basis.null_error
        )
    ]


def _why_constant(basis: Basis, described: Profile, stopped: str) -> str:
    start = "The model is a constant"
    if not described.features and described.columns_left_out:
        return f"{start}, as every column was left out. Name one in features to use it."
    if len(basis) == 1:
        return f"{start}, as {stopped}."
    if basis.weight < described.rows_used / 2:
        return (
            f"{start}, as its weights add up to only {basis.weight:.3g} rows. "
            "Set weight_type to 'relative'."
        )
    why = f"{start}, as no term predicts {described.target.name!r} better than chance could."
    if len(backward(basis, 0)) == 1:
        return why
    return f"{why} To see the best terms anyway, set penalty to 0."
