"""The HTML report, as it behaves in headless Chromium."""

import itertools
import re
import shutil
from importlib.util import find_spec

import pytest

import sqltree
from sqltree.validation.comparison import fit_with_holdout
from tests.export.drawing import (
    AWKWARD,
    TEST,
    TRAIN,
    awkward_model,
    awkward_rows,
    deep_model,
    model_of_shape,
    need,
)

pytestmark = pytest.mark.slow

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
A4 = {"width": 703, "height": 1017}  # within the page's margins
MANY_CLASSES = """
    SELECT i % 16 AS x, 'class ' || (i + (i % 7 = 0)::INT) % 16 AS y FROM range(1600) t(i)
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    need(chromium, "Chromium")
    need(find_spec("playwright"), "playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a model's report. The test fails if the page logs an error or asks for a file."""
    path, problems = tmp_path / "report.html", []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message),
        "request": lambda request: request.url == path.as_uri() or problems.append(request),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(model, holdout=None, con=None, width=1440):
        model.report(path, holdout, con=con)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(media="screen", color_scheme="light")
        tab.goto(path.as_uri())
        return tab

    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


def balanced_model(depth):
    def shape(levels):
        return [2, *shape(levels - 1) * 2] if levels else [0]

    return model_of_shape(shape(depth), names=("x", "y1", "z"))


def shown(page):
    """The rectangle of each card, by node."""
    found = page.locator(".node").evaluate_all("""groups => groups.map(group => {
        const box = group.querySelector("rect").getBoundingClientRect();
        return [+group.dataset.node, [box.left, box.top, box.right, box.bottom]];
    })""")
    return dict(found)


def rows_of(page, table):
    return page.locator(f"{table} tr:has(td)").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def segments_of(page):
    headings = page.locator("#segments th").all_text_contents()
    return [dict(zip(headings, row, strict=True)) for row in rows_of(page, "#segments")]


def column(page, heading):
    return [segment[heading] for segment in segments_of(page)]


def overflowing(page, selector):
    """The text of the matching elements that are hidden, or not wholly within the page's width."""
    return page.locator(selector).evaluate_all("""elements => elements.filter(element => {
        const box = element.getBoundingClientRect();
        return !box.width || box.left < 0 || box.right > innerWidth
            || element.scrollWidth > element.clientWidth + 1;
    }).map(element => element.textContent)""")


def chosen_is_in_view(page):
    card, canvas = (page.locator(each).bounding_box() for each in (".selected", "#canvas"))
    return all(
        canvas[start] <= card[start] and card[start] + card[size] <= canvas[start] + canvas[size]
        for start, size in (("x", "width"), ("y", "height"))
    )


def test_folding_and_unfolding(visit, shop):
    page = visit(sqltree.ID3().fit("weather", target="play", con=shop))
    assert list(shown(page)) == list(range(8))
    page.click("[data-node='2'] .mark")
    assert list(shown(page)) == [0, 1, 2, 5, 6, 7]
    assert page.text_content("[data-node='2'] .mark") == "+ 2 leaves"
    page.click("#fold")
    assert list(shown(page)) == [0, 1, 2, 5]
    assert page.locator("#canvas path").count() == 3


def test_a_large_tree_opens_folded_and_unfolds_without_overlap(visit):
    model = balanced_model(6)
    assert len(shown(visit(model, width=1025))) == 7  # the third level would be cut through
    page = visit(model)
    assert len(shown(page)) == 15
    page.click("#unfold")
    boxes = shown(page)
    assert list(boxes) == list(range(127))
    for a, b in itertools.combinations(boxes.values(), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    # The script and to_svg lay out the whole tree alike.
    places = r'data-node="\d+" transform="([^"]*)"'
    assert re.findall(places, page.content()) == re.findall(places, model.to_svg())


def test_the_chosen_node_stays_in_view_at_a_readable_size(visit):
    page = visit(balanced_model(6), width=800)
    assert page.evaluate("document.querySelector('.node text').getScreenCTM().a") == 1
    page.eval_on_selector("#panel", "panel => panel.scrollTop = 50")
    page.click("#segments tbody tr >> nth=19")
    assert page.evaluate("panel.scrollTop") == 0
    for button in "unfold", "zoom-in", "zoom-in", "fold", "zoom-out", "unfold", "fit":
        page.click(f"#{button}")
        assert chosen_is_in_view(page), button
        assert page.inner_text("#panel h3") == f"Node {column(page, 'leaf')[19]}"


def test_the_keyboard_does_all_that_the_mouse_does(visit, shop):
    page = visit(sqltree.ID3().fit("weather", target="play", con=shop))

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.inner_text("#panel h3")

    tab_to(".node")
    assert press("ArrowDown", "ArrowDown", "ArrowLeft") == "Node 2"
    assert list(shown(page)) == [0, 1, 2, 5, 6, 7]
    assert press("ArrowRight", "ArrowRight") == "Node 3"
    assert press("ArrowLeft", "Space", "ArrowDown") == "Node 5"
    tab_to("#panel button")
    press("Enter")
    page.wait_for_selector("#panel button:text-matches('Copied|Selected')", state="attached")
    page.wait_for_selector("#panel button:text-matches('Copied|Selected')", state="detached")
    tab_to("[data-key=rows] button")
    press("Enter")
    assert column(page, "rows") == ["4", "3", "3", "2", "2"]
    tab_to("#segments td button")
    assert press("Enter") == "Node 1"
    assert page.evaluate("document.activeElement.dataset.node") == "1"


def test_sorting_goes_by_number_and_returns_to_the_top(visit, con):
    page = visit(sqltree.ID3().fit(MANY_CLASSES, "y", categorical=["x"], con=con))
    page.set_viewport_size({"width": 1440, "height": 400})
    page.locator("#segments tbody tr").last.scroll_into_view_if_needed()
    page.locator("[data-key=rule] button").dispatch_event("click")
    assert column(page, "rule") == [f"x = {value}" for value in range(16)]
    assert 0 <= page.locator("#segments tbody tr").first.bounding_box()["y"] < 100
    heading = page.locator("[data-key=rate] button").bounding_box()
    figure = page.locator("#segments td:has(.bar) span").first.bounding_box()
    assert heading["x"] + heading["width"] == pytest.approx(figure["x"] + figure["width"], abs=1)


def test_of_many_classes_each_leaf_rates_its_own_until_one_is_chosen(visit, con):
    model = sqltree.ID3().fit(MANY_CLASSES, "y", categorical=["x"], con=con)
    page, nodes = visit(model, MANY_CLASSES, con, width=390), model.nodes()
    for each in segments_of(page):
        assert each["rate"] == f"{nodes['p_' + each['predicts']][int(each['leaf'])]:.1%}"
    page.select_option("#rated", label="class 3")
    segments = model.segments(MANY_CLASSES, con=con, positive="class 3")
    assert {(s["leaf"], s["rate"], s["lift"], s["holdout rate"]) for s in segments_of(page)} == {
        (str(s.leaf), f"{s.rate:.1%}", f"{s.lift:.2f}×", f"{s.holdout_rate:.1%}")
        for s in segments.itertuples()
    }
    box = page.locator(".scroll:has(.confusion)")
    box.evaluate("box => { box.style.maxHeight = '200px'; box.scrollTo(9999, 9999) }")
    corner, last = box.bounding_box(), page.locator(".confusion tbody th").last.bounding_box()
    assert last["x"] == corner["x"]
    assert page.locator(".confusion thead th").last.bounding_box()["y"] == corner["y"]


@pytest.mark.parametrize("held_out", [True, False])
def test_a_where_clause_counts_what_the_panel_says(visit, shop, held_out):
    rows = """SELECT * REPLACE (if(customer_id % 9 > 0, churned, NULL) AS churned),
        customer_id % 5 AS w FROM customers"""
    learner, options = sqltree.CART(max_depth=3), {"weight": "w", "con": shop}
    if held_out:
        model, _ = fit_with_holdout(learner, rows, "churned", **options)
    else:
        model = learner.fit(rows, "churned", **options)
    panels = visit(model).evaluate("""() => nodes.map(node => {
        select(node);
        return [".selects", "pre"].map(part => panel.querySelector(part).textContent);
    })""")
    assert len(panels) > 2
    for words, clause in panels:
        [(count,)] = shop.sql(f"SELECT count(*) FROM ({rows}) WHERE {clause}").fetchall()
        assert words.startswith(f"It selects {count:,} rows of the source")


def test_a_node_shows_its_candidates_their_meaning_and_its_sql(visit, shop):
    model = sqltree.ID3().fit("weather", target="play", con=shop)
    page = visit(model)
    page.click("[data-node='5']")
    assert page.locator("#panel li").all_inner_texts() == ["outlook = sunny"]
    assert rows_of(page, "#panel")[:2] == [["humidity", "0.971"], ["temperature", "0.571"]]
    assert page.inner_text("#panel .chosen td") == "humidity"
    assert page.inner_text("#panel .meaning").startswith("information gain: how much")
    assert page.locator("#panel pre").last.text_content() == model.explain(5).sql


@pytest.mark.parametrize(("target", "measure"), [("churned", "rate"), ("spend", "mean")])
def test_the_tables_agree_with_the_models_own(visit, shop, target, measure):
    model = sqltree.CART(max_depth=3).fit(TRAIN, target=target, con=shop)
    page, result = visit(model, TEST, shop), model.evaluate(TEST, con=shop)
    assert [row[:2] for row in rows_of(page, "#importances")] == [
        [name, f"{share:.1%}"] for name, share in model.importances.items() if share
    ]
    segments = model.segments(TEST, con=shop).sort_values("estimate", ascending=False)
    assert column(page, "leaf") == list(map(str, segments["leaf"]))
    for name in measure, f"holdout_{measure}":
        texts = column(page, name.replace("_", " "))
        figures = [float(text.replace("%", "e-2")) for text in texts]
        assert figures == pytest.approx(list(segments[name]), rel=0.01, abs=0.001)
    if target == "churned":
        assert rows_of(page, ".confusion") == [
            [actual, *map(str, counts)] for actual, *counts in result.confusion.itertuples()
        ]


def test_a_phone_and_paper_lose_no_figure(visit, shop):
    model = sqltree.CART(max_depth=3).fit(TRAIN, "churned", weight="logins", con=shop)
    page = visit(model, TEST, shop)
    figures = "#segments td, .metrics td, .tiles b, .confusion td, .chart"
    for width in 390, 768, 1024, 1025:
        page.set_viewport_size({"width": width, "height": 800})
        assert overflowing(page, f"html, {figures}") == []
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(".tiles b").first.bounding_box()["height"] < 30
    page.set_viewport_size(A4)
    page.emulate_media(media="print")
    assert overflowing(page, f"html, #segments th, {figures}") == []


def test_a_groups_tree_opens_by_keyboard_and_fits_a_phone_and_paper(visit, shop):
    rows = "SELECT *, customer_id % 2 AS half FROM customers"
    learner = sqltree.CART(max_depth=2, cp=0.001)
    page = visit(learner.fit(rows, "churned", by="half", con=shop), width=390)
    page.press("summary >> nth=1", "Enter")
    assert page.locator("details table:visible").count() == 2
    assert overflowing(page, "html, [open] td") == []
    page.set_viewport_size(A4)
    page.emulate_media(media="print")
    assert overflowing(page, "html, [open] td, #groups .scroll td") == []


def test_an_unfolded_tree_prints_as_a_table_of_its_nodes(visit):
    page = visit(balanced_model(6))
    page.click("#unfold")
    page.set_viewport_size(A4)
    page.emulate_media(media="print")
    assert page.is_hidden("#canvas")
    assert [row[0] for row in rows_of(page, "#outline")] == list(map(str, range(127)))
    assert overflowing(page, "#outline td") == []
    assert 3 < len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) < 9


def test_dark_mode_reaches_the_tree_and_not_the_printer(visit):
    page = visit(model_of_shape([2]))

    def brightness():
        fills = page.evaluate("""["#canvas rect", ".node text:nth-of-type(2)"].map(
            selector => getComputedStyle(document.querySelector(selector)).fill)""")
        return [int(re.search(r"\d+", fill)[0]) > 128 for fill in fills]

    page.emulate_media(color_scheme="dark")
    assert brightness() == [False, True]
    page.emulate_media(media="print")
    assert brightness() == [True, False]


def test_a_tree_of_2000_leaves_opens_within_two_seconds(visit, tab):
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})  # processor time
    page = visit(balanced_model(11))
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    spent = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    assert 0 < spent["TaskDuration"] < 2
    assert page.locator("#segments tbody tr:not(.later)").count() == 20


def test_values_stay_text_and_distinct(visit):
    model = awkward_model()
    page = visit(model, awkward_rows())
    rules = [rule.replace("\xa0", " ") for rule in column(page, "rule")]
    assert sorted(rules) == sorted(f"<v> = {value}" for value in AWKWARD.values())
    classes = [row[0].replace("\xa0", " ") for row in rows_of(page, ".confusion")]
    assert sorted(classes) == sorted(AWKWARD.values())
    in_panel = page.evaluate("""() => nodes.map(node => {
        select(node);
        return [...document.querySelectorAll("#panel pre")].at(-1).textContent;
    })""")
    assert in_panel == [model.explain(number).sql for number in range(len(AWKWARD) + 1)]
    assert page.locator("script").count() == 3


def test_long_and_chinese_labels_stay_inside_their_cards(visit):
    names = ["销售区域（上海、江苏、浙江）" * 9, "WWW_MMM_" * 9, "number of tickets in ninety days"]
    page = visit(model_of_shape([2, 2, 2], names), width=390)
    room = page.locator(".node > text").evaluate_all("""texts => texts.map(text => {
        const box = text.getBBox(), card = text.parentNode.querySelector("rect").getBBox();
        return Math.min(box.x, card.width - box.x - box.width, card.height - box.y - box.height);
    })""")
    assert len(room) > 40 and min(room) > 0
    assert overflowing(page, "html") == []


def test_a_single_leaf_and_a_deep_tree(visit):
    assert list(shown(visit(model_of_shape([])))) == [0]
    page = visit(deep_model(100))
    page.click("#unfold")
    assert len(shown(page)) == 201
    page.click("#more button")
    assert page.locator("#segments tbody tr:visible").count() == 101


def test_mars_has_a_labelled_chart_for_each_column(visit, con):
    rows = """
        SELECT i % 101 AS x, dayname(DATE '2024-01-01' + (i % 7)::INT) AS day,
               abs(x - 50) + 10.5 * (day = 'Friday')::INT AS y
        FROM range(1414) t(i)
    """
    page = visit(sqltree.MARS().fit(rows, target="y", con=con))
    assert page.locator("#effects figcaption").all_text_contents() == ["x", "day"]
    points = page.get_attribute("#effects polyline", "points").split()
    across, down = zip(*(map(float, point.split(",")) for point in points), strict=True)
    lowest = across[down.index(max(down))]
    assert (lowest - across[0]) / (across[-1] - across[0]) == pytest.approx(0.5, abs=0.03)
    days = page.locator("#effects .level").all_text_contents()
    assert len(days) == 7 and days[0] == "Friday"
    assert page.locator("#effects text:text-is('predicted y')").count() == 2
    assert "max(0, " in page.inner_text("#formula")
