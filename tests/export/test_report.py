"""The HTML report, as written and as it behaves in headless Chromium."""

import itertools
import re
import shutil
from importlib.util import find_spec

import pytest

import sqltree
from tests.export.drawing import (
    AWKWARD,
    awkward_model,
    awkward_rows,
    deep_model,
    model_of_shape,
    need,
)
from tests.learners import every_learner, quick

TRAIN = "SELECT * FROM customers WHERE customer_id % 4 > 0"
TEST = "SELECT * FROM customers WHERE customer_id % 4 = 0"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    need(chromium, "Chromium")
    need(find_spec("playwright"), "playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a model's report. The test fails if the page logs an error or asks for a file."""
    page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
    path, problems = tmp_path / "report.html", []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request))

    def open_report(model, holdout=None, con=None):
        model.report(path, holdout, con=con)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []


def shown(page):
    """The rectangle of each visible card, by node."""
    found = page.locator(".node").evaluate_all("""groups => groups.map(group => {
        const box = group.querySelector("rect").getBoundingClientRect();
        return [+group.dataset.node, [box.left, box.top, box.right, box.bottom]];
    })""")
    return {number: box for number, box in found if box[2] > box[0]}


def rows_of(page, table):
    return page.locator(f"{table} tr:has(td)").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    )


def tiles(page, section):
    pairs = (text.split("\n") for text in page.locator(f"{section} .tiles div").all_inner_texts())
    return {name: value for value, name in pairs}


@every_learner
def test_the_report_is_one_file_and_says_when_it_has_no_holdout(shop, tmp_path, learner):
    model = quick(learner).fit("weather", target="play", con=shop)
    page = model.report(tmp_path / "report.html")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [page.encode()]
    assert not re.search(r"\b(src|href)=|url\(|@import", page)
    assert "No holdout rows were given" in page
    assert "14 read, 14 used" in page


def test_a_holdout_without_a_needed_column_leaves_the_old_report(shop, tmp_path):
    model, path = sqltree.ID3().fit("weather", target="play", con=shop), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(sqltree.SqltreeError, match="outlook"):
        model.report(path, "SELECT * EXCLUDE (outlook) FROM weather", con=shop)
    assert path.read_text() == "old"


def test_training_rows_are_not_passed_off_as_a_holdout(shop):
    model = sqltree.CART(max_depth=1).fit(TRAIN, target="churned", con=shop)
    assert "flatter the model" in model.report(holdout=TRAIN, con=shop)
    assert "flatter the model" not in model.report(holdout=TEST, con=shop)


def test_folding_and_unfolding(visit, shop):
    page = visit(sqltree.ID3().fit("weather", target="play", con=shop))
    assert list(shown(page)) == list(range(8))
    page.click("[data-node='2'] .mark")
    assert list(shown(page)) == [0, 1, 2, 5, 6, 7]
    assert page.text_content("[data-node='2'] .mark") == "+ 2 leaves"
    page.press("[data-node='2']", "Space")
    assert list(shown(page)) == list(range(8))
    page.click("#fold")
    assert list(shown(page)) == [0, 1, 2, 5]
    assert page.locator("#canvas path:not(.away)").count() == 3


def test_a_large_tree_opens_folded_and_unfolds_without_overlap(visit, shop):
    model = sqltree.CART(prune=False, min_samples_leaf=2).fit("customers", "churned", con=shop)
    page, nodes = visit(model), model.nodes()
    assert nodes["is_leaf"].sum() > 250
    assert len(shown(page)) == 15
    assert page.evaluate("canvas.scrollHeight") < 800

    page.click("#segments tbody tr")
    best = model.segments().iloc[0]
    assert best["leaf"] in shown(page)
    assert page.locator("#panel pre").first.text_content() == best["where"]

    page.click("#unfold")
    boxes = shown(page)
    assert list(boxes) == list(nodes["node"])
    for a, b in itertools.combinations(boxes.values(), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    # The script and to_svg lay out the whole tree alike.
    places = r'data-node="\d+" transform="([^"]*)"'
    assert re.findall(places, page.content()) == re.findall(places, model.to_svg())


def test_a_node_shows_its_candidates_and_sql_that_runs(visit, shop):
    model = sqltree.ID3().fit("weather", target="play", con=shop)
    page = visit(model)
    page.click("[data-node='5']")
    assert page.locator("#panel li").all_inner_texts() == ["outlook = sunny"]
    assert rows_of(page, "#panel")[:2] == [["humidity", "0.971"], ["temperature", "0.571"]]
    assert page.inner_text("#panel .chosen td") == "humidity"
    sql = page.text_content("#panel pre")
    assert sql == model.explain(5).sql
    assert list(shop.sql(sql).df()["weight"]) == [3, 2]


def test_holdout_metrics_segments_and_importances(visit, shop):
    model = sqltree.CART(max_depth=3).fit(TRAIN, target="churned", con=shop)
    page, result = visit(model, TEST, shop), model.evaluate(TEST, con=shop)
    assert float(tiles(page, "#metrics")["AUC"]) == pytest.approx(result["auc"], abs=1e-4)
    assert rows_of(page, "#metrics") == [
        [actual, *map(str, counts)] for actual, *counts in result.confusion.itertuples()
    ]
    assert rows_of(page, "#importances") == [
        [name, f"{share:.1%}"] for name, share in model.importances.items() if share
    ]
    segments = model.segments(TEST, con=shop)
    assert [(row[0], row[4], row[7]) for row in rows_of(page, "#segments")] == [
        (str(each.leaf), f"{each.rate:.1%}", f"{each.holdout_rate:.1%}")
        for each in segments.itertuples()
    ]
    page.click("#segments th:text-is('rows')")
    sizes = [row[2] for row in rows_of(page, "#segments")]
    assert sizes == [f"{rows:,}" for rows in sorted(segments["rows"], reverse=True)]


def test_values_stay_text_and_distinct(visit):
    model = awkward_model()
    page = visit(model, awkward_rows())
    rules = [row[1].replace("\xa0", " ") for row in rows_of(page, "#segments")]
    assert sorted(rules) == sorted(f"<v> = {value}" for value in AWKWARD.values())
    classes = [row[0].replace("\xa0", " ") for row in rows_of(page, "#metrics")]
    assert sorted(classes) == sorted(AWKWARD.values())
    in_panel = page.evaluate("""() => nodes.map(node => {
        select(node);
        return [...document.querySelectorAll("#panel pre")].at(-1).textContent;
    })""")
    assert in_panel == [model.explain(number).sql for number in range(len(AWKWARD) + 1)]
    assert page.locator("script").count() == 2


def test_long_and_chinese_labels_stay_inside_their_cards(visit):
    names = ["销售区域（上海、江苏、浙江）" * 9, "WWW_MMM_" * 9, "number of tickets in ninety days"]
    page = visit(model_of_shape([2, 2, 2], names))
    room = page.locator(".node > text").evaluate_all("""texts => texts.map(text => {
        const box = text.getBBox(), card = text.parentNode.querySelector("rect").getBBox();
        return Math.min(box.x, card.width - box.x - box.width, card.height - box.y - box.height);
    })""")
    assert len(room) > 40 and min(room) > 0


def test_a_single_leaf_and_a_deep_tree(visit):
    assert list(shown(visit(model_of_shape([])))) == [0]
    page = visit(deep_model(200))
    page.click("#unfold")
    assert len(shown(page)) == 401


def test_regression(visit, shop):
    model = sqltree.CART(max_depth=2).fit(TRAIN, target="spend", con=shop)
    page, rmse = visit(model, TEST, shop), model.evaluate(TEST, con=shop)["rmse"]
    assert float(tiles(page, "#metrics")["RMSE"]) == pytest.approx(rmse, rel=1e-3)
    means = [float(row[4]) for row in rows_of(page, "#segments")]
    assert means == pytest.approx(list(model.segments()["mean"]), abs=0.05)


def test_a_forest_has_its_out_of_bag_score_and_importances(visit, shop):
    model = sqltree.RandomForest(n_estimators=5, max_depth=4).fit(TRAIN, "churned", con=shop)
    page = visit(model, TEST, shop)
    assert tiles(page, "#forest")["out-of-bag accuracy"] == f"{model.oob_score:.1%}"
    assert rows_of(page, "#importances")[0][0] == model.importances.index[0]
    assert tiles(page, "#metrics")["rows"] == "500"


def test_mars_has_a_curve_for_each_column(visit, con):
    rows = """
        SELECT i % 101 AS x, ['a', 'b', 'c'][1 + i % 3] AS g,
               abs(x - 50) + 10.5 * (g = 'b')::INT AS y
        FROM range(1515) t(i)
    """
    page = visit(sqltree.MARS().fit(rows, target="y", con=con))
    charts = page.locator("#curves svg")
    assert [chart.get_attribute("aria-label") for chart in charts.all()] == ["x", "g"]
    points = page.get_attribute("#curves polyline", "points").split()
    across, down = zip(*(map(float, point.split(",")) for point in points), strict=True)
    lowest = across[down.index(max(down))]
    assert (lowest - across[0]) / (across[-1] - across[0]) == pytest.approx(0.5, abs=0.03)
    assert charts.nth(1).locator("title").last.text_content().startswith("b: ")
    assert "max(0, " in page.inner_text("#formula")
