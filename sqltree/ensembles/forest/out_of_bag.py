"""The out-of-bag score, gathered a batch of trees at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqltree.ensembles.forest import votes as queries
from sqltree.ensembles.forest.bootstrap import Bootstrap
from sqltree.ensembles.forest.judging import totals_reached
from sqltree.model.columns import Column, Kind
from sqltree.model.ensemble import OutOfBag
from sqltree.model.reference import Distribution
from sqltree.prepare.distributions import measure_scores
from sqltree.prepare.refining import EXTREME, RARE_ROWS
from sqltree.prepare.target import Totals, by_class
from sqltree.sqlkit.build import Expr, case, sql
from sqltree.sqlkit.relations import subquery
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth import counts
from sqltree.trees.nodes import NO_CUT, GrowingNode

MOST_ROWS = 25_000  # enough for an accuracy to within about half a point
LEAST_VOTE = 0.05  # of an even share; among many classes, a smaller one decides nothing


class Reached(NamedTuple):
    table: Expr  # each row at its leaves
    numbers: dict[GrowingNode, int]
    totals: dict[GrowingNode, Totals]


def _sampling_rates(data: Dataset) -> tuple[Expr, float]:
    """A row's chance of being scored, and the greatest. Rare targets must not be missed, or the
    splits that find them would seem to be noise."""
    profile = data.encoding.profile
    usual = MOST_ROWS / profile.rows_used
    if profile.classes:
        wanted = min(RARE_ROWS, MOST_ROWS / len(profile.classes))
        rates = [min(max(wanted / n_rows, usual), 1.0) for n_rows in profile.class_rows]
        return by_class(rates), max(rates)
    [mean], spread = data.totals.means(), math.sqrt(data.problem(1).variance)
    far = sql("ABS(target - $mean) > $limit", mean=mean, limit=EXTREME * spread)
    greatest = min(EXTREME**2 * usual, 1.0)  # at most one row in so many lies that far out
    return case([(far, greatest)], usual), greatest


class Votes:
    """What each tree says of the rows that it did not draw."""

    def __init__(self, data: Dataset, bootstrap: Bootstrap) -> None:
        self.engine, self.bootstrap = data.engine, bootstrap
        self.factors = data.class_factors if data.reweights_afterwards else ()
        self.table: Expr | None = None
        if data.encoding.profile.rows_used > MOST_ROWS:
            query = queries.some_rows(bootstrap.rows, *_sampling_rates(data), bootstrap.seed)
            table = self.engine.store("oob_sample", query, "Out of bag: pick the rows to score")
            rows = replace(bootstrap.rows, table=table, shared=True)
            self.bootstrap = replace(bootstrap, rows=rows)

    def send_down(self, roots: Sequence[GrowingNode]) -> Reached:
        """Take each row to its leaf in each of these trees that left it out."""
        engine, rows = self.engine, self.bootstrap.rows
        nodes = [node for root in roots for node in root.descend()]
        numbers = {node: number for number, node in enumerate(nodes)}
        trees, firsts = [root.tree for root in roots], [numbers[root] for root in roots]
        query = self.bootstrap.left_out(trees, firsts, engine.constants)
        table = engine.store("oob_rows", query, "Out of bag: find the rows that each tree left out")
        if depth := max(node.depth for node in nodes):
            step = engine.keep_rendered(self._step_down(table, numbers))
            for level in range(1, depth + 1):
                engine.store("oob_rows", step, f"Out of bag: send each row to depth {level}")
        reached = replace(rows, table=queries.with_targets(rows, table))
        found = counts.node_totals(engine, reached, "Out of bag: total each leaf")
        at_leaves = {nodes[number]: totals for number, totals in found.items()}
        return Reached(table, numbers, totals_reached(rows.target, roots, at_leaves))

    def add(self, reached: Reached) -> None:
        """Add the votes of those trees, whose estimates are now final."""
        engine, target = self.engine, self.bootstrap.rows.target
        votes = [
            (number, class_code, amount)
            for node, number in reached.numbers.items()
            if not node.children and reached.totals[node].rows
            for class_code, amount in enumerate(self._vote(node))
            if target.n_keys <= 2 or amount > LEAST_VOTE / target.n_keys
        ]
        if not votes:
            return
        leaf, class_code, amount = zip(*votes, strict=True)
        leaves = engine.constants("leaves", node=leaf, class_code=class_code, amount=amount)
        query = queries.add_votes(reached.table, leaves, self.table)
        self.table = engine.store("oob_votes", query, "Out of bag: add up the trees' votes")

    def _vote(self, leaf: GrowingNode) -> Sequence[float]:
        estimate = leaf.estimate or leaf.totals.means()
        return Totals(1, 1, estimate).reweighted(self.factors).means() if self.factors else estimate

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
