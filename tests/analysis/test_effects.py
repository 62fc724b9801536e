"""Column effects, against the plain recursion, and against scoring rows made to measure."""

import numpy as np
import pandas as pd
import pytest

import sqltree
from sqltree.analysis import dependence
from sqltree.analysis.effects import effects
from sqltree.cli.main import main
from sqltree.model.tree import Cuts
from tests.analysis.test_evaluation import table
from tests.learners import quick


def by_recursion(tree, feature, value, number=0):
    node = tree.nodes[number]
    split = node.split
    if not split:
        return np.array(node.value)
    below = [by_recursion(tree, feature, value, child) for child in node.children]
    if split.feature != feature or (value is None and split.shares):
        return np.average(below, 0, [tree.nodes[child].weight for child in node.children])
    if value is None:
        return below[split.missing]
    if isinstance(split, Cuts):
        return below[sum(value > float(cut) for cut in split.cuts)]
    return below[next((k for k, g in enumerate(split.groups) if value in g), split.other)]


@pytest.mark.parametrize(
    "learner", [sqltree.C45, sqltree.CART, sqltree.CHAID, sqltree.RandomForest]
)
@pytest.mark.sample(2)
def test_trees_match_the_recursion(learner, monkeypatch):
    monkeypatch.setattr(dependence, "MOST_STEPS", 12)  # so that the forest's are thinned
    rows = table(0, classes=["a", "b", "c"])
    fitted = quick(learner, max_depth=4).fit(rows, "y", weight="w").fitted
    found = effects(fitted)
    assert len(found) > 1
    for feature, effect in found.items():
        for point in effect.rows():
            value = point.value
            if effect.shape == "steps" and point is not effect.missing:
                value = -np.inf if value is None else value + 1e-9
            expected = np.mean([by_recursion(tree, feature, value) for tree in fitted.trees], 0)
            assert point.outputs == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "value",
    ["i / 4", "DATE '2020-01-01' + i::INT", "INTERVAL (i) DAY", "TIME '00:00' + INTERVAL (i) HOUR"],
)
def test_a_tree_of_one_column_steps_through_its_own_predictions(con, value):
    rows = f"SELECT {value} AS x, i // 6 * 1.5 AS y FROM range(24) AS t(i), range(20) ORDER BY i"
    model = sqltree.CART(prune=False).fit(rows, "y", con=con)
    predicted = model.predict(rows, con=con).sort_values("y")["prediction"].unique()
    assert len(predicted) == 4
    assert list(model.effect("X")["prediction"]) == pytest.approx(predicted)
    places = [point.x for point in effects(model.fitted)[0].points]
    assert places == sorted(set(places))


@pytest.mark.parametrize("classes", [(), ("no", "yes"), ("bad", "good")])
@pytest.mark.slow
def test_mars_is_its_prediction_with_the_other_columns_typical(classes):
    rows = table(0, classes=classes)
    rows.loc[rows["x"] > 1, "z"] = np.nan
    model = sqltree.MARS(degree=2).fit(rows, "y", exclude="w")
    typical = {model.features[each.feature]: each.typical for each in model.fitted.body.inputs}
    for column in typical:
        found = model.effect(column)
        made = pd.DataFrame(typical | {column: list(found.pop("value"))})
        scored = model.predict(made, proba=bool(classes))
        assert found.to_numpy() == pytest.approx(scored[found.columns].to_numpy())
    assert model.effect("z").index[-1] == "missing"


def test_the_command_and_bad_input(tmp_path, capsys):
    model = sqltree.CART(max_depth=1, prune=False).fit(table(0), "y")
    model.save(tmp_path / "m.json")
    assert main(["effect", str(tmp_path / "m.json"), "x"]) == 0
    printed = capsys.readouterr().out
    for label, share in model.effect("x")["p_yes"].items():
        assert label in printed and f"{share:.1%}" in printed
    for column, message in ("grup", "Did you mean 'group'"), ("w", "does not use 'w'"):
        with pytest.raises(sqltree.SqltreeError, match=message):
            model.effect(column)
