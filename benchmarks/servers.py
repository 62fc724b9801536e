"""Time a depth-8 tree on each other engine, against what one would otherwise use there.

    python -m benchmarks.servers --engine clickhouse

It starts its own servers. Contenders alternate, each time is a median, and AUC is on unseen rows.
"""

import argparse
import re
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from sklearn.metrics import roc_auc_score

import sqltree
from tests.engines import databases, servers
from tests.support import load_bench_macros

DEPTH = 8
UNSEEN_ROWS = 100_000


def race(contenders, repeats):
    """Each contender returns its seconds of fetching, and a function that gives its AUC."""
    runs, last = {name: [] for name in contenders}, {}
    for turn in range(max(repeats.values())):
        for name, contender in contenders.items():
            if turn < repeats[name]:
                started = time.perf_counter()
                fetch, last[name] = contender()
                runs[name].append((time.perf_counter() - started, fetch))
    ours = statistics.median(total for total, _ in runs["sqltree"])
    print("\n| Contender | Seconds | Of which fetch | Each run | AUC | Times sqltree's |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, times in runs.items():
        total, fetch = map(statistics.median, zip(*times, strict=True))
        each = ", ".join(f"{seconds:.1f}" for seconds, _ in times)
        auc = last[name]()
        print(f"| {name} | {total:.1f} | {fetch:.1f} | {each} | {auc:.4f} | {total / ours:.2f} |")


def with_sqltree(con, unseen, on_query=None):
    model = sqltree.CART(max_depth=DEPTH).fit("train", "label", con=con, on_query=on_query)
    return 0, lambda: roc_auc_score(unseen["label"], model.predict(unseen, proba=True)["p_true"])


def with_lightgbm(fetch, unseen):
    """`fetch` gives the features, the labels and its own seconds."""
    import lightgbm

    x, y, seconds = fetch()
    settings = {"objective": "l2", "learning_rate": 1, "max_depth": DEPTH, "verbose": -1}
    tree = lightgbm.train(settings | {"num_leaves": 2**DEPTH}, lightgbm.Dataset(x, y), 1)
    features = unseen.drop(columns="label").to_numpy()
    return seconds, lambda: roc_auc_score(unseen["label"], tree.predict(features))


def against_fetching(database, train, unseen, options, columns=None):
    """`columns` fetches the table as arrays. By default, that is through the driver's rows."""

    def fetch():
        started = time.perf_counter()
        *x, y = columns() if columns else np.array(database.rows("SELECT * FROM train"), float).T
        x, y = np.array(x, np.float32).T, np.asarray(y, float)
        return x, y, time.perf_counter() - started

    database.load("train", train)
    contenders = {
        "sqltree": lambda: with_sqltree(database.con, unseen),
        "fetch + LightGBM": lambda: with_lightgbm(fetch, unseen),
    }
    race(contenders, dict.fromkeys(contenders, options.repeats))


def on_clickhouse(train, unseen, folder, options):
    import clickhouse_connect

    def columns():
        return [each.to_numpy() for each in con.query_arrow("SELECT * FROM train").columns]

    with closing(clickhouse_connect.get_client(interface="chdb", path=f"{folder}/chdb")) as con:
        against_fetching(databases.ClickHouse(con, folder), train, unseen, options, columns)


def on_sqlite(train, unseen, folder, options):
    with closing(sqlite3.connect(folder / "bench.sqlite")) as con:
        against_fetching(databases.SQLite(con), train, unseen, options)


def on_trino(train, unseen, folder, options):
    from sqltree.engines.trino import open_url

    with servers.trino_server(java_options=()) as url, open_url(url) as con:
        against_fetching(databases.Trino(con), train, unseen, options)


def on_postgres(train, unseen, folder, options):
    import psycopg
    from sklearn.tree import DecisionTreeClassifier

    features = unseen.drop(columns="label").to_numpy()

    def fetch():
        """Binary COPY straight into an array: no Python object is made for any value."""
        started, data = time.perf_counter(), bytearray()
        with con.cursor().copy("COPY train TO STDOUT (FORMAT binary)") as copy:
            for block in copy:
                data += block
        cells = [("size", ">i4"), ("value", ">f8")], (features.shape[1],)
        row = np.dtype([("fields", ">i2"), ("x", *cells), ("size", ">i4"), ("label", "?")])
        rows = np.frombuffer(memoryview(data)[19:-2], row)  # less the header and the trailer
        x, y = rows["x"]["value"].astype(np.float32), rows["label"].astype(float)
        return x, y, time.perf_counter() - started

    def with_sklearn():
        x, y, seconds = fetch()
        tree = DecisionTreeClassifier(max_depth=DEPTH, random_state=0).fit(x, y)
        return seconds, lambda: roc_auc_score(unseen["label"], tree.predict_proba(features)[:, 1])

    with (
        servers.postgres_server() as url,
        psycopg.connect(url, autocommit=True) as con,
        psycopg.connect(url) as reader,
    ):
        reader.read_only = True
        databases.Postgres(con, folder).load("train", train)
        contenders = {
            "sqltree": lambda: with_sqltree(con, unseen),
            "sqltree, SELECT alone": lambda: with_sqltree(reader, unseen),
            "fetch + scikit-learn": with_sklearn,
            "fetch + LightGBM": lambda: with_lightgbm(fetch, unseen),
        }
        repeats = dict.fromkeys(contenders, options.repeats)
        race(contenders, repeats | {"fetch + scikit-learn": options.sklearn_repeats})


def on_spark(train, unseen, folder, options):
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.functions import vector_to_array

    def with_mllib():
        # The columns are numbers, so the label is all that needs indexing.
        rows = spark.table("train")
        stages = [
            VectorAssembler(inputCols=rows.columns[:-1], outputCol="features"),
            DecisionTreeClassifier(maxDepth=DEPTH),
        ]
        model = Pipeline(stages=stages).fit(rows.withColumn("label", rows["label"].cast("double")))

        def auc():
            scored = model.transform(spark.table("unseen"))
            pairs = scored.select("label", vector_to_array("probability")[1]).collect()
            return roc_auc_score(*zip(*pairs, strict=True))

        return 0, auc

    with servers.spark_session("local[*]", {"spark.driver.memory": "4g"}) as spark:
        database = databases.Spark(spark, folder)
        database.load("train", train)
        database.load("unseen", duckdb.from_df(unseen))
        contenders = {"sqltree": lambda: with_sqltree(spark, unseen), "MLlib": with_mllib}
        race(contenders, dict.fromkeys(contenders, options.repeats))
        print_traffic(spark, unseen, spark.table("train").count())


def print_traffic(spark, unseen, n_rows):
    """What each step of one more fit reads and shuffles, by Spark's own task metrics."""
    context, steps = spark.sparkContext._jsc.sc(), {}

    def totals():
        context.listenerBus().waitUntilEmpty()
        driver = context.statusStore().executorSummary("driver")
        return np.array([driver.totalInputBytes(), driver.totalShuffleWrite()])

    def record(query):
        nonlocal before, step
        if query.purpose.startswith("Depth"):
            step = query.purpose.partition(":")[0]
        now = totals()
        scans = bool(re.search(r"FROM (`train`|_sqltree_(source|encoded|rows))", query.sql))
        steps[step] = steps.get(step, 0) + np.array(
            [not query.local, scans, *(now - before), query.seconds]
        )
        before = now

    before, step = totals(), "Profile and encode"
    with_sqltree(spark, unseen, record)
    print("\n| Step | Spark statements | Scans | Bytes read per row | kB shuffled | Seconds |")
    print("| --- | --- | --- | --- | --- | --- |")
    for step, (statements, scans, read, shuffled, seconds) in steps.items():
        print(
            f"| {step} | {statements:.0f} | {scans:.0f} | {read / n_rows:.0f} "
            f"| {shuffled / 1000:,.0f} | {seconds:.1f} |"
        )


def main():
    engines = {
        "postgres": (on_postgres, 2_000_000),
        "spark": (on_spark, 2_000_000),
        "clickhouse": (on_clickhouse, 5_000_000),
        "sqlite": (on_sqlite, 200_000),
        "trino": (on_trino, 200_000),
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, help="The default depends on the engine.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sklearn-repeats", type=int, default=1, help="It takes the longest.")
    parser.add_argument("--engine", choices=engines, help="The default is all of them.")
    options = parser.parse_args()
    with duckdb.connect() as duck, TemporaryDirectory() as folder:
        load_bench_macros(duck)
        table = "SELECT * EXCLUDE (amount) FROM bench_num({}, {})"
        unseen = duck.sql(table.format(UNSEEN_ROWS, 2)).df()
        for name in [options.engine] if options.engine else engines:
            run, n_rows = engines[name][0], options.rows or engines[name][1]
            print(f"\n## {name}: bench_num, {n_rows:,} rows, depth {DEPTH}", flush=True)
            run(duck.sql(table.format(n_rows, 1)), unseen, Path(folder), options)


if __name__ == "__main__":
    main()
