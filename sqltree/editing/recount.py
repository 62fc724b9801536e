"""Counting a source's rows at every node of a fitted tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqltree.analysis.labelled import labelled
from sqltree.analysis.scored import as_trained
from sqltree.engines.base import Engine
from sqltree.export.sql.leaves import lookup_whole
from sqltree.export.sql.tree_sql import branch_share, shares_rows
from sqltree.model.columns import Column
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Tree
from sqltree.prepare.target import Totals, add_up
from sqltree.sqlkit.build import Expr, all_of, own, product, sql
from sqltree.sqlkit.predicates import Condition, path_conditions, where
from sqltree.sqlkit.relations import Source, subquery
from sqltree.sqlkit.values import literal, operand
from sqltree.trees.counting import usable_rows, weight_and_sums

LEAVES_AT_ONCE = 100  # for C4.5's shared rows, each of which adds to many leaves


@dataclass(frozen=True)
class Countable:
    """The usable rows of a source, to be totalled as they were in training."""

    engine: Engine
    fitted: Fitted
    source: Source
    target: Column
    weight: Column | None

    def where(self, conditions: Sequence[Condition]) -> "Countable":
        return self._keeping(where(conditions)) if conditions else self

    def by(self, key: Expr) -> dict[int | None, Totals]:
        """The totals for each value of a whole number."""
        query = sql(
            "SELECT $key AS part, $totals FROM $rows GROUP BY 1",
            key=key,
            totals=self._totals([]),
            rows=self.source.relation,
        )
        found = self.engine.fetch(query, "Count the rows of each branch")
        return {part: Totals.read([float(x) for x in totals]) for part, *totals in found}

    def at_nodes(self, tree: Tree) -> list[Totals]:
        """By the nodes' numbers."""
        features, numbers = self.fitted.features, range(len(tree.nodes))
        leaf = lookup_whole(tree, features, numbers, own)
        whole = self.by(leaf.copy())
        nothing = Totals(0.0, 0.0, [0.0] * len(tree.nodes[0].value))
        totals = [whole.get(number, nothing) for number in numbers]
        if shares_rows(tree) and None in whole:
            for number, more in self._keeping(sql("$x IS NULL", x=leaf))._shared(tree).items():
                totals[number] = add_up([totals[number], more])
        for number in reversed(numbers):
            if children := tree.nodes[number].children:
                totals[number] = add_up(totals[child] for child in children)
        return totals

    def _shared(self, tree: Tree) -> dict[int, Totals]:
        leaves = [(n, path) for n, path in tree.walk() if not tree.nodes[n].children]
        totals, width = {}, 2 + len(self.fitted.classes)
        for first in range(0, len(leaves), LEAVES_AT_ONCE):
            batch = dict(leaves[first : first + LEAVES_AT_ONCE])
            shares = (
                [branch_share(tree.nodes[at], branch, self.fitted.features) for at, branch in path]
                for path in batch.values()
            )
            sums = [total for each in shares for total in self._totals(each)]
            query = sql("SELECT $sums FROM $rows", sums=sums, rows=self.source.relation)
            [found] = self.engine.fetch(query, "Share out the rows that lack a value")
            for place, number in enumerate(batch):
                totals[number] = Totals.read([float(x) for x in found[place * width :][:width]])
        return totals

    def _totals(self, shares: Sequence[Expr]) -> list[Expr]:
        rows = sql("SUM($share)", share=product(shares))
        return [rows, *weight_and_sums(self.fitted, self.target, self.weight, shares)]

    def _keeping(self, test: Expr) -> "Countable":
        query = sql("SELECT * FROM $rows WHERE $test", rows=self.source.relation, test=test)
        return replace(self, source=replace(self.source, relation=subquery(query)))


def countable(engine: Engine, fitted: Fitted, source: Source, also: Column) -> Countable:
    """The rows that training would have used. They have the model's columns, and `also`."""
    tree = fitted.tree("nodes to edit")
    data = labelled(engine, fitted, source, fitted.summary.weight_column)
    others = {also, *(fitted.features[f] for f, _ in tree.within)} - {*fitted.needed_columns()}
    source = as_trained(engine, fitted, data.source, list(others))
    tests = usable_rows(fitted, data.target, data.weight)
    if fitted.is_classifier:
        classes = [literal(label, fitted.target) for label in fitted.classes]
        tests.append(sql("$y IN ($classes)", y=operand(data.target), classes=classes))
    rows = Countable(engine, fitted, source, data.target, data.weight)._keeping(all_of(tests))
    return rows.where(path_conditions(tree, fitted.features, ()))
