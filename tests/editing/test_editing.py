"""Collapsing and resplitting: the counts, the predicates and the scores must still agree."""

import datetime

import duckdb
import pandas as pd
import pytest

import sqltree
from sqltree import C45, CART, SqltreeError
from sqltree.cli.main import main
from tests.learners import assert_leaves_part_the_rows, every_tree
from tests.support import shape

LOANS = """
SELECT
    CASE WHEN i % 13 > 0 THEN i * 7 % 40 END AS months,
    i * 11 % 97 / 4 AS income,
    ['car', 'home', 'o''ther', 'boat', NULL][i // 3 % 5 + 1] AS purpose,
    DATE '2026-01-01' + (i % 50)::INT AS opened,
    1 + i % 3 AS n,
    (income < 9 AND coalesce(months, 0) < 25) <> (i % 7 = 0) AS bad,
    income * 3 + coalesce(months, 5) + 0.5 AS owed
FROM range(600) t(i)
"""
FEATURES = ["months", "income", "purpose", "opened"]


@pytest.fixture(scope="module")
def loans():
    with duckdb.connect() as con:
        con.execute(f"CREATE TABLE loans AS {LOANS}")
        yield con


def fit(con, learner, target="bad", source="loans", **options):
    return learner.fit(source, target, con=con, features=FEATURES, **options)


@pytest.fixture(scope="module")
def model(loans):
    return fit(loans, CART(max_depth=3))


def branches(model, node):
    return list(model.nodes().query(f"parent == {node}")["branch"])


def test_a_collapsed_node_predicts_its_own_estimate(loans, model, tmp_path):
    edited = model.collapse(1)
    assert_leaves_part_the_rows(loans, edited, "loans")
    inside = f"FROM loans WHERE {model.nodes()['predicate'][1]}"
    found = edited.predict(inside, con=loans, proba=True)["p_true"]
    assert set(found) == {model.fitted.body.nodes[1].value[1]}
    assert edited.cp_table["n_splits"].max() == (~edited.nodes()["is_leaf"]).sum()
    assert "Edited: the node where income" in edited.summary()
    edited.save(tmp_path / "m.json")
    assert sqltree.load(tmp_path / "m.json") == edited


@every_tree
@pytest.mark.sample(2)
def test_a_resplit_tree_agrees_with_its_rows(loans, learner, tmp_path):
    model = fit(loans, learner(max_depth=2))
    edited = model.resplit(1, "purpose", groups=[["car", "boat"]], con=loans)
    edited = edited.resplit(2, "months", at=12, con=loans).resplit(3, "opened", con=loans)
    assert branches(edited, 2)[0].startswith("months <= 12")
    assert_leaves_part_the_rows(loans, edited, "loans")
    assert edited.nodes()["rows"][0] == pytest.approx(600)
    children = edited.nodes().query("parent == 2")
    recounted = loans.execute(edited.explain(2).sql).df().dropna(subset="child")
    assert list(recounted.iloc[:, 1]) <= [rows + 1e-6 for rows in children["rows"]]
    assert edited.summary().count("Edited") == 3
    assert "<svg" in edited.to_svg()
    edited.save(tmp_path / "m.json")
    assert sqltree.load(tmp_path / "m.json") == edited


@pytest.mark.parametrize(
    ("learner", "target", "options"),
    [
        (CART(max_depth=1), "bad", {"weight": "n"}),
        (CART(max_depth=1, class_weight="balanced"), "bad", {}),
        (CART(max_depth=1, shrinkage=20), "owed", {}),
        (CART(max_depth=1, criterion="poisson"), "owed", {"exposure": "n"}),
        (C45(max_depth=1, first_splits=["months"]), "bad", {}),
    ],
)
def test_the_same_split_again_gives_the_same_tree(loans, learner, target, options):
    model = fit(loans, learner, target, **options)
    again = model.collapse(0).resplit(0, model.nodes()["split_on"][0], con=loans)
    figures = model.nodes().select_dtypes("number").columns
    figures = figures.drop("gain") if isinstance(learner, C45) else figures  # its is of known rows
    pd.testing.assert_frame_equal(again.nodes()[figures], model.nodes()[figures])


def test_cuts_and_groups_are_as_told(loans, model):
    def told(column, **how):
        return branches(model.resplit(0, column, con=loans, **how), 0)

    assert told("income", at=[5, 10.5]) == ["income <= 5", "5 < income <= 10.5", "income > 10.5"]
    assert told("opened", at=datetime.date(2026, 1, 9))[0] == "opened <= 2026-01-09"
    assert told("purpose", groups=[["car", "home"], [None]]) == [
        "purpose in {car, home}",
        "purpose is missing",
        "purpose not in {car, home}",
    ]


def test_other_rows_recount_every_node_and_change_only_the_new_leaves(loans):
    model = fit(loans, CART(max_depth=2), source="FROM loans WHERE rowid < 450")
    last = len(model.nodes()) - 1
    edited = model.resplit(last, "opened", at="2026-01-20", source="loans", con=loans)
    assert_leaves_part_the_rows(loans, edited, "loans")
    assert shape(edited)[: last + 1] == shape(model)
    assert "600 rows" in str(edited)


@pytest.mark.parametrize(
    ("column", "how", "cause"),
    [
        ("purpos", {}, "purpose"),
        ("purpose", {"at": 3}, "groups"),
        ("income", {"groups": [[1]]}, "with at"),
        ("income", {"at": "1; DROP TABLE loans"}, "not a number"),
        ("income", {"at": 99}, "no rows where income > 99"),
        ("income", {"at": [5, 2]}, "rising"),
        ("opened", {"at": "soon"}, "not a DATE"),
        ("purpose", {"groups": ["cars"]}, "no rows where 'purpose' is 'cars'"),
        ("purpose", {"groups": [["car"], ["car"]]}, "one group only"),
    ],
)
def test_mistakes_are_named(loans, model, column, how, cause):
    with pytest.raises(SqltreeError, match=cause):
        model.resplit(0, column, con=loans, **how)


def test_the_command_line_edits(loans, model, tmp_path, capsys):
    rows, saved, out = (str(tmp_path / name) for name in ("loans.csv", "m.json", "out.json"))
    loans.table("loans").write_csv(rows)
    model.save(saved)
    assert main(["resplit", saved, "0", "purpose", rows, "--groups", "car,boat", "-o", out]) == 0
    assert "purpose in {car, boat}" in capsys.readouterr().out
    assert main(["collapse", out, "0", "-o", saved]) == 0
    assert len(sqltree.load(saved).nodes()) == 1


def test_a_wild_target_stays_tamed(loans):
    wild = "SELECT * REPLACE (if(rowid = 7, 999999999, owed) AS owed) FROM loans"
    model = fit(loans, CART(max_depth=1), "owed", wild)
    again = model.resplit(0, "income", con=loans)
    assert list(again.nodes()["prediction"]) == pytest.approx(list(model.nodes()["prediction"]))
    why = model.explain(0)
    found = loans.execute(why.sql).df()["improvement"][0]
    assert found == pytest.approx(why.candidates["income"]["improvement"])


def test_the_best_split_heeds_class_weights(loans):
    few = "FROM loans WHERE rowid < 300"
    model = fit(
        loans,
        CART(max_depth=1, class_weight={True: 30}, first_splits=["opened"], max_bins=None),
        source=few,
    )
    assert shape(model.resplit(0, "opened", con=loans)) == shape(model)


def test_explain_leaves_out_the_rows_that_a_recount_did(loans, model):
    gaps = "SELECT * REPLACE (if(rowid % 6 > 0, bad, NULL) AS bad) FROM loans"
    edited = model.resplit(0, "income", at=9, source=gaps, con=loans)
    assert loans.execute(edited.explain(0).sql).df()["weight"].sum() == 500
    assert "leaves grown" not in edited.summary()
