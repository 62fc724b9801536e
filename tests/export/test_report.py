"""The HTML report, as it is written."""

import html
import re

import pytest
from msgspec.structs import replace

import sqltree
from sqltree.cli.main import main
from sqltree.model.columns import Column, Kind
from sqltree.model.ensemble import Ensemble
from sqltree.model.tree import Tree
from sqltree.validation.comparison import fit_with_holdout
from sqltree.validation.holdout import Holdout
from tests.export.drawing import TEST, TRAIN, model_of_shape, with_leaf
from tests.learners import every_learner, quick
from tests.support import FIXTURES


def words_of(page, name):
    section = re.search(f'<section id="{name}">.*?</section>', page, re.S)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


@every_learner
@pytest.mark.sample(3)
def test_the_report_is_one_file_and_says_when_it_has_no_holdout(shop, tmp_path, learner):
    model = quick(learner).fit("weather", target="play", con=shop)
    page = model.report(tmp_path / "report.html")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [page.encode()]
    assert not re.search(r"\bsrc=|\bhref=(?!\"#)|url\(|@import", page)
    assert "No holdout rows were given" in words_of(page, "finding")
    assert "14 read, 14 used" in page


def test_a_holdout_without_a_needed_column_leaves_the_old_report(shop, tmp_path):
    model, path = sqltree.ID3().fit("weather", target="play", con=shop), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(sqltree.SqltreeError, match="outlook"):
        model.report(path, "SELECT * EXCLUDE (outlook) FROM weather", con=shop)
    assert path.read_text() == "old"


def test_training_rows_are_not_passed_off_as_a_holdout(shop):
    model = sqltree.CART(max_depth=1).fit(TRAIN, target="churned", con=shop)
    assert "flatter the model" in words_of(model.report(holdout=TRAIN, con=shop), "finding")
    assert "flatter the model" not in model.report(holdout=TEST, con=shop)


@pytest.mark.parametrize("target", ["churned", "spend"])
@pytest.mark.slow
def test_a_saved_model_reports_the_metrics_that_fit_printed(tmp_path, capsys, target):
    saved, page = str(tmp_path / "m.json"), tmp_path / "r.html"
    fit = ["fit", "cart", str(FIXTURES / "customers.csv"), "--target", target, "--max-depth", "2"]
    assert main([*fit, "--holdout", "0.2", "-o", saved]) == 0
    printed = capsys.readouterr().out.partition("held-out rows")[2]
    assert main(["show", saved, "-o", str(page)]) == 0
    shown = words_of(page.read_text(), "metrics")
    pairs = re.findall(r"^\w+ +(-?[\d.]+) +(-?[\d.]+)  ", printed, re.M)
    assert len(pairs) >= 3
    assert all(f"{value} {baseline}" in shown for value, baseline in pairs)
    assert "400 rows held out of training: a random 20% of the source" in shown


@pytest.mark.parametrize(
    ("holdout", "words"),
    [
        (Holdout(where="age > 60"), "those where age > 60"),
        (Holdout(0.25, key="customer_id", seed=3), "about 25% of the values of customer_id"),
    ],
)
def test_the_report_says_which_rows_were_held_out(shop, holdout, words):
    model, _ = fit_with_holdout(
        sqltree.CART(max_depth=2), "customers", "churned", holdout, con=shop
    )
    assert words in words_of(model.report(), "metrics")


def test_a_tree_that_was_cut_back_does_not_keep_the_larger_ones_metrics(shop):
    model, _ = fit_with_holdout(sqltree.CART(max_depth=3), "customers", "churned", con=shop)
    page = model.cut_back(max_depth=1).report()
    assert 'id="metrics"' not in page
    assert "does not carry the metrics" in words_of(page, "finding")


def test_the_finding_and_the_gains_agree_with_the_evaluation(shop):
    model = sqltree.CART(max_depth=3).fit(TRAIN, target="churned", con=shop)
    page = model.report(holdout=TEST, con=shop, positive="no")
    result = model.evaluate(TEST, con=shop, positive="no")
    finding, tenths = words_of(page, "finding"), result.lift_table
    assert "the chance that churned = no" in finding
    assert f"the rate of no is {tenths.rate[1]:.1%} in the 10% that it scores highest" in finding
    assert f"{1 - result.log_loss / result.baseline['log_loss']:.0%} below the base" in finding
    assert f"The top 20% hold {tenths.captured[2]:.1%} of the no rows" in words_of(page, "metrics")


def test_a_model_that_fails_on_the_holdout_says_so(shop):
    model = sqltree.CART(max_depth=2).fit(TRAIN, target="churned", con=shop)
    flipped = f"SELECT * REPLACE (if(logins > 7, 'yes', 'no') AS churned) FROM ({TEST})"
    assert "above the baseline's" in words_of(model.report(holdout=flipped, con=shop), "finding")


def test_a_forest_has_its_out_of_bag_score_and_each_columns_effect(shop):
    model = sqltree.RandomForest(n_estimators=5, max_depth=4).fit(TRAIN, "churned", con=shop)
    page = model.report()
    assert f"Out-of-bag accuracy {model.oob_score:.1%}" in words_of(page, "ensemble")
    for label, rate in model.effect("logins")["p_yes"].items():
        assert f"{label}: {rate:.1%}" in words_of(page, "effects")


def test_a_model_without_segments_opens_with_its_strongest_effects_among_common_values(con):
    rows = """
        SELECT if(i % 200 = 0, 1000 + i, i % 10) AS x, if(i < 5, 'rare', 'c' || i % 3) AS kind,
               x + 500.5 * (kind = 'rare')::INT + 40 * (kind = 'c1')::INT AS y
        FROM range(2000) t(i)
    """
    model = sqltree.MARS(threshold=0).fit(rows, "y", con=con)
    found = re.findall(
        r"([\d.]+) predicted (.*?) against ([\d.]+)", words_of(model.report(), "finding")
    )
    assert [where for _, where, _ in found[:1]] == ["kind = c1"]
    assert all(float(high) - float(low) < 41 for high, _, low in found)


def test_one_narrow_step_is_not_a_strongest_effect(con):
    rows = "SELECT i AS x, i // 10 + 0.5 + 900 * (i = 450)::INT AS y FROM range(1000) t(i)"
    learner = sqltree.RandomForest(n_estimators=3, min_samples_leaf=1, max_depth=10, max_bins=None)
    model = learner.fit(rows, "y", con=con)
    assert model.effect("x")["prediction"].max() > 200
    found = re.search(
        r"([\d.]+) predicted x from (\d+) to (\d+)", words_of(model.report(), "finding")
    )
    assert list(map(float, found.groups())) == pytest.approx([85, 800, 900], rel=0.05)


def test_of_many_classes_a_very_rare_one_is_not_charted(con):
    rows = """
        SELECT i % 4 AS x, if(i < 3, 'rare', 'c' || (i + (i % 5 = 0)::INT) % 4) AS y
        FROM range(400) t(i)
    """
    model = sqltree.ID3().fit(rows, "y", categorical=["x"], con=con)
    shown = words_of(model.report(holdout=rows, con=con), "metrics")
    recalls, _, precisions = shown.partition("Each class's precision")
    assert "Calibration" not in shown
    for name, scores in model.evaluate(rows, con=con).per_class.iterrows():
        assert f"{name}: {scores.recall:.1%}" in recalls
        assert (f"{name}: {scores.precision:.1%}" in precisions) == (name != "rare")
    assert "Calibration" in model.report(holdout=rows, con=con, positive="rare")


@pytest.mark.parametrize(
    ("target", "segment", "rates"),
    [
        ("if(hit, 'yes', 'no')", "100.0% yes <g> = b and x", "yes 300 0.0% 300 40.0%"),
        ("hit::INT * 10.5", " mean <g> = b and x", "mean 300 0 300 4.2"),
    ],
)
def test_a_model_with_groups_has_their_strongest_segments_and_trees(con, target, segment, rates):
    rows = f"""SELECT "<g>", x, {target} AS y FROM (
        SELECT if(i % 2, 'b', 'a') AS "<g>", i // 2 % 10 AS x, i % 2 = 1 AND x > 5 AS hit
        FROM range(600) t(i))"""
    task = "regression" if "mean" in rates else "classification"
    learner = sqltree.CART(max_depth=2, cp=0.01, shrinkage=0, task=task)
    page = learner.fit(rows, "y", by="<g>", con=con).report()
    assert segment in words_of(page, "finding")
    measure, *figures = rates.split()
    listed = "{} leaves first split <g> = a {} {} 1 <g> = b {} {} 2 x any other group"
    unpadded = re.sub(r"\.0+ |(?<=\.\d)0+ ", " ", words_of(page, "groups"))
    assert listed.format(measure, *figures) in unpadded
    trees = re.findall("<details.*?</details>", page, re.S)
    assert [tree.count('class="branch"') for tree in trees[:2]] == [1, 3]
    assert "<g>" not in page and "data-reveal" not in page


def test_few_lucky_rows_do_not_lead_the_segments():
    page = with_leaf(model_of_shape([2]), value=(0.6, 0.4), observed=(0.0, 1.0)).report()
    assert re.findall(r'<tr data-reveal="(\d+)"', page) == ["2", "1"]
    assert "1 row (50.0%) · overall 75.0% · estimate for new rows 40.0%" in words_of(
        page, "finding"
    )


def test_each_link_of_the_contents_leads_to_a_section():
    page = model_of_shape([2]).report()
    assert re.findall(r'href="#(\w+)"', page) == re.findall(r'<section id="(\w+)"', page)[1:]


def test_a_boosted_model_shows_its_loss_by_round():
    fitted = model_of_shape([2]).fitted
    nodes = tuple(replace(node, value=(0.1,)) for node in fitted.body.nodes)
    losses = (0.6, 0.5, 0.4, 0.45)
    body = Ensemble((Tree(nodes),) * 2, boosted=True, base=(0,), link="logit", held_loss=losses)
    summary = replace(fitted.summary, rates=(0.25, 0.75))
    model = sqltree.Model(replace(fitted, body=body, summary=summary, options={"loss": "log"}))
    assert "Held-out log loss: 0.4 after 2 rounds, from 0.6 before any" in str(model)
    page = model.report()
    assert "Rounds kept 2 of 3 tried" in words_of(page, "ensemble")
    line, x, y = re.findall(r'points="([^"]*)".*?cx="(.*?)" cy="(.*?)"', page)[-1]
    points = [tuple(map(float, point.split(","))) for point in line.split()]
    assert len(points) == 4
    assert max(points, key=lambda point: point[1]) == points[2] == (float(x), float(y))


def test_a_segments_holdout_rate_is_for_each_unit_of_exposure(con):
    model = sqltree.CART(task="regression").fit("SELECT 1 AS x, 2.5 AS y", "y", con=con)
    model = sqltree.Model(replace(model.fitted, exposure=Column("years", Kind.FLOAT, "DOUBLE")))
    rows = "FROM (VALUES (1, 3.0, 2.0), (1, 1.0, 6.0), (1, 9.0, 0.0)) t(x, y, years)"
    [leaf] = model.segments(rows, con=con).itertuples()
    assert (leaf.holdout_rows, leaf.holdout_mean) == (2, 0.5)
    assert str(model).startswith("CART tree for y per years")
