"""MARS against brute force, against earth, and on awkward tables."""

import json
import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import sqltree
from sqltree import MARS, SqltreeError
from sqltree.analysis.effects import effects
from sqltree.mars import design, fit, forward, logistic
from sqltree.model.splines import Hinge
from tests import support


def predictions(model, source, con=None):
    return model.predict(source, con=con)["prediction"].to_numpy(dtype=float)


def rmse(model, source, con=None):
    scored = model.predict(source, con=con)
    return math.sqrt(((scored["prediction"] - scored[model.fitted.target.name]) ** 2).mean())


def mixed_table(seed, n=150):
    """Skewed, discrete, gappy and categorical columns, with an interaction."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.lognormal(size=n), rng.integers(0, 9, n) * 1.0, rng.normal(size=n)
    kind = rng.choice(["p", "q", "r"], n)
    y = np.log(a) + abs(b - 4) / 2 + np.maximum(c, 0) * (1 + (kind == "q")) + rng.normal(size=n) / 3
    lost = rng.random(n) < 0.2
    columns = {"a": a, "b": b, "c": np.where(lost, np.nan, c), "kind": kind}
    return pd.DataFrame(columns | {"w": rng.integers(1, 4, n), "y": y + lost})


@pytest.fixture
def bases(monkeypatch):
    """The unpruned basis of each fit."""
    found, prune = [], fit.backward
    monkeypatch.setattr(fit, "backward", lambda b, penalty: found.append(b) or prune(b, penalty))
    return found


class Oracle:
    """Least squares on the rows themselves."""

    def __init__(self, rows, model, basis):
        self.rows, self.names, self.axes = rows, model.features, basis.design.table.axes
        self.weight = rows["w"].to_numpy(dtype=float)

    def raw(self, feature):
        return self.rows[self.names[feature]]

    def x(self, feature):
        return self.raw(feature).fillna(self.axes[feature].typical).to_numpy()

    def term(self, factors):
        values = np.ones(len(self.rows))
        for f in factors:
            if isinstance(f, Hinge):
                past = self.x(f.feature) - f.knot
                values *= {"above": past.clip(0), "below": (-past).clip(0), "both": past}[f.side]
            else:
                raw = self.raw(f.feature)
                values *= (raw.isin(f.values) | (raw.isna() & f.missing)).to_numpy()
        return values

    def solve(self, columns):
        matrix, root = np.column_stack(columns), np.sqrt(self.weight)
        y = self.rows["y"].to_numpy()
        fitted = matrix @ np.linalg.lstsq(matrix * root[:, None], y * root, rcond=1e-9)[0]
        return fitted, self.weight @ (y - fitted) ** 2

    def knots(self, feature, parent, interaction):
        """Friedman's spans, counted row by row."""
        known = self.raw(feature).notna().to_numpy()
        x, weight, p = self.x(feature), self.weight * known * (parent != 0), len(self.names)
        end = int(3 + math.log2(p / 0.05))
        end = 2 * end if interaction else min(end, max(weight.sum() // 2 - 1, 1))
        gap = int(math.log2(p * max(weight.sum(), 1) / -math.log(0.95)) / 2.5)
        last = -1
        for knot in np.unique(x[known]):
            span = (weight[x < knot].sum() - end) // gap
            if span > last and weight[x > knot].sum() >= end:
                yield knot
            last = max(last, span)

    def best_error(self, terms, degree):
        """The squared error after the best next step."""
        columns = [self.term(factors) for factors in terms]
        price = 2 * self.solve(columns)[1] / self.weight.sum()
        options = []  # (new factors' values, degrees of freedom, parent's values)
        for factors, parent in zip(terms, columns, strict=True):
            free = set(range(len(self.names))) - {f.feature for f in factors}
            for feature in free if len(factors) < degree else ():
                raw = self.raw(feature)
                if feature not in self.axes:
                    # Of three values, any group is one of them or its complement.
                    present = raw[parent != 0].unique()
                    freedom = 2 * max(math.log(len(present) / 2), 0)
                    options += [([(raw == v).to_numpy()], freedom, parent) for v in present]
                    continue
                x = self.x(feature)
                options += [([x], 0, parent), ([raw.isna().to_numpy()], 0, parent)]
                for knot in self.knots(feature, parent, bool(factors)):
                    options.append(([(x - knot).clip(0), (knot - x).clip(0)], 2, parent))
        errors = [self.solve(columns + [parent * v for v in new])[1] for new, _, parent in options]
        search = math.log(sum(len(factors) < degree for factors in terms))
        used = [freedom + search * (parent is not columns[0]) for _, freedom, parent in options]
        return errors[np.argmin(np.array(errors) + price * np.array(used))]


@pytest.mark.parametrize(("seed", "degree"), [(0, 1), (1, 2), (3, 3)])
def test_every_step_takes_the_best_knot(bases, seed, degree):
    rows = mixed_table(seed, 100)
    learner = MARS(degree=degree, max_bins=None, max_terms=15, threshold=0, penalty=3)
    model = learner.fit(rows, "y", weight="w")
    oracle, terms = Oracle(rows, model, bases[0]), bases[0].terms
    size = 1
    while size < len(terms):
        expected = oracle.best_error(terms[:size], degree)
        reached = [oracle.solve([*map(oracle.term, terms[: size + n])])[1] for n in (1, 2)]
        assert pytest.approx(expected, rel=1e-8) in reached
        size += 1 + reached.index(pytest.approx(expected, rel=1e-8))
    assert size > 7


@pytest.mark.parametrize("max_bins", [None, 5])
@pytest.mark.sample(1)
def test_pruning_and_scoring_match_least_squares_on_the_rows(bases, max_bins):
    rows = mixed_table(4, 300)
    learner = MARS(
        degree=2, max_bins=max_bins, max_terms=31, threshold=0, penalty=3, extrapolate=True
    )
    model = learner.fit(rows, "y", weight="w", exclude=["kind"])
    oracle, splines = Oracle(rows, model, bases[0]), model.fitted.body
    columns, n = [oracle.term(factors) for factors in bases[0].terms], oracle.weight.sum()
    sets = [columns]
    while len(sets[-1]) > 1:
        fewer = [[columns[0], *rest] for rest in combinations(sets[-1][1:], len(sets[-1]) - 2)]
        sets.append(min(fewer, key=lambda some: oracle.solve(some)[1]))
    gcvs = [oracle.solve(s)[1] / n / (1 - (len(s) + 1.5 * (len(s) - 1)) / n) ** 2 for s in sets]
    assert splines.quality.gcv == pytest.approx(min(gcvs))
    assert predictions(model, rows) == pytest.approx(oracle.solve(sets[np.argmin(gcvs)])[0])
    assert len(splines.terms) + 1 < splines.quality.forward_terms


@support.needs_reference
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("name", support.reference_cases("mars"))
@pytest.mark.slow
def test_holdout_error_is_within_5_percent_of_earths(con, name, degree):
    target = support.load_reference(con, name)
    model = MARS(degree=degree).fit("train", target, con=con)
    earth = support.reference_json("holdout")[name][f"earth_degree{degree}"]
    assert rmse(model, "test", con) <= 1.05 * earth


def test_an_exact_formula_is_recovered_and_printed(con):
    rows = """SELECT (i % 21)::INT AS x, (i // 21 % 5)::INT AS z,
        3 + 2 * greatest(x - 10, 0) - z AS y FROM range(420) t(i)"""
    model = MARS().fit(rows, "y", con=con)
    assert "y =\n    3\n  + 2 * max(0, x - 10)\n  - 1 * z\n" in str(model)
    assert "R² 1" in str(model)
    assert list(model.importances.index) == ["x", "z"]
    far = "SELECT 100 AS x, -5 AS z"
    assert predictions(model, far, con) == pytest.approx([23])
    free = MARS(extrapolate=True).fit(rows, "y", con=con)
    assert predictions(free, far, con) == pytest.approx([188])
    points = {p.x: p.outputs[0] for p in effects(model.fitted)[0].points}
    assert (points[0], points[10], points[20]) == pytest.approx((1, 1, 21))


def test_whole_weights_equal_repeated_rows():
    rows = mixed_table(5)
    repeated = rows.loc[rows.index.repeat(rows["w"])].drop(columns="w")
    learner = MARS(degree=2, max_bins=None)
    weighted, plain = learner.fit(rows, "y", weight="w"), learner.fit(repeated, "y")
    assert predictions(weighted, rows) == pytest.approx(predictions(plain, rows))


@pytest.mark.slow
def test_row_order_and_statement_size_change_nothing(monkeypatch):
    rows = mixed_table(6).assign(twin=lambda d: d["a"])
    first = MARS(degree=2).fit(rows, "y")
    monkeypatch.setattr(design, "PRODUCTS_PER_QUERY", 9)
    second = MARS(degree=2).fit(rows.sample(frac=1, random_state=0), "y")
    assert len(second.queries) > len(first.queries)
    assert predictions(first, rows) == pytest.approx(predictions(second, rows))
    assert second.importances["twin"] == 0


def test_more_columns_than_rows():
    rows = pd.DataFrame(np.random.default_rng(0).random((40, 70))).add_prefix("x")
    model = MARS().fit(rows.assign(y=3 * rows["x25"] - rows["x69"]), "y")
    assert "  + 3" in str(model)
    assert model.fitted.body.used_features() == {25, 69}


def test_giving_up_parents_still_finds_the_interactions(monkeypatch):
    monkeypatch.setattr(forward, "MOST_PARENTS", 2)
    rows, unseen = mixed_table(7, 1000), mixed_table(8, 1000)
    assert rmse(MARS(degree=2).fit(rows, "y"), unseen) < rmse(MARS().fit(rows, "y"), unseen)


def test_what_reaches_python_does_not_grow_with_the_rows(con):
    support.load_bench_macros(con)
    seen = []
    model = MARS(max_terms=5).fit(
        "FROM bench_num(40000, 1)", "amount", con=con, features=["x9", "x16"], on_query=seen.append
    )
    assert max(q.rows for q in seen if not q.sql.startswith("CREATE")) <= 2 * 8 * 63
    assert [q.progress for q in seen] == sorted(q.progress for q in seen)
    assert model.fitted.body.used_features() == {0, 1}
    assert con.execute("SELECT * FROM duckdb_tables()").fetchall() == []


@pytest.mark.parametrize(
    "x",
    [
        "k * 1e-9",
        "k * 1e15",
        "1e9 + k * 1e-3",
        "(1::BIGINT << 60) + k",
        "-(1::BIGINT << 60) - k",
        "18446744073709551000::UBIGINT + k::UBIGINT",
        "(1::HUGEINT << 120) + k",
        "(100000000000000000000 + k * 0.0000000001)::DECIMAL(38, 10)",
        "(k / 8)::FLOAT",
        "DATE '2026-01-01' + k",
        "TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_minutes(k)",
        "TIME '08:00' + to_minutes(k)",
        "to_hours(k)",
    ],
)
@pytest.mark.sample(5)
def test_scale_offset_and_type_do_not_matter(con, tmp_path, x):
    con.execute(f"""CREATE TABLE t AS SELECT {x} AS x, x AS twin, 7 AS constant, abs(k - 12) AS y
        FROM (SELECT (i % 30)::INT AS k FROM range(120) r(i))""")
    model = MARS(degree=2).fit("t", "y", con=con)
    assert rmse(model, "t", con) < 1e-4
    assert len(model.fitted.body.terms) == 2
    model.save(tmp_path / "m.json")
    assert sqltree.load(tmp_path / "m.json") == model
    labels = [point.label for point in effects(model.fitted)[0].points]
    assert len(set(labels)) >= 30


def test_dates_and_long_integers_print_as_themselves(con):
    rows = "SELECT {} + (i % 30)::INT AS x, greatest(i % 30 - 12, 0) * 2 AS y FROM range(90) r(i)"
    dated = MARS().fit(rows.format("DATE '2026-01-01'"), "y", con=con)
    assert "* max(0, days(x - 2026-01-13))" in str(dated)
    assert dated.fitted.body.terms[0].coefficient * 86400 == pytest.approx(2)
    assert f"max(0, x - {2**60 + 12})" in str(MARS().fit(rows.format(2**60), "y", con=con))


def test_the_targets_scale_and_offset_do_not_matter():
    rows, learner = mixed_table(9), MARS(degree=2, max_terms=11)
    expected = predictions(learner.fit(rows, "y"), rows)
    for scale in 1e-12, 1e12:
        moved = rows.assign(y=(rows["y"] + 1e6) * scale)
        found = predictions(learner.fit(moved, "y"), rows) / scale - 1e6
        assert found == pytest.approx(expected, abs=1e-6)


def test_an_outlier_and_nearly_collinear_columns_do_not_upset_the_fit():
    rng = np.random.default_rng(0)
    x = rng.random(500)
    rows = pd.DataFrame({"x": x, "y": (0.5 - x).clip(0) + rng.normal(size=500) / 100})
    rows["near"] = x * 3 + rng.normal(size=500) * 1e-9
    rows.loc[rows["x"].idxmax(), ["x", "near"]] = 1e12
    assert rmse(MARS(degree=2).fit(rows, "y"), rows) < 0.011


def test_missing_values_get_their_own_level_and_infinities_are_the_ends(con):
    con.execute("""CREATE TABLE t AS SELECT (i % 20)::DOUBLE AS x, 2 * x AS y FROM range(200) r(i)
        UNION ALL SELECT x::DOUBLE, y FROM range(10),
            (VALUES ('nan', 70), (NULL, 70), ('inf', 38), ('1e300', 38), ('-inf', 0)) v(x, y)""")
    for max_bins in "auto", None, 4:
        model = MARS(max_bins=max_bins).fit("t", "y", con=con)
        assert predictions(model, "t", con) == pytest.approx(con.table("t").df()["y"], abs=1e-9)
    assert "[x is missing]" in str(model)
    assert model.fitted.features[0].missing == 20


def test_values_that_training_never_saw_get_a_prediction(con):
    rows = """SELECT (i % 11)::DOUBLE AS x, DATE '2026-01-01' + (i % 7)::INT AS d,
        ['a', 'b', 'c'][1 + i % 3] AS c, x + i % 7 + 10 * (c = 'b')::INT AS y
        FROM range(231) r(i)"""
    model = MARS().fit(rows, "y", con=con)
    new = """SELECT x::DOUBLE AS x, d::DATE AS d, c FROM (VALUES (NULL, NULL, NULL),
        ('nan', 'infinity', 'new'), ('inf', '-infinity', 'b')) v(x, d, c)"""
    found = [row[-1] for row in con.execute(model.to_sql(new)).fetchall()]
    assert found == pytest.approx([5 + 3, 5 + 6, 10 + 0 + 10])


def test_categories_are_grouped_and_stay_text():
    values = ["O'Brien", "a\\b", "", None, "NULL", "x\ny", "{{ x }}", "=1+1", "plain"]
    rows = pd.DataFrame({'a."b': values * 20, "y": [5.5, 5.5, 5.5, 5.5, 1, 1, 1, 1, 1] * 20})
    rows["y"] += np.repeat([-0.1, 0.1], 90)
    model = MARS().fit(rows, "y")
    [term] = model.fitted.body.terms
    assert (term.factors[0].values, term.factors[0].missing) == (("", "O'Brien", "a\\b"), True)
    assert rmse(model, rows) == pytest.approx(0.1)
    assert "likely leak" in model.summary()


@pytest.mark.parametrize(("n", "values"), [(400, 100), (6000, 2500)])
def test_a_noise_column_of_many_values_is_left_out(n, values):
    rng = np.random.default_rng(1)
    x, city = rng.random(n), rng.integers(0, values, n).astype(str)
    model = MARS().fit(pd.DataFrame({"x": x, "city": city, "y": x + rng.normal(size=n) / 3}), "y")
    assert model.importances["city"] < 0.05


def test_the_logistic_fit_solves_the_likelihood_equations(bases, monkeypatch):
    monkeypatch.setattr(logistic, "PRIOR_SCALE", 1e6)
    rows = mixed_table(10, 600)
    rows["y"] = np.where(rows["y"] + np.random.default_rng(0).logistic(size=600) > 2, "yes", "no")
    model = MARS(degree=2, extrapolate=True).fit(rows, "y", weight="w")
    scored, oracle = model.predict(rows, proba=True), Oracle(rows, model, bases[0])
    p, yes = scored["p_yes"].to_numpy(), (rows["y"] == "yes").to_numpy()
    for factors in (), *(term.factors for term in model.fitted.body.terms):
        term = oracle.term(factors)
        assert abs(oracle.weight * term @ (yes - p)) < 1e-4 * (oracle.weight @ abs(term))
    loss = -np.average(np.log(np.where(yes, p, 1 - p)), weights=oracle.weight)
    assert model.fitted.body.quality.log_loss == pytest.approx(loss)
    assert (scored["p_no"] + p).to_numpy() == pytest.approx(1)
    assert list(scored["prediction"] == "yes") == list(p > 0.5)


def test_separated_classes_give_finite_probabilities(con):
    model = MARS().fit("SELECT i / 7 AS x, x > 10 AS y FROM range(200) r(i)", "y", con=con)
    assert "not settled" not in model.summary()
    far = "SELECT unnest([-1e49, 9.5, 10.5, 15]::DOUBLE[]) AS x UNION ALL SELECT 1e49"
    shares = [row[-1] for row in con.execute(model.to_sql(far, proba=True)).fetchall()]
    assert all(0 < share < 1 for share in shares)
    assert shares[1] < 0.1 and min(shares[2:4]) > 0.9


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("SELECT 1 AS x, 'a' AS y", "a"),
        ("SELECT i AS x, 2.5 AS y FROM range(9) r(i)", 2.5),
        ("SELECT i AS y FROM range(5) r(i)", 2),
        ("SELECT 1 AS x, i AS y FROM range(5) r(i)", 2),
        ("SELECT 'inf'::DOUBLE AS x, i AS y FROM range(5) r(i)", 2),
        ("SELECT 'a' AS x, i > 0 AS y FROM range(5) r(i)", True),
    ],
)
def test_with_nothing_to_learn_the_model_is_a_constant(con, tmp_path, rows, expected):
    model = MARS(degree=2).fit(rows, "y", con=con)
    assert model.predict(rows, con=con)["prediction"][0] == pytest.approx(expected)
    assert "The model is a constant" in model.summary()
    model.save(tmp_path / "m.json")
    assert str(sqltree.load(tmp_path / "m.json")) == str(model)


def test_what_mars_cannot_do_is_refused(shop):
    with pytest.raises(SqltreeError, match=r"'plan' has 4 classes\. Use CART or RandomForest"):
        MARS().fit("customers", "plan", con=shop)
    with pytest.raises(SqltreeError, match="degree must be"):
        MARS(degree=0)


@pytest.mark.parametrize(
    "edit",
    [
        lambda body: body["inputs"].pop(),
        lambda body: body["gains"].append(1),
        lambda body: body["inputs"][0].update(origin="0); DROP TABLE t; --"),
        lambda body: body["inputs"][0].update(low=1e9),
        lambda body: body["inputs"][-1].update(typical="other"),
        lambda body: body["terms"][0].update(factors=[]),
        lambda body: body["terms"][0].update(coefficient=None),
        lambda body: body["terms"][0]["factors"][0].update(feature=-1),
        lambda body: body["terms"][0]["factors"][0].update(feature=3),
        lambda body: body["terms"][0]["factors"][0].update(side="left"),
        lambda body: body["terms"][-1]["factors"][0].update(values=["unknown"]),
    ],
)
def test_an_edited_file_is_refused(tmp_path, saved, edit):
    content = json.loads(saved)
    edit(content["model"]["body"])
    (tmp_path / "m.json").write_text(json.dumps(content))
    with pytest.raises(SqltreeError, match="not a whole sqltree model"):
        sqltree.load(tmp_path / "m.json")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("mars") / "m.json"
    MARS().fit(mixed_table(0, 400), "y", exclude=["w"]).save(path)
    return path.read_text()


@pytest.mark.parametrize("most_rows", [0, 10_000])
def test_a_wide_tables_queries_find_the_same_model(con, monkeypatch, most_rows):
    con.execute(
        """CREATE TABLE t AS SELECT hash(i, 1) % 97 / 97 AS rowid, 'v' || hash(i, 2) % 4 AS g,
        NULLIF(hash(i, 3) % 20, 0)::INT AS x, 1 + i % 3 AS w,
        GREATEST(rowid - 0.4, 0) * COALESCE(x, 9) + (g = 'v1')::INT + hash(i, 4) % 9 / 30 AS y
        FROM range(500) AS r(i)"""
    )
    learner = MARS(degree=2)
    expected = learner.fit("t", "y", con=con, weight="w").predict("t", con=con)["prediction"]
    monkeypatch.setattr("sqltree.prepare.stacking.FEW_COLUMNS", 1)
    monkeypatch.setattr("sqltree.mars.sums.LONGEST_LIST", 2)
    monkeypatch.setattr("sqltree.mars.design.MOST_ROWS", most_rows)
    found = learner.fit("t", "y", con=con, weight="w").predict("t", con=con)["prediction"]
    assert list(found) == pytest.approx(list(expected))
