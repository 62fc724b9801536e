"""The out-of-bag score, gathered a batch of trees at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqltree.engines.base import Engine
from sqltree.ensembles.forest import votes as queries
from sqltree.ensembles.forest.bootstrap import Bootstrap
from sqltree.model.columns import Column, Kind
from sqltree.model.ensemble import OutOfBag
from sqltree.model.reference import Distribution
from sqltree.prepare.distributions import measure_scores
from sqltree.sqlkit.build import Expr, sql
from sqltree.sqlkit.relations import subquery
from sqltree.trees.nodes import NO_CUT, GrowingNode

MOST_ROWS = 25_000  # enough for an accuracy to within about half a point


class Votes:
    """What each tree says of the rows that it did not draw."""

    def __init__(self, engine: Engine, bootstrap: Bootstrap, n_rows: int) -> None:
        self.engine, self.bootstrap = engine, bootstrap
        self.table: Expr | None = None
        if n_rows > MOST_ROWS:
            query = queries.some_rows(bootstrap.rows, MOST_ROWS / n_rows, bootstrap.seed)
            table = engine.store("oob_sample", query, "Out of bag: pick the rows to score")
            self.bootstrap = replace(bootstrap, rows=replace(bootstrap.rows, table=table))

    def add(self, roots: Sequence[GrowingNode]) -> None:
        engine = self.engine
        nodes = [node for root in roots for node in root.descend()]
        numbers = {node: number for number, node in enumerate(nodes)}
        trees, firsts = [root.tree for root in roots], [numbers[root] for root in roots]
        query = self.bootstrap.left_out(trees, firsts, engine.constants)
        table = engine.store("oob_rows", query, "Out of bag: find the rows that each tree left out")
        if depth := max(node.depth for node in nodes):
            step = engine.keep_rendered(self._step_down(table, numbers))
            for level in range(1, depth + 1):
                engine.store("oob_rows", step, f"Out of bag: send each row to depth {level}")
        regression = self.bootstrap.rows.target.task == "regression"
        leaf, class_code, amount = zip(
            *(
                (numbers[node], class_code, amount / node.weight)
                for node in nodes
                if not node.children
                for class_code, amount in enumerate(node.sums)
                if amount or regression
            ),
            strict=True,
        )
        leaves = engine.constants("leaves", node=leaf, class_code=class_code, amount=amount)
        query = queries.add_votes(table, leaves, self.table)
        self.table = engine.store("oob_votes", query, "Out of bag: add up the trees' votes")

    def score(self) -> OutOfBag | None:
        if self.table is None:
            return None
        query = queries.errors(self.bootstrap.rows, self.table)
        [(rows, wrong, baseline)] = self.engine.fetch(query, "Out of bag: score the votes")
        return OutOfBag(1 - float(wrong) / float(baseline), rows) if baseline else None

    def distribution(self) -> Distribution | None:
        """Of the predictions. Those on rows that the trees drew are too sure to compare with."""
        if self.table is None:
            return None
        rows = subquery(queries.predictions(self.bootstrap.rows, self.table), "predictions")
        return measure_scores(self.engine, rows, Column("weight", Kind.FLOAT, "DOUBLE"))

    def _step_down(self, table: Expr, numbers: Mapping[GrowingNode, int]) -> Expr:
        tests, members = [], [(-1, 0, 0)]  # a table of constants cannot be empty
        for node, number in numbers.items():
            rule, children = node.rule, [numbers[child] for child in node.children]
            if rule is None:
                tests.append((0, NO_CUT, number, number, number))
                continue
            high = rule.default if rule.cut == NO_CUT else len(rule.gaps)
            missing = rule.branch_of.get(0, rule.default)
            tests.append((rule.feature, rule.cut, children[missing], children[0], children[high]))
            if rule.cut == NO_CUT:
                members += [
                    (number, c, children[b]) for c, b in rule.branch_of.items() if b != high
                ]
        rows = replace(self.bootstrap.rows, table=table)
        features, cut, on_missing, low, highs = zip(*tests, strict=True)
        located, code = rows.layout.locate(features)
        branches = {"cut": cut, "on_missing": on_missing, "low": low, "high": highs}
        nodes = self._list("nodes", node=range(len(tests)), **branches, **located)
        parent, category, child = zip(*members, strict=True)
        listed = self._list("members", node=parent, code=category, child=child)
        return queries.step_down(rows, code, nodes, listed)

    def _list(self, what: str, **columns: Sequence[int]) -> Expr:
        query = sql("SELECT * FROM $values", values=self.engine.constants(what, **columns))
        return self.engine.store(f"oob_{what}", query, f"Out of bag: list the trees' {what}")
