"""An ensemble's CASEs as text. To translate and format their syntax trees takes many seconds."""

import math
from collections.abc import Sequence
from functools import cache

from sqltree.export.sql.dialects import Speller, written
from sqltree.export.sql.tree_sql import as_cases
from sqltree.model.columns import Column, Kind
from sqltree.model.tree import Cuts, Groups, Tree
from sqltree.sqlkit.build import Expr, case, column, double, text
from sqltree.sqlkit.dialects import trino
from sqltree.sqlkit.predicates import Condition, Members, condition, predicate


class CaseText:
    """Writes what `tree_sql.lookup` builds, and translates each distinct part once."""

    def __init__(self, features: Sequence[Column], dialect: str) -> None:
        spell = Speller(dialect)
        self._features = features
        # Trino's rules must see a long CASE, to part it.
        self._most_tests = trino.MOST_TESTS if dialect == "trino" else math.inf
        self._predicate = cache(lambda test: spell(predicate(test)))
        self._text = cache(lambda value: spell(text(value)))
        self._spell, self._plain_double = spell, spell(double(0.5)).replace("0.5", "{}")

    def __call__(self, tree: Tree, values: Sequence[float]) -> Expr:
        spelt = as_cases(tree, values, self._test, self._case)
        spelt.set("reads", [column(self._features[f].name) for f in sorted(tree.used_features())])
        return spelt

    def _test(self, split: Cuts | Groups, branch: int) -> str:
        """Put together from its parts, which recur far more often than whole tests do."""
        test = condition(split, branch, self._features[split.feature], unseen=True)
        of, known = test.column, test.known
        if isinstance(known, Members) and not known.values:
            return self._predicate(test)
        if isinstance(known, Members) and of.kind is Kind.TEXT and known.values[1:]:
            sample = self._predicate(Condition(of, Members(("a", "b"), known.negated), False))
            before, _, after = sample.rpartition("'a', 'b'")
            spelt = before + ", ".join(map(self._text, known.values)) + after
        else:
            spelt = self._predicate(Condition(of, known, False))
        if test.missing:
            spelt += f" OR {self._predicate(Condition(of, Members(()), True))}"
        return spelt

    def _value(self, value: float) -> str:
        digits = repr(float(value))
        plain = digits.lstrip("-").replace(".", "").isdigit()
        return self._plain_double.format(digits) if plain else self._spell(double(value))

    def _case(self, arms: list[tuple[str, Expr]], otherwise: float) -> Expr:
        last = self._value(otherwise)
        if not arms:
            return written(last)
        tests = len(arms) + sum(result.args.get("tests", math.inf) for _, result in arms)
        if tests > self._most_tests:
            return case([(written(test), result) for test, result in arms], written(last))
        lines = [*(f"WHEN {test} THEN {result.this}" for test, result in arms), f"ELSE {last}"]
        if len(arms) == 1 and "\n" not in lines[0]:
            return written(f"CASE {' '.join(lines)} END", tests)
        return written("\n".join(["CASE", *lines]).replace("\n", "\n  ") + "\nEND", tests)


def least_length(tree: Tree, features: Sequence[Column], values: Sequence[float]) -> int:
    """A length that the tree's CASE reaches in every dialect, found without writing it."""

    def of_test(split: Cuts | Groups, branch: int) -> int:
        of = features[split.feature]
        known = condition(split, branch, of, unseen=True).known
        listed = known.values if isinstance(known, Members) and of.kind is Kind.TEXT else ()
        return len(f'WHEN "{of.name}" < 0 THEN ') + len("', '".join(listed))

    def of_case(arms: list[tuple[int, int]], otherwise: float) -> int:
        return len(f"CASE ELSE {otherwise} END" if arms else str(otherwise)) + sum(map(sum, arms))

    return as_cases(tree, values, of_test, of_case)
