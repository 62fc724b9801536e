"""CHAID against the reference files, SciPy's tests, and Kass's merging done one pair at a time."""

import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import sqltree
from sqltree import CART, CHAID, SqltreeError
from sqltree.trees.criteria.chaid_merging import Merging, Tables, merge
from sqltree.trees.criteria.chi_square import log_bonferroni, log_tail
from tests import support

stats = pytest.importorskip("scipy.stats")


def root_scores(model):
    root = model.fitted.body.nodes[0]
    return {model.features[c.feature]: c.scores for c in root.candidates}


def root_groups(model):
    split = model.fitted.body.nodes[0].split
    groups = [set(group) for group in split.groups]
    if split.missing_seen:
        groups[split.missing].add(None)
    return set(map(frozenset, groups))


def counted(con, cells, columns="x, y, n"):
    """Make the table `t`, with `n` copies of each row."""
    rows = ", ".join(map(str, cells)).replace("None", "NULL")
    con.execute(
        f"CREATE OR REPLACE TABLE t AS SELECT v.* EXCLUDE (n) "
        f"FROM (VALUES {rows}) v({columns}), range(n)"
    )


@support.needs_reference
@pytest.mark.parametrize("name", support.reference_cases("chaid"))
@pytest.mark.slow
def test_the_root_is_the_references(con, name):
    expected = support.reference_json(f"expected/{name}.chaid")
    target = support.load_reference(con, name)
    stump = CHAID(max_depth=1, min_samples_leaf=1, alpha_split=1)
    model = stump.fit("data", target, con=con)
    for column, peer in expected["predictors"].items():
        chi_square, dof, log10_p = root_scores(model)[column]
        if peer["chi_square"] is None:
            # The peer merges the last two groups as well. Here they stay, and fail their test.
            assert stats.chi2.sf(chi_square, dof) > 0.05
            continue
        adjusted = min(peer["log10_p"] + math.log10(peer["bonferroni"]), 0)
        assert (chi_square, dof, log10_p) == pytest.approx(
            (peer["chi_square"], peer["dof"], adjusted)
        )
        alone = stump.fit("data", target, con=con, features=[column])
        assert root_groups(alone) == set(map(frozenset, peer["groups"]))
    if expected["best_columns"]:
        assert model.nodes()["split_on"][0] in expected["best_columns"]


@pytest.mark.parametrize("dof", [1, 2, 3, 4, 7, 30, 501])
def test_the_tail_is_scipys(dof):
    points = np.array([0, 1e-12, 0.01, 1, 3.84, 30, 500, 1399, 1401])
    ours = log_tail(points, np.full(len(points), dof))
    assert ours == pytest.approx(stats.chi2.logsf(points, dof), rel=1e-9, abs=1e-11)


def test_the_tail_does_not_underflow():
    ours = log_tail(np.array([9000.0, 9000.0, 1e9]), np.array([1, 2, 4]))
    one = math.log(2) + stats.norm.logsf(math.sqrt(9000))
    assert ours == pytest.approx([one, -4500, -5e8 + math.log(1 + 5e8)], rel=1e-12)


@pytest.mark.parametrize(("ordered", "floating"), [(False, False), (True, False), (True, True)])
def test_the_multiplier_counts_the_ways_to_merge(ordered, floating):
    for values, groups in (2, 2), (3, 2), (5, 2), (5, 3), (6, 4), (5, 5):
        ways = set()
        for labels in product(range(groups), repeat=values):
            in_order = list(labels[: values - floating])
            if len(set(labels)) == groups and (not ordered or in_order == sorted(in_order)):
                ways.add(tuple(labels.index(label) for label in labels))
        assert log_bonferroni(values, groups, ordered, floating) == pytest.approx(
            math.log(len(ways))
        )


def pearson(table):
    table = table[:, table.sum(axis=0) > 0]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return ((table - expected) ** 2 / expected).sum(), (len(table) - 1) * (table.shape[1] - 1)


def gini_fall(table):
    whole = table.sum(axis=0)
    return ((table**2).sum(axis=1) / table.sum(axis=1)).sum() - whole @ whole / whole.sum()


def plain_merge(table, ordered, floating, rule):
    groups = [[value] for value in range(len(table))]

    def pair_table(pair):
        return np.array([table[groups[i]].sum(axis=0) for i in pair])

    def p(pair):
        chi_square, dof = pearson(pair_table(pair))
        return stats.chi2.sf(chi_square, dof) if dof else 1

    while len(groups) > 1:
        pairs = [
            (i, j)
            for i, j in combinations(range(len(groups)), 2)
            if not ordered or j == i + 1 or (floating and groups[j] == [len(table) - 1])
        ]
        best = max(pairs, key=p)
        negligible = gini_fall(pair_table(best)) < rule.share * gini_fall(table)
        if len(groups) == 2 or not (p(best) > rule.alpha or negligible):
            light = [pair for pair in pairs if pair_table(pair).sum(axis=1).min() < rule.min_leaf]
            if not light:
                break
            best = max(light, key=p)
        groups[best[0]] += groups.pop(best[1])
    return {frozenset(group) for group in groups}


def merged_together(tables, kinds, rule):
    """Each table's groups of values, from one call for them all."""
    sizes = np.array([len(table) for table in tables])
    labels, _ = merge(Tables(np.concatenate(tables), sizes, *np.array(kinds).T), rule)
    return [
        {frozenset(np.flatnonzero(own == label).tolist()) for label in own}
        for own in np.split(labels, np.cumsum(sizes)[:-1])
    ]


KINDS = [(False, False), (True, False), (True, True)]


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("rule", [Merging(0.05, 0, 0, 64), Merging(0.3, 0.05, 60, 64)])
def test_merging_at_once_is_merging_one_by_one(classes, rule):
    rng = np.random.default_rng(classes)
    tables = []
    for size in rng.integers(1, 10, 36):
        table = rng.gamma(2, 1, (size, classes)) * rng.uniform(2, 30, (size, 1))
        if classes > 2:  # so that pairs differ in their degrees of freedom
            table[:, 2:] *= rng.random((size, classes - 2)) < 0.5
        tables.append(table)
    kinds = KINDS * 12
    plain = [plain_merge(table, *kind, rule) for table, kind in zip(tables, kinds, strict=True)]
    assert merged_together(tables, kinds, rule) == plain
    assert len({len(groups) for groups in plain}) > 2


def test_thinning_many_values_keeps_the_true_groups():
    rng = np.random.default_rng(0)
    truths = [
        rng.integers(0, 3, 500),
        np.array([0, 1, 0]),
        np.repeat([0, 1, 2], [200, 31, 70]),
        np.repeat([0, 1, 2, 0], [50, 51, 52, 1]),
    ]
    rates = [np.array([0.1, 0.5, 0.8])[truth] + rng.normal(0, 1e-3, len(truth)) for truth in truths]
    tables = [200 * np.column_stack([rate, 1 - rate]) for rate in rates]
    found = merged_together(tables, [KINDS[0], *KINDS], Merging(0.05, 0, 0, 16))
    assert found == [
        {frozenset(np.flatnonzero(truth == k).tolist()) for k in truth} for truth in truths
    ]


@pytest.mark.parametrize("max_bins", ["auto", None])
@pytest.mark.parametrize(
    ("missing_yes", "branches", "ways"),
    [(10, [300, 200, 100], 4 + 3 * 6), (35, [200, 200, 100, 100], 6 + 4 * 4)],
)
def test_numbers_merge_with_neighbours_and_missing_floats(
    con, max_bins, missing_yes, branches, ways
):
    yes = {1: 10, 2: 10, 3: 70, 4: 70, 5: 12, None: missing_yes}
    counted(con, [(x, y, n if y else 100 - n) for x, n in yes.items() for y in (True, False)])
    model = CHAID(max_bins=max_bins, max_depth=1).fit("t", "y", con=con)
    root, *leaves = model.fitted.body.nodes
    assert [leaf.rows for leaf in leaves] == branches
    test = stats.chi2_contingency([np.array(leaf.rates) * leaf.rows for leaf in leaves])
    expected = test.statistic, test.dof, math.log10(test.pvalue * ways)
    assert root.candidates[0].scores == pytest.approx(expected)


def test_missing_alone_may_be_the_split(con, tmp_path):
    counted(con, [(1.5, "a", 30), (2.5, "a", 30), (None, "b", 30)])
    CHAID().fit("t", "y", con=con).save(tmp_path / "model.json")
    model = sqltree.load(tmp_path / "model.json")
    scored = model.predict("t", con=con)
    assert len(model.nodes()) == 3
    assert scored["prediction"].tolist() == scored["y"].tolist()


def test_the_larger_of_two_huge_chi_squares_wins(con):
    con.execute(
        """CREATE TABLE t AS SELECT i % 2 = 0 AS y, y = (i % 1000 >= 146) AS good,
        y = (i % 1000 >= 26) AS better FROM range(10000) r(i)"""
    )
    model = CHAID(max_depth=1).fit("t", "y", con=con)
    scores = root_scores(model)
    assert [round(scores[column][0], -2) for column in ("good", "better")] == [5000, 9000]
    assert model.nodes()["split_on"][0] == "better"
    assert -2000 < scores["better"][2] < scores["good"][2] < -1000


def test_a_split_that_changes_only_a_rate_stays(con):
    counted(con, [("p", True, 4), ("p", False, 176), ("q", True, 8), ("q", False, 12)])
    assert CHAID().fit("t", "y", con=con).nodes()["rows"].tolist() == [200, 180, 20]


def test_the_alphas_and_the_least_leaf_decide_the_branches(con):
    yes = {"p": (20, 100), "q": (32, 100), "r": (9, 10)}
    counted(con, [(x, y, k if y else n - k) for x, (k, n) in yes.items() for y in (True, False)])

    def branches(**options):
        return CHAID(max_depth=1, **options).fit("t", "y", con=con).nodes()["rows"].tolist()[1:]

    assert branches() == [200, 10]
    assert branches(alpha_merge=0.1) == [100, 100, 10]
    assert branches(alpha_merge=0.1, min_samples_leaf=11) == [100, 110]
    assert branches(alpha_merge=0.1, merge_share=0.2) == [200, 10]
    assert branches(alpha_split=1e-6) == []


def test_noise_is_a_leaf_unless_a_split_is_forced(con):
    counted(con, [(x, y, 20 + (x == y)) for x in "abc" for y in "ab"])
    assert "alpha_split" in CHAID().fit("t", "y", con=con).summary()
    assert CHAID(first_splits=["x"]).fit("t", "y", con=con).nodes()["split_on"][0] == "x"


@pytest.mark.parametrize("max_bins", ["auto", None])
@pytest.mark.slow
def test_predicates_select_the_rows_that_were_counted(shop, max_bins):
    model = CHAID(max_bins=max_bins).fit("customers", "churned", con=shop)
    nodes = model.nodes()
    selected = [
        support.scalar(shop, f"SELECT COUNT(*) FROM customers WHERE {predicate}")
        for predicate in nodes["predicate"]
    ]
    assert selected == nodes["rows"].tolist()
    assert len(nodes) > 10
    assert model.options["max_bins"] == (max_bins and 10)
    shuffled = "FROM customers ORDER BY hash(customer_id)"
    again = CHAID(max_bins=max_bins).fit(shuffled, "churned", con=shop)
    assert support.shape(again) == support.shape(model)


@pytest.mark.slow
def test_weights_are_repeated_rows(shop):
    shop.execute(
        """CREATE TABLE weighted AS SELECT * EXCLUDE (customer_id),
        1 + 3 * (logins > 20)::INT AS w FROM customers"""
    )
    repeated = "SELECT weighted.* EXCLUDE (w) FROM weighted, range(w)"
    weighted = CHAID().fit("weighted", "churned", con=shop, weight="w")
    assert support.shape(weighted) == support.shape(CHAID().fit(repeated, "churned", con=shop))


def test_thousands_of_values_give_few_branches(con):
    rng = np.random.default_rng(0)
    city = (5000 * rng.random(40_000) ** 4).astype(int)
    frame = pd.DataFrame(
        {"city": city.astype(str), "y": rng.random(len(city)) < 0.1 + city % 2 / 1.25}
    )
    model = CHAID(max_depth=1).fit(frame, "y", con=con)
    groups = model.fitted.body.nodes[0].split.groups
    assert len(groups) <= 4
    assert all(len({int(v) % 2 for v in group if int(v) < 100}) <= 1 for group in groups)


@pytest.mark.slow
def test_a_large_table_gives_a_tree_as_good_as_carts(con):
    support.load_bench_macros(con)
    for table, rows, seed in ("train", 20_000, 1), ("test", 20_000, 2):
        con.execute(
            f"CREATE TABLE {table} AS SELECT * EXCLUDE amount FROM bench_num({rows}, {seed})"
        )

    def brier(learner):
        scored = learner.fit("train", "label", con=con).to_sql("test", proba=True)
        return support.scalar(con, f"SELECT AVG((p_true - label::INT) ** 2) FROM ({scored})")

    assert brier(CHAID()) < 1.02 * brier(CART(max_depth=6))


def test_what_does_not_suit_is_referred_elsewhere(con):
    with pytest.raises(SqltreeError, match="Use CART"):
        CHAID().fit("SELECT i AS x, i / 7 AS y FROM range(30) r(i)", "y", con=con)
    with pytest.raises(SqltreeError, match=r"prune is an option of .*CART"):
        CHAID(prune=False)
    with pytest.raises(SqltreeError, match="alpha_merge is an option of CHAID"):
        CART(alpha_merge=0.1)
    with pytest.raises(SqltreeError, match="alpha_split must be a number above 0"):
        CHAID(alpha_split=0)


def test_a_far_tail_that_decides_the_class_gets_a_branch(con):
    rows = "SELECT exp(i * 7919 % 20000 / 2500) AS x, x > exp(7.984) AS y FROM range(20000) t(i)"
    model = CHAID(max_depth=1).fit(rows, "y", con=con)
    assert model.evaluate(rows, con=con)["recall"] == 1
