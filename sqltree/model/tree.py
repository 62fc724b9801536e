"""One shape of split, node and tree serves every algorithm."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from sqltree.errors import require
from sqltree.model.columns import Column, checked
from sqltree.options import whole


class Split(
    Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """How a node's rows part among its branches, which are numbered from 0."""

    feature: int  # an index into the model's features
    missing: int  # the branch for a missing value; it may be a last branch that holds no other
    missing_seen: bool = False  # whether any training row at the node lacked the value
    shares: tuple[float, ...] = ()  # C4.5: a row that lacks the value takes each branch in part


class Cuts(Split, frozen=True, kw_only=True, tag="cuts"):
    """Branch i holds the values between cuts i - 1 and i."""

    cuts: tuple[str, ...]
    inclusive: bool = False  # whether a value equal to a cut takes the lower branch


class Groups(Split, frozen=True, kw_only=True, tag="groups"):
    """Branch i holds the values of group i. A group may be empty, as for missing values alone."""

    groups: tuple[tuple[str, ...], ...]
    other: int  # the branch for a value that is in no group
    other_seen: bool = False  # whether training rows took it, as pooled rare values do


class Candidate(Struct, frozen=True, array_like=True, gc=False):
    """A column's best split at a node."""

    feature: int
    scores: tuple[float, ...]  # named by Tree.score_names


class RunnerUp(Struct, frozen=True, array_like=True, gc=False):
    """The best split on another column than the winner's."""

    split: Cuts | Groups
    branches: int
    n_cuts: int


class Node(
    Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    rows: float
    weight: float
    value: tuple[float, ...]  # the estimate: each class's probability, or the target's mean alone
    observed: tuple[float, ...] = ()  # the training rows' own shares or mean, where those differ
    split: Cuts | Groups | None = None
    children: tuple[int, ...] = ()
    gain: float = 0  # the fall in impurity times the weight; importances add these up
    candidates: tuple[Candidate, ...] = ()  # best first
    lookahead: tuple[Candidate, ...] = ()  # what each column's children could reach
    reason: str = ""  # why this split won, or why the node is a leaf
    forced: bool = False  # whether the split was required, whatever it scored
    n_cuts: int = 0  # the two-way splits of its column that it was the best of
    runner_up: RunnerUp | None = None

    @property
    def rates(self) -> tuple[float, ...]:
        """Each class's share of the training rows' weight, or their mean."""
        return self.observed or self.value


class ComplexityStep(Struct, frozen=True, omit_defaults=True):
    """A row of CART's cp table."""

    cp: float
    n_splits: int
    rel_error: float
    cv_error: float | None = None
    cv_std: float | None = None


class Tree(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="tree"):
    """Nodes in depth-first order, root first, so that a child always follows its parent."""

    nodes: tuple[Node, ...]
    score_names: tuple[str, ...] = ()
    lookahead_names: tuple[str, ...] = ()
    complexity: tuple[ComplexityStep, ...] = ()
    # What the criterion knew of the table, so that its scores can be computed again.
    top_codes: tuple[int, ...] = ()
    squared_error: float = 0
    validated: bool = False  # whether held-out rows judged it
    exposure_scale: float = 1  # what a unit of exposure adds to a weight
    large: bool = False  # whether the rules for large tables applied
    within: tuple[tuple[int, str | None], ...] = ()  # of a group's tree: each `by` feature's value

    def walk(self) -> Iterator[tuple[int, tuple[tuple[int, int], ...]]]:
        """Each node's number and its path from the root, as (ancestor, branch) pairs."""
        paths: dict[int, tuple[tuple[int, int], ...]] = {0: ()}
        for number, node in enumerate(self.nodes):
            path = paths.pop(number)
            yield number, path
            for branch, child in enumerate(node.children):
                paths[child] = (*path, (number, branch))

    def path_to(self, number: int) -> tuple[tuple[int, int], ...]:
        """Of a node that the user named."""
        last = len(self.nodes) - 1
        require(
            whole(0, last).accepts(number),
            f"There is no node {number!r}: this tree's nodes are 0 to {last}.",
        )
        return next(path for own, path in self.walk() if own == number)

    def leaf_counts(self) -> list[int]:
        """For each node, the leaves at or below it."""
        counts = [1] * len(self.nodes)
        for number in reversed(range(len(self.nodes))):
            counts[number] = sum(counts[child] for child in self.nodes[number].children) or 1
        return counts

    def used_features(self) -> set[int]:
        return {node.split.feature for node in self.nodes if node.split}

    def importances(self, n_features: int) -> list[float]:
        """What each feature's splits gained, in any unit."""
        gains = [0.0] * n_features
        for node in self.nodes:
            if node.split:
                gains[node.split.feature] += node.gain
        return gains

    def check(self, features: Sequence[Column], n_classes: int) -> None:
        """Refuse a tree that no fit could have made, as from an edited file."""
        # Depth-first order: each node is the next that its ancestors are waiting for.
        awaited = [0]
        require(len(self.top_codes) <= len(features), "the codes do not fit the features")
        for feature, value in self.within:
            require(0 <= feature < len(features), "a group names no feature")
            if value is not None:
                checked(value, features[feature].kind)
        for number, node in enumerate(self.nodes):
            require(bool(awaited) and awaited.pop() == number, f"node {number} is out of place")
            awaited += reversed(node.children)
            require(len(node.value) == max(n_classes, 1), f"node {number} has the wrong classes")
            require(len(node.rates) == len(node.value), f"node {number} has the wrong classes")
            shares = not n_classes or all(0 <= p <= 1 + TIE for p in node.value + node.observed)
            require(shares and min(node.rows, node.weight) >= 0, f"node {number} has wrong counts")
            require(bool(node.split) == bool(node.children), f"node {number} has half a split")
            if node.split:
                _check_split(node.split, len(node.children), features, self.nodes[0])
            if rival := node.runner_up:
                _check_split(rival.split, rival.branches, features, self.nodes[0])
            for scored, names in (
                (node.candidates, self.score_names),
                (node.lookahead, self.lookahead_names),
            ):
                fits = all(
                    0 <= c.feature < len(features) and len(c.scores) == len(names) for c in scored
                )
                require(fits, f"node {number} has wrong candidates")
        require(not awaited, "some nodes are missing")

    @property
    def depth(self) -> int:
        return max(len(path) for _, path in self.walk())


def _check_split(
    split: Cuts | Groups, branches: int, features: Sequence[Column], root: Node
) -> None:
    require(0 <= split.feature < len(features), "a split names no feature")
    of = features[split.feature]
    shares = branches if root.split and root.split.shares else 0
    fits = branches > 1 and 0 <= split.missing < branches and len(split.shares) == shares
    if isinstance(split, Cuts):
        values = split.cuts
        fits = fits and not of.categorical and all(values)
        fits = fits and (
            branches == len(values) + 1 or branches - 1 == split.missing == len(values) + 1
        )
    else:
        values = tuple(value for group in split.groups for value in group)
        fits = (
            fits
            and of.categorical
            and len(split.groups) == branches
            and 0 <= split.other < branches
        )
    require(fits, f"a split on {of.name!r} does not fit its branches")
    for value in values:
        checked(value, of.kind)


# Shares that differ by less than this are tied, and the first class wins.
TIE = 1e-9


def majority(shares: Sequence[float]) -> int:
    """The index of the predicted class."""
    most = max(shares)
    return next(index for index, share in enumerate(shares) if share >= most - TIE)
