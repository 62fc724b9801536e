"""The printed model, its summary, and the words that they are made of."""

import io
import math
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

import sqltree
from sqltree.export import words
from tests.export.drawing import (
    AWKWARD,
    any_shape,
    awkward_model,
    deep_model,
    model_of_shape,
    with_leaf,
)
from tests.learners import every_learner, quick

WEATHER = """\
ID3 tree for play: 14 rows, 5 leaves, depth 2

node  branch                   predicts  rows      no     yes
   0  all rows                 yes         14   35.7%   64.3%
   1  ├─ outlook = overcast    yes          4    0.0%  100.0%
   2  ├─ outlook = rain        yes          5   40.0%   60.0%
   3  │  ├─ wind = strong      no           2  100.0%    0.0%
   4  │  └─ wind = weak        yes          3    0.0%  100.0%
   5  └─ outlook = sunny       no           5   60.0%   40.0%
   6     ├─ humidity = high    no           3  100.0%    0.0%
   7     └─ humidity = normal  yes          2    0.0%  100.0%"""


def node_lines(model):
    return str(model).split("\n\n")[1].split("\n")[1:]


def on_a_terminal(model, width=200):
    screen = io.StringIO()
    console = Console(
        file=screen, force_terminal=True, color_system="truecolor", no_color=False, width=width
    )
    console.print(model, soft_wrap=True)
    return screen.getvalue()


def test_the_textbook_tree(shop):
    assert str(sqltree.ID3().fit("weather", target="play", con=shop)) == WEATHER


@given(any_shape)
def test_the_guides_give_back_the_tree(model):
    last_at, closed, parents = {}, set(), [-1]
    for number, line in enumerate(node_lines(model)[1:], 1):
        shown, guide, corner = re.match(r" *(\d+)  ((?:│  |   )*)([├└])─ ", line).groups()
        depth = len(guide) // 3
        assert int(shown) == number
        assert [mark == " " for mark in guide[::3]] == [last_at[d] in closed for d in range(depth)]
        parents.append(last_at.get(depth - 1, 0))
        last_at[depth] = number
        closed |= {number} if corner == "└" else set()
    assert parents == list(model.nodes()["parent"].fillna(-1))
    assert closed == {node.children[-1] for node in model.fitted.body.nodes if node.children}


def test_chinese_labels_line_up():
    lines = node_lines(model_of_shape([2, 2], names=("年龄", "x")))
    assert len(set(map(cell_len, lines))) == 1 < len(set(map(len, lines)))


def test_a_tree_deeper_than_the_recursion_limit():
    lines = node_lines(deep_model(1100))
    assert len(lines) == 2201
    assert lines[-1].startswith("2200  " + "   " * 1099 + "└─ x >= ")


def test_weights_show_beside_rows_and_close_means_differ():
    rows = pd.DataFrame({"g": ["a", "b"] * 20, "y": [1000.25, 1000.5] * 20, "w": [3, 1] * 20})
    model = sqltree.CART(task="regression").fit(rows, target="y", weight="w")
    assert str(model).split("\n")[2].split() == ["node", "branch", "mean", "rows", "weight"]
    assert [line.split()[-3:] for line in node_lines(model)[1:]] == [
        ["1,000.250", "20", "60"],
        ["1,000.500", "20", "20"],
    ]


def test_class_weights_do_not_distort_the_rates_shown(shop):
    model = sqltree.CART(max_depth=1, class_weight="balanced").fit("customers", "churned", con=shop)
    assert str(model).split("\n")[0].endswith("classes reweighted")
    nodes, leaves = model.nodes(), model.segments().set_index("leaf")
    for node, line in zip(nodes.itertuples(), node_lines(model), strict=True):
        query = f"SELECT avg((churned = 'yes')::INT) FROM customers WHERE {node.predicate}"
        [(rate,)] = shop.sql(query).fetchall()
        assert node.p_yes == pytest.approx(rate)
        assert f"{node.rows:,} {1 - rate:.1%} {rate:.1%}" in " ".join(line.split())
        assert f"yes: {rate:.1%}" in model.to_svg() and f"yes: {rate:.1%}" in model.to_dot()
        assert not node.is_leaf or leaves.rate[node.node] == pytest.approx(rate)
    scored = model.predict("customers", con=shop, proba=True, segments=True)
    assert list(scored.p_yes) == pytest.approx(list(nodes.estimate_yes[scored.leaf]))


def test_the_estimate_stands_beside_what_was_observed():
    model = with_leaf(model_of_shape([2]), value=(0.6, 0.4), observed=(0.0, 1.0))
    heading, _, leaf, _ = (line.split() for line in str(model).split("\n")[2:])
    assert heading[2:] == ["predicts", "rows", "no", "yes", "est.", "yes"]
    assert leaf[-5:] == ["no", "1", "0.0%", "100.0%", "40.0%"]
    node, segment = model.nodes().iloc[1], model.segments().iloc[0]
    assert (node.prediction, node.p_yes, node.estimate_yes) == ("no", 1, 0.4)
    assert (segment.prediction, segment.rate, segment.estimate) == ("no", 1, 0.4)
    assert "yes: 100.0% (est. 40.0%)" in model.to_svg()


def test_a_mean_and_its_estimate():
    rows = pd.DataFrame({"g": ["a", "b"] * 20, "y": [10.5, 30.5] * 20})
    model = sqltree.CART(task="regression").fit(rows, target="y")
    model = with_leaf(model, value=(12.5,), observed=(10.5,))
    assert node_lines(model)[1].split()[-3:] == ["10.5", "20", "12.5"]
    node, segment = model.nodes().iloc[1], model.segments().iloc[1]
    assert (node["mean"], node.prediction) == (segment["mean"], segment.prediction) == (10.5, 12.5)


@given(any_shape | st.sampled_from([deep_model(200), model_of_shape([300])]), st.integers(50, 140))
def test_a_screen_gets_the_strongest_branches_within_its_width(model, width):
    lines = re.sub("\x1b\\[[\\d;]*m", "", on_a_terminal(model, width)).splitlines()
    rows = [line for line in lines if re.match(r" *\d+  ", line)]
    assert len(rows) < 40 and max(map(cell_len, rows)) <= width
    assert ("--all" in " ".join(lines)) == (len(rows) < len(model.fitted.body.nodes))


def test_a_narrow_screen_counts_a_lists_values_rather_than_cut_one_in_two(con):
    rows = """SELECT 'a rather long name for a value, ' || i % 8 AS v, i % 2 = 0 AS y
        FROM range(800) t(i)"""
    assert "v in {… 4 values}" in on_a_terminal(sqltree.CART(cp=0.01).fit(rows, "y", con=con), 60)


def test_folded_lines_account_for_every_leaf():
    shown = repr(deep_model(200))
    [folded] = re.findall(r"\+ (\d+) leaves", shown)
    assert int(folded) + shown.count("├─") == 201


def test_the_summary_says_what_was_chosen():
    fitted = model_of_shape([2]).fitted
    model = sqltree.Model(replace(fitted, summary=replace(fitted.summary, choices=("It is so.",))))
    assert "\n\nIt is so.\n\n" in model.summary()


@pytest.mark.parametrize("rare", ["bad", "worse"])
def test_a_formula_is_the_log_odds_of_the_class_of_interest(con, rare):
    rows = f"""SELECT i % 2 AS x, if(i % 20 < 1 + 6 * x, '{rare}', 'good') AS y
        FROM range(2000) t(i)"""
    model = sqltree.MARS().fit(rows, "y", con=con)
    heading, intercept, term = str(model).split("\n\n")[1].split("\n")
    assert heading == f"log-odds(y = {rare}) ="
    at_one = sum(float("".join(line.split()[:2])) for line in (intercept, term))
    assert 1 / (1 + math.exp(-at_one)) == pytest.approx(0.3, abs=0.02)


def test_long_lists_are_cut_short(con):
    rows = "SELECT 'v' || i % 200 AS v, i % 2 = 0 AS y FROM range(4000) t(i)"
    for line in node_lines(sqltree.CART(cp=0.01, shrinkage=0).fit(rows, target="y", con=con))[1:]:
        listed, more = re.search(r"\{(.*), … (\d+) more\}", line).groups()
        assert len(listed.split(", ")) + int(more) == 100
        assert len(line) < 100


def test_chaid_shows_a_p_value_too_small_for_a_float(con):
    rows = "SELECT 'v' || i % 2 AS v, i % 2 = 0 AS y FROM range(9000) t(i)"
    root, leaf, _ = node_lines(sqltree.CHAID().fit(rows, target="y", con=con))
    # With 1 degree of freedom, p is close to exp(-x / 2) / sqrt(pi x / 2).
    assert root.endswith("χ² = 9,000, df = 1, p = 4.0e-1957")
    assert "χ²" not in leaf


@every_learner
def test_the_printout_ends_with_what_was_left_out_and_the_notes(shop, learner):
    rows = "SELECT customer_id, logins, churned AS copy, churned FROM customers"
    model = quick(learner).fit(rows, target="churned", con=shop)
    lines = str(model).split("\n")
    assert " for churned: 2,000 rows" in lines[0]
    assert lines[-2].startswith("Left out customer_id: a key")
    assert lines[-1].startswith("Note: 'copy' nearly decides")
    assert lines[-1] in model.summary()
    assert re.sub("\x1b\\[[\\d;]*m", "", on_a_terminal(model)) == f"{model}\n"


def test_values_stay_text_and_distinct():
    model = awkward_model()
    for shown in AWKWARD.values():
        assert f"─ <v> = {shown}  " in str(model)
    assert len(node_lines(model)) == len(AWKWARD) + 1
    coloured = on_a_terminal(model)
    assert "\x1b[1;38;2;" in coloured
    assert re.sub("\x1b\\[[\\d;]*m", "", coloured) == f"{model}\n"


def test_an_edited_model_cannot_send_a_terminal_escape():
    fitted = model_of_shape([2]).fitted
    summary = replace(
        fitted.summary, source="\x1b[2J", notes=("\x1b[2J",), columns_left_out={"\x9b": "\x07"}
    )
    model = sqltree.Model(replace(fitted, summary=summary, options={"\x1b": 1}))
    for printout in str(model), model.summary():
        assert "Note: \\x1b[2J" in printout
        assert printout.replace("\n", "").isprintable()


def test_the_summary_accounts_for_rows_and_columns(con):
    con.execute("""
        CREATE TABLE t AS
        SELECT 'k' || i AS code, 'v' || if(i < 1500, i, i % 20) AS v,
               nullif(i % 10, 0) AS x, [i] AS list,
               CASE WHEN i >= 10 THEN i % 10 > 4 END AS y
        FROM range(6010) r(i)
    """)
    text = re.sub(" +", " ", sqltree.CART(max_depth=1).fit("t", target="y", con=con).summary())
    assert "Rows 6,010 read, 6,000 used, 10 left out (no target)" in text
    assert "Target y (BOOLEAN), 2 classes: false, true" in text
    assert "v VARCHAR 1,500 categories, the rare ones pooled 0" in text
    assert "x BIGINT exact cuts 600" in text
    assert "Left out code: a key" in text
    assert "Left out list: its type" in text
    assert "max_depth=1" in text


def test_the_summary_of_a_wide_table_is_short():
    fitted = model_of_shape([2], names=[f"c{i}" for i in range(1500)]).fitted
    empty = {f"e{i}": "it is NULL in every row" for i in range(500)}
    model = sqltree.Model(replace(fitted, summary=replace(fitted.summary, columns_left_out=empty)))
    assert len(model.summary().split("\n")) < 60
    assert "… and 1,460 more columns: 1,460 as cuts" in model.summary()
    assert "e4, … 495 more: it is NULL in every row" in str(model)


def test_no_value_reads_as_another():
    shown = {text: words.show(text) for text in AWKWARD}
    assert shown == AWKWARD
    assert len(set(shown.values())) == len(AWKWARD)


@given(st.text() | st.sampled_from(["missing", "a or missing", "… 3 more", " a", "a, b"]))
def test_quoting_is_never_ambiguous(text):
    shown = words.show(text)
    assert shown.isprintable()
    assert shown == text or words.show(shown) != shown
    assert shown != "missing" and not shown.endswith(" or missing")


@pytest.mark.parametrize(
    ("log10_p", "written"),
    [(0, "1"), (-1.30103, "0.05"), (-5, "1.0e-5"), (-2000.5, "3.2e-2001"), (-6.0001, "1.0e-6")],
)
def test_p_values(log10_p, written):
    assert words.p_value(log10_p) == written


def test_a_share_reads_as_none_or_all_only_if_it_is():
    shares = [0, 1e-6, 0.0005, 0.216, 0.99999, 1]
    assert list(map(words.percent, shares)) == [
        "0.0%",
        "<0.1%",
        "<0.1%",
        "21.6%",
        ">99.9%",
        "100.0%",
    ]
