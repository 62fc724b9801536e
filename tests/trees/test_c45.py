"""C4.5 against Weka's J48 and a plain implementation of its rules; ID3 against Weka's."""

import random
import re

import pandas as pd
import pytest

from sqltree import C45, CART, ID3, SqltreeError
from sqltree.model.tree import Cuts, majority
from tests import support
from tests.trees.c45_oracle import J48

J48_LINE = re.compile(r"((?:\|   )*)(.+?) (<=|>|=) (.+?)(?:: (.+) \(([\d.]+)(?:/([\d.]+))?\))?")


def j48_branches(tree_text):
    """(depth, column, sign, value, leaf's class, weight, errors) for each printed branch."""
    for line in tree_text.split("\n\n")[1].splitlines():
        indent, column, sign, value, label, weight, wrong = J48_LINE.fullmatch(line).groups()
        leaf = (label, float(weight), float(wrong or 0)) if label else (None, None, None)
        yield len(indent) // 4, column, sign, value if sign == "=" else float(value), *leaf


def our_branches(model):
    fitted, nodes = model.fitted, model.fitted.body.nodes
    for number, path in list(fitted.body.walk())[1:]:
        node, split, branch = nodes[number], nodes[path[-1][0]].split, path[-1][1]
        if isinstance(split, Cuts):
            assert split.inclusive
            test = ("<=", ">")[branch], float(split.cuts[0])
        else:
            test = "=", *split.groups[branch]
        # J48 prints two decimals.
        amounts = node.weight, node.weight * (1 - max(node.value))
        leaf = (
            fitted.classes[majority(node.value)],
            *(pytest.approx(x, abs=0.00501) for x in amounts),
        )
        column = fitted.features[split.feature].name
        yield len(path) - 1, column, *test, *((None,) * 3 if node.children else leaf)


def exported_predictions(con, model):
    return con.sql(model.to_sql("data")).df()["prediction"].tolist()


@support.needs_reference
@pytest.mark.parametrize("peer", ["c45", "c45_unpruned"])
@pytest.mark.parametrize("name", support.reference_cases("c45"))
@pytest.mark.slow
def test_same_tree_as_j48(con, name, peer):
    expected = support.reference_json(f"expected/{name}.{peer}")
    model = C45(prune=peer == "c45").fit("data", support.load_reference(con, name), con=con)
    assert list(our_branches(model)) == list(j48_branches(expected["tree_text"]))
    assert exported_predictions(con, model) == expected["predictions"]


@support.needs_reference
@pytest.mark.parametrize("name", support.reference_cases("id3"))
def test_unpruned_id3_is_wekas(con, name):
    expected = support.reference_json(f"expected/{name}.id3")
    model = ID3(prune=False).fit("data", support.load_reference(con, name), con=con)
    assert exported_predictions(con, model) == expected["predictions"]
    assert model.nodes()["is_leaf"].sum() == expected["n_leaves"] - expected["n_empty_leaves"]
    if expected["root_tie_free"]:
        assert root_column(model) == expected["root"]["column"]


def root_column(model):
    split = model.fitted.body.nodes[0].split
    return split and model.features[split.feature]


def fit_beside_oracle(con, table, labels, *, prune=True):
    """The model and the oracle, once they are seen to be the same tree with the same scores."""
    frame = pd.DataFrame(table).add_prefix("x")
    model = C45(prune=prune).fit(frame.assign(y=labels), "y", con=con, features=list(frame))
    oracle = J48(table, labels, prune=prune)
    ours = [
        (
            node.split and node.split.feature,
            float(node.split.cuts[0]) if isinstance(node.split, Cuts) else None,
            pytest.approx(node.weight, abs=1e-6),
            pytest.approx(node.weight * (1 - max(node.value)), abs=1e-6),
        )
        for node in model.fitted.body.nodes
    ]
    assert ours == list(oracle.outline())
    first = model.classes[0]
    scored = model.predict(frame, con=con, proba=True)[f"p_{first}"].tolist()
    assert scored == pytest.approx([oracle.shares(row).get(first, 0) for row in table], abs=1e-6)
    return model, oracle


def random_table(seed):
    """Numbers and categories, some missing, with classes that follow from them loosely."""
    rng = random.Random(seed)
    columns = [
        (rng.random() < 0.5, rng.choice([2, 3, 4, 12]), rng.choice([0, 0, 0.1, 0.3]))
        for _ in range(rng.randint(3, 5))
    ]
    n_classes, table, labels = rng.choice([2, 2, 3]), [], []
    for _ in range(rng.randint(25, 90)):
        draws = [rng.randrange(size) for _, size, _ in columns]
        signal = (draws[0] > 0) + (draws[1] % 2) * (draws[2] > 0)
        labels.append("abc"[signal % n_classes if rng.random() < 0.6 else rng.randrange(n_classes)])
        table.append(
            [
                None if rng.random() < missing else draw * 1.5 if numeric else f"v{draw}"
                for draw, (numeric, _, missing) in zip(draws, columns, strict=True)
            ]
        )
    return table, labels


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_random_tables_give_the_oracles_tree(con, seed):
    fit_beside_oracle(con, *random_table(seed), prune=seed % 3 > 0)


@pytest.mark.slow
def test_raised_subtrees_are_the_oracles(con):
    tables = map(random_table, range(100, 1000))
    raising = (table for table in tables if J48(*table, prune=True).raisings > 1)
    for _ in range(2):
        table, labels = next(raising)
        model, _ = fit_beside_oracle(con, table, labels)
    plain = C45(subtree_raising=False).fit(
        pd.DataFrame(table).add_prefix("x").assign(y=labels), "y"
    )
    assert support.shape(plain) != support.shape(model)


def columns_of(*columns):
    return [list(row) for row in zip(*columns, strict=True)]


def test_a_column_without_gain_lowers_the_average(con):
    labels = list("a" * 10 + "b" * 10)
    high_gain = list("ppppqqqqrs" + "rrrrsssssq")
    high_ratio = list("u" * 5 + "v" * 15)
    no_gain = list("mn" * 10)
    without, _ = fit_beside_oracle(con, columns_of(high_gain, high_ratio), labels, prune=False)
    beside, _ = fit_beside_oracle(
        con, columns_of(high_gain, high_ratio, no_gain), labels, prune=False
    )
    assert (root_column(without), root_column(beside)) == ("x0", "x1")


@pytest.mark.parametrize(("rows", "rare", "cut"), [(1000, 25, 24), (1000, 20, 24), (200, 7, 9)])
def test_a_cuts_least_side_is_a_tenth_of_a_class_up_to_25(con, rows, rare, cut):
    query = f"SELECT i::DOUBLE AS x, i < {rare} AS y FROM range({rows}) r(i)"
    model = C45(prune=False, max_depth=1).fit(query, "y", con=con)
    assert model.fitted.body.nodes[0].split.cuts == (str(cut),)


@pytest.mark.parametrize("scale", [1e-9, 1e-200, 1e200])
def test_values_compare_exactly_at_any_scale(con, scale):
    frame = pd.DataFrame({"x": [i * scale for i in range(20)], "y": ["a"] * 8 + ["b"] * 12})
    model = C45().fit(frame, "y", con=con)
    assert float(model.fitted.body.nodes[0].split.cuts[0]) == 7 * scale
    assert model.predict(frame)["prediction"].tolist() == frame["y"].tolist()


def test_many_valued_columns_stay_out_of_the_average_but_may_win(con):
    labels = list("a" * 10 + "b" * 10)
    many = [f"v{i // 2}" for i in range(20)]
    weak, strong = list("u" * 7 + "v" * 3 + "u" * 3 + "v" * 7), list("u" * 9 + "v" * 11)

    def root(*columns):
        return root_column(fit_beside_oracle(con, columns_of(*columns), labels, prune=False)[0])

    assert root(many, strong) == "x1"  # with the other's gain of 1, it would be below average
    assert root(many, weak) == "x0"
    assert root(many, ["u"] * 20) is None  # nothing is left to average
    assert root(many) == "x0"  # unless every column is many-valued


def test_the_last_of_equal_children_is_the_one_raised(con):
    # x0 is grown first, with six rows in each branch. Raising its first branch would leave a leaf.
    table = columns_of("ppppppqqqqqq", "vvvuvvuvuuuv", "uvvuuuvvuuvv")
    labels = list("aabbbaabbbab")
    assert root_column(fit_beside_oracle(con, table, labels, prune=False)[0]) == "x0"
    assert root_column(fit_beside_oracle(con, table, labels)[0]) == "x1"


def test_a_row_without_the_value_takes_every_branch(con):
    frame = pd.DataFrame({"x": list("p" * 6 + "q" * 4), "y": ["no"] * 4 + ["yes"] * 6})
    model = C45(prune=False).fit(frame, "y")
    scored = con.sql(model.to_sql("SELECT NULL::TEXT AS x", proba=True)).df()
    assert len(model.nodes()) == 3
    assert (scored["prediction"][0], scored["p_yes"][0]) == ("yes", pytest.approx(0.6))


def test_a_rare_class_leaves_one_leaf_and_advice_that_works(con):
    query = "SELECT i % 2 = 0 AS x, i % 20 = 0 OR i % 100 = 1 AS y FROM range(2000) r(i)"
    model = C45().fit(query, "y", con=con)
    assert root_column(model) is None
    assert "CART also finds" in " ".join(model.summary().split())
    assert root_column(CART().fit(query, "y", con=con)) == "x"


@pytest.mark.parametrize("learner", [C45, ID3])
def test_an_amount_or_carts_option_is_referred_to_cart(con, learner):
    with pytest.raises(SqltreeError, match="Use CART"):
        learner().fit("SELECT i AS x, i / 7 AS y FROM range(30) r(i)", "y", con=con)
    with pytest.raises(SqltreeError, match="cp is an option of CART"):
        learner(cp=0.1)
