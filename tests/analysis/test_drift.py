"""Drift, against counting both tables in pandas."""

import json

import numpy as np
import pandas as pd
import pytest

import sqltree
from sqltree.analysis.drift import drift, drift_query
from sqltree.cli.main import main
from sqltree.engines import connect
from sqltree.model import limits
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import render
from tests.analysis.test_evaluation import table
from tests.learners import quick
from tests.support import ROOT


def moved(seed, **options):
    rows = table(seed, **options).eval("x = x + 1")
    rows.loc[:39, "group"] = "O'Brien"
    rows.loc[40:59, "group"] = None
    return rows


def psi(train, new, bins):
    """`bins` gives each row's, or NaN."""
    expected, actual = (
        rows["w"].groupby(bins(rows).fillna("missing").astype(str)).sum() / rows["w"].sum()
        for rows in (train, new)
    )
    expected, actual = expected.align(actual, fill_value=0)
    return ((actual - expected) * np.log(actual.clip(1e-4) / expected.clip(1e-4))).sum()


def between(values, cuts):
    return pd.cut(values, [-np.inf, *map(float, cuts), np.inf], labels=False).astype(object)


@pytest.mark.parametrize(
    ("learner", "classes", "weight"),
    [
        (sqltree.CART(max_depth=2, prune=False, class_weight="balanced"), "ny", "w"),
        (sqltree.CART(max_depth=2, max_bins=32, prune=False), "", None),
        (sqltree.CHAID(), "abc", None),
        (sqltree.C45(), "ny", None),
        (sqltree.MARS(), "", "w"),
    ],
)
@pytest.mark.sample(2)
def test_against_counting(con, learner, classes, weight):
    train, new = table(0, classes=list(classes)), moved(1, classes=list(classes))
    if not weight:
        train["w"] = new["w"] = 1.0
    model = learner.fit(train, "y", features=["x", "z", "group"], weight=weight)
    found = model.drift(new.drop(columns="y"))
    assert list(found.index) == ["x", "z", "group", "prediction"]
    x, z, _ = model.fitted.reference.features
    assert len(x.shares) >= 9 and max(x.shares) < 0.13
    assert list(found["psi"][:3]) == pytest.approx(
        [
            psi(train, new, lambda rows: between(rows["x"], x.cuts)),
            psi(train, new, lambda rows: between(rows["z"], z.cuts)),
            psi(train, new, lambda rows: rows["group"]),
        ],
        abs=1e-4,
    )
    for figure, name, rows in [
        ("unseen", "group", new["group"] == "O'Brien"),
        ("missing", "group", new["group"].isna()),
        ("missing", "z", new["z"].isna()),
    ]:
        assert found.loc[name, figure] == pytest.approx(np.average(rows, weights=new["w"]))
    assert found.loc["prediction", "psi"] > 0.25
    assert model.drift(train)["psi"].max() < 1e-6

    con.from_df(new).create("binned")  # also the name of a step
    query = render(drift_query(model.fitted, relations.table("binned"), weighted=True))
    assert con.sql(query).df().set_index("column_name").to_numpy() == pytest.approx(found.values)


@pytest.mark.parametrize("classes", ["ny", ""])
@pytest.mark.slow
def test_a_forest_raises_no_alarm_on_new_rows_that_are_like_the_old(classes):
    train, new = (table(seed, n=1500, classes=list(classes)) for seed in (0, 1))
    model = sqltree.RandomForest(n_estimators=20, max_depth=5).fit(train, "y")
    assert model.drift(new)["psi"].max() < 0.1
    assert model.drift(new.eval("x = x + 1")).loc["prediction", "psi"] > 0.25


@pytest.mark.parametrize("learner", [sqltree.C45, sqltree.MARS])
@pytest.mark.slow
def test_row_order_and_whole_weights_change_nothing(learner):
    rows = table(0).assign(w=lambda rows: np.ceil(rows["w"]).astype(int))
    repeated = rows.loc[rows.index.repeat(rows["w"])].sample(frac=1, random_state=0)
    weighted = quick(learner).fit(rows, "y", weight="w").fitted
    expected = quick(learner).fit(repeated, "y", exclude="w").fitted
    assert weighted.reference.features == expected.reference.features
    assert weighted.training_rates() == pytest.approx(expected.training_rates())
    new = moved(1).drop(columns="w")
    pd.testing.assert_frame_equal(*(sqltree.Model(f).drift(new) for f in (weighted, expected)))


def test_a_cut_back_tree_is_compared_with_its_own_predictions():
    for learner in sqltree.CART(max_depth=2, prune=False), sqltree.C45(max_depth=2):
        model = learner.fit(table(0), "y", exclude="w").cut_back(max_depth=1)
        assert model.drift(table(0)).loc["prediction", "psi"] < 1e-6


def test_a_large_table_needs_no_other_pass_and_drift_reads_once(con):
    columns = "hash(i) % 1000000 / 7 AS x, 'g' || i % 5 AS g, i % 3 = 0 AS y"
    con.execute(f"CREATE TABLE large AS SELECT {columns} FROM range(100_000) AS t(i)")
    model = sqltree.CART(max_depth=1, prune=False).fit("large", "y", con=con)
    assert not [query for query in model.queries if "drift" in query.purpose]
    with connect(con) as engine:
        found = drift(engine, model.fitted, engine.open("large"))
    assert sum(query.sql.count("large") for query in engine.log.queries) == 1
    assert max(each.psi for each in found.values()) < 0.01


def test_repeated_rows_do_not_skew_a_large_tables_reference(con):
    x = "CASE WHEN i % 5 < 3 THEN 0 ELSE hash(i) % 100000 / 7 END"
    con.execute(f"CREATE TABLE sparse AS SELECT {x} AS x, sqrt(x) AS y FROM range(40_000) AS t(i)")
    model = sqltree.MARS(max_terms=3).fit("sparse", "y", con=con)
    assert model.drift("sparse", con=con)["psi"].max() < 0.01


def test_columns_of_any_type_and_name(con):
    rows = """SELECT DATE '2020-01-01' + (i + {0})::INT AS prediction,
        INTERVAL (i + {0}) DAY AS bin,
        (i % 7 + {0} / 10)::FLOAT AS weight, i % 200 + {0} > 150 AS place, 5 + {0} AS same,
        (i % 3 + {0})::DECIMAL(38, 10) AS "a""b", i % 2 = 0 AS y FROM range(200) AS t(i)"""
    model = sqltree.CART(max_depth=1, prune=False).fit(
        rows.format(0), "y", con=con, categorical='a"b'
    )
    assert model.drift(rows.format(0), con=con)["psi"].max() < 1e-6
    found = model.drift(rows.format(100), con=con)
    assert list(found.index) == [*model.features, "prediction_"]
    assert found["psi"][:-1].min() > 1 and found.loc['a"b', "unseen"] == 1


def test_unseen_is_unknown_where_training_had_too_many_values(con):
    count = limits.MANY_CATEGORIES + 200
    rows = f"SELECT 'v' || i % {count} AS v, i % 2 = 0 AS y FROM range({2 * count}) AS t(i)"
    found = sqltree.CART(max_depth=1, prune=False).fit(rows, "y", con=con).drift(rows, con=con)
    assert np.isnan(found.loc["v", "unseen"]) and found.loc["v", "psi"] < 1e-6


def test_bad_input_and_the_command(tmp_path, capsys):
    old = sqltree.load(ROOT / "fixtures/models/v1/cart.json")
    with pytest.raises(sqltree.SqltreeError, match="trained again"):
        old.drift(ROOT / "fixtures/customers.csv")
    model = sqltree.CART(max_depth=1, prune=False).fit(table(0), "y")
    assert list(model.drift(table(1)[["x"]]).index) == ["x", "prediction"]
    for rows, options, message in [
        (table(1)[:0], {}, "no rows"),
        (table(1).drop(columns="x"), {}, "lacks a column.*'x'"),
        (table(1).assign(w=np.inf), {"weight": "w"}, "infinite"),
    ]:
        with pytest.raises(sqltree.SqltreeError, match=message):
            model.drift(rows, **options)

    saved, rows = str(tmp_path / "m.json"), str(tmp_path / "rows.parquet")
    model.save(saved)
    moved(1).to_parquet(rows)
    assert main(["drift", saved, rows, "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)).T
    assert found.to_numpy() == pytest.approx(model.drift(rows).to_numpy())
    assert main(["drift", saved, rows, "--max-psi", "0.25"]) == 1
    printed = capsys.readouterr()
    assert "large shift" in printed.out and "above 0.25 for 'x', 'group'" in printed.err
