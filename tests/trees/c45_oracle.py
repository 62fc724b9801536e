"""C4.5 in memory, row by row, as Weka's J48 does it. A row is (values, class, weight)."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist

LEAST, CONFIDENCE, SMALL = 2, 0.25, 1e-6


def weight(rows):
    return sum(row[2] for row in rows)


def by_class(rows):
    totals = {}
    for _, label, amount in rows:
        totals[label] = totals.get(label, 0) + amount
    return totals


def errors(rows):
    return weight(rows) - max(by_class(rows).values(), default=0)


def x_log_x(x):
    return x * math.log2(x) if x >= SMALL else 0


def information(amounts):
    return x_log_x(sum(amounts)) - sum(map(x_log_x, amounts))


def fall(known, parts):
    return information(by_class(known).values()) - sum(
        information(by_class(part).values()) for part in parts
    )


def allowance(n, e):
    if e < 1:
        none = n * (1 - CONFIDENCE ** (1 / n))
        return none + e * (allowance(n, 1) - none)
    if e + 0.5 >= n:
        return max(n - e, 0)
    p, z = (e + 0.5) / n, NormalDist().inv_cdf(1 - CONFIDENCE)
    upper = p + z * z / (2 * n) + z * math.sqrt(p / n - p * p / n + z * z / (4 * n * n))
    return n * upper / (1 + z * z / n) - e


def estimate(rows):
    return errors(rows) + allowance(weight(rows), errors(rows)) if weight(rows) >= SMALL else 0


@dataclass
class Node:
    rows: list
    column: int | None = None
    test: object = None  # a threshold, or a list of the column's values
    children: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]


def known_parts(rows, column, test):
    known = [row for row in rows if row[0][column] is not None]
    if isinstance(test, list):
        return [[row for row in known if row[0][column] == value] for value in test]
    return [[row for row in known if (row[0][column] > test) == side] for side in (False, True)]


def share_out(rows, column, test):
    parts = known_parts(rows, column, test)
    known = sum(map(weight, parts))
    missing = [row for row in rows if row[0][column] is None]
    for part in parts:
        share = weight(part) / known if known >= SMALL else 1 / len(parts)
        part += [(values, label, w * share) for values, label, w in missing if share > SMALL]
    return parts


def rerouted(node, rows):
    """A copy of a subtree, with these rows sent down it."""
    parts = share_out(rows, node.column, node.test) if node.children else []
    return Node(rows, node.column, node.test, list(map(rerouted, node.children, parts)))


class J48:
    def __init__(self, table, labels, *, prune):
        rows = [(values, label, 1.0) for values, label in zip(table, labels, strict=True)]
        self.values = [sorted(set(column) - {None}) for column in zip(*table, strict=True)]
        self.n_classes, self.raisings = len(set(labels)), 0
        many = {
            column
            for column, values in enumerate(self.values)
            if isinstance(values[0], str) and len(values) > 0.3 * len(rows) - SMALL
        }
        self.unaveraged = many if len(many) < len(self.values) else set()
        self.root = self.grow(rows)
        self.collapse(self.root)
        if prune:
            self.prune(self.root)

    def nominal(self, rows, column):
        parts = known_parts(rows, column, self.values[column])
        if sum(weight(part) > LEAST - SMALL for part in parts) >= 2:
            known = [row for part in parts for row in part]
            return fall(known, parts) / weight(rows), self.values[column]
        return None

    def numeric(self, rows, column):
        known = [row for row in rows if row[0][column] is not None]
        side = max(LEAST, min(0.1 * weight(known) / self.n_classes, 25))
        best, middle, allowed = 0, None, 0
        for low, high in pairwise(sorted({row[0][column] for row in known})):
            parts = known_parts(known, column, low)
            if min(map(weight, parts)) > side - SMALL:
                allowed += 1
                if (gain := fall(known, parts) / weight(rows)) > best + SMALL:
                    best, middle = gain, (low + high) / 2
        if allowed and (gain := best - math.log2(allowed) / weight(rows)) > SMALL:
            return gain, max(value for value in self.values[column] if value < middle + SMALL)
        return None

    def grow(self, rows):
        node = Node(rows)
        if weight(rows) < 2 * LEAST - SMALL or errors(rows) < SMALL:
            return node
        valid = {}
        for column, values in enumerate(self.values):
            search = self.nominal if isinstance(values[0], str) else self.numeric
            if found := search(rows, column):
                valid[column] = found
        gains = [gain for column, (gain, _) in valid.items() if column not in self.unaveraged]
        best = 0
        for column, (gain, test) in valid.items() if gains else ():
            sizes = [weight(part) for part in known_parts(rows, column, test)]
            ratio = gain * weight(rows) / information([*sizes, weight(rows) - sum(sizes)])
            if gain >= sum(gains) / len(gains) - 1e-3 and ratio > best + SMALL:
                best, node.column, node.test = ratio, column, test
        if best:
            node.children = [self.grow(part) for part in share_out(rows, node.column, node.test)]
        return node

    def collapse(self, node):
        if sum(errors(leaf.rows) for leaf in node.leaves()) >= errors(node.rows) - 1e-3:
            node.children = []
        for child in node.children:
            self.collapse(child)

    def prune(self, node):
        if not node.children:
            return
        largest = node.children[0]
        for child in node.children:
            self.prune(child)
            if weight(child.rows) > weight(largest.rows) - SMALL:
                largest = child
        raised = rerouted(largest, node.rows)
        as_tree, as_raised = (sum(estimate(x.rows) for x in n.leaves()) for n in (node, raised))
        if estimate(node.rows) < min(as_tree, as_raised) + 0.1 + SMALL:
            node.children = []
        elif as_raised < as_tree + 0.1 + SMALL:
            node.column, node.test, node.children = raised.column, raised.test, raised.children
            self.raisings += 1
            self.prune(node)

    def outline(self, node=None):
        """(column, threshold, weight, errors) of each node, depth first."""
        node = node or self.root
        cut = node.test if node.children and not isinstance(node.test, list) else None
        yield node.column if node.children else None, cut, weight(node.rows), errors(node.rows)
        for child in node.children:
            yield from self.outline(child)

    def shares(self, values, node=None, parent=None):
        """Each class's probability for a row."""
        node = node or self.root
        if not node.children:
            rows = node.rows if weight(node.rows) >= SMALL else parent.rows
            return {label: amount / weight(rows) for label, amount in by_class(rows).items()}
        value = values[node.column]
        if value is not None:
            branch = node.test.index(value) if isinstance(value, str) else value > node.test
            return self.shares(values, node.children[branch], node)
        blend = {}
        for child in node.children:
            for label, p in self.shares(values, child, node).items():
                blend[label] = blend.get(label, 0) + p * weight(child.rows) / weight(node.rows)
        return blend
