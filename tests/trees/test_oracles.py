"""At every node, each column's score is what trying every split by hand gives."""

import math
import random
from collections import Counter
from itertools import combinations

import pytest

from sqltree import CART, ID3, GrainTree


def class_weights(rows):
    totals = Counter()
    for row in rows:
        totals[row["y"]] += row["w"]
    return list(totals.values())


def gini(rows):
    weights = class_weights(rows)
    return sum(weights) - sum(w * w for w in weights) / sum(weights)


def entropy(rows):
    weights = class_weights(rows)
    return -sum(w * math.log2(w / sum(weights)) for w in weights)


def squared_error(rows):
    mean = sum(row["w"] * row["y"] for row in rows) / sum(row["w"] for row in rows)
    return sum(row["w"] * (row["y"] - mean) ** 2 for row in rows)


def minus_power(rows):
    weights = class_weights(rows)
    return -sum(weights) / len(weights)


def partitions(rows, column, subsets):
    values = list(dict.fromkeys(row[column] for row in rows))
    if column.startswith("text") and not subsets:
        sides = [[[value] for value in values]] if len(values) > 1 else []
    else:
        if column.startswith("text"):
            lefts = [list(c) for n in range(1, len(values)) for c in combinations(values, n)]
        else:
            known = sorted(value for value in values if value is not None)
            lefts = [known[:n] + nulls for n in range(len(known) + 1) for nulls in ([], [None])]
        sides = [[left, [v for v in values if v not in left]] for left in lefts]
    parts = [[[row for row in rows if row[column] in side] for side in each] for each in sides]
    return [part for part in parts if all(part)]


def random_table(con, seed, target):
    rng = random.Random(seed)

    def maybe(value):
        return None if rng.random() < 0.15 else value

    rows = [
        {
            "number": maybe(round(rng.gauss(0, 1), 1)),
            "whole": rng.randrange(6),
            "text": maybe(rng.choice("abcde")),
            "text2": rng.choice("pq"),
            "w": rng.choice([1, 2.5, 4]) if seed % 2 else 1,
            "y": round(rng.gauss(0, 3), 2)
            if target == "amount"
            else f"k{rng.randrange(2 + seed % 3)}",
        }
        for _ in range(60)
    ]
    kind = "DOUBLE" if target == "amount" else "TEXT"
    con.execute(
        f"CREATE TABLE t (number DOUBLE, whole INT, text TEXT, text2 TEXT, w DOUBLE, y {kind})"
    )
    con.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", [list(r.values()) for r in rows])
    return rows


CRITERIA = {
    "gini": (CART, {}, gini, "improvement"),
    "entropy": (CART, {"criterion": "entropy"}, entropy, "improvement"),
    "amount": (CART, {}, squared_error, "improvement"),
    "id3": (ID3, {}, entropy, "information_gain"),
    "power": (GrainTree, {"strict": True}, minus_power, "power"),
    "effective": (GrainTree, {}, gini, "effective_power"),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.sample(6)
def test_scores_agree_with_brute_force(con, criterion, seed):
    learner, options, impurity, score = CRITERIA[criterion]
    table = random_table(con, seed, criterion)
    learner = learner(prune=False, max_depth=3, **options)
    model = learner.fit("t", "y", weight="w", weight_type="frequency", con=con)
    splits = model.nodes().query("not is_leaf")
    assert len(splits) > 1
    for node in splits.itertuples():
        rows = [
            table[i]
            for (i,) in con.execute(f"SELECT rowid FROM t WHERE {node.predicate}").fetchall()
        ]
        weight, expected = sum(row["w"] for row in rows), {}
        for column in model.features:
            if left := [
                sum(map(impurity, p)) for p in partitions(rows, column, type(learner) is CART)
            ]:
                expected[column] = {
                    "improvement": impurity(rows) - min(left),
                    "information_gain": (impurity(rows) - min(left)) / weight,
                    "power": -min(left),
                    "effective_power": weight - min(left),
                }[score]
        found = {name: each[score] for name, each in model.explain(node.node).candidates.items()}
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-9)
        if type(learner) is not GrainTree:
            assert expected[node.split_on] == pytest.approx(max(expected.values()))
