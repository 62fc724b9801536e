"""What all learners share. Importing this loads no heavy library, so that --help is quick."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from inspect import signature
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, ParamSpec, TypeVar

from sqltree.errors import SqltreeError, require, unknown
from sqltree.options import NAMES, declared, one_of, option, whole

if TYPE_CHECKING:
    from sqltree.engines.base import Engine
    from sqltree.engines.log import OnQuery
    from sqltree.model.columns import Column
    from sqltree.model.ensemble import Ensemble
    from sqltree.model.fitted import Fitted
    from sqltree.model.grouped import Grouped
    from sqltree.model.reference import Distribution
    from sqltree.model.splines import Splines
    from sqltree.model.tree import Tree
    from sqltree.prepare.encoding import Encoding
    from sqltree.prepare.profile import Request
    from sqltree.sqlkit.relations import Hints, Source
    from sqltree.trained import Model

P = ParamSpec("P")
T = TypeVar("T")
WeightType = Literal["frequency", "relative"]
MAX_BINS = whole(2, 4095).or_("auto", None)


class _ChecksOptionNames(ABCMeta):
    """Turns a wrong keyword into an error that says where the option does belong."""

    def __call__(cls: type[T], *args: Any, **options: Any) -> T:
        from sqltree.learners import LEARNERS

        own = [each.name for each in declared(cls)]
        if args:
            raise SqltreeError(f"Name each option, as in {cls.__name__}(max_bins=32).")
        for name in options.keys() - own:
            owners = [o.__name__ for o in LEARNERS.values() if name in o.__dataclass_fields__]
            if owners:
                raise SqltreeError(
                    f"{name} is an option of {', '.join(owners)}, but not of {cls.__name__}."
                )
            raise unknown(f"{cls.__name__} option", name, own)
        learner: T = type.__call__(cls, **options)
        return learner


def _checks_keywords(fit: Callable[P, T]) -> Callable[P, T]:
    """The same for a wrong keyword of `fit`."""
    known = list(signature(fit).parameters)[1:]

    @wraps(fit)
    def checked(*args: P.args, **keywords: P.kwargs) -> T:
        learner = type(args[0])
        for name in sorted(keywords.keys() - known):
            if name in (each.name for each in declared(learner)):
                raise SqltreeError(
                    f"{name} is an option of the learner: write {learner.__name__}({name}=…)."
                )
            require(name != "holdout", "To hold rows out, call sqltree.fit_with_holdout.")
            raise unknown("fit keyword", name, known)
        return fit(*args, **keywords)

    return checked


@dataclass(frozen=True, kw_only=True, repr=False)
class Learner(metaclass=_ChecksOptionNames):
    """An immutable holder of options."""

    algorithm: ClassVar[str]  # its name on the command line and in SQL
    takes_groups: ClassVar[bool] = False

    max_bins: int | Literal["auto"] | None = option(
        "auto",
        MAX_BINS,
        "Bins for each numeric column. auto: exact on small tables, else 255 or 63.",
    )

    def __post_init__(self) -> None:
        for each in declared(type(self)):
            value = getattr(self, each.name)
            each.values.check(each.name, value)
            plain = names(value) if each.values is NAMES else _plain(value)
            object.__setattr__(self, each.name, plain)

    def __repr__(self) -> str:
        changed = [f.name for f in fields(self) if getattr(self, f.name) != f.default]
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in changed)})"

    @_checks_keywords
    def fit(
        self,
        source: object,
        target: str,
        *,
        con: object = None,
        features: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        categorical: Iterable[str] = (),
        weight: str | None = None,
        weight_type: WeightType | None = None,
        exposure: str | None = None,
        by: Iterable[str] | None = None,
        on_query: OnQuery | None = None,
        plans: bool = False,
    ) -> Model:
        """Train on a table, view, SELECT, file, data frame or relation, and return the model.

        `features` limits the columns to those named, and `exclude` leaves some out. Numbers named
        in `categorical` are split by value. `weight` is a column of frequencies if its values are
        all whole, and else of relative weights, unless `weight_type` says which. With `exposure`,
        the prediction is a rate times that column. With `by`, each value of those columns gets a
        tree of its own. `on_query` is called after each statement. With `plans`, each
        of `model.queries` has its query plan.
        """
        from sqltree.engines import connect
        from sqltree.trained import Model

        request = request_of(
            target, features, exclude, categorical, weight, exposure, weight_type, by
        )
        self.check(request)
        with connect(con, source, on_query, plans=plans) as engine:
            rows = engine.open(source, replace(hints_of(request), only_used=True))
            return Model(self.train(engine, rows, request))

    def check(self, request: Request) -> None:
        """Refuse what this learner cannot do, before any row is read."""
        require(
            self.takes_groups or not request.by,
            f"by is for single trees. Give {type(self).__name__} that column as a feature instead.",
        )

    @abstractmethod
    def train(self, engine: Engine, source: Source, request: Request) -> Fitted:
        """Fit within a job that is under way."""

    def _fitted(
        self,
        engine: Engine,
        encoding: Encoding,
        features: tuple[Column, ...],
        body: Tree | Ensemble | Splines | Grouped,
        *,
        resolved: Mapping[str, Any],
        notes: Sequence[str] = (),
        choices: Sequence[str] = (),
        class_factors: tuple[float, ...] = (),
        predictions: Distribution | None = None,
    ) -> Fitted:
        """The finished model. `resolved` has the options that the fit settled."""
        from msgspec.structs import replace

        from sqltree.analysis.reference import gather
        from sqltree.model.fitted import Fitted
        from sqltree.prepare.legend import legend
        from sqltree.prepare.summary import summarise

        profile = encoding.profile
        engine.log.annotate(0, before=legend(encoding))
        fitted = Fitted(
            algorithm=self.algorithm,
            options=self._options_used({"max_bins": encoding.max_bins, **resolved}),
            target=profile.target,
            classes=profile.classes,
            features=features,
            summary=summarise(profile, binned=bool(encoding.bins), notes=notes, choices=choices),
            body=body,
            class_factors=class_factors,
        )
        reference = gather(engine, fitted, encoding, predictions)
        engine.check_unchanged()
        scans = sum(query.scans for query in engine.log.queries)
        return replace(
            fitted,
            summary=replace(fitted.summary, scans=scans),
            exposure=profile.exposure,
            reference=reference,
            queries=tuple(engine.log.queries),
        )

    def _options_used(self, resolved: Mapping[str, Any]) -> dict[str, Any]:
        """The options as a model records them: in JSON's types, with defaults resolved."""
        options = {f.name: getattr(self, f.name) for f in fields(self)} | dict(resolved)
        if isinstance(weights := options.get("class_weight"), Mapping):
            options["class_weight"] = {str(label): factor for label, factor in weights.items()}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in options.items()}


def request_of(
    target: str,
    features: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    categorical: Iterable[str] = (),
    weight: str | None = None,
    exposure: str | None = None,
    weight_type: WeightType | None = None,
    by: Iterable[str] | None = None,
) -> Request:
    from sqltree.prepare.profile import Request

    listed = None if features is None else names(features)
    one_of("frequency", "relative").or_(None).check("weight_type", weight_type)
    require(weight is not None or not weight_type, "weight_type needs a weight column.")
    groups = () if by is None else names(by)
    return Request(
        target, listed, names(exclude), names(categorical), weight, exposure, weight_type, groups
    )


def hints_of(request: Request) -> Hints:
    from sqltree.sqlkit.relations import Hints

    return Hints(
        request.target,
        None if request.features is None else (*request.features, *request.by),
        tuple(name for name in request.exclude if name not in request.by),
        (*request.categorical, *request.by),
        request.weight,
        request.exposure,
        training=True,
    )


def names(given: Iterable[str]) -> tuple[str, ...]:
    """Column names. A lone string is one name, not a list of letters."""
    listed = (
        tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    )
    if not all(isinstance(name, str) for name in listed):
        raise SqltreeError(f"Expected column names, but got {given!r}.")
    return listed


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, and a copy of what the caller could change."""
    if isinstance(value, Mapping):
        return {label: float(factor) for label, factor in value.items()}
    if isinstance(value, Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, Integral) else float(value)
    return value
