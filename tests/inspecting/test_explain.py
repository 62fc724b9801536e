import re

import duckdb
import pytest

import sqltree
from tests.learners import every_tree
from tests.support import FIXTURES


@every_tree
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.sample(4)
def test_each_nodes_query_recounts_its_branches(shop, learner, weighted):
    shop.execute(
        """CREATE TABLE t AS SELECT * EXCLUDE (customer_id) REPLACE (nullif(logins, 3) AS logins,
        CASE WHEN customer_id > 9 THEN churned END AS churned),
        customer_id % 4 / 2 AS w FROM customers"""
    )
    options = {"class_weight": "balanced"} if weighted else {}
    model = learner(max_depth=2, **options).fit(
        "t", "churned", con=shop, weight="w" if weighted else None
    )
    nodes = model.nodes()
    for node in nodes.itertuples():
        found = shop.execute(model.explain(node.node).sql).df()
        amounts = model.fitted.class_amounts(model.fitted.body.nodes[node.node])
        assert [found["n_no"].sum(), found["n_yes"].sum()] == pytest.approx(amounts)
        if not node.is_leaf and found["child"].notna().all():
            for child, positives in found.groupby("child")["n_yes"].sum().items():
                assert positives == pytest.approx(
                    model.fitted.class_amounts(model.fitted.body.nodes[child])[1]
                )


@every_tree
@pytest.mark.parametrize(("table", "target"), [("weather", "play"), ("customers", "churned")])
@pytest.mark.sample(4)
def test_the_query_scores_the_winner_and_the_runner_up(shop, learner, table, target):
    model = learner(max_depth=2, first_splits=["wind"] * (table == "weather")).fit(
        table, target, con=shop
    )
    for node in model.nodes().query("not is_leaf").itertuples():
        explanation = model.explain(node.node)
        found = shop.execute(explanation.sql).df().iloc[0]
        rivals = {"": node.split_on} | (
            {"runner_up_": found["runner_up"]} if "runner_up" in found else {}
        )
        for prefix, column in rivals.items():
            scores = {
                n: x for n, x in explanation.candidates[column].items() if prefix + n in found
            }
            assert scores
            assert {n: found[prefix + n] for n in scores} == pytest.approx(scores)
    assert "runner_up" in model.explain(0).sql


def test_a_regression_nodes_query_gives_its_childrens_means():
    model = sqltree.CART(max_depth=2).fit(FIXTURES / "customers.csv", "spend", exclude="plan")
    found = duckdb.connect().execute(model.explain(0).sql).df()
    assert list(found["mean"]) == pytest.approx(list(model.nodes()["mean"][found["child"]]))


def test_the_text_names_candidates_grains_and_reasons(shop):
    model = sqltree.GrainTree().fit("weather", "play", con=shop)
    text = " ".join(str(model.explain(0)).split())
    assert "outlook * 9" in text
    assert "outlook = overcast 1 4 0 4 1 4" in text
    assert "It is a leaf: all its rows are of one class" in str(model.explain(1))
    assert 'FROM "other"' in model.explain(0, source="other").sql
    with pytest.raises(sqltree.SqltreeError, match="nodes are 0 to 7"):
        model.explain(8)


def test_the_log_reads_in_the_trees_own_words(shop):
    model = sqltree.GrainTree(max_depth=2).fit("customers", "churned", con=shop, plans=True)
    log = model.transcript()
    assert log.index("feature 0 is") < log.index("SELECT")
    for node in model.nodes()[1:].itertuples():
        assert f"{node.branch} ({node.rows:,} rows) is node {node.node}" in log
    for column in "leaf_weight", "branch_count", "grain_ratio", "power", "effective_power":
        assert f" AS {column}" in log
    assert "A repeat of statement" in log
    assert not re.search(r"WHERE TRUE|MIN\(0\)|- 0\b(?!\.)", "".join(q.sql for q in model.queries))
    assert any(query.plan for query in model.queries)


def test_the_query_runs_after_a_fit_with_a_holdout(shop):
    model, _ = sqltree.fit_with_holdout(
        sqltree.CART(max_depth=1), "customers", "churned", sqltree.Holdout(0.25), con=shop
    )
    assert shop.execute(model.explain(0).sql).df()["weight"].sum() == 2000
    assert "held out" in model.summary()


@pytest.mark.parametrize("learner", [sqltree.CART, sqltree.C45])
def test_our_comments_leave_a_no_break_space_in_a_name_alone(con, learner):
    con.execute(
        'CREATE TABLE t AS SELECT i % 2 AS a, i % 4 AS "b\xa0c", a = 0 AS y FROM range(40) r(i)'
    )
    model = learner().fit("t", "y", con=con)
    assert set(con.execute(model.explain(0).sql).df()["runner_up"]) == {"b\xa0c"}
    later = f"SELECT 'd\xa0e' FROM ({model.to_sql('t')}) UNION SELECT 'd\xa0e'"
    assert con.execute(later).fetchall() == [("d\xa0e",)]
