"""SVG, DOT and what a notebook shows."""

import itertools
import re
import runpy
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqltree
from sqltree.export.pictures.markup import text_width, wrap
from tests.export.drawing import (
    AWKWARD,
    any_shape,
    awkward_model,
    deep_model,
    model_of_shape,
    need,
    with_leaf,
)
from tests.learners import every_tree, quick
from tests.support import ROOT

IMAGES = ROOT / "docs" / "images"


def cards(svg):
    groups = ElementTree.fromstring(svg).iterfind(".//{*}g[@data-node]")
    return {int(group.get("data-node")): group for group in groups}


def texts(group):
    return [text.text.replace("\xa0", " ") for text in group.iterfind(".//{*}text")]


def corners(card):
    x, y = map(float, re.findall(r"-?[\d.]+", card.get("transform")))
    outline = card.find("{*}rect")
    return x, y, x + float(outline.get("width")), y + float(outline.get("height"))


def bar_widths(card):
    """The whole bar's, then each piece's."""
    return [float(rect.get("width")) for rect in card.findall("{*}rect")[1:]]


def rendered_by_dot(model):
    need(shutil.which("dot"), "Graphviz")
    run = subprocess.run(["dot", "-Tsvg"], input=model.to_dot().encode(), capture_output=True)
    assert run.returncode == 0, run.stderr
    picture = ElementTree.fromstring(run.stdout)
    parts = [
        *picture.iterfind(".//{*}g[@class='node']"),
        *picture.iterfind(".//{*}g[@class='edge']"),
    ]
    return {part.findtext("{*}title"): texts(part) for part in parts}


def test_a_card_has_its_branch_prediction_rows_and_class_bar(shop):
    drawn = cards(sqltree.ID3().fit("weather", target="play", con=shop).to_svg())
    assert texts(drawn[5]) == ["#5", "outlook = sunny", "no", "5 rows", "yes: 40.0%"]
    whole, no, yes = bar_widths(drawn[5])
    assert (no / whole, yes / whole) == pytest.approx((0.6, 0.4), abs=0.01)


@pytest.mark.parametrize(("rate", "words"), [(0, "0.0%"), (1e-5, "<0.1%"), (0.02, "2.0%")])
def test_a_card_has_the_rate_of_interest_however_thin_its_bar(rate, words):
    model = with_leaf(model_of_shape([2]), value=(1 - rate, rate))
    assert texts(cards(model.to_svg())[1])[-1] == f"yes: {words}"


def test_regression_bars_follow_the_means(shop):
    model = sqltree.CART(max_depth=2).fit("customers", target="spend", con=shop)
    means, drawn = model.nodes()["prediction"], cards(model.to_svg())
    for number, level in enumerate((means - means.min()) / (means.max() - means.min())):
        whole, filled = bar_widths(drawn[number])
        assert filled / whole == pytest.approx(level, abs=0.03)
        assert f"{means[number]:.1f}" in texts(drawn[number])


@every_tree
@pytest.mark.sample(2)
def test_every_node_is_drawn(shop, learner):
    model = learner(max_depth=3).fit("customers", target="churned", con=shop)
    nodes = model.nodes()
    assert list(cards(model.to_svg())) == list(nodes["node"])
    edges = {f"{node.parent}->{node.node}" for node in nodes[1:].itertuples()}
    assert set(rendered_by_dot(model)) == edges | set(map(str, nodes["node"]))


@settings(max_examples=60)
@given(any_shape, st.sampled_from(["down", "right"]))
def test_cards_keep_apart_in_order_and_within_the_picture(model, direction):
    svg = model.to_svg(direction=direction)
    boxes = {number: corners(card) for number, card in cards(svg).items()}
    for a, b in itertools.combinations(boxes.values(), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    root = ElementTree.fromstring(svg)
    for left, top, right, bottom in boxes.values():
        assert 0 <= left < right < float(root.get("width"))
        assert 0 <= top < bottom < float(root.get("height"))
    across, along = (0, 1) if direction == "down" else (1, 0)
    for number, node in enumerate(model.fitted.body.nodes):
        places = [boxes[child][across] for child in node.children]
        assert places == sorted(places)
        assert all(boxes[child][along] > boxes[number][along + 2] for child in node.children)


@settings(max_examples=60)
@given(any_shape, st.integers(2, 12))
def test_folded_nodes_account_for_every_leaf(model, most):
    nodes = model.fitted.body.nodes
    drawn = cards(model.to_svg(max_leaves=most))
    marks = [card.findtext("{*}g/{*}text") for card in drawn.values()]
    folded = [int(mark.split()[1]) for mark in marks if mark]
    leaves = sum(not nodes[number].children for number in drawn)
    assert leaves + sum(folded) == sum(not node.children for node in nodes)
    assert leaves + len(folded) <= max(most, len(nodes[0].children))


@given(st.text("ab W,_年", max_size=120))
def test_wrapped_lines_fit_and_lose_nothing_unmarked(words):
    lines = wrap(words, 150, 12, 4)
    assert len(lines) <= 4 and all(text_width(line, 12) <= 150.01 for line in lines)
    start, cut, end = "".join(lines).partition("…")
    assert (words.startswith(start) and words.endswith(end)) if cut else start == words


def test_values_stay_text_and_distinct_in_svg():
    _, *leaves = cards(awkward_model().to_svg()).values()
    assert sorted(texts(card)[1] for card in leaves) == sorted(
        f"<v> = {shown}" for shown in AWKWARD.values()
    )
    assert sorted(texts(card)[2] for card in leaves) == sorted(AWKWARD.values())


def test_values_stay_text_and_distinct_in_dot():
    labels = [lines for name, lines in rendered_by_dot(awkward_model()).items() if "->" in name]
    assert sorted(labels) == sorted([f"<v> = {shown}"] for shown in AWKWARD.values())


def test_a_huge_name_makes_no_huge_picture():
    model = model_of_shape([2], names=["n" * 30_000])
    assert float(ElementTree.fromstring(model.to_svg()).get("width")) < 600
    assert rendered_by_dot(model)["0->1"][0].endswith("n < 1")


def test_a_tree_deeper_than_the_recursion_limit():
    model = deep_model(1100)
    assert len(cards(model.to_svg(direction="down"))) == 2201
    assert model.to_dot().count(" -> ") == 2200


def test_a_notebook_shows_the_top_of_a_large_tree():
    assert len(cards(model_of_shape([2, 2])._repr_html_())) == 5
    shown = deep_model(200)._repr_html_()
    assert 5 < len(cards(shown)) < 40
    assert int(re.search(r'<svg[^>]* width="(\d+)"', shown)[1]) < 1150
    assert "Weaker splits are folded" in shown


@pytest.mark.parametrize("learner", [sqltree.RandomForest, sqltree.MARS])
def test_only_a_single_tree_has_a_picture(shop, learner):
    model = quick(learner).fit("weather", target="play", con=shop)
    for draw in model.to_svg, model.to_dot:
        with pytest.raises(sqltree.SqltreeError, match="Only a single tree has"):
            draw()
    assert model._repr_html_() is None


@pytest.mark.parametrize("options", [{"max_leaves": 1}, {"max_leaves": "9"}, {"direction": "up"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(sqltree.SqltreeError, match=f"{next(iter(options))} must be"):
        model_of_shape([2]).to_svg(**options)


@pytest.mark.parametrize("name", ["weather", "customers"])  # the flights take too long to fit
def test_the_pictures_in_the_docs_are_current(name):
    drawn = runpy.run_path(str(IMAGES / "draw.py"))[name]().to_svg()
    saved = (IMAGES / f"{name}.svg").read_text(encoding="utf-8")
    assert drawn == saved, "run python docs/images/draw.py"
