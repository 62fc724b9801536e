"""A sharp change in the target gets a cut of its own, wherever the bins fell."""

import pytest

from sqltree import CART
from sqltree.engines import connect
from sqltree.prepare import encoding
from sqltree.prepare.profile import Request, profile
from tests import support

ROWS = """SELECT u, exp(8 * u) AS amount, uniform(i, {seed}, 1) AS noise,
    uniform(i, {seed}, 2) < 0.3 AS flag, uniform(i, {seed}, 3) AS chance
    FROM (SELECT i, uniform(i, {seed}, 0) AS u FROM range({n}) r(i))"""
RULES = {
    "top tail": "u > 0.99873",
    "bottom tail": "u < 0.00127",
    "band": "u BETWEEN 0.4311 AND 0.4334",
    "threshold": "u > 0.9531",
    "tail and flag": "u > 0.9953 AND flag",
    "threshold and flag": "u > 0.9531 AND flag",
}


@pytest.fixture(params=["read whole", "sampled"])
def size(request, monkeypatch, con):
    support.load_bench_macros(con)
    if request.param == "sampled":  # as a table of millions would be
        monkeypatch.setattr(encoding, "MOST_FINE_VALUES", 0)


def extra_cuts(con, source, target, **columns):
    with connect(con) as engine:
        described = profile(engine, engine.open(source), Request(target, **columns), None)
        bins = encoding.encode(engine, described, "auto", auto_bins=63).bins
    return {described.features[i].name: b.extra_cuts for i, b in bins.items() if b.extra_cuts}


@pytest.mark.parametrize(("name", "flipped"), list(zip(RULES, [0, 0.005] * 3, strict=True)))
@pytest.mark.slow
def test_a_rule_within_a_bin_is_recovered(con, size, name, flipped):
    rule = RULES[name]
    con.execute(
        f"""CREATE TABLE t AS SELECT amount, noise, flag, ({rule}) <> (chance < {flipped}) AS y
        FROM ({ROWS.format(seed=1, n=150_000)})"""
    )
    model = CART(max_depth=4, min_samples_leaf=3, cp=1e-3).fit("t", "y", con=con)
    unseen = f"SELECT *, {rule} AS truth FROM ({ROWS.format(seed=2, n=400_000)})"
    [(recall, precision)] = con.execute(
        f"""SELECT avg(prediction::INT) FILTER (truth), avg(truth::INT) FILTER (prediction)
        FROM ({model.to_sql(unseen)})"""
    ).fetchall()
    assert recall >= 0.98
    assert precision >= 0.95


@pytest.mark.parametrize("edge", [0.4713, 0.9991])
def test_a_jump_in_a_number_gets_a_cut(con, size, edge):
    rows = f"""SELECT u, noise, 50 * (u > {edge})::INT + chance AS y
        FROM ({ROWS.format(seed=1, n=100_000)})"""
    found = extra_cuts(con, rows, "y")
    assert list(found) == ["u"]
    assert all(abs(float(cut) - edge) < 1.5e-4 for cut in found["u"])


@pytest.mark.parametrize(
    "x",
    [
        "k",
        "(k / 100)::DECIMAL(12, 2)",
        "(1::HUGEINT << 100) + k",
        "DATE '1900-01-01' + k",
        "(TIMESTAMP '2026-01-01' + to_seconds(k))::TIMESTAMP_NS",
        "to_minutes(k)",
    ],
)
def test_a_band_is_cut_exactly_in_any_type(con, x):
    con.execute(
        f"""CREATE TABLE t AS SELECT CASE WHEN i % 97 > 0 THEN {x} END AS x,
            x IS NOT NULL AND k BETWEEN 20311 AND 20352 AS y
        FROM (SELECT i, (i % 50000)::INT AS k FROM range(100000) r(i))"""
    )
    model = CART(max_depth=3, min_samples_leaf=3, cp=1e-3).fit("t", "y", con=con)
    wrong = f"SELECT count(*) FROM ({model.to_sql('t')}) WHERE prediction <> y"
    assert support.scalar(con, wrong) == 0


@pytest.mark.parametrize(
    ("table", "target", "other"),
    [("bench_num", "label", "amount"), ("bench_mixed", "amount", "label")],
)
@pytest.mark.slow
def test_gradual_changes_get_no_closer_look(con, size, table, target, other):
    assert extra_cuts(con, f"FROM {table}(40000, 1)", target, exclude=[other]) == {}


def test_a_given_number_of_bins_is_not_exceeded(con):
    con.execute("CREATE TABLE t AS SELECT i / 7 AS x, i > 99900 AS y FROM range(100000) r(i)")
    with connect(con) as engine:
        described = profile(engine, engine.open("t"), Request("y"), None)
        assert len(encoding.encode(engine, described, 63).bins[0].edges) < 63
        assert 128 < len(encoding.encode(engine, described, "auto").bins[0].edges) < 262
