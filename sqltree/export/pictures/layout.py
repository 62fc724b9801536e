"""Which nodes a picture shows, and where each one goes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqltree.export.text.outline import Entry

LEVEL_GAP = 44
SIBLING_GAP_DOWN = 14
SIBLING_GAP_RIGHT = 8


@dataclass
class Box:
    width: float
    height: float
    x: float = 0
    y: float = 0


def place_down(entries: Sequence[Entry], boxes: Mapping[int, Box]) -> None:
    """Root on top and parents centred, with each subtree pushed up against the one before it."""
    # For each subtree, its left and right edge at each depth, measured from its root's centre.
    edges: dict[int, list[tuple[float, float]]] = {}
    from_parent: dict[int, float] = {}
    for entry in reversed(entries):
        children = [child for child in entry.node.children if child in boxes]
        joined: list[tuple[float, float]] = []
        for child in children:
            own = edges.pop(child)
            facing = zip(joined, own, strict=False)
            shift = max((a[1] - b[0] + SIBLING_GAP_DOWN for a, b in facing), default=0)
            for depth, (left, right) in enumerate(own):
                leftmost = joined[depth][0] if depth < len(joined) else left + shift
                joined[depth : depth + 1] = [(leftmost, right + shift)]
            from_parent[child] = shift
        centre = from_parent[children[-1]] / 2 if children else 0
        for child in children:
            from_parent[child] -= centre
        half = boxes[entry.number].width / 2
        edges[entry.number] = [(-half, half), *((a - centre, b - centre) for a, b in joined)]

    tops = _level_starts(entries, [boxes[entry.number].height for entry in entries])
    centres = {0: -min(left for left, _ in edges[0])}
    for entry in entries:
        if entry.parent is not None:
            centres[entry.number] = centres[entry.parent] + from_parent[entry.number]
        box = boxes[entry.number]
        box.x, box.y = centres[entry.number] - box.width / 2, tops[entry.depth]


def place_right(entries: Sequence[Entry], boxes: Mapping[int, Box]) -> None:
    """Root at the top left, and a row for each leaf. A parent is level with its first child."""
    lefts = _level_starts(entries, [boxes[entry.number].width for entry in entries])
    top = bottom = 0.0
    for entry in entries:
        if entry.parent is not None and entry.parent != entry.number - 1:
            top = bottom + SIBLING_GAP_RIGHT
        box = boxes[entry.number]
        box.x, box.y = lefts[entry.depth], top
        bottom = max(bottom, top + box.height)


def _level_starts(entries: Sequence[Entry], sizes: Sequence[float]) -> list[float]:
    largest: dict[int, float] = {}
    for entry, size in zip(entries, sizes, strict=True):
        largest[entry.depth] = max(largest.get(entry.depth, 0), size)
    starts = [0.0]
    for size in largest.values():
        starts.append(starts[-1] + size + LEVEL_GAP)
    return starts
