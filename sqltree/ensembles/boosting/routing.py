"""Growing trees as CASE expressions over the codes, written as text to fill a stencil's gap."""

from collections.abc import Mapping, Sequence
from functools import cache

from sqltree.engines.base import Engine
from sqltree.prepare.layout import Layout
from sqltree.sqlkit.build import Expr, double, sql
from sqltree.trees.nodes import GrowingNode, Rule

MASK_CODES = 62


class Router:
    def __init__(self, engine: Engine, layout: Layout) -> None:
        self._layout, self._dialect = layout, engine.dialect

        def spelt(part: Expr) -> str:
            return " ".join(engine.translate(part).split())

        self._code = cache(lambda feature: f"({spelt(layout.code(feature))})")
        # Templates, in which 7 stands for a number and `code` for a code.
        self._double = spelt(double(7.0)).replace("7e0", "7")
        self._among = spelt(sql("(CAST(7 AS BIGINT) >> CAST(code AS INT)) & 1 = 1"))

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
        code = self._code(rule.feature)
        if rule.ordered:
            if rule.branch(0) == 0:
                return f"{code} <= {rule.cut}", 0
            return f"{code} BETWEEN 1 AND {rule.cut}", 0
        branch = 1 - rule.default
        codes = sorted(each for each, taken in rule.branch_of.items() if taken == branch)
        if len(codes) == 1:
            return f"{code} = {codes[0]}", branch
        if self._layout.top_codes[rule.feature] <= MASK_CODES:
            mask = sum(1 << each for each in codes)
            return self._among.replace("7", str(mask)).replace("code", code), branch
        listed = ", ".join(map(str, codes))
        if self._dialect == "duckdb":  # which would run each IN as a join of all the rows
            return f"LIST_CONTAINS([{listed}], {code})", branch
        return f"{code} IN ({listed})", branch
