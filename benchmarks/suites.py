"""What is compared. Each suite yields races; in each, the contenders run on the same tables."""

from typing import NamedTuple

TABLES = ("bench_num", "bench_cat", "bench_mixed")
LIGHTGBM, XGBOOST = {"run": "lightgbm"}, {"run": "xgboost"}


class Race(NamedTuple):
    title: str
    job: dict  # what all the contenders share
    ours: dict  # name -> job
    peers: dict
    beside: dict | None = None  # shown, but with no part in the speed-up


def ours(algorithm, run="python", memory_limit=None, **options):
    return {"run": run, "algorithm": algorithm, "options": options, "memory_limit": memory_limit}


def core(data):
    for macro in TABLES:
        contenders = {
            "CART": ours("cart", max_depth=8),
            "CART, 250 MB limit": ours("cart", memory_limit="250MB", max_depth=8),
            "CART, CREATE MODEL": ours("cart", "create_model", max_depth=8),
            "CART, command line": ours("cart", "command_line", max_depth=8),
        }
        peers = {"LightGBM": LIGHTGBM, "XGBoost": XGBOOST}
        yield Race(f"{macro}, 5M rows, depth 8", data.job(macro, 5e6), contenders, peers)
    cart, peer = {"CART": ours("cart", max_depth=8)}, {"scikit-learn": {"run": "scikit_learn"}}
    yield Race("bench_num, 500k rows, depth 8", data.job("bench_num", 5e5), cart, peer)


def learners(data):
    for macro in TABLES:
        # C4.5 prunes by errors, so a rare class needs weights.
        c45 = {"class_weight": "balanced"} if macro == "bench_mixed" else {}
        contenders = {}
        for name, options in {"grain": {}, "id3": {}, "c45": c45, "chaid": {}}.items():
            contenders[f"{name}, depth 8"] = ours(name, max_depth=8, **options)
            contenders[f"{name}, default"] = ours(name, **options)
        contenders["cart, default"] = ours("cart")
        yield Race(f"{macro}, 5M rows", data.job(macro, 5e6), contenders, {"LightGBM": LIGHTGBM})


def regression(data):
    for macro in TABLES:
        contenders = {"CART, depth 8": ours("cart", max_depth=8), "CART, default": ours("cart")}
        job = data.job(macro, 5e6, "amount")
        yield Race(f"{macro}, 5M rows, regression", job, contenders, {"LightGBM": LIGHTGBM})


def forest(data):
    contenders = {"RandomForest": ours("forest", n_estimators=20, max_depth=8)}
    for macro in TABLES:
        job = data.job(macro, 5e6) | {"trees": 20}
        yield Race(f"{macro}, 5M rows, 20 trees", job, contenders, {"LightGBM rf": LIGHTGBM})
    job, peer = (
        data.job("bench_num", 1e6) | {"trees": 20},
        {"scikit-learn": {"run": "scikit_learn"}},
    )
    yield Race("bench_num, 1M rows, 20 trees", job, contenders, peer)


def boosting(data):
    from sqltree.ensembles.boosting.pool import POOL_ROWS

    boosted = {"boosted": True, "trees": 100}
    contenders = {
        "GradientBoosting": ours("boost"),
        "GradientBoosting, 250 MB limit": ours("boost", memory_limit="250MB"),
    }
    rows = int(POOL_ROWS / data.shrink)
    beside = {f"LightGBM on {rows:,} rows": LIGHTGBM | {"first_rows": rows}}
    for macro in TABLES:
        job = data.job(macro, 5e6) | boosted
        yield Race(f"{macro}, training on 5M rows", job, contenders, {"LightGBM": LIGHTGBM}, beside)
    scorer = {"GradientBoosting": ours("boost", "our_scoring") | {"action": "score"}}
    for macro in TABLES:
        job, peer = data.job(macro, 5e6) | boosted, {"LightGBM": {"run": "lightgbm_scoring"}}
        yield Race(f"{macro}, scoring 5M rows", job, scorer, peer)


def boosting_scale(data):
    source = data.file(f"bench_num({int(100_000_000 / data.shrink):_}, 1)", "parquet")
    job = data.job("bench_num", 1e3) | {"source": source}
    contenders = {"GradientBoosting, 1.5 GB limit": ours("boost", memory_limit="1500MB")}
    yield Race("bench_num, 100M rows, Parquet", job, contenders, {})


def mars(data):
    # At degree 2, earth takes over ten minutes on a million rows.
    for degree, rows in (1, 1_000_000), (2, 100_000):
        job = data.job("bench_num", rows, "amount") | {"degree": degree}
        contenders = {"MARS, 200 MB limit": ours("mars", memory_limit="200MB", degree=degree)}
        yield Race(
            f"bench_num, {rows:,} rows, degree {degree}",
            job,
            contenders,
            {"earth": {"run": "earth"}},
        )


def scoring(data):
    for macro in TABLES:
        contenders = {
            action: ours("cart", "our_scoring", max_depth=8) | {"action": action}
            for action in ("score", "evaluate")
        }
        peer = {"LightGBM": {"run": "lightgbm_scoring"}}
        yield Race(f"{macro}, scoring 5M rows", data.job(macro, 5e6), contenders, peer)
    report = ours("cart", "our_scoring", prune=False, min_samples_leaf=380) | {"action": "report"}
    yield Race("the report of a large tree", data.job("bench_num", 5e6), {"report": report}, {})


def small(data):
    trees = {name: ours(name) for name in ("grain", "id3", "c45", "cart", "chaid")}
    others = {"forest, 100 trees": ours("forest"), "mars": ours("mars")}
    for macro in TABLES:
        yield Race(f"{macro}, 1,000 rows", data.job(macro, 1e3), trees | others, {})
    for macro in TABLES:
        yield Race(f"{macro}, 100,000 rows", data.job(macro, 1e5), trees, {"LightGBM": LIGHTGBM})


def shapes(data):
    cart, peers = {"CART": ours("cart", max_depth=8)}, {"LightGBM": LIGHTGBM, "XGBoost": XGBOOST}
    for macro in "long_strings", "heavy_tails", "sorted_rows":
        yield Race(f"{macro}, 2M rows", data.job(macro, 2e6), cart, peers)
    yield Race("500 columns, 200k rows", data.wide(500, 2e5), cart, {"LightGBM": LIGHTGBM})
    job = data.job("many_classes", 1e6) | {"classes": 50}
    yield Race("50 classes, 1M rows", job, cart, {"LightGBM, 50 trees": LIGHTGBM})
    job = data.job("bench_num", 2e6)
    deep = {"CART": ours("cart", max_depth=20)}
    yield Race("depth 20, 2M rows", job | {"depth": 20}, deep, {"LightGBM": LIGHTGBM})
    yield Race("pandas, 2M rows", job | {"frame": True}, cart, {"LightGBM": LIGHTGBM})
    job = data.job("bench_mixed", 2e6)
    for title, source in {
        "a star join": data.star(job["source"]),
        "a join of two large tables": data.joined(job["source"]),
        "Parquet": data.file(job["source"], "parquet"),
        "CSV": data.file(job["source"], "csv"),
    }.items():
        yield Race(f"{title}, 2M rows", job | {"source": source}, cart, {"LightGBM": LIGHTGBM})


def extremes(data):
    """Inputs near the limits, where time must grow no faster than the job."""
    for n_classes in 10, 100, 500:
        yield Race(f"{n_classes} classes", data.classes(n_classes, 2e4), {"CART": ours("cart")}, {})
    for n_columns in 200, 2000:
        job = data.wide(n_columns, 2e3, "amount")
        yield Race(f"MARS on {n_columns} columns", job, {"MARS": ours("mars")}, {})
    yield Race("5,000 columns", data.wide(5000, 200), {"CART": ours("cart", max_depth=3)}, {})
    job = data.job("bench_num", 5e4, test_rows=5e4)
    yield Race("a default forest", job, {"RandomForest": ours("forest")}, {})
    job = data.job("many_nulls", 1e6, test_rows=5e4)
    yield Race("C4.5 with 40% NULLs", job, {"C4.5": ours("c45")}, {})


def scale(data):
    for millions in 10, 100:
        source = data.file(f"bench_num({millions}_000_000, 1)", "parquet")
        job = data.job("bench_num", 1e3) | {"source": source}
        contenders = {"CART, 1.5 GB limit": ours("cart", memory_limit="1500MB", max_depth=8)}
        yield Race(f"bench_num, {millions}M rows, Parquet", job, contenders, {})


SUITES = {
    suite.__name__: suite
    for suite in (
        *(core, learners, regression, forest, boosting, mars, scoring, small, shapes),
        *(extremes, scale, boosting_scale),
    )
}
