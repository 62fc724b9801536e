"""A large forest for DuckDB: its nodes as constant lists, and a lambda that walks them.

DuckDB takes far longer to plan a CASE for every split than to read the same splits as data.
Nodes are numbered from 1: the splits of each *family* in turn, and then the leaves. A family's
splits all ask the same kind of question, of columns whose values can share one list.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from sqltree.model.columns import Column, Kind, checked
from sqltree.model.ensemble import Ensemble
from sqltree.model.tree import Cuts, Groups
from sqltree.sqlkit.build import Expr, case, item, long_list, ref, sql, text
from sqltree.sqlkit.predicates import Members, Range, condition
from sqltree.sqlkit.values import is_known, list_position, value

Place = tuple[int, int]  # a tree, and a node's number in it

# Each asks whether a known value `x` passes a split's `bound`.
_BELOW, _UP_TO = "$x < $bound", "$x <= $bound"
_AMONG = "GET_BIT(sqltree_sets, $bound + $x)"  # the bound is where the split's set of codes starts
MOST_UNROLLED = 24  # levels with a subquery each, which runs faster than a loop
_MISSING, _UNLISTED = 0, 1  # as codes; a listed value's is its place plus 1


@dataclass
class _Family:
    places: list[Place] = field(default_factory=list)
    inputs: dict[int, int] = field(default_factory=dict)  # each feature's place in a row's list
    reads: list[int] = field(default_factory=list)  # each split's input
    bounds: list[str | int] = field(default_factory=list)
    # Each split's children: for a value that fails, one that passes, and a missing one.
    children: list[Place] = field(default_factory=list)


class _Splits:
    """A forest's splits, sorted into families by their question and the type of their bounds."""

    def __init__(self, forest: Ensemble, features: Sequence[Column]) -> None:
        self.features = features
        self.families: dict[tuple[str, str], _Family] = {}
        # Each listed value's place, from 1. list_position takes false to come before true.
        self.categories = [
            {"false": 1, "true": 2} if of.kind is Kind.BOOLEAN else {} for of in features
        ]
        self._sets: list[tuple[int, list[int]]] = []  # a feature, and the codes that pass
        for index, tree in enumerate(forest.trees):
            for number, node in enumerate(tree.nodes):
                if node.split:
                    self._add((index, number), node.split, node.children)
        self.bits = bytearray()
        for feature, codes in self._sets:
            self.families[_AMONG, "INT"].bounds.append(self._append_set(feature, codes))

    def _add(self, place: Place, split: Cuts | Groups, children: Sequence[int]) -> None:
        of = self.features[split.feature]
        first = condition(split, 0, of, unseen=True)
        known = first.known
        if isinstance(known, Range) and known.high is not None:
            key = _UP_TO if known.inclusive else _BELOW, _cut_type(of)
            family, branches = self.families.setdefault(key, _Family()), [1, 0]
            family.bounds.append(checked(known.high, of.kind))
        else:
            # A range without a cut passes every known value, as does "none of no values".
            members = known if isinstance(known, Members) else Members((), negated=True)
            places = self.categories[split.feature]
            codes = [places.setdefault(member, len(places) + 1) + 1 for member in members.values]
            codes += [_MISSING] * (first.missing != members.negated)
            self._sets.append((split.feature, codes))
            family = self.families.setdefault((_AMONG, "INT"), _Family())
            branches = [0, 1] if members.negated else [1, 0]
        family.places.append(place)
        family.reads.append(family.inputs.setdefault(split.feature, len(family.inputs) + 1))
        family.children += [(place[0], children[b]) for b in (*branches, int(not first.missing))]

    def _append_set(self, feature: int, codes: Sequence[int]) -> int:
        """Add a bit for each of the feature's codes, and return where they start."""
        start, top_code = 8 * len(self.bits), len(self.categories[feature]) + 1
        self.bits += bytes(top_code // 8 + 1)
        for code in codes:
            self.bits[(start + code) // 8] |= 0x80 >> code % 8
        return start

    def input(self, feature: int, question: str) -> Expr:
        """What a family reads of a column: its value, or its code."""
        of = self.features[feature]
        if question != _AMONG:
            return value(of)
        listed = list(self.categories[feature])
        code = (
            sql("COALESCE($place + 1, $other)", place=list_position(of, listed), other=_UNLISTED)
            if listed
            else _UNLISTED
        )
        return case([(is_known(of), code)], _MISSING)


def can_walk(needed: Sequence[Column]) -> bool:
    """No DuckDB type is sure to hold the cuts of PostgreSQL's unbounded DECIMAL."""
    return bool(needed) and all(of.type != "DECIMAL" for of in needed)


def _cut_type(of: Column) -> str:
    """A type that holds every cut of the column exactly."""
    return "DOUBLE" if of.kind is Kind.FLOAT else of.type


def _counted_from(first: int) -> Expr:
    return sql("sqltree_node - $skipped", skipped=first) if first else ref("sqltree_node")


def _lambda(body: Expr, *parameters: str) -> Expr:
    names = [exp.Identifier(this=parameter) for parameter in parameters]
    return exp.Lambda(this=body, expressions=names, colon=True)


def _each_node(nodes: str, body: Expr) -> Expr:
    return exp.Anonymous(
        this="LIST_TRANSFORM", expressions=[ref(nodes), _lambda(body, "sqltree_node")]
    )


def walk_steps(
    forest: Ensemble, features: Sequence[Column], wanted: Sequence[int]
) -> tuple[dict[str, Expr], list[Expr]]:
    """The steps that find a row's leaves, and the sums of the wanted values of those leaves."""
    splits = _Splits(forest, features)
    families = splits.families.values()
    inner = [place for family in families for place in family.places]
    leaves = {
        (index, number): node.value
        for index, tree in enumerate(forest.trees)
        for number, node in enumerate(tree.nodes)
        if not node.split
    }
    numbers = {place: number for number, place in enumerate([*inner, *leaves], 1)}
    steps = {
        "sqltree_roots": long_list([numbers[tree, 0] for tree in range(len(forest.trees))], "INT"),
        "sqltree_reads": long_list([read for f in families for read in f.reads], "INT"),
        "sqltree_children": long_list([numbers[c] for f in families for c in f.children], "INT"),
    }
    if splits.bits:
        steps["sqltree_sets"] = sql("CAST(UNHEX($bits) AS BIT)", bits=text(splits.bits.hex()))
    arms, first = [], 0
    for index, ((question, bound_type), family) in enumerate(splits.families.items()):
        inputs, bounds = f"sqltree_inputs{index}", f"sqltree_bounds{index}"
        steps[inputs] = exp.Array(expressions=[splits.input(f, question) for f in family.inputs])
        steps[bounds] = long_list(family.bounds, bound_type)
        passes = sql(
            question,
            x=item(ref(inputs), item(ref("sqltree_reads"), ref("sqltree_node"))),
            bound=item(ref(bounds), _counted_from(first)),
        )
        first += len(family.places)
        arms.append((sql("sqltree_node <= $last", last=first), passes))
    outcome = case(arms[:-1], arms[-1][1])
    child = sql("3 * sqltree_node - 2 + COALESCE(CAST($passes AS INT), 2)", passes=outcome)
    moved = case([(arms[-1][0], item(ref("sqltree_children"), child))], ref("sqltree_node"))
    for index in wanted:
        steps[f"sqltree_values{index}"] = long_list([v[index] for v in leaves.values()], "DOUBLE")
    depth, nodes = max(tree.depth for tree in forest.trees), "sqltree_roots"
    for level in range(1, min(depth, MOST_UNROLLED) + 1):
        steps[f"sqltree_level{level}"] = _each_node(nodes, moved.copy())
        nodes = f"sqltree_level{level}"
    if depth > MOST_UNROLLED:
        # LIST_REDUCE starts from those nodes, and takes one step for each NULL after them.
        steps["sqltree_leaves"] = sql(
            "LIST_REDUCE(LIST_RESIZE([$nodes], $length), $step)",
            nodes=ref(nodes),
            length=1 + depth - MOST_UNROLLED,
            step=_lambda(_each_node("sqltree_nodes", moved), "sqltree_nodes", "sqltree_level"),
        )
        nodes = "sqltree_leaves"
    values = (item(ref(f"sqltree_values{index}"), _counted_from(first)) for index in wanted)
    return steps, [sql("LIST_SUM($x)", x=_each_node(nodes, v)) for v in values]
