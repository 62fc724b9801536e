"""Models that the tests of printouts, pictures and the report share."""

import os

import pandas as pd
import pytest
from hypothesis import strategies as st
from msgspec.structs import replace

import sqltree
from sqltree.model.columns import Column, Kind
from sqltree.model.fitted import Fitted, Summary
from sqltree.model.tree import Cuts, Node, Tree

TRAIN = "SELECT * FROM customers WHERE customer_id % 4 > 0"
TEST = "SELECT * FROM customers WHERE customer_id % 4 = 0"

# Each awkward value, and how it must read.
AWKWARD = {
    "O'Brien": "O'Brien",
    "a\\b": "a\\b",
    "a\\nb": "a\\nb",
    "a\nb": "'a\\nb'",
    "{{ x }}": "'{{ x }}'",
    "<b>": "<b>",
    "&lt;b&gt;": "&lt;b&gt;",
    "</script><i>": "</script><i>",
    "=1+1": "=1+1",
    "": "''",
    "''": "\"''\"",
    "NULL": "'NULL'",
    'x"y': 'x"y',
    "a b": "a b",
    "a  b": "a  b",
    "[red]x[/]": "[red]x[/]",
    ":smile:": ":smile:",
    "\x1b[2J\x07": "'\\x1b[2J\\x07'",
    "年龄": "年龄",
}


def need(present, what):
    if not present:
        stop = pytest.fail if os.environ.get("SQLTREE_REQUIRE_ALL") == "1" else pytest.skip
        stop(f"{what} is not installed")


def awkward_rows():
    return pd.DataFrame({"<v>": list(AWKWARD) * 3, 'y"&': list(AWKWARD) * 3})


def awkward_model():
    """A branch for each awkward value, which is also that branch's class."""
    return sqltree.ID3(prune=False).fit(awkward_rows(), target='y"&')


def model_of_shape(branchings, names=("x",)):
    """A tree whose nodes, depth first, have these numbers of children. The rest are leaves."""
    children, awaited, counts = [], [None], iter(branchings)
    while awaited:
        parent = awaited.pop()
        if parent is not None:
            children[parent].append(len(children))
        awaited += [len(children)] * next(counts, 0)
        children.append([])
    nodes = {}
    for number, own in reversed(list(enumerate(children))):
        rows = sum(nodes[child].rows for child in own) or 1.0
        cuts = tuple(str(number + index) for index in range(1, len(own)))
        nodes[number] = Node(
            rows=rows,
            weight=rows,
            value=(0.25, 0.75),
            split=Cuts(feature=number % len(names), missing=0, cuts=cuts) if own else None,
            children=tuple(own),
            gain=rows * bool(own),
        )
    total = int(nodes[0].rows)
    fitted = Fitted(
        algorithm="cart",
        options={"min_samples_leaf": 1, "criterion": "gini"},
        target=Column("y", Kind.TEXT, "VARCHAR", categorical=True),
        classes=("no", "yes"),
        features=tuple(Column(name, Kind.INTEGER, "INTEGER") for name in names),
        summary=Summary("t", total, total, total, None, {}, {}, False),
        body=Tree(tuple(nodes[number] for number in range(len(nodes)))),
    )
    return sqltree.Model(fitted)


def with_leaf(model, **changes):
    """The model, with changes to node 1."""
    root, leaf, *others = model.fitted.body.nodes
    body = replace(model.fitted.body, nodes=(root, replace(leaf, **changes), *others))
    return sqltree.Model(replace(model.fitted, body=body))


def deep_model(depth):
    return model_of_shape([2, 0] * depth)


any_shape = st.builds(
    model_of_shape,
    st.lists(st.sampled_from([2, 0, 0, 2, 3, 5]), max_size=25),
    st.just(("x", "a_long_name_that_takes_more_than_one_line_of_a_card", "销售区域" * 3)),
)
