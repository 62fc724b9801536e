"""The comments that say, after each level of the log, what was decided there."""

from collections.abc import Iterator, Sequence

from sqltree.engines.log import Log
from sqltree.export.words import counted, phrase, rule, show
from sqltree.model.columns import Column
from sqltree.model.tree import Tree
from sqltree.sqlkit.predicates import condition, path_conditions
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth.grower import Level

MOST_NODES = 64  # of a level, told one by one
MOST_BRANCHES = 12
_KEY = (
    "Above, a two-way split is the first `place` codes of an `ordering`, up to `code`: the best of",
    "`n_cuts`. A split by value has 0 or -1 in those columns.",
    "Below, each node's best split is totalled, and then its runner-up. A split sorts rows into",
    "`part`s: 1 up to its `cut`, 2 above it, and 0 for missing values. With a cut of -1, each",
    "code is a part. To send rows on, `branches` gives the child `node` for each `test` + part.",
)


def narrate(
    log: Log, levels: Sequence[Level], datasets: Sequence[Dataset], trees: Sequence[Tree]
) -> None:
    """`trees` are the frozen forms of the datasets' roots."""
    printed = {node: n for data in datasets for n, node in enumerate(data.root.descend())}
    features = datasets[0].encoding.profile.features
    if levels:
        log.annotate(levels[0].last_statement, before=_KEY)
    for level in levels:
        nodes = [node for node in level.numbers if node in printed]
        lines = [
            line
            for node in nodes[:MOST_NODES]
            for line in _decision(printed[node], level.numbers[node], trees[node.tree], features)
        ]
        if nodes[MOST_NODES:]:
            lines.append(f"… and {counted(len(nodes) - MOST_NODES, 'more node')} of the tree.")
        if others := len(level.numbers) - len(nodes):
            lines.append(
                f"The finished tree leaves out {counted(others, 'other node')} counted here."
            )
        log.annotate(level.last_statement, after=lines)


def _decision(number: int, working: int, tree: Tree, features: Sequence[Column]) -> Iterator[str]:
    node, name = tree.nodes[number], f"Node {number}"
    if tree.within:
        name += f" where {rule(path_conditions(tree, features, ()))}"
    if working != number:
        name += f" (node = {working} above)"
    split = node.split
    if not split:
        yield f"{name} is a leaf: {node.reason}."
        return
    column = features[split.feature]
    yield f"{name} splits on {show(column.name)} (feature {split.feature}): {node.reason}."
    for branch, child in enumerate(node.children[:MOST_BRANCHES]):
        words = phrase(condition(split, branch, column), 8)
        yield f"  {words} ({counted(tree.nodes[child].rows, 'row')}) is node {child}"
    if more := len(node.children[MOST_BRANCHES:]):
        yield f"  … and {counted(more, 'more branch', 'more branches')}"
