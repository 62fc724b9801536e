"""Sending rows down trees that are already grown, to see what arrives at each node."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqltree.trees.growth import routing
from sqltree.trees.growth.splitting import share_out
from sqltree.trees.growth.workspace import Workspace
from sqltree.trees.nodes import Sprout


def copy_tree(root: Sprout) -> Sprout:
    """A copy whose statistics and rules can change without touching the original."""
    top = replace(root)
    for node in top.descend():
        node.children = [replace(child) for child in node.children]
        if node.rule:
            node.rule = replace(node.rule, branch_of=dict(node.rule.branch_of))
    return top


def recount(
    workspace: Workspace,
    roots: Sequence[Sprout],
    purpose: str,
    *,
    stand_ins: Mapping[Sprout, Sprout] | None = None,
) -> None:
    """Replace the statistics of every node below the roots, a level at a time.

    The workspace's rows are at the roots' numbers. A node's *stand-in* is another subtree, which
    gets all that node's rows too. With stand-ins, only they and the paths to them are recounted.
    """
    engine = workspace.engine
    needed = set()
    for node in (node for root in roots for node in root.ascend()):
        if stand_ins is None or any(c in stand_ins or c in needed for c in node.children):
            needed.add(node)
    stand_ins = stand_ins or {}
    needed.update(node for stand_in in stand_ins.values() for node in stand_in.descend())

    def splitters(node: Sprout) -> list[Sprout]:
        return [n for n in (node, stand_ins.get(node)) if n in needed and n and n.rule]

    level, next_number = list(roots), max(root.number for root in roots) + 1
    while splits := [(n.number, s.rule, s.children) for n in level for s in splitters(n) if s.rule]:
        tests = [workspace.test(number, rule) for number, rule, _ in splits]
        grains: list[dict[int, Sequence[float]]] = [{} for _ in splits]
        query = routing.grain_statistics(workspace.rows, tests, engine.constants)
        for row in sorted(engine.fetch(query, f"{purpose}: total the branches")):
            grains[row[0]][row[1]] = row[2:]
        for (_, rule, children), found in zip(splits, grains, strict=True):
            share_out(rule, children, found, shares_missing=bool(rule.shares))
        level = [child for _, _, children in splits for child in children if splitters(child)]
        for child in level:
            child.number, next_number = next_number, next_number + 1
        if level:
            workspace.route(splits, set(level), f"{purpose}: send each row to its branch")
