import duckdb
import pytest

import sqltree
from tests.learners import every_learner, every_tree, quick
from tests.support import FIXTURES, load_fixtures


@every_tree
@pytest.mark.parametrize("weighted", [False, True])
def test_each_nodes_query_recounts_its_branches(shop, learner, weighted):
    shop.execute(
        """CREATE TABLE t AS SELECT * EXCLUDE (customer_id) REPLACE (nullif(logins, 3) AS logins,
        CASE WHEN customer_id > 9 THEN churned END AS churned),
        customer_id % 4 / 2 AS w FROM customers"""
    )
    options = {"class_weight": "balanced"} if weighted else {}
    model = learner(max_depth=3, **options).fit(
        "t", "churned", con=shop, weight="w" if weighted else None
    )
    nodes = model.nodes()
    for node in nodes.itertuples():
        found = shop.execute(model.explain(node.node).sql).df()
        assert found["n_yes"].sum() == pytest.approx(node.p_yes * node.weight)
        assert found["n_no"].sum() == pytest.approx(node.p_no * node.weight)
        if not node.is_leaf and found["child"].notna().all():
            for child, positives in found.groupby("child")["n_yes"].sum().items():
                assert positives == pytest.approx(nodes["p_yes"][child] * nodes["weight"][child])


@pytest.mark.parametrize(("table", "target"), [("weather", "play"), ("customers", "churned")])
def test_the_query_gives_the_winners_power(shop, table, target):
    model = sqltree.GrainTree(max_depth=4).fit(table, target, con=shop)
    for node in model.nodes().query("not is_leaf").itertuples():
        explanation = model.explain(node.node)
        power = shop.execute(explanation.sql).df()["power"][0]
        assert power == pytest.approx(explanation.candidates[node.split_on]["power"])


def test_a_regression_nodes_query_gives_its_childrens_means():
    model = sqltree.CART(max_depth=2).fit(FIXTURES / "customers.csv", "spend", exclude="plan")
    found = duckdb.connect().execute(model.explain(0).sql).df()
    assert list(found["mean"]) == pytest.approx(list(model.nodes()["prediction"][found["child"]]))


def test_the_text_names_candidates_grains_and_reasons(shop):
    model = sqltree.GrainTree().fit("weather", "play", con=shop)
    text = " ".join(str(model.explain(0)).split())
    assert "outlook * 9" in text
    assert "outlook = overcast 1 4 0 4 1 4" in text
    assert "It is a leaf: all its rows are of one class" in str(model.explain(1))
    assert 'FROM "other"' in model.explain(0, source="other").sql
    with pytest.raises(sqltree.SqltreeError, match="nodes are 0 to 7"):
        model.explain(8)


@every_learner
def test_the_transcript_replays_to_the_same_results(shop, learner, monkeypatch):
    from sqltree.engines.duckdb.engine import DuckDB

    results, run = [], DuckDB.run
    monkeypatch.setattr(DuckDB, "run", lambda *a, **k: results.append(run(*a, **k)) or results[-1])
    model = quick(learner).fit("FROM customers LIMIT 300", "churned", con=shop, plans=True)
    assert any(query.plan for query in model.queries)
    with duckdb.connect() as plain:
        load_fixtures(plain)
        statements = plain.extract_statements(model.transcript())
        assert len(statements) == len(model.queries)
        for statement, expected in zip(statements, results, strict=True):
            assert rounded(plain.execute(statement).fetchall()) == rounded(expected)


def rounded(rows):
    return sorted(repr([f"{x:.6g}" if isinstance(x, float) else x for x in row]) for row in rows)


def test_the_query_runs_after_a_fit_with_a_holdout(shop):
    model, _ = sqltree.fit_with_holdout(
        sqltree.CART(max_depth=1), "customers", "churned", sqltree.Holdout(0.25), con=shop
    )
    assert shop.execute(model.explain(0).sql).df()["weight"].sum() == 2000
    assert "held out" in model.summary()
