"""An ensemble's CASEs as text. To translate and format their syntax trees takes many seconds."""

from collections.abc import Sequence
from functools import cache

from sqltree.export.sql.dialects import Speller, check_size, written
from sqltree.export.sql.tree_sql import as_cases
from sqltree.model.columns import Column, Kind
from sqltree.model.tree import Cuts, Groups, Tree
from sqltree.sqlkit.build import Expr, double, text
from sqltree.sqlkit.predicates import Condition, Members, condition, predicate


class CaseText:
    """Writes what `tree_sql.lookup` builds, and translates each distinct part once."""

    def __init__(self, features: Sequence[Column], dialect: str) -> None:
        spell = Speller(dialect)
        self._features, self._dialect, self._length = features, dialect, 0
        self._predicate = cache(lambda test: spell(predicate(test)))
        self._text = cache(lambda value: spell(text(value)))
        self._spell, self._plain_double = spell, spell(double(0.5)).replace("0.5", "{}")

    def __call__(self, tree: Tree, values: Sequence[float]) -> Expr:
        spelt = as_cases(tree, values, self._test, self._case)
        self._length += len(spelt)
        check_size(self._length, self._dialect)
        return written(spelt, (self._features[f] for f in sorted(tree.used_features())))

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

    def _case(self, arms: list[tuple[str, str]], otherwise: float) -> str:
        if not arms:
            return self._value(otherwise)
        lines = [f"WHEN {test} THEN {result}" for test, result in arms]
        lines.append(f"ELSE {self._value(otherwise)}")
        if len(arms) == 1 and "\n" not in lines[0]:
            return f"CASE {' '.join(lines)} END"
        return "\n".join(["CASE", *lines]).replace("\n", "\n  ") + "\nEND"
