"""What the report says of each node when it is chosen. panel.js shows it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqltree.export.report.tree_view import TreeView
from sqltree.export.text.outline import Entry, commonest_classes
from sqltree.export.words import amount, counted, p_value, phrase, same_places, show
from sqltree.model.columns import Column, Kind
from sqltree.model.tree import Candidate, majority
from sqltree.sqlkit.build import inline
from sqltree.sqlkit.predicates import Clauses
from sqltree.sqlkit.values import usable

MOST_CANDIDATES = 12
MOST_VALUES = 40

_HEADINGS = {"chi_square": "χ²", "dof": "df", "log10_p": "adjusted p"}
_WRITERS: dict[str, Callable[[float], str]] = {"dof": amount, "log10_p": p_value}
_MEANINGS = {
    "improvement": "how much purer the branches are than the node, summed over its rows. For a "
    "numeric target, it is the fall in squared error. Higher is better.",
    "information_gain": "how much the split lowers the uncertainty about a row's class, in bits. "
    "Higher is better.",
    "gain_ratio": "information gain, discounted for making many branches. Higher is better.",
    "power": "each branch's rows divided by its number of classes, added up. It equals the node's "
    "rows if the column decides the class.",
    "effective_power": "like power, but a class counts by its share, so strays matter less.",
    "gain": "how much purer the split makes the rows, less a charge for each branch. It is worth "
    "making only above 0.",
    "chi_square": "how far the branches' classes are from what chance would give.",
    "dof": "degrees of freedom, which grow with the branches and classes.",
    "log10_p": "the chance of so large a difference if the column told nothing, allowing for the "
    "groupings tried. Lower is better.",
}


class Panels:
    """Nodes share most of their conditions and lines of SQL, so each string is stored once."""

    def __init__(self, view: TreeView) -> None:
        self.view, self.fitted, self.tree = view, view.fitted, view.tree
        self.strings: dict[str, int] = {}
        self.names = self._stored(show(column.name) for column in self.fitted.features)
        self.cards, self.clauses = view.cards, Clauses()
        summary = self.fitted.summary
        weight = summary.weight_column
        counts = usable(
            self.fitted.target, Column(weight, Kind.FLOAT, "DOUBLE") if weight else None
        )
        self.usable = [inline(counts)] if summary.rows_left_out else []
        if exposure := self.fitted.exposure:
            self.usable.append(inline(usable(exposure, exposure)))
        holdout = self.fitted.holdout
        self.own_holdout = holdout.under(self.tree) if holdout else None
        self.all_at_leaves = holdout and holdout.under(self.tree)[0].rows == holdout.rows

    def script_data(self) -> dict[str, Any]:
        nodes = list(map(self._panel, self.view.entries))
        return {
            "nodes": nodes,
            "strings": list(self.strings),
            "scoreNames": _explained(self.tree.score_names),
            "lookaheadNames": _explained(self.tree.lookahead_names),
        }

    def _panel(self, entry: Entry) -> dict[str, Any]:
        view, node = self.view, entry.node
        winner = node.split.feature if node.split else None
        verdict = "It is a leaf"
        if winner is not None:
            verdict = f"It splits on {show(self.fitted.features[winner].name)}"
        best = [
            candidate
            for rank, candidate in enumerate(node.candidates)
            if rank < MOST_CANDIDATES or candidate.feature == winner
        ]
        rule = [phrase(each, MOST_VALUES) for each in view.conditions(entry)] or ["all rows"]
        tests = self.clauses.terms(view.conditions(entry, unseen=True), bracketed=True)
        query = view.findings.queries.get(entry.number)
        return {
            "parent": entry.parent,
            "line": [entry.label, entry.outcome, amount(node.rows), view.rate(entry)],
            "rule": self._stored(rule),
            "facts": "\n".join(self._facts(entry)),
            "verdict": self._stored([f"{verdict}: {node.reason}." if node.reason else ""])[0],
            "splitOn": None if winner is None else self.names[winner],
            "candidates": self._scores(best, self.tree.score_names),
            "unlisted": len(node.candidates) - len(best),
            "lookahead": self._scores(node.lookahead, self.tree.lookahead_names),
            "where": self._stored([*tests, *self.usable] or ["TRUE"]),
            "selects": self._selects(entry),
            "sql": self._stored(query.split("\n")) if query else None,
        }

    def _facts(self, entry: Entry) -> list[str]:
        view, index = self.view, self.view.rated_class(entry)
        facts = [f"It predicts {entry.outcome}, from {entry.size} in training."]
        if self.fitted.class_factors and majority(entry.rates) != majority(entry.node.value):
            facts.append("Class weights favour that class, though it is not the largest here.")
        if self.fitted.is_classifier:
            shown = dict.fromkeys([index, *commonest_classes(self.fitted, entry, 10)])
            facts.append(" · ".join(self.cards.rate(entry, each) for each in shown))
        else:
            facts.append(f"mean: {view.rate(entry)}")
        if view.write(entry.rates[index]) != view.write(entry.estimates[index]):
            facts.append("The estimate is for new rows. It trusts few rows less.")
        if view.held_out and (held := view.held_out[entry.number]).rows:
            name = show(self.fitted.classes[index]) if self.fitted.is_classifier else "mean"
            rate = view.write(held.rate(index))
            facts.append(f"On {counted(held.rows, 'held-out row')}, {name}: {rate}")
        return facts

    def _selects(self, entry: Entry) -> str:
        """What counting the WHERE clause gives."""
        rows, nodes = entry.node.rows, self.tree.nodes
        splits = [nodes[ancestor].split for ancestor, _ in self.view.paths[entry.number]]
        if any(split and split.shares and split.missing_seen for split in splits):
            return (
                "It selects the rows that are wholly here. The count above also has a part of "
                "each row that lacks one of these values, as C4.5 shares those among branches."
            )
        if "held out" not in self.fitted.summary.rows_left_out:
            return f"It selects {counted(rows, 'row')} of the source."
        # A held-out row that C4.5 shares further down is at no leaf, so it was not counted.
        may_be_short = entry.node.split and entry.node.split.shares and not self.all_at_leaves
        if self.own_holdout is None or may_be_short:
            return f"It selects {counted(rows, 'training row')}, and the held-out rows like them."
        held = self.own_holdout[entry.number].rows
        return (
            f"It selects {counted(rows + held, 'row')} of the source: "
            f"{amount(rows)} in training and {amount(held)} held out."
        )

    def _stored(self, texts: Iterable[str]) -> list[int]:
        return [self.strings.setdefault(text, len(self.strings)) for text in texts]

    def _scores(self, scored: Sequence[Candidate], names: Sequence[str]) -> list[list[int | str]]:
        columns = zip(names, zip(*(each.scores for each in scored), strict=True), strict=False)
        writers = [_WRITERS.get(name) or same_places(scores) for name, scores in columns]
        return [
            [self.names[c.feature], *(write(x) for write, x in zip(writers, c.scores, strict=True))]
            for c in scored
        ]


def _explained(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each score's heading and meaning."""
    return [(_HEADINGS.get(n) or n.replace("_", " "), _MEANINGS.get(n, "")) for n in names]
