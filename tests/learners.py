"""The learners as parameters, and checks that hold for every model."""

import pytest

import sqltree

TREES = [sqltree.GrainTree, sqltree.ID3, sqltree.C45, sqltree.CART, sqltree.CHAID]
ALL = [*TREES, sqltree.RandomForest, sqltree.MARS]

every_tree = pytest.mark.parametrize("learner", TREES)
every_learner = pytest.mark.parametrize("learner", ALL)


def quick(learner, **options):
    """The learner with its defaults, but few and shallow trees."""
    few = {"n_estimators": 10, "max_features": 1.0} if learner is sqltree.RandomForest else {}
    few |= {} if learner is sqltree.MARS else {"max_depth": 4}
    return learner(**few | options)


def assert_leaves_part_the_rows(con, model, table, where="true"):
    """Every node's predicate selects the rows that it counted, and scoring sends them there."""
    nodes = model.nodes()
    counts = ", ".join(f"count(*) FILTER ({predicate})" for predicate in nodes["predicate"])
    selected = con.execute(f"SELECT {counts} FROM {table} WHERE {where}").fetchall()[0]
    leaves = nodes[nodes["is_leaf"]]
    assert leaves["rows"].sum() == pytest.approx(selected[0])
    splits = [node.split for node in model.fitted.body.nodes if node.split]
    if any(split.shares and split.missing_seen for split in splits):
        assert all(
            whole <= rows + 1e-6 for whole, rows in zip(selected, nodes["rows"], strict=True)
        )
    else:
        assert list(selected) == list(nodes["rows"])
    arms = " ".join(f"WHEN {leaf.predicate} THEN {leaf.node}" for leaf in leaves.itertuples())
    scored = model.to_sql(f"SELECT * FROM {table} WHERE {where}", segments=True, prefix="new_")
    strays = f"SELECT count(*) FROM ({scored}) WHERE CASE {arms} END <> new_leaf"
    assert con.execute(strays).fetchall() == [(0,)]


def errors(con, model, table):
    """The rows whose class the exported SQL gets wrong."""
    target = model.fitted.target.name.replace('"', '""')
    scored = model.to_sql(table, prefix="new_")
    query = f'SELECT count(*) FROM ({scored}) WHERE new_prediction IS DISTINCT FROM "{target}"'
    return con.execute(query).fetchall()[0][0]
