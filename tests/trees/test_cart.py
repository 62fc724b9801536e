"""CART against rpart, scikit-learn and brute force."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from sqltree import CART, SqltreeError
from sqltree.model.tree import Cuts
from tests import support

RPART = {"min_samples_split": 20, "min_samples_leaf": 7, "cp": 0.01, "prune_on": "error"}
DATASETS = support.reference_json("datasets")
COMPLETE = [
    n for n in support.reference_cases("cart") if not DATASETS.get(n, {}).get("missing_cells")
]


def fit_reference(con, name, peer, **options):
    expected = support.reference_json(f"expected/{name}.{peer}")
    target = support.load_reference(con, name)
    model = CART(task=DATASETS[name]["task"], **options).fit("data", target, con=con)
    return model, expected


def assert_predicts(con, model, expected):
    predictions = con.sql(model.to_sql("data")).df()["prediction"].tolist()
    wanted = expected["predictions"]
    assert predictions == (wanted if model.classes else pytest.approx(wanted))


def assert_root(model, expected):
    root, peer = model.fitted.body.nodes[0], expected["root"]
    if peer is None:
        assert not root.split
    elif model.features[root.split.feature] != peer["column"]:
        gains = {model.features[c.feature]: c.scores[0] for c in root.candidates}
        assert gains[peer["column"]] == pytest.approx(root.gain), "not even a tie"
    elif isinstance(root.split, Cuts):
        assert float(root.split.cuts[0]) == pytest.approx(peer["threshold"], rel=1e-5)
    else:
        assert sorted(map(list, root.split.groups)) == sorted(peer["groups"])


@support.needs_reference
@pytest.mark.parametrize("name", COMPLETE)
@pytest.mark.slow
def test_same_tree_as_rpart(con, name):
    model, expected = fit_reference(con, name, "cart", **RPART)
    assert_root(model, expected)
    assert_predicts(con, model, expected)
    assert model.nodes()["is_leaf"].sum() == expected["n_leaves"]
    table, nodes = model.cp_table, model.fitted.body.nodes
    if name not in ("credit_g", "diabetes"):
        assert table.to_dict("records") == [pytest.approx(row) for row in expected["cp_table"]]
        return
    # rpart's table is what its shortcut makes of this same tree. Ours is the exact one.
    risks = [node.weight * (1 - max(node.value)) for node in nodes]
    risks = [risk / risks[0] for risk in risks]
    peer_cps = [row["cp"] for row in expected["cp_table"][:-1]]
    assert rparts_cps(nodes, risks) == pytest.approx(peer_cps)
    for step in table.itertuples():
        for cp in step.cp, table["cp"][max(step.Index - 1, 0)]:
            assert step.rel_error + cp * step.n_splits == pytest.approx(
                least_cost(nodes, risks, cp)
            )


def least_cost(nodes, risks, cp, number=0):
    below = [least_cost(nodes, risks, cp, child) for child in nodes[number].children]
    return min(risks[number], cp + sum(below)) if below else risks[number]


def rparts_cps(nodes, risks):
    """rpart asks only whether a node's children collapse before it, and not the splits below."""
    cps, kept = {}, {}
    for number, node in reversed(list(enumerate(nodes))):
        kept[number], cps[number] = np.array([risks[number], 0]), 0
        below = sum(kept[child] for child in node.children)
        for child in sorted(node.children, key=cps.get):
            if (risks[number] - below[0]) / (below[1] + 1) > cps[child]:
                below = below - kept[child] + [risks[child], 0]
        if node.children:
            kept[number] = np.add(below, [0, 1])
            cps[number] = (risks[number] - below[0]) / (below[1] + 1)
    for number, node in enumerate(nodes):
        cps |= {child: min(cps[child], cps[number]) for child in node.children}
    return sorted({round(cp, 12) for cp in cps.values() if cp}, reverse=True)


@support.needs_reference
@pytest.mark.parametrize("name", ["vote", "labor"])
@pytest.mark.slow
def test_rparts_root_is_the_best_split_of_the_known_rows(con, name):
    """It then places the other rows by surrogates, where we score them on each side."""
    peer = support.reference_json(f"expected/{name}.cart")["root"]
    target = support.load_reference(con, name)
    stump = CART(max_depth=1, min_samples_leaf=7, prune=False)
    stumps = [
        stump.fit(f'FROM data WHERE "{column}" IS NOT NULL', target, con=con, features=[column])
        for column in DATASETS[name]["categorical"] + DATASETS[name]["numeric"]
    ]
    best = max(stumps, key=lambda model: model.fitted.body.nodes[0].gain)
    assert best.features == [peer["column"]]
    assert_root(best, {"root": peer})


@support.needs_reference
@pytest.mark.parametrize("name", support.reference_cases("cart_sklearn"))
def test_same_predictions_as_scikit_learn(con, name):
    options = {"max_depth": 4, "min_samples_leaf": 5, "prune": False}
    model, expected = fit_reference(con, name, "cart_sklearn", **options)
    assert_root(model, expected)
    assert_predicts(con, model, expected)


def noisy_table(seed, rows=300):
    """Columns of few values, an amount that follows two of them, and its class."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 2, (rows, 6)) * 1.0).add_prefix("x")
    amount = frame.x0 + 2 * frame.x1 * frame.x2 + rng.normal(0, 1, rows)
    return frame, amount, amount > 1


@pytest.mark.parametrize("criterion", ["mse", "gini", "entropy"])
def test_the_cp_table_is_scikit_learns_pruning_path(criterion):
    trees = pytest.importorskip("sklearn.tree")
    frame, amount, label = noisy_table(1, 600)
    y, peer = amount, trees.DecisionTreeRegressor(max_depth=4)
    if criterion != "mse":
        y, peer = label, trees.DecisionTreeClassifier(max_depth=4, criterion=criterion)
    path = peer.cost_complexity_pruning_path(frame, y)
    model = CART(criterion=criterion, cp=0, max_depth=4, min_samples_leaf=1).fit(
        frame.assign(y=y), "y"
    )
    table, root = model.cp_table[::-1], path.impurities[-1]
    assert table["cp"].tolist() == pytest.approx(path.ccp_alphas / root)
    assert table["rel_error"].tolist() == pytest.approx(path.impurities / root)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-12), (-1e15, 1e6), (0, 1e60)])
@pytest.mark.sample(2)
def test_regression_is_the_same_at_any_offset_and_scale(offset, scale):
    frame, amount, _ = noisy_table(2)
    plain = CART(cp=0.002).fit(frame.assign(y=amount), "y").nodes()
    moved = CART(cp=0.002).fit(frame.assign(y=amount * scale + offset), "y").nodes()
    assert len(plain) > 7
    assert moved["predicate"].tolist() == plain["predicate"].tolist()
    restored = (moved["prediction"] - offset) / scale
    assert restored.tolist() == pytest.approx(plain["prediction"].tolist(), abs=1e-6)


def test_a_constant_stretch_of_the_target_is_not_split_on_rounding(con):
    query = "SELECT i / 3 AS x, IF(i < 70, 1e-1, 1e6 + 0.7) AS y FROM range(200) r(i)"
    assert len(CART(task="regression", prune=False).fit(query, "y", con=con).nodes()) == 3


def test_class_weights_are_row_weights_that_keep_the_total():
    frame, amount, _ = noisy_table(3)
    frame["y"] = amount > 2.5
    weights = np.where(frame.y, 5.0, 1.0)
    by_class = CART(class_weight={True: 5}).fit(frame, "y")
    by_row = CART().fit(frame.assign(w=weights / weights.mean()), "y", weight="w")
    assert support.shape(by_class) == support.shape(by_row) != support.shape(CART().fit(frame, "y"))
    root = CART(class_weight="balanced").fit(frame, "y").fitted.body.nodes[0]
    assert (root.weight, *root.value) == pytest.approx((300, 0.5, 0.5))


@pytest.mark.parametrize("max_bins", [None, 8])
@pytest.mark.parametrize("like", ["low", "high"])
def test_missing_values_go_the_way_that_fits(like, max_bins):
    # The side that they resemble is the smaller one.
    low = 10 if like == "low" else 30
    x = [1.0] * low + [2.0] * (40 - low) + [None] * 6
    frame = pd.DataFrame({"x": x, "y": ["low"] * low + ["high"] * (40 - low) + [like] * 6})
    model = CART(max_depth=1, max_bins=max_bins).fit(frame, "y")
    assert model.predict(frame)["prediction"].tolist() == frame["y"].tolist()


def impurity(y):
    columns = y if y.dtype == float else pd.get_dummies(y).astype(float)
    return np.sum(np.square(columns - columns.mean()).to_numpy())


@pytest.mark.parametrize(("classes", "values"), [(0, 7), (2, 7), (3, 5), (4, 7), (6, 6)])
def test_the_subset_of_categories_is_the_best_of_all(classes, values):
    rng = np.random.default_rng(classes)
    x = rng.integers(0, values, 200)
    shares = rng.dirichlet(np.ones(classes or 5), values)
    y = pd.Series([rng.choice(len(shares[0]), p=shares[value]) for value in x])
    y = y.astype(str) if classes else y + 0.5
    frame = pd.DataFrame({"x": [f"v{v}" if v else None for v in x], "y": y})
    subsets = (s for size in range(1, values // 2 + 1) for s in combinations(range(values), size))
    least = min(impurity(y[np.isin(x, s)]) + impurity(y[~np.isin(x, s)]) for s in subsets)
    model = CART(max_depth=1, prune=False).fit(frame, "y")
    assert model.fitted.body.nodes[0].gain == pytest.approx(impurity(y) - least)


def test_many_values_and_classes_are_still_told_apart(con):
    query = "SELECT 'v' || i % 30 AS x, 'c' || i % 30 * 7 % 5 AS y FROM range(600) r(i)"
    model = CART().fit(query, "y", con=con)
    scored = model.predict(query, con=con)
    assert scored["prediction"].tolist() == scored["y"].tolist()
    assert model.nodes()["is_leaf"].sum() == 5


def test_only_pruning_on_errors_drops_a_change_of_rate():
    frame = pd.DataFrame(
        {"x": list("p" * 180 + "q" * 20), "y": [i < 4 or i >= 192 for i in range(200)]}
    )
    assert len(CART().fit(frame, "y").nodes()) == 3
    assert len(CART(prune_on="error").fit(frame, "y").nodes()) == 1


@pytest.mark.parametrize("risk", ["mse", "impurity", "error"])
@pytest.mark.slow
@pytest.mark.sample(1)
def test_cross_validation_is_refitting_without_each_fold(con, risk):
    # With a fold for each row, the folds do not depend on the shuffle.
    frame, amount, label = noisy_table(8, 12)
    frame = frame[["x0", "x1", "x2"]].assign(y=amount if risk == "mse" else label)
    frame["w"] = np.random.default_rng(0).uniform(1, 3, len(frame))
    options = {"prune_on": "error"} if risk == "error" else {}
    job = {"con": con, "weight": "w", "weight_type": "frequency"}
    table = CART(cp="cv", cp_folds=12, **options).fit(frame, "y", **job).cp_table
    assert len(table) > 2

    def losses(rows, fitted):
        if risk == "error":
            return (fitted > 0.5) != rows.y
        return (fitted - rows.y) ** 2

    def left_out(row, cp):
        rest = CART(cp=cp, **options).fit(frame.drop(row), "y", **job)
        scored = rest.predict(frame.loc[[row]], con=con, proba=risk != "mse")
        return scored.iloc[0, -1]

    unit = np.average(losses(frame, np.average(frame.y, weights=frame.w)), weights=frame.w)
    for step in [len(table) - 1] if risk == "mse" else [1]:
        cp = (table.cp[step - 1] * table.cp[step]) ** 0.5
        loss = losses(frame, np.array([left_out(row, cp) for row in frame.index])) / unit
        mean = np.average(loss, weights=frame.w)
        spread = (np.average((loss - mean) ** 2, weights=frame.w) / 11) ** 0.5
        assert (table.cv_error[step], table.cv_std[step]) == pytest.approx((mean, spread))


@pytest.mark.slow
def test_cross_validation_finds_the_signal_and_repeats(con):
    frame, amount, _ = noisy_table(5, 2_000)
    frame["y"] = amount
    model = CART(cp="cv", max_depth=5).fit(frame, "y", con=con)
    table, leaves = model.cp_table, model.nodes()["is_leaf"].sum()
    assert 6 <= leaves <= 10 < table["n_splits"].max()
    assert table["n_splits"][table["cv_error"].idxmin()] == leaves - 1
    assert table["cv_error"].iloc[-1] > table["rel_error"].iloc[-1]
    assert support.shape(
        CART(cp=model.options["cp"], max_depth=5).fit(frame, "y")
    ) == support.shape(model)
    con.execute("SET threads = 1")
    again = CART(cp="cv", max_depth=5).fit(frame.sample(frac=1, random_state=0), "y", con=con)
    pd.testing.assert_frame_equal(again.cp_table, table)


def test_folds_share_their_statements():
    frame, _, label = noisy_table(6)
    few, many = (
        CART(cp="cv", cp_folds=k, max_depth=3).fit(frame.assign(y=label), "y") for k in (2, 20)
    )
    assert len(few.queries) == len(many.queries)


@pytest.mark.parametrize("labels", ["a", "aa", "ab", "aab", "aaaaaaab"])
def test_cross_validation_of_a_handful_of_rows(labels):
    for y in list(labels), [ord(label) + 0.5 for label in labels]:
        frame = pd.DataFrame({"x": np.arange(len(labels)) / 2, "y": y})
        task = "classification" if isinstance(y[0], str) else "regression"
        model = CART(cp="cv", task=task).fit(frame, "y")
        assert np.isfinite(model.cp_table.to_numpy()).all()
        assert (model.options["cp_folds"] or 0) == len(labels) * ("b" in labels)


def test_the_cp_table_starts_at_the_forced_splits():
    frame, amount, _ = noisy_table(7)
    model = CART(cp="cv", first_splits=["x5"]).fit(frame.assign(y=amount), "y")
    assert model.nodes()["split_on"][0] == "x5"
    assert model.cp_table["n_splits"][0] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cp": "cv", "prune": False}, "set prune=True"),
        ({"cp_folds": 5}, "cp_folds goes with cp='cv'"),
        ({"cp": "best"}, "or 'cv'"),
        ({"task": "regression", "criterion": "gini"}, "criterion must be 'mse'"),
        ({"confidence": 0.1}, "confidence is an option of C45"),
    ],
)
def test_options_that_do_not_suit(options, message):
    with pytest.raises(SqltreeError, match=re.escape(message)):
        CART(**options)


def test_a_steered_tree_of_a_constant_amount_predicts_it():
    frame = pd.DataFrame({"x": [1, 2, 3, 4] * 5, "y": 2.5})
    model = CART(task="regression", first_splits=["x"]).fit(frame, "y")
    assert set(model.predict(frame)["prediction"]) == {2.5}


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("odds", [0, -3.5], ids=["even", "rare"])
@pytest.mark.slow
def test_the_defaults_do_not_learn_noise(con, criterion, odds):
    support.load_bench_macros(con)
    con.execute(
        f"""CREATE TABLE t AS SELECT x, normal(i, 7, 1) AS noise,
            'v' || skewed(i, 7, 2, 500) AS zip, coin(i, 7, {odds} + 1.5 * (x > 0)::INT) AS y
        FROM (SELECT i, normal(i, 7, 0) AS x FROM range(8000) r(i))"""
    )
    nodes = CART(criterion=criterion).fit("t", "y", con=con).nodes()
    assert nodes["split_on"][0] == "x"
    assert "zip" not in set(nodes["split_on"][nodes["depth"] < 2])
    assert nodes["is_leaf"].sum() < 25
