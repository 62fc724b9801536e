"""Contributions, reasons and thresholds, against a walk of the model in plain Python."""

import math
from collections import Counter
from functools import cache

import duckdb
import numpy as np
import pytest
from msgspec.structs import replace

import sqltree
from sqltree import SqltreeError
from sqltree.cli.main import main
from sqltree.export.sql import ensemble_sql
from sqltree.model.splines import Among, Splines
from sqltree.model.tree import Cuts
from tests.export.test_dialects import ENGINES

FEATURES = ["x", "base", "=kind", "flag"]
LEARNERS = {
    "cart": sqltree.CART(max_depth=4, prune=False),
    "c45": sqltree.C45(max_depth=4, prune=False),
    "chaid": sqltree.CHAID(max_depth=2),
    "forest": sqltree.RandomForest(n_estimators=4, max_depth=4, oob_score=False),
    "mars": sqltree.MARS(degree=2, max_terms=11),
}
CASES = [(a, "two") for a in LEARNERS] + [("c45", "three"), ("forest", "three")]
CASES += [(a, "amount") for a in ("cart", "mars")]


@cache
def rows():
    return duckdb.sql(
        """SELECT IF(i % 7 > 0, ROUND(SIN(i), 3), NULL) AS x, IF(i % 5 > 0, i % 11, NULL) AS base,
            IF(i % 13 > 0, 'k' || i % 4, NULL) AS "=kind", i % 3 = 0 AS flag,
            3 * SIN(i) * (1 + i % 11 / 5) + i % 4 + 2 * flag::INT + COS(7 * i) AS amount,
            IF(amount > 3, 'yes', 'no') AS two, 'c' || (amount > 0)::INT + (amount > 6)::INT three
        FROM range(400) AS r(i)"""
    ).df()


@cache
def trained(algorithm, target):
    return LEARNERS[algorithm].fit(rows(), target, features=FEATURES)


def records():
    return rows()[FEATURES].astype(object).where(rows()[FEATURES].notna(), None).values.tolist()


def spelt(value):
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool | np.bool_) else value


def branches(split, value):
    if value is None:
        return enumerate(split.shares) if split.shares else [(split.missing, 1)]
    if isinstance(split, Cuts):
        passed = [value > float(c) if split.inclusive else value >= float(c) for c in split.cuts]
        return [(sum(passed), 1)]
    return [(next((b for b, g in enumerate(split.groups) if spelt(value) in g), split.other), 1)]


def walk(tree, row, index, credit, number=0, share=1.0):
    node = tree.nodes[number]
    for branch, part in branches(node.split, row[node.split.feature]) if node.split else ():
        child = node.children[branch]
        change = tree.nodes[child].value[index] - node.value[index]
        credit[node.split.feature] += share * part * change
        walk(tree, row, index, credit, child, share * part)


def factor_value(factor, row, axes):
    value = row[factor.feature]
    if isinstance(factor, Among):
        return factor.missing if value is None else spelt(value) in factor.values
    past = (axes[factor.feature].typical if value is None else value) - factor.knot
    return {"above": max(past, 0), "below": max(-past, 0), "both": past}[factor.side]


def oracle(fitted, row, index):
    credit = Counter()
    for tree in fitted.trees:
        walk(tree, row, index, credit, share=1 / len(fitted.trees))
    if isinstance(fitted.body, Splines):
        sign = -1 if fitted.classes and index == 0 else 1
        for term in fitted.body.terms:
            value = math.prod(factor_value(f, row, fitted.body.axes()) for f in term.factors)
            for factor in term.factors:
                credit[factor.feature] += sign * term.coefficient * value / len(term.factors)
    return credit


def column_of(feature):
    return (
        "contribution_base_" if FEATURES[feature] == "base" else f"contribution_{FEATURES[feature]}"
    )


@pytest.mark.parametrize(("algorithm", "target"), CASES)
@pytest.mark.sample(3)
def test_contributions_match_the_oracle_and_add_up(algorithm, target, monkeypatch):
    if target == "three":
        monkeypatch.setattr(ensemble_sql, "MOST_CASE_NODES", 0)
    model = trained(algorithm, target)
    positive = model.classes[0] if model.classes else None
    scored = model.predict(
        rows(), proba=bool(model.classes), positive=positive, contributions=True, reasons=2
    )
    score = scored[f"p_{positive}" if positive else "prediction"]
    total = scored.filter(like="contribution_").sum(axis="columns")
    if algorithm == "mars" and positive:
        total = 1 / (1 + np.exp(-total))
    assert list(total) == pytest.approx(list(score), abs=1e-12)
    assert scored["contribution_base"].nunique() == 1

    used, compared = sorted(model.fitted.body.used_features()), 0
    for row, (_, found) in zip(records(), scored.iterrows(), strict=True):
        expected = oracle(model.fitted, row, 0)
        parts = [found[column_of(f)] for f in used]
        if algorithm != "mars" or math.isclose(sum(parts), expected.total(), abs_tol=1e-9):
            compared += 1  # but for the rows whose MARS score is held to a limit
            assert parts == pytest.approx([expected[f] for f in used], abs=1e-9)
        raised = sorted(
            (f for f in used if found[column_of(f)] > 1e-9), key=lambda f: -found[column_of(f)]
        )
        words = [
            f"{FEATURES[f]} is missing" if row[f] is None else f"{FEATURES[f]} = {spelt(row[f])}"
            for f in raised[:2]
        ]
        given = found[["reason_1", "reason_2"]].dropna()
        assert list(given) == [f"({each})" if each[0] == "=" else each for each in words]
    assert compared > 300


@pytest.mark.parametrize("quantiles", [(0.2, 0.8), (0, 0.05), (0.95, 1)])
def test_contributions_add_up_where_mars_is_held_to_a_limit(quantiles):
    fitted = trained("mars", "amount").fitted
    bounds = tuple(rows()["amount"].quantile(quantiles))
    model = sqltree.Model(replace(fitted, body=replace(fitted.body, bounds=bounds)))
    scored = model.predict(rows(), contributions=True)
    assert scored["prediction"].isin(bounds).mean() > 0.2
    total = scored.filter(like="contribution_").sum(axis="columns")
    assert list(total) == pytest.approx(list(scored["prediction"]), abs=1e-10)


@pytest.mark.parametrize(("algorithm", "target"), [c for c in CASES if c[1] != "amount"])
@pytest.mark.sample(2)
def test_the_class_of_interest_is_predicted_from_the_threshold_up(algorithm, target):
    model = trained(algorithm, target)
    positive = "yes" if target == "two" else "c1"
    shares = model.predict(rows(), proba=True).filter(regex="^p_").rename(columns=lambda c: c[2:])
    threshold = sorted(set(shares[positive]))[2]  # some rows are exactly on it
    others = shares.drop(columns=positive).round(9).idxmax(axis="columns")
    expected = others.where(shares[positive] < threshold, positive)
    named = {"positive": positive} if target == "three" else {}
    assert list(model.predict(rows(), threshold=threshold, **named)["prediction"]) == list(expected)
    assert expected.nunique() > 1


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize("algorithm", ["c45", "forest", "mars"])
@pytest.mark.slow
def test_other_engines_give_the_same_reasons(con, algorithm, dialect):
    con.register("frame", rows())
    con.execute("CREATE TABLE t AS SELECT ROW_NUMBER() OVER ()::INT AS id, * FROM frame LIMIT 100")
    model, wanted = trained(algorithm, "two"), {"threshold": 0.3, "reasons": 3}
    expected = con.execute(model.to_sql("t", **wanted)).fetchall()
    _, found = ENGINES[dialect](con, model.to_sql("t", dialect=dialect, **wanted))
    assert [tuple(row[-4:]) for row in sorted(found)] == [row[-4:] for row in expected]


def test_a_model_without_splits_has_a_base_and_no_reasons():
    frame = rows().assign(amount=2.5)
    for learner in (
        sqltree.CART(task="regression"),
        sqltree.RandomForest(task="regression", n_estimators=2),
    ):
        model = learner.fit(frame, "amount", features=FEATURES)
        scored = model.predict(frame, contributions=True, reasons=1)
        assert list(scored.columns[-3:]) == ["prediction", "contribution_base", "reason_1"]
        assert list(scored["contribution_base"]) == pytest.approx([2.5] * len(frame))
        assert scored["reason_1"].isna().all()


@pytest.mark.parametrize(
    ("target", "options", "complaint"),
    [
        ("two", {"threshold": 10}, "threshold must be a number from 0 to 1"),
        ("two", {"reasons": True}, "reasons must be a whole number"),
        ("two", {"contributions": "no"}, "contributions must be True or False"),
        ("two", {"positive": "yess", "reasons": 1}, "Did you mean 'yes'"),
        ("amount", {"threshold": 0.5}, "threshold needs classes"),
        ("amount", {"positive": "yes"}, "positive names a class"),
    ],
)
def test_wrong_options_are_refused(target, options, complaint):
    with pytest.raises(SqltreeError, match=complaint):
        trained("cart", target).to_sql("t", **options)


def test_the_commands_take_the_same_options(tmp_path, capsys):
    model, saved, data = trained("cart", "two"), str(tmp_path / "m.json"), str(tmp_path / "t.csv")
    model.save(saved)
    rows().to_csv(data, index=False)
    flags = ["--threshold", "0.2", "--positive", "no", "--contributions", "--reasons", "2"]
    options = {"threshold": 0.2, "positive": "no", "contributions": True, "reasons": 2}
    assert main(["sql", saved, "--table", "t", *flags]) == 0
    assert capsys.readouterr().out.strip() == model.to_sql("t", **options)
    assert main(["predict", saved, data, "-o", str(tmp_path / "out.parquet"), *flags]) == 0
    written = duckdb.read_parquet(str(tmp_path / "out.parquet")).df()
    expected = model.predict(rows(), **options)
    assert written.loc[:, "prediction":].equals(expected.loc[:, "prediction":])


def test_the_top_rows_with_their_reasons_are_quick_to_plan(shop):
    model = sqltree.CART(max_depth=4, prune=False).fit("customers", "churned", con=shop)
    scored = model.to_sql("customers", proba=True, reasons=2)
    top = f"FROM ({scored}) ORDER BY p_yes DESC, customer_id"
    assert "UNNEST" in shop.execute(f"EXPLAIN {top} LIMIT 5").fetchall()[0][1].upper()
    assert shop.execute(f"{top} LIMIT 5").fetchall() == shop.execute(top).fetchall()[:5]
