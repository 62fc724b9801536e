"""One contender's run, in a process of its own. run.py passes the job as JSON, and reads JSON back.

Libraries are imported before the clock starts, for every contender alike.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

NUMERIC = ("DOUBLE", "FLOAT")


def peak_mb(pid="self"):
    # Not ru_maxrss: a child inherits its parent's.
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def quality(job, truth, scores):
    """AUC, accuracy for many classes, or RMSE."""
    import numpy as np
    from sklearn.metrics import roc_auc_score

    truth, scores = np.asarray(truth), np.asarray(scores)
    if job["target"] == "amount":
        return float(np.sqrt(np.mean((truth - scores) ** 2)))
    return float(np.mean(truth == scores) if job.get("classes") else roc_auc_score(truth, scores))


def other_target(job):
    return "label" if job["target"] == "amount" else "amount"


def open_source(job, con):
    """What a user would hand over: a name, a path, or a data frame that is already in memory."""
    return con.execute(f"FROM {job['source']}").df() if job.get("frame") else job["source"]


# sqltree


def our_quality(job, con, model):
    binary = job["target"] == "label" and not job.get("classes")
    scored = model.to_sql(job["test"], proba=binary)
    columns = f"{job['target']}, {'p_true' if binary else 'prediction'}"
    found = con.execute(f"SELECT {columns} FROM ({scored})").df()
    return quality(job, found.iloc[:, 0], found.iloc[:, 1])


def our_learner(job):
    import importlib
    import pkgutil

    import sqltree

    for package in "prepare", "trees", "ensembles", "mars", "workflow":
        for module in pkgutil.walk_packages(
            [f"{sqltree.__path__[0]}/{package}"], f"sqltree.{package}."
        ):
            importlib.import_module(module.name)
    importlib.import_module("sqltree.engines.duckdb.engine")
    return sqltree.learners.LEARNERS[job["algorithm"]](**job["options"])


def count_leaves(model):
    trees = getattr(model.fitted.body, "trees", [model.fitted.body])
    return sum(not node.children for tree in trees for node in getattr(tree, "nodes", ()))


def our_result(job, con, model, seconds, peak):
    con.execute("RESET memory_limit")
    return {
        "seconds": seconds,
        "peak_mb": peak,
        "quality": our_quality(job, con, model),
        "leaves": count_leaves(model),
    }


def python(job, con):
    learner, source = our_learner(job), open_source(job, con)
    started = time.perf_counter()
    model = learner.fit(source, job["target"], con=con, exclude=[other_target(job)])
    return our_result(job, con, model, time.perf_counter() - started, peak_mb())


def create_model(job, con):
    import sqltree

    our_learner(job)
    options = "".join(f", {name} = {value!r}" for name, value in job["options"].items())
    started = time.perf_counter()
    sqltree.run(
        f"""CREATE OR REPLACE MODEL m
        OPTIONS (algorithm = '{job["algorithm"]}', target = '{job["target"]}'{options})
        AS SELECT * EXCLUDE ({other_target(job)}) FROM {job["source"]}""",
        con=con,
    )
    seconds = time.perf_counter() - started
    return our_result(job, con, sqltree.load("m", con=con), seconds, peak_mb())


def command_line(job, con):
    """The whole command, from starting Python to saving the model."""
    import sqltree

    con.close()
    options = [f"--{name.replace('_', '-')}={value}" for name, value in job["options"].items()]
    options += [f"--memory-limit={job['memory_limit']}"] if job.get("memory_limit") else []
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "sqltree",
            "fit",
            job["algorithm"],
            job["source"],
            *options,
        ]
        command += ["--db", job["db"], "--target", job["target"], "--exclude", other_target(job)]
        started = time.perf_counter()
        subprocess.run([*command, "-o", f"{folder}/m.json"], check=True, capture_output=True)
        seconds = time.perf_counter() - started
        model = sqltree.load(f"{folder}/m.json")
    return our_result(job, duckdb.connect(job["db"], read_only=True), model, seconds, None)


def our_scoring(job, con):
    import pandas  # noqa: F401

    model = our_learner(job).fit(job["test"], job["target"], con=con, exclude=[other_target(job)])
    started = time.perf_counter()
    if job["action"] == "evaluate":
        model.evaluate(job["source"], con=con)
    elif job["action"] == "report":
        model.report()
    else:
        con.execute(f"SELECT p_true FROM ({model.to_sql(job['source'], proba=True)})").fetchnumpy()
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "leaves": count_leaves(model)}


# Peers


def fetch(job, con, source, like=None):
    """By the fastest usual way: Arrow, with categorical strings."""
    if not isinstance(source, str):
        frame = source.drop(columns=other_target(job))
    else:
        source = f"'{source}'" if "/" in source else source
        # A table's rows are in random order, so its first are the cheapest fair sample.
        limit = f"LIMIT {job['first_rows']}" if job.get("first_rows") and like is None else ""
        items = []
        for name, kind, *_ in con.execute(f"DESCRIBE FROM {source}").fetchall():
            if name not in (other_target(job), "customer_id"):
                plain = kind in ("VARCHAR", "BOOLEAN", *NUMERIC)
                value = f"epoch({name})" if kind in ("DATE", "TIMESTAMP") else f"{name}::DOUBLE"
                items.append(name if plain else f"{value} AS {name}")
        result = con.sql(f"SELECT {', '.join(items)} FROM {source} {limit}")
        frame = result.to_arrow_table().to_pandas(strings_to_categorical=True)
    for name, values in (like or {}).items():
        frame[name] = frame[name].cat.set_categories(values)
    return frame, frame.pop(job["target"]).astype("float64")


def peer(job, con, train):
    """`train(x, y)` returns a function that predicts."""
    import pyarrow  # noqa: F401

    source = open_source(job, con)
    started = time.perf_counter()
    x, y = fetch(job, con, source)
    fetched = time.perf_counter()
    predict = train(x, y)
    result = {
        "seconds": time.perf_counter() - started,
        "fetch": fetched - started,
        "peak_mb": peak_mb(),
    }
    categories = {name: x[name].cat.categories for name in x.select_dtypes("category")}
    x, y = fetch(job, con, job["test"], categories)
    scores = predict(x)
    return result | {
        "quality": quality(job, y, scores.argmax(axis=1) if scores.ndim > 1 else scores)
    }


def lightgbm_settings(job, n_columns):
    if job.get("boosted"):
        return {"objective": "binary", "verbose": -1}
    depth = job.get("depth", 8)
    settings = {"objective": "l2", "learning_rate": 1, "max_depth": depth, "verbose": -1}
    settings["num_leaves"] = min(2**depth, 2000)  # sqltree's default max_leaves
    if job.get("classes"):
        settings |= {"objective": "multiclass", "num_class": job["classes"]}
    if job.get("trees"):
        share = int(n_columns**0.5) / n_columns
        settings |= {"boosting": "rf", "bagging_fraction": 0.632, "bagging_freq": 1}
        settings |= {"feature_fraction_bynode": share}
    return settings


def lightgbm(job, con):
    import lightgbm as lgb

    def train(x, y):
        settings = lightgbm_settings(job, x.shape[1])
        return lgb.train(settings, lgb.Dataset(x, y), job.get("trees", 1)).predict

    return peer(job, con, train)


def lightgbm_scoring(job, con):
    import lightgbm as lgb

    x, y = fetch(job, con, job["test"])
    model = lgb.train(lightgbm_settings(job, x.shape[1]), lgb.Dataset(x, y), job.get("trees", 1))
    started = time.perf_counter()
    x, _ = fetch(job, con, job["source"])
    fetched = time.perf_counter()
    model.predict(x)
    return {"seconds": time.perf_counter() - started, "fetch": fetched - started}


def xgboost(job, con):
    import xgboost as xgb

    def train(x, y):
        settings = {"tree_method": "hist", "eta": 1, "max_depth": job.get("depth", 8)}
        return xgb.train(
            settings, xgb.QuantileDMatrix(x, y, enable_categorical=True), 1
        ).inplace_predict

    return peer(job, con, train)


def scikit_learn(job, con):
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

    def train(x, y):
        forest = RandomForestClassifier(job.get("trees", 1), max_depth=8, n_jobs=-1)
        model = (forest if job.get("trees") else DecisionTreeClassifier(max_depth=8)).fit(x, y)
        return lambda unseen: model.predict_proba(unseen)[:, 1]

    return peer(job, con, train)


EARTH = """
suppressMessages(library(earth))
a <- commandArgs(TRUE)
read <- function(path) matrix(readBin(path, "double", file.size(path) / 8), ncol = as.integer(a[4]))
x <- read(a[1]); y <- x[, 1]; x <- x[, -1]
seconds <- system.time(model <- earth(x, y, degree = as.integer(a[3])))[["elapsed"]]
peak <- gsub("[^0-9]", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))
test <- read(a[2])
cat(seconds, as.numeric(peak) / 1024, sqrt(mean((predict(model, test[, -1]) - test[, 1])^2)))
"""


def earth(job, con):
    """Its fit alone: handing the rows to R is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        for name in "source", "test":
            frame = con.execute(f"SELECT amount, * EXCLUDE (amount, label) FROM {job[name]}").df()
            frame.to_numpy().T.tofile(f"{folder}/{name}")
        arguments = [f"{folder}/source", f"{folder}/test", job["degree"], frame.shape[1]]
        output = subprocess.check_output(["Rscript", "-e", EARTH, *map(str, arguments)], text=True)
    return dict(zip(("seconds", "peak_mb", "quality"), map(float, output.split()), strict=True))


def main():
    job = json.loads(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=Path(job["db"]).parent) as scratch:
        settings = {"temp_directory": scratch}
        settings |= {"memory_limit": job["memory_limit"]} if job.get("memory_limit") else {}
        con = duckdb.connect(job["db"], read_only=job["run"] != "create_model", config=settings)
        print(json.dumps(globals()[job["run"]](job, con)))


if __name__ == "__main__":
    main()
