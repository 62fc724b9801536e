"""A loss as it applies to the working rows: where the scores start, and their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

from msgspec.structs import replace

from sqltree.engines.base import Engine
from sqltree.ensembles.boosting.dealing import Deal
from sqltree.ensembles.boosting.exact import exact_sum, rounded, unit_for
from sqltree.ensembles.boosting.pool import Pool
from sqltree.losses import Loss
from sqltree.losses.links import predicted, predictions_at, scores_at
from sqltree.model.ensemble import Ensemble
from sqltree.prepare.profile import Profile
from sqltree.prepare.target import Target, Totals, by_class
from sqltree.sqlkit.build import Expr, case, named, own, pick, product, ref, sql
from sqltree.sqlkit.relations import subquery


@dataclass(frozen=True)
class Gradients(Target):
    """Each score's gradient, and its hessian unless that is the row's weight. Last comes the
    sum of the gradients' squares. All are weighted, and rounded so that their sums are exact."""

    task = "regression"

    n_scores: int
    has_hessians: bool

    @property
    def sum_names(self) -> tuple[str, ...]:
        kinds = ("gradient", "hessian") if self.has_hessians else ("gradient",)
        return (*(f"{kind}_{k}" for kind in kinds for k in range(self.n_scores)), "squares")

    @property
    def summed(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.sum_names

    def aggregates(self, weights: Sequence[Expr], table: str | None) -> list[Expr]:
        return [named(sql("SUM($x)", x=ref(label, table)), label) for label in self.sum_names]

    def sums(self, weight: Expr) -> list[Expr]:
        return [ref(label) for label in self.sum_names]

    def value(self, totals: Totals) -> tuple[float, ...]:
        """The mean gradients."""
        return tuple(total / totals.weight for total in totals.sums[: self.n_scores])


@dataclass(frozen=True)
class Objective:
    loss: Loss
    n_classes: int
    exposed: bool
    base: tuple[float, ...]
    factors: tuple[float, ...]  # what each class's rows count for

    @property
    def target(self) -> Gradients:
        return Gradients(len(self.base), self.loss.hessian(own(1.0)) is not None)

    @property
    def reweighted(self) -> bool:
        """Whether some classes were sampled, so that their rows count for more."""
        return max(self.factors) > 1

    @property
    def factor(self) -> Expr:
        return by_class(self.factors)

    def predicted(self, scores: Sequence[Expr]) -> tuple[dict[str, Expr], list[Expr]]:
        """The steps from scores to predictions, and references to those."""
        steps, rates = predicted(self.loss.link, scores)
        named_rates = {f"prediction_{k}": self._exposed(rate) for k, rate in enumerate(rates)}
        return steps | named_rates, [ref(label) for label in named_rates]

    def at_start(self) -> list[Expr]:
        """The predictions before any tree."""
        rates = predictions_at(self.loss.link, self.base)[-len(self.base) :]
        return [self._exposed(own(rate)) for rate in rates]

    def gradients(self, predictions: Sequence[Expr]) -> list[Expr]:
        """For one row: the gradients, and then any hessians."""
        slopes = [self.loss.gradient(self._observed(k), p) for k, p in enumerate(predictions)]
        return [*slopes, *filter(None, map(self.loss.hessian, predictions))]

    def row_loss(self, predictions: Sequence[Expr]) -> Expr:
        if not self.n_classes:
            return self.loss.loss(ref("target"), predictions[0])
        shares = list(predictions)
        if self.n_classes == 2:
            shares.insert(0, sql("1 - $p", p=shares[0].copy()))
        return self.loss.loss(own(1.0), pick(ref("target"), shares))

    def _observed(self, score: int) -> Expr:
        if not self.n_classes:
            return ref("target")
        own_class = 1 if self.n_classes == 2 else score
        return case([(sql("target = $k", k=own_class), 1.0)], 0.0)

    def _exposed(self, rate: Expr) -> Expr:
        return product([rate, ref("exposure")]) if self.exposed else rate


def objective_of(engine: Engine, profile: Profile, deal: Deal, loss: Loss) -> Objective:
    """The scores start from the best constant."""
    exposed = bool(profile.exposure)
    if not profile.classes:
        base = _best_constant(engine, deal.pool, loss, exposed=exposed)
        return Objective(loss, 0, exposed, base, (1.0,))
    relative = tuple(float(f"{factor:.10g}") for factor in deal.factors)
    base = scores_at(loss.link, profile.rates)
    return Objective(loss, len(profile.classes), exposed, base, relative)


def with_class_weights(ensemble: Ensemble, factors: Sequence[float]) -> Ensemble:
    """Under the log loss, weights multiply the best odds alike in every row. To train on them
    would only add noise."""
    if len(factors) < 2:
        return ensemble
    return replace(ensemble, base=tuple(map(add, ensemble.base, scores_at("logit", factors))))


def _best_constant(engine: Engine, pool: Pool, loss: Loss, *, exposed: bool) -> tuple[float, ...]:
    purpose = "Find the best constant, to start from"
    if loss.leaf_quantile is not None:
        rows = sql(
            "SELECT 0 AS node, target AS residual, $weight AS share FROM $pool",
            weight=rounded(ref("weight"), pool.unit),
            pool=pool.table,
        )
        query = residual_quantiles(subquery(rows, "residuals"), loss.leaf_quantile)
        return (engine.fetch(query, purpose)[0][1],)
    # Less its least value, a target that is far from 0 keeps its precision.
    least = 0.0
    if loss.link == "identity":
        [(least,)] = engine.fetch(sql("SELECT MIN(target) FROM $pool", pool=pool.table), purpose)
    y = sql("target - $least", least=least) if least else ref("target")
    terms = loss.start(y, ref("exposure") if exposed else 1.0)
    sizes = greatest_sizes(engine, pool.table, terms)
    sums = [
        exact_sum(product([ref("weight"), term]), unit_for(size * sum(pool.weights)))
        for term, size in zip(terms, sizes, strict=True)
    ]
    query = sql("SELECT $sums FROM $pool", sums=sums, pool=pool.table)
    [(amount, per)] = engine.fetch(query, purpose)
    return scores_at(loss.link, [least + amount / per])


def greatest_sizes(engine: Engine, rows: Expr, terms: Sequence[Expr]) -> list[float]:
    sizes = [sql("MAX(ABS($x))", x=term) for term in terms]
    query = sql("SELECT $sizes FROM $rows", sizes=sizes, rows=rows)
    return [
        float(size) for size in engine.fetch(query, "Find how finely to round for exact sums")[0]
    ]


def residual_quantiles(rows: Expr, quantile: float) -> Expr:
    """(node, the quantile of `residual` there), by the weight `share`."""
    return sql(
        """
        SELECT node, MIN(residual) AS step FROM (
            SELECT node, residual, SUM(share) OVER (PARTITION BY node ORDER BY residual) AS so_far,
                SUM(share) OVER (PARTITION BY node) AS total
            FROM $rows
        ) AS ranked WHERE so_far >= $quantile * total GROUP BY node
        """,
        rows=rows,
        quantile=quantile,
    )
