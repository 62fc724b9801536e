"""The comments that say, after each level of the log, what was decided there."""

from collections.abc import Iterator, Mapping, Sequence

from sqltree.engines.log import Log
from sqltree.export.words import counted, phrase, show
from sqltree.model.tree import Tree
from sqltree.sqlkit.predicates import condition
from sqltree.trees.dataset import Dataset
from sqltree.trees.growth.grower import Level
from sqltree.trees.nodes import GrowingNode

MOST_NODES = 64  # of a level, told one by one
MOST_BRANCHES = 12


def narrate(log: Log, levels: Sequence[Level], data: Dataset, tree: Tree) -> None:
    """`tree` is the frozen form of the data's root."""
    printed = {node: number for number, node in enumerate(data.root.descend())}
    for level in levels:
        nodes = [node for node in level.numbers if node in printed]
        lines = [
            line
            for node in nodes[:MOST_NODES]
            for line in _decision(node, level.numbers[node], printed, data, tree)
        ]
        if nodes[MOST_NODES:]:
            lines.append(f"… and {counted(len(nodes) - MOST_NODES, 'more node')} of the tree.")
        if others := len(level.numbers) - len(nodes):
            lines.append(
                f"The finished tree leaves out {counted(others, 'other node')} counted here."
            )
        log.annotate(level.last_statement, after=lines)


def _decision(
    node: GrowingNode, working: int, printed: Mapping[GrowingNode, int], data: Dataset, tree: Tree
) -> Iterator[str]:
    number = printed[node]
    name = f"Node {number}" if working == number else f"Node {number} (node = {working} above)"
    split = tree.nodes[number].split
    if not split:
        yield f"{name} is a leaf: {node.reason}."
        return
    column = data.features[split.feature]
    yield f"{name} splits on {show(column.name)} (feature {split.feature}): {node.reason}."
    for branch, child in enumerate(tree.nodes[number].children[:MOST_BRANCHES]):
        words = phrase(condition(split, branch, column), 8)
        yield f"  {words} ({counted(tree.nodes[child].rows, 'row')}) is node {child}"
    if more := len(node.children[MOST_BRANCHES:]):
        yield f"  … and {counted(more, 'more branch', 'more branches')}"
