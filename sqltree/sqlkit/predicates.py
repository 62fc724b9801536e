"""The one place where a split becomes a predicate on the source's own columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from sqltree.model.columns import Column
from sqltree.model.tree import Cuts, Groups, Tree
from sqltree.sqlkit.build import Expr, all_of, any_of, binary, column, inline, sql
from sqltree.sqlkit.values import is_known, is_missing, literal, may_be_nan, operand


@dataclass(frozen=True)
class Range:
    """The values between two cuts, either of which may be absent."""

    low: str | None
    high: str | None
    inclusive: bool  # whether a value equal to a cut is below it


@dataclass(frozen=True)
class Members:
    values: tuple[str, ...]
    negated: bool = False  # all values but these


@dataclass(frozen=True)
class Condition:
    """What a branch asks of one column."""

    column: Column
    known: Range | Members  # the known values that pass
    missing: bool  # whether a missing value passes

    def then(self, later: "Condition") -> "Condition":
        """Both this and a condition further down the tree on the same column."""
        first, second = self.known, later.known
        known: Range | Members
        if isinstance(first, Range) and isinstance(second, Range):
            known = Range(second.low or first.low, second.high or first.high, first.inclusive)
        elif isinstance(first, Members) and isinstance(second, Members):
            known = _common(first, second)
        else:
            known = Members(())  # one of them passes missing values alone
        return replace(self, known=known, missing=self.missing and later.missing)


def _common(first: Members, second: Members) -> Members:
    if first.negated and second.negated:
        return Members(tuple(dict.fromkeys(first.values + second.values)), negated=True)
    listed, other = (second, first) if first.negated else (first, second)
    others = set(other.values)
    return Members(tuple(v for v in listed.values if (v in others) != other.negated))


def condition(split: Cuts | Groups, branch: int, of: Column, *, unseen: bool = False) -> Condition:
    """A branch's condition.

    It selects the branch's training rows and no others, in as few words as it can. With `unseen`,
    it also takes its part of the values, and the NULLs, that the node never saw. A row that C4.5
    shares among branches passes none.
    """
    missing = branch == split.missing and not split.shares and (unseen or split.missing_seen)
    if isinstance(split, Cuts):
        if branch > len(split.cuts):
            return Condition(of, Members(()), missing)
        low, high = (None, *split.cuts, None)[branch : branch + 2]
        return Condition(of, Range(low, high, split.inclusive), missing)
    if branch == split.other and (unseen or split.other_seen):
        elsewhere = [v for i, group in enumerate(split.groups) if i != branch for v in group]
        return Condition(of, Members(tuple(elsewhere), negated=True), missing)
    return Condition(of, Members(split.groups[branch]), missing)


def group_condition(of: Column, value: str | None) -> Condition:
    return Condition(of, Members(() if value is None else (value,)), missing=value is None)


def path_conditions(
    tree: Tree, features: Sequence[Column], path: Iterable[tuple[int, int]], *, unseen: bool = False
) -> list[Condition]:
    """The conditions along a path of Tree.walk, merged into one for each column. A group's own
    come first.
    """
    merged = {f: group_condition(features[f], value) for f, value in tree.within}
    for ancestor, branch in path:
        split = tree.nodes[ancestor].split
        assert split
        step = condition(split, branch, features[split.feature], unseen=unseen)
        merged[split.feature] = (
            merged[split.feature].then(step) if split.feature in merged else step
        )
    return list(merged.values())


def where(conditions: Iterable[Condition]) -> Expr:
    return all_of(map(predicate, conditions))


class Clauses:
    """WHERE clauses as text. A tree's nodes share most conditions, so each is rendered once."""

    def __init__(self) -> None:
        self._rendered: dict[Condition, tuple[str, bool]] = {}

    def terms(self, conditions: Sequence[Condition], *, bracketed: bool = False) -> list[str]:
        """Fit to be joined by AND."""
        for test in conditions:
            if test not in self._rendered:
                expression = predicate(test)
                self._rendered[test] = inline(expression), isinstance(expression, exp.Or)
        bracketed = bracketed or len(conditions) > 1
        found = (self._rendered[test] for test in conditions)
        return [f"({term})" if is_or and bracketed else term for term, is_or in found]

    def joined(self, conditions: Sequence[Condition]) -> str:
        return " AND ".join(self.terms(conditions)) or "TRUE"


def predicate(test: Condition) -> Expr:
    """True for the rows that pass, and false or NULL for the rest."""
    of, known = test.column, test.known
    if known == Members(()):
        return is_missing(of) if test.missing else exp.false()
    comparisons = _range(of, known) if isinstance(known, Range) else _members(of, known)
    if not comparisons:
        return exp.true() if test.missing else is_known(of)
    # NaN sorts above every number, so it would pass a test that has no upper bound.
    open_ended = known.high is None if isinstance(known, Range) else known.negated
    if may_be_nan(of) and open_ended and not test.missing:
        comparisons.append(sql("NOT ISNAN($x)", x=column(of.name)))
    return any_of([all_of(comparisons), is_missing(of)]) if test.missing else all_of(comparisons)


def _range(of: Column, within: Range) -> list[Expr]:
    above, below = (exp.GT, exp.LTE) if within.inclusive else (exp.GTE, exp.LT)
    ends: list[tuple[type[exp.Binary], str | None]] = [(above, within.low), (below, within.high)]
    return [binary(sign, operand(of), literal(cut, of)) for sign, cut in ends if cut is not None]


def _members(of: Column, members: Members) -> list[Expr]:
    values = [literal(value, of) for value in members.values]
    if len(values) <= 1:
        return [binary(exp.NEQ if members.negated else exp.EQ, operand(of), v) for v in values]
    listed = exp.In(this=operand(of), expressions=values)
    return [exp.Not(this=listed) if members.negated else listed]
