"""Forcing the first splits, and cutting a fitted tree back."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import sqltree
from tests.learners import assert_leaves_part_the_rows, every_tree
from tests.support import shape


def n_leaves(model):
    return int(model.nodes()["is_leaf"].sum())


def amounts(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 40, (300, 3)), columns=list("abc"))
    return frame.assign(y=frame["a"] * np.sin(frame["b"] / 6) + rng.normal(size=300) * 3)


@every_tree
@pytest.mark.slow
def test_first_splits_are_made_and_kept_whatever_they_score(shop, learner):
    free = learner(max_depth=1).fit("customers", "churned", con=shop)
    assert free.nodes()["split_on"][0] != "region"
    steered = learner(max_depth=3, first_splits=["REGION", "autopay"])
    model = steered.fit("customers", "churned", con=shop, exclude="age")
    nodes = model.nodes()
    assert [set(nodes["split_on"][nodes["depth"] == d]) for d in (0, 1)] == [
        {"region"},
        {"autopay"},
    ]
    assert nodes["depth"].max() == 3
    assert_leaves_part_the_rows(shop, model, "customers")


@every_tree
@pytest.mark.slow
def test_a_number_can_be_forced(shop, learner):
    model = learner(max_depth=2, first_splits="spend").fit("customers", "churned", con=shop)
    assert model.nodes()["split_on"][0] == "spend"


@pytest.mark.parametrize(
    ("name", "message"),
    [("regoin", "Did you mean 'region'"), ("customer_id", "a key"), ("churned", "cannot split")],
)
def test_a_column_that_cannot_be_forced(shop, name, message):
    with pytest.raises(sqltree.SqltreeError, match=message):
        sqltree.CART(first_splits=[name]).fit("customers", "churned", con=shop)


@pytest.mark.parametrize("learner", [sqltree.CART, sqltree.ID3])
def test_cutting_to_a_depth_equals_growing_to_it(shop, learner):
    deep, shallow = (
        learner(max_depth=depth, prune=False).fit("customers", "churned", con=shop)
        for depth in (4, 2)
    )
    cut = deep.cut_back(max_depth=2)
    assert shape(cut) == shape(shallow)
    assert cut.options == shallow.options
    assert cut.importances.to_dict() == pytest.approx(shallow.importances.to_dict())


@pytest.mark.parametrize("seed", range(2))
def test_cutting_to_leaves_equals_best_first_growth(seed):
    rows = amounts(seed)
    model = sqltree.CART(prune=False, min_samples_leaf=10).fit(rows, "y")
    for leaves in 2, 3, 7, 12:
        peer = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=10)
        expected = peer.fit(rows[list("abc")], rows["y"]).predict(rows[list("abc")])
        found = model.cut_back(max_leaves=leaves).predict(rows)["prediction"]
        assert list(found) == pytest.approx(list(expected))


@every_tree
@pytest.mark.sample(2)
def test_a_cut_tree_is_a_whole_model(shop, learner, tmp_path):
    model = learner(max_depth=4).fit("customers", "churned", con=shop)
    whole = model.nodes().set_index("predicate")
    for limit in range(1, n_leaves(model), 3):
        cut = model.cut_back(max_leaves=limit, max_depth=3)
        nodes = cut.nodes().set_index("predicate")
        assert n_leaves(cut) <= limit and nodes["depth"].max() <= 3
        assert list(nodes["rows"]) == list(whole["rows"][nodes.index])
        removed = nodes["is_leaf"] & ~whole["is_leaf"][nodes.index]
        assert list(nodes["reason"].str.contains("cut back")) == list(removed)
        # Nothing more would fit.
        for predicate in nodes.index[removed & (nodes["depth"] < 3)]:
            branches = (whole["parent"] == whole["node"][predicate]).sum()
            assert n_leaves(cut) + branches - 1 > limit
        cut.save(tmp_path / "cut.json")
        assert sqltree.load(tmp_path / "cut.json") == cut
    assert_leaves_part_the_rows(shop, cut, "customers")
    assert "Cut back from" in cut.summary()


def test_a_multiway_split_is_kept_whole_or_not_at_all(shop):
    model = sqltree.ID3(prune=False).fit("weather", "play", con=shop)
    assert [n_leaves(model.cut_back(max_leaves=n)) for n in range(1, 7)] == [1, 1, 3, 4, 5, 5]
    assert "The first split alone needs 3" in model.cut_back(max_leaves=2).summary()
    assert model.cut_back(max_leaves=5, max_depth=9) == model


def test_forced_splits_are_the_last_to_go(shop):
    learner = sqltree.CART(first_splits=["autopay", "region"], max_depth=4)
    cut = learner.fit("customers", "churned", con=shop).cut_back(max_leaves=4)
    assert list(cut.nodes()["split_on"].dropna()) == ["autopay", "region", "region"]


@pytest.mark.parametrize(
    ("target", "options"),
    [("spend", {}), ("churned", {"prune_on": "error"}), ("churned", {"first_splits": "plan"})],
)
@pytest.mark.sample(1)
def test_the_cp_table_is_the_smaller_trees_own(shop, target, options):
    deep, shallow = (
        sqltree.CART(max_depth=depth, prune=False, **options).fit("customers", target, con=shop)
        for depth in (5, 3)
    )
    pd.testing.assert_frame_equal(deep.cut_back(max_depth=3).cp_table, shallow.cp_table)


def test_cross_validated_errors_stay_with_their_subtrees():
    model = sqltree.CART(cp="cv", cp_folds=3, max_depth=5).fit(amounts(0), "y")
    table = model.cut_back(max_depth=2).cp_table.dropna()
    before = model.cp_table.set_index("n_splits").loc[table["n_splits"]]
    assert 2 <= len(table) <= 4
    for figure in "rel_error", "cv_error":
        assert list(table[figure]) == pytest.approx(list(before[figure]))


@pytest.mark.parametrize(
    "limits", [{}, {"max_depth": 0}, {"max_leaves": 2.5}, {"max_leaves": True}, {"max_depth": "2"}]
)
def test_bad_limits(shop, limits):
    with pytest.raises(sqltree.SqltreeError, match=r"max_depth|max_leaves"):
        sqltree.ID3().fit("weather", "play", con=shop).cut_back(**limits)
