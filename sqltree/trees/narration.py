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


def narrate(
    log: Log, levels: Sequence[Level], group: Sequence[Dataset], trees: Sequence[Tree]
) -> None:
    """`trees` are the frozen forms of the datasets' roots."""
    printed = {node: n for data in group for n, node in enumerate(data.root.descend())}
    features = group[0].encoding.profile.features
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
