"""A short query on the user's own table that recounts one node."""

from collections.abc import Sequence
from functools import cache

from sqltree.errors import require
from sqltree.export.sql.tree_sql import branch_share
from sqltree.inputs import as_file
from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Groups, Node
from sqltree.sources import readers
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, case, column, inline, name, named, product, sql, text
from sqltree.sqlkit.predicates import Clauses, Condition, condition, path_conditions
from sqltree.sqlkit.values import cast, is_missing, literal, usable, value

Path = Sequence[tuple[int, int]]


class NodeQueries:
    """Renders each piece once, since a report needs the queries of thousands of nodes."""

    def __init__(self, fitted: Fitted, source: str | None) -> None:
        self.fitted, self.tree = fitted, fitted.tree("nodes to explain")
        source = fitted.summary.source or "training_data" if source is None else source
        file = as_file(source)
        require(
            bool(file) or isinstance(source, str),
            "source must be a table's name, a SELECT or a file. For a data frame, give the name "
            "that DuckDB knows it by.",
        )
        like = (*fitted.needed_columns(), fitted.target)
        self._source = inline(readers.reader(file, like) if file else relations.relation(source))
        weight = fitted.summary.weight_column
        self._weight = Column(weight, Kind.FLOAT, "DOUBLE") if weight else None
        left_out = fitted.summary.rows_left_out
        self._usable = [inline(usable(fitted.target, self._weight))] if left_out else []
        self._clauses = Clauses()
        self._measures = cache(self._render_measures)

    def sql(self, number: int, path: Path) -> str:
        node, nodes = self.tree.nodes[number], self.tree.nodes
        # In C4.5, rows that lack a value on the path are here in part.
        shared = tuple(step for step in path if _shares_rows(nodes[step[0]]))
        whole = [step for step in path if step not in shared]
        conditions = path_conditions(self.tree, self.fitted.features, whole)
        conditions += [self._condition(nodes[at], branch, missing=True) for at, branch in shared]
        tests = self._usable + self._clauses.terms(conditions, bracketed=bool(self._usable))
        keys = self._keys(node)
        lines = ["SELECT " + ",\n  ".join([*keys, self._measures(shared, bool(keys))])]
        lines.append(f"FROM {self._source}")
        if tests:
            lines.append("WHERE " + "\n  AND ".join(tests))
        if keys:
            positions = ", ".join(str(index + 1) for index in range(len(keys)))
            lines += [f"GROUP BY {positions}", f"ORDER BY {positions}"]
        return "\n".join(lines)

    def _condition(self, node: Node, branch: int, *, missing: bool = False) -> Condition:
        assert node.split
        test = condition(node.split, branch, self.fitted.features[node.split.feature])
        return Condition(test.column, test.known, True) if missing else test

    def _keys(self, node: Node) -> list[str]:
        """The child that a row goes to and, for categories, its value."""
        if not node.split:
            return []
        arms = (
            f"WHEN {self._clauses.joined([self._condition(node, branch)])} THEN {child}"
            for branch, child in enumerate(node.children)
        )
        keys = ["CASE " + "\n    ".join(arms) + " END AS child"]
        if isinstance(node.split, Groups):
            of = self.fitted.features[node.split.feature]
            grain = value(of)
            if node.split.other_seen:
                listed = [literal(v, of) for group in node.split.groups for v in group]
                own = sql(
                    "$missing OR $x IN ($listed)", missing=is_missing(of), x=grain, listed=listed
                )
                grain = case(
                    [(own if listed else is_missing(of), cast(value(of), "TEXT"))],
                    text("(rare values)"),
                )
            keys.append(inline(named(grain, "grain")))
        return keys

    def _render_measures(self, shared: Path, grouped: bool) -> str:
        fitted, target = self.fitted, column(self.fitted.target.name)
        labels = [sql("$y = $c", y=target, c=literal(c, fitted.target)) for c in fitted.classes]
        factors = [branch_share(self.tree.nodes[at], b, fitted.features) for at, b in shared]
        factors += [column(self._weight.name)] if self._weight else []
        if fitted.class_factors:
            factors.append(case(zip(labels, fitted.class_factors, strict=True), 0.0))
        each = product(factors)

        def weight_of(test: Expr | None = None) -> Expr:
            if test is None:
                return sql("SUM($w)", w=each) if factors else sql("COUNT(*)")
            if factors:
                return sql("SUM(CASE WHEN $test THEN $w ELSE 0 END)", test=test, w=each)
            return sql("COUNT(CASE WHEN $test THEN 1 END)", test=test)

        is_grain = fitted.algorithm == "grain"
        items = [named(weight_of(), "leaf_weight" if is_grain else "weight")]
        for label, test in zip(fitted.classes, labels, strict=True):
            items.append(named(weight_of(test), name(f"n_{label}")))
        if is_grain:
            ratio = sql("$weight / COUNT(DISTINCT $y)", weight=weight_of(), y=target)
            items += [
                sql("COUNT(DISTINCT $y) AS branch_count", y=target),
                named(ratio, "grain_ratio"),
            ]
            items += [sql("SUM($ratio) OVER () AS power", ratio=ratio)] * grouped
        elif len(labels) == 2:
            rate = sql("$part / $whole", part=weight_of(labels[1]), whole=weight_of())
            items.append(named(rate, name(f"p_{fitted.classes[1]}")))
        elif not labels:
            mean = "SUM($w * $y) / SUM($w) AS mean" if factors else "AVG($y) AS mean"
            items.append(sql(mean, w=each, y=target))
        return ",\n  ".join(map(inline, items))


def _shares_rows(node: Node) -> bool:
    return bool(node.split and node.split.shares and node.split.missing_seen)
