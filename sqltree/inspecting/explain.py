"""Why a node split as it did, with a query on the user's own table that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqltree.export.nodes import branch_label, true_weight
from sqltree.export.text.controls import printable_sql
from sqltree.export.words import aligned, amount, outcome, percent, rule, show, show_value, size
from sqltree.inspecting.node_query import NodeQueries
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Candidate, Node, Tree
from sqltree.sqlkit.build import inline
from sqltree.sqlkit.predicates import path_conditions, where


@dataclass(frozen=True)
class Explanation:
    node: int
    predicate: str  # selects the node's rows
    candidates: dict[str, dict[str, float]]  # each column's scores, best first
    lookahead: dict[str, dict[str, float]]
    reason: str
    text: str
    sql: str  # recounts the node's branches, and scores the winner and the runner-up again

    def __str__(self) -> str:
        return f"{self.text}\n\n{printable_sql(self.sql)};"

    __repr__ = __str__


def explain(fitted: Fitted, number: int, source: str | None = None) -> Explanation:
    tree = fitted.tree("nodes to explain")
    path, node = tree.path_to(number), tree.nodes[number]
    conditions = path_conditions(tree, fitted.features, path)
    candidates = _by_column(fitted, node.candidates, tree.score_names)
    lookahead = _by_column(fitted, node.lookahead, tree.lookahead_names)
    winner = fitted.features[node.split.feature].name if node.split else None
    verdict = "It is a leaf" if winner is None else f"It splits on {show(winner)}"
    predicted = outcome(fitted, node)
    if node.observed and fitted.is_classifier:
        predicted += f", with an estimated probability of {percent(max(node.value))}"
    sections = [
        f"Node {number}: {rule(conditions, 8)}\n{size(node)}; it predicts {predicted}.",
        f"{verdict}: {node.reason}.",
        _scores_table("candidate", candidates, winner),
        _scores_table("looking ahead", lookahead, winner),
        _branches_table(fitted, tree, node),
        "\n".join(fitted.summary.choices) if number == 0 or not node.split else "",
    ]
    return Explanation(
        node=int(number),
        predicate=inline(where(conditions)),
        candidates=candidates,
        lookahead=lookahead,
        reason=node.reason,
        text="\n\n".join(filter(None, sections)),
        sql=NodeQueries(fitted, source).sql(number, path),
    )


def _by_column(
    fitted: Fitted, candidates: Sequence[Candidate], names: Sequence[str]
) -> dict[str, dict[str, float]]:
    return {
        fitted.features[c.feature].name: dict(zip(names, c.scores, strict=True)) for c in candidates
    }


def _scores_table(title: str, scored: dict[str, dict[str, float]], winner: str | None) -> str:
    if not scored:
        return ""
    heading = [title, *(name.replace("_", " ") for name in next(iter(scored.values())))]
    rows = [
        [show(name) + " *" * (name == winner), *map(amount, scores.values())]
        for name, scores in scored.items()
    ]
    return _indented([heading, *rows])


def _branches_table(fitted: Fitted, tree: Tree, node: Node) -> str:
    if not node.children:
        return ""
    ratios = ["branch count", "grain ratio"] * (fitted.algorithm == "grain")
    values = [show_value(label, fitted.target) for label in fitted.classes] or ["mean"]
    table = [["branch", "node", "weight", *values, *ratios]]
    for branch, number in enumerate(node.children):
        child = tree.nodes[number]
        figures = fitted.class_amounts(child) if fitted.is_classifier else child.rates
        weight, present = true_weight(fitted, child), max(sum(rate > 0 for rate in child.rates), 1)
        more = [present, weight / present] if ratios else []
        cells = [amount(round(figure, 9)) for figure in (weight, *figures, *more)]
        table.append([branch_label(fitted, node, branch, 6), str(number), *cells])
    return _indented(table)


def _indented(table: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"  {line}" for line in aligned(table))
