"""Many classes are counted as rows. The tree must be the one that a column for each would give."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import sqltree
from sqltree.prepare import target

LEARNERS = [
    sqltree.CART(max_depth=4),
    sqltree.CART(max_depth=4, criterion="entropy", prune=False, class_weight="balanced"),
    sqltree.GrainTree(max_depth=3),
    sqltree.GrainTree(max_depth=2, strict=True),
    sqltree.ID3(max_depth=3),
    sqltree.C45(max_depth=2),
    sqltree.CHAID(max_depth=2),
    sqltree.RandomForest(n_estimators=2, max_depth=4),
]


def many_classes(seed, rows=900):
    random = np.random.default_rng(seed)
    x, few, many = random.normal(size=rows), *random.integers(0, [[3], [70]], (2, rows))
    y = np.where(random.random(rows) < 0.8, 4 * few + 2 * (x > 0) + many % 2, many % 12)
    table = pd.DataFrame({"x": x, "few": few.astype(str), "many": many.astype(str)})
    table = table.mask(random.random(table.shape) < 0.1)
    return table.assign(y=y.astype(str), w=random.integers(1, 4, rows))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.sample(2)
def test_rows_and_columns_of_classes_give_the_same_tree(monkeypatch, seed):
    table = many_classes(seed)
    sparse = LEARNERS[seed].fit(table, "y", weight="w")
    monkeypatch.setattr(target, "FEW_CLASSES", 100)
    dense = LEARNERS[seed].fit(table, "y", weight="w")
    assert "SUM(class_11)" in dense.transcript()
    assert "SUM(class_11)" not in sparse.transcript()
    for ours, theirs in zip(sparse.fitted.trees, dense.fitted.trees, strict=True):
        assert len(ours.nodes) > 3
        for a, b in zip(ours.nodes, theirs.nodes, strict=True):
            assert (a.split and replace(a.split, shares=())) == (
                b.split and replace(b.split, shares=())
            )
            assert (*a.value, a.gain) == pytest.approx((*b.value, b.gain))


def test_a_flag_that_decides_one_of_many_classes_is_split_first():
    table = many_classes(0, 3000).assign(flag=lambda t: t.index < 12)
    table.loc[table["flag"], "y"] = "rare"
    assert "decides a rare class" in sqltree.CART(max_depth=3).fit(table, "y").explain(0).reason
