"""A query on the user's own table that recounts one node, and scores its split again.

It has a row for each branch of the split, or for each value of a category. The criterion's own
formula gives the scores of the winning column and of the runner-up.
"""

from collections.abc import Sequence
from functools import cache, cached_property

from sqlglot import exp

from sqltree.errors import require
from sqltree.export.sql.tree_sql import branch_share
from sqltree.inputs import as_file
from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Cuts, Groups, Node
from sqltree.sources import readers
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import (
    Expr,
    case,
    described,
    inline,
    name,
    named,
    product,
    ref,
    render,
    sql,
    text,
    total,
    with_steps,
)
from sqltree.sqlkit.predicates import Clauses, Condition, condition, path_conditions
from sqltree.sqlkit.values import cast, is_missing, literal, value
from sqltree.trees.counting import usable_rows, weight_and_sums
from sqltree.trees.criteria.formula import last
from sqltree.trees.criteria.named import criterion_of
from sqltree.trees.criteria.search import node_totals
from sqltree.trees.thawing import counted_factors, problem_of

Path = Sequence[tuple[int, int]]


class NodeQueries:
    """Renders each piece once, since a report needs the queries of many nodes."""

    def __init__(self, fitted: Fitted, source: str | None) -> None:
        self.fitted, self.tree = fitted, fitted.tree("nodes to explain")
        source = fitted.summary.source or "training_data" if source is None else source
        file = as_file(source)
        require(
            bool(file) or isinstance(source, str),
            "source must be a table's name, a SELECT or a file. For a data frame, give the name "
            "that DuckDB knows it by.",
        )
        like = (*fitted.features, fitted.target)
        self._source = inline(readers.reader(file, like) if file else relations.relation(source))
        weight = fitted.summary.weight_column
        self._weight = Column(weight, Kind.FLOAT, "DOUBLE") if weight else None
        left_out = fitted.summary.rows_left_out
        tests = usable_rows(fitted, fitted.target, self._weight) if left_out else []
        self._usable = [inline(test) for test in tests]
        self._criterion = criterion_of(fitted, problem_of(fitted, self.tree))
        self._clauses = Clauses()
        self._sums = cache(self._render_sums)
        self._sum_names = [f"class_{k}" for k in range(len(fitted.classes))] or ["total"]

    def sql(self, number: int, path: Path) -> str:
        node, nodes = self.tree.nodes[number], self.tree.nodes
        # In C4.5, rows that lack a value on the path are here in part.
        shared = tuple(step for step in path if _shares_rows(nodes[step[0]]))
        whole = [step for step in path if step not in shared]
        conditions = path_conditions(self.tree, self.fitted.features, whole)
        conditions += [self._with_missing(nodes[at], branch) for at, branch in shared]
        tests = self._usable + self._clauses.terms(conditions, bracketed=bool(self._usable))
        rows = f"SELECT * FROM {self._source}"
        rows += "\nWHERE " + "\n  AND ".join(tests) if tests else ""

        sums, shown = self._sums(shared), self._shown
        if node.split:
            cells = [self._cells(node.split, node.children, node.n_cuts, sums)]
            if rival := node.runner_up:
                cells.append(self._cells(rival.split, range(rival.branches), rival.n_cuts, sums))
            result = self._result(node, node.split)
        else:
            cells = [f"SELECT {sums}\nFROM node_rows"]
            result = f"SELECT\n  {shown}\nFROM cells"
        steps = [_step("node_rows", rows), _step("cells", "\nUNION ALL\n".join(cells))]
        if node.split and self._criterion:
            steps.append(self._scoring)
        return f"WITH {', '.join(steps)}\n{result}"

    def _with_missing(self, node: Node, branch: int) -> Condition:
        assert node.split
        test = condition(node.split, branch, self.fitted.features[node.split.feature])
        return Condition(test.column, test.known, True)

    def _cells(self, split: Cuts | Groups, children: Sequence[int], n_cuts: int, sums: str) -> str:
        """The node's rows by child and, for categories, by value."""
        of = self.fitted.features[split.feature]
        arms = (
            f"WHEN {self._clauses.joined([condition(split, branch, of)])} THEN {child}"
            for branch, child in enumerate(children)
        )
        keys = [
            f"{split.feature} AS feature, {n_cuts} AS n_cuts",
            "CASE " + "\n    ".join(arms) + " END AS child",
            inline(named(_value(split, of), "grain")),
        ]
        return "SELECT " + ",\n  ".join([*keys, sums]) + "\nFROM node_rows GROUP BY 3, 4"

    def _render_sums(self, shared: Path) -> str:
        fitted = self.fitted
        shares = [branch_share(self.tree.nodes[at], b, fitted.features) for at, b in shared]
        sums = weight_and_sums(fitted, fitted.target, self._weight, shares)
        labels = ["weight", *self._sum_names]
        return ",\n  ".join(inline(named(x, n)) for x, n in zip(sums, labels, strict=True))

    @cached_property
    def _scoring(self) -> str:
        """The formula's steps, from `cells` to a row for each of the two columns."""
        assert self._criterion
        problem, formula = self._criterion.problem, self._criterion.formula
        by_value = self._criterion.many_way
        branch: Expr = sql("CAST(child AS TEXT)")
        if by_value:
            branch = case([(sql("feature IN ($all)", all=by_value), ref("grain"))], branch)
        factors = counted_factors(self.fitted, self.tree)
        sums = [ref(label) for label in self._sum_names]
        sums = [product(pair) for pair in zip(sums, factors, strict=True)] if factors else sums
        weights = [total(each.copy() for each in sums) if factors else ref("weight"), *sums]
        labels = ["weight", *self._sum_names]
        steps = {
            "counted": sql(
                """SELECT feature, n_cuts, $branch AS branch, child IS NOT NULL AS is_known,
                $weights FROM cells""",
                branch=branch,
                weights=[named(cast(x, "DOUBLE"), n) for x, n in zip(weights, labels, strict=True)],
            ),
            "node_totals": node_totals(
                problem.target,
                exp.table_("counted"),
                ["feature"],
                formula.constants,
                known=ref("is_known") if self._criterion.shares_missing else None,
            ),
        }
        steps |= formula.node_steps("node_totals")
        nodes = exp.table_(last(steps, ""))
        steps["branches"] = described(
            sql(
                """SELECT feature, n_cuts, branch, $sums,
                    MIN(COUNT(*)) OVER (PARTITION BY feature) AS place
                FROM counted WHERE is_known GROUP BY feature, n_cuts, branch""",
                sums=[named(sql("SUM($x)", x=ref(label)), label) for label in labels],
            ),
            "as they were scored, before any were joined",
        )
        steps["branches_of_nodes"] = sql("SELECT * FROM branches JOIN $n USING (feature)", n=nodes)
        steps |= formula.many_way_steps("branches_of_nodes", ["feature"])
        rendered = render(with_steps(sql("SELECT 1"), **steps))
        return rendered[len("WITH ") : rendered.rindex("\nSELECT")]

    @cached_property
    def _shown(self) -> str:
        fitted = self.fitted
        items = [
            named(ref("weight"), "leaf_weight") if fitted.algorithm == "grain" else ref("weight")
        ]
        names = self._sum_names
        items += [
            named(ref(n), name(f"n_{c}")) for n, c in zip(names, fitted.classes, strict=False)
        ]
        if fitted.algorithm == "grain":
            present = total(sql("CAST($n > 0 AS INT)", n=ref(label)) for label in names)
            items += [named(present, "branch_count"), sql("weight / branch_count AS grain_ratio")]
        elif len(fitted.classes) == 2:
            items.append(named(sql("class_1 / weight"), name(f"p_{fitted.classes[1]}")))
        elif not fitted.is_classifier:
            items.append(sql("total / weight AS mean"))
        return ",\n  ".join(map(inline, items))

    def _result(self, node: Node, split: Cuts | Groups) -> str:
        keys = "child, grain" if isinstance(split, Groups) else "child"
        items = [keys, self._shown]
        if self._criterion:
            formula = self._criterion.formula

            def scores(feature: int, prefix: str) -> list[str]:
                rows = f"{formula.last_step} WHERE feature = {feature}"
                return [f"(SELECT {n} FROM {rows}) AS {prefix}{n}" for n in formula.scores]

            items += scores(split.feature, "")
            if node.runner_up:
                feature = node.runner_up.split.feature
                items.append(inline(named(text(self.fitted.features[feature].name), "runner_up")))
                items += scores(feature, "runner_up_")
        listed = ",\n  ".join(items)
        return f"SELECT\n  {listed}\nFROM cells WHERE feature = {split.feature}\nORDER BY {keys}"


def _step(label: str, select: str) -> str:
    """Not indented, since a line break may be part of the user's text."""
    return f"{label} AS (\n{select}\n)"


def _value(split: Cuts | Groups, of: Column) -> Expr:
    """A category as text. Pooled values count as one, and a number has none."""
    if not isinstance(split, Groups):
        return sql("CAST(NULL AS TEXT)")
    own = value(of) if of.kind is Kind.TEXT else cast(value(of), "TEXT")
    if not split.other_seen:
        return own
    listed = [literal(each, of) for group in split.groups for each in group]
    kept = sql("$missing OR $x IN ($listed)", missing=is_missing(of), x=value(of), listed=listed)
    return case([(kept if listed else is_missing(of), own)], text("(rare values)"))


def _shares_rows(node: Node) -> bool:
    return bool(node.split and node.split.shares and node.split.missing_seen)
