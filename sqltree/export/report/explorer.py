"""The report's tree: its drawing, its buttons, and the data that page.js shows for each node."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqltree.export.inspecting.explain import explanation_queries
from sqltree.export.pictures import layout, svg
from sqltree.export.pictures.markup import element, escape
from sqltree.export.text.outline import (
    class_rate,
    commonest_classes,
    mean_writer,
    outline,
    strongest_splits,
    tree_heading,
)
from sqltree.export.words import amount, p_value, phrase, show, size
from sqltree.model.fitted import Fitted
from sqltree.model.tree import Candidate, Tree
from sqltree.sqlkit.predicates import path_conditions

LEAVES_AT_FIRST = 8  # a larger tree opens folded, unless it is small enough to stand upright
CANVAS_WIDTH = 1100  # page.js shrinks a tree a little to fit
MOST_CANDIDATES = 12
MOST_VALUES = 40

_SCORE_NAMES = {"chi_square": "χ²", "dof": "df", "log10_p": "adjusted p"}
_BUTTONS = {
    "unfold": "Unfold all",
    "fold": "Fold all",
    "zoom-out": "Smaller",
    "zoom-in": "Larger",
    "fit": "Fit width",
}


def explorer(fitted: Fitted, tree: Tree, predicates: Mapping[int, str]) -> str:
    """`predicates` has the WHERE clause of each leaf."""
    splits = strongest_splits(tree, None)
    drawing = svg.draw_tree(fitted, tree, splits, widest=CANVAS_WIDTH, foldable=True)
    opened = splits if drawing.direction == "down" else strongest_splits(tree, LEAVES_AT_FIRST)
    picture = svg.frame(drawing.markup, drawing.width, drawing.height, tree_heading(fitted, tree))
    keys = "".join(
        element("span", element("i", style=f"background:{colour or 'none'}") + escape(words))
        for colour, words in svg.legend(fitted, tree)
    )
    buttons = "".join(element("button", words, id=name) for name, words in _BUTTONS.items())
    toolbar = element("h2", "Tree") + element("div", keys, class_="legend") + buttons
    canvas = element("div", picture, id="canvas", class_=drawing.direction)
    data = _Details(fitted, tree).of_all(predicates) | {
        "open": sorted(opened),
        "margin": svg.MARGIN,
        "port": svg.PORT,
        "markWidth": svg.MARK_WIDTH,
        "markHeight": svg.MARK_HEIGHT,
        "rowGap": layout.SIBLING_GAP_RIGHT,
        "levelGap": layout.LEVEL_GAP,
    }
    # With no "<" in it, no value can end the script element.
    written = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return element(
        "section",
        element("div", toolbar, class_="toolbar")
        + element("div", canvas + element("aside", id="panel"), class_="explorer")
        + element("script", written, id="nodes", type="application/json"),
        id="tree",
    )


class _Details:
    """Nodes share most of their conditions and lines of SQL, so each string is stored once."""

    def __init__(self, fitted: Fitted, tree: Tree) -> None:
        self.fitted, self.tree = fitted, tree
        self.strings: dict[str, int] = {}
        self.names = [self._stored(show(column.name)) for column in fitted.features]

    def of_all(self, predicates: Mapping[int, str]) -> dict[str, Any]:
        fitted, tree, nodes = self.fitted, self.tree, []
        entries = outline(fitted, tree)
        write_mean = mean_writer(tree)
        for (number, path), sql in zip(tree.walk(), explanation_queries(fitted), strict=True):
            node = tree.nodes[number]
            conditions = path_conditions(tree, fitted.features, path)
            rule = [phrase(each, MOST_VALUES) for each in conditions] or ["all rows"]
            shares = ", ".join(
                class_rate(fitted, entries[number], k)
                for k in commonest_classes(fitted, entries[number], 10)
            )
            winner = node.split.feature if node.split else None
            verdict = (
                "A leaf" if winner is None else f"Splits on {show(fitted.features[winner].name)}"
            )
            best = [
                candidate
                for rank, candidate in enumerate(node.candidates)
                if rank < MOST_CANDIDATES or candidate.feature == winner
            ]
            details = {
                "parent": path[-1][0] if path else None,
                "rule": list(map(self._stored, rule)),
                "facts": f"{size(node)}\n{shares or f'mean {write_mean(node.value[0])}'}",
                "verdict": self._stored(f"{verdict}: {node.reason}."),
                "splitOn": None if winner is None else self.names[winner],
                "candidates": self._scores(best, tree.score_names),
                "unlisted": len(node.candidates) - len(best),
                "lookahead": self._scores(node.lookahead, tree.lookahead_names),
                "where": predicates.get(number),
                "sql": list(map(self._stored, sql.split("\n"))),
            }
            nodes.append(details)
        return {
            "nodes": nodes,
            "strings": list(self.strings),
            "scoreNames": _headings(tree.score_names),
            "lookaheadNames": _headings(tree.lookahead_names),
        }

    def _stored(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def _scores(self, scored: Sequence[Candidate], names: Sequence[str]) -> list[list[int | str]]:
        writers = [p_value if name == "log10_p" else amount for name in names]
        return [
            [self.names[c.feature], *(write(x) for write, x in zip(writers, c.scores, strict=True))]
            for c in scored
        ]


def _headings(names: Sequence[str]) -> list[str]:
    return [_SCORE_NAMES.get(name) or name.replace("_", " ") for name in names]
