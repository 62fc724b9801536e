"""Growing trees as CASE expressions over the codes, written as text to fill a stencil's gap."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Rows
from sqltree.sqlkit.build import double
from sqltree.sqlkit.values import cast
from sqltree.trees.nodes import GrowingNode, Rule

MASK_CODES = 62
MARKED_CODES = 10_000  # up to here a bit for each code is quicker than a list, for all its length


class Router:
    def __init__(self, engine: Engine, rows: Rows, gapless: Collection[int]) -> None:
        """The `gapless` features are never missing."""
        self._tops, self._gapless, self._dialect = rows.layout.top_codes, gapless, engine.dialect
        self._table = engine.translate(rows.table)
        self._code = cache(lambda feature: engine.translate(cast(rows.layout.code(feature), "INT")))
        self._double = engine.translate(double(7.0)).replace("7e0", "7")  # 7 stands for any

    def rows(self, roots: Iterable[GrowingNode]) -> str:
        """The rows, with the codes that these trees test. To unpack at each split is slower."""
        read = {node.rule.feature for root in roots for node in root.descend() if node.rule}
        codes = "".join(f",\n  {self._code(each)} AS code_{each}" for each in sorted(read))
        return f"(SELECT *{codes}\nFROM {self._table}) AS coded" if read else self._table

    def number(self, value: float) -> str:
        digits = repr(value)
        return self._double.replace("7", digits if "e" in digits else f"{digits}e0")

    def by_lane(self, roots: Sequence[GrowingNode], outcomes: Mapping[GrowingNode, str]) -> str:
        """The outcome of the node that a row reaches in its lane's tree, or NULL if it has none."""
        cases = [self._case(root, outcomes) for root in roots]
        if len(cases) == 1:
            return cases[0] or "NULL"
        arms = (f"\n  WHEN lane = {lane} THEN {case}" for lane, case in enumerate(cases) if case)
        return f"CASE{''.join(arms)}\nEND"

    def _case(self, node: GrowingNode, outcomes: Mapping[GrowingNode, str]) -> str:
        if not node.rule:
            return outcomes.get(node, "")
        cases = [self._case(child, outcomes) for child in node.children]
        if not any(cases):
            return ""
        test, branch = self._test(node.rule)
        passed, failed = cases[branch] or "NULL", cases[1 - branch]
        if failed.startswith("CASE"):
            return f"CASE WHEN {test} THEN {passed}{failed.removeprefix('CASE')}"
        return f"CASE WHEN {test} THEN {passed}{f' ELSE {failed}' if failed else ''} END"

    def _test(self, rule: Rule) -> tuple[str, int]:
        """A condition, and the branch of the rows that pass it."""
        code = f"code_{rule.feature}"
        if rule.ordered:
            if rule.branch(0) == 0 or rule.feature in self._gapless:
                return f"{code} <= {rule.cut}", 0
            return f"{code} BETWEEN 1 AND {rule.cut}", 0
        branch = 1 - rule.default
        codes = sorted(each for each, taken in rule.branch_of.items() if taken == branch)
        if len(codes) == 1:
            return f"{code} = {codes[0]}", branch
        top, listed = self._tops[rule.feature], ", ".join(map(str, codes))
        if top <= MASK_CODES:
            return f"(CAST({sum(1 << each for each in codes)} AS BIGINT) >> {code}) & 1 = 1", branch
        if self._dialect != "duckdb":  # which would run each IN as a join of all the rows
            return f"{code} IN ({listed})", branch
        if top > MARKED_CODES:
            return f"LIST_CONTAINS([{listed}], {code})", branch
        size = top // 8 + 1
        marks = sum(1 << 8 * size - 1 - each for each in codes).to_bytes(size).hex()
        return f"GET_BIT(CAST(UNHEX('{marks}') AS BIT), {code}) = 1", branch
