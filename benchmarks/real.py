"""Score default models on real tables, beside the recorded scores of their peers, as Markdown.

    python benchmarks/real.py FOLDER

The folder has a Parquet file for each table, whose boolean `held_out` marks the test rows. Its
`tables.json` gives each table's `target`, `task`, and the test scores of its `peers`.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import duckdb

import sqltree
from sqltree.learners import LEARNERS

# Each of our algorithms, and the peer that its loss is divided by.
RIVALS = {
    "cart": "sklearn_tree",
    "grain": "sklearn_tree",
    "forest": "sklearn_forest",
    "boost": "lightgbm",
}


def loss(scores):
    return scores["log_loss" if "log_loss" in scores else "rmse"]


def learners_for(task, algorithms):
    """Only some of them can predict a number."""
    for algorithm in algorithms:
        learner = LEARNERS[algorithm]
        if "task" in learner.__dataclass_fields__:
            yield algorithm, learner(task=task)
        elif task == "classification":
            yield algorithm, learner()


def measure(con, learner, target, repeats):
    """The test rows' evaluation, and the seconds that training took."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        model = learner.fit("train", target, con=con)
        times.append(time.perf_counter() - started)
    return model.evaluate("test", con=con), median(times)


def print_row(name, scores, ratio="", seconds=""):
    accuracy = f"{scores['accuracy']:.4f}" if "accuracy" in scores else ""
    print(f"| {name} | {loss(scores):.5g} | {ratio} | {accuracy} | {seconds} |", flush=True)


def report(path, about, algorithms, repeats):
    """Print one table's scores. For each algorithm, return its loss over its rival's, unless that
    rival has diverged: has twenty times the loss of the best peer."""
    peers, ratios, baseline = about["peers"], {}, None
    print(f"\n### {path.stem}\n")
    name = "RMSE" if about["task"] == "regression" else "Log loss"
    print(f"| | {name} | Over its peer's | Accuracy | Seconds |\n| --- |" + " ---: |" * 4)
    with duckdb.connect() as con:
        for table, held_out in ("train", False), ("test", True):
            rows = "SELECT * EXCLUDE (held_out) FROM read_parquet(?) WHERE held_out = ?"
            con.execute(f"CREATE TABLE {table} AS {rows}", [str(path), held_out])
        for algorithm, learner in learners_for(about["task"], algorithms):
            scores, seconds = measure(con, learner, about["target"], repeats)
            rival, baseline = loss(peers[RIVALS[algorithm]]), scores.baseline
            print_row(algorithm, scores, f"{loss(scores) / rival:.3f}", f"{seconds:.1f}")
            if rival < 20 * min(map(loss, peers.values())):
                ratios[algorithm] = loss(scores) / rival
    for name, scores in (({"a constant": baseline} if baseline else {}) | peers).items():
        print_row(name, scores)
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--algorithms", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--only", default="", help="run only the tables whose name has this text")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sqltree.SqltreeWarning)
    with duckdb.connect() as con:  # so that the first timed fit does not pay for the imports
        sqltree.CART().fit("SELECT range AS x, range > 4 AS y FROM range(10)", "y", con=con)
    ratios = {
        name: report(
            arguments.folder / f"{name}.parquet", about, arguments.algorithms, arguments.repeats
        )
        for name, about in json.loads((arguments.folder / "tables.json").read_text()).items()
        if arguments.only in name
    }
    print("\n| | Peer | Geometric mean of the ratios | Tables |\n| --- | --- | ---: | --- |")
    for algorithm in arguments.algorithms:
        own = {name: each[algorithm] for name, each in ratios.items() if algorithm in each}
        if own:
            mean = geometric_mean(own.values())
            print(f"| {algorithm} | {RIVALS[algorithm]} | {mean:.3f} | {', '.join(own)} |")


if __name__ == "__main__":
    main()
