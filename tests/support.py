"""Data that many tests share."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"
REFERENCE = ROOT.parent / "shared" / "reference"

needs_reference = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason="the reference answers are not beside this checkout"
)


def need(present, what):
    """Skip without an optional program or, as in CI with SQLTREE_REQUIRE_ALL=1, fail."""
    if not present:
        stop = pytest.fail if os.environ.get("SQLTREE_REQUIRE_ALL") == "1" else pytest.skip
        stop(f"{what} is not installed")


def load_fixtures(con):
    for name, target in ("weather", "play"), ("customers", "churned"):
        con.execute(
            f"CREATE TABLE {name} AS FROM read_csv(?, types = {{'{target}': 'VARCHAR'}})",
            [str(FIXTURES / f"{name}.csv")],
        )


def load_bench_macros(con):
    con.execute((ROOT / "benchmarks" / "tables.sql").read_text())


def reference_json(name):
    """Such as "holdout" or "expected/iris.c45". Empty where the reference is absent."""
    path = REFERENCE / f"{name}.json"
    return json.loads(path.read_text()) if REFERENCE.is_dir() else {}


def reference_cases(algorithm):
    """The data sets that have this peer's answers."""
    found = sorted(
        path.name.split(".")[0] for path in REFERENCE.glob(f"expected/*.{algorithm}.json")
    )
    return found or ["absent"]


def load_reference(con, name):
    """Make the tables `data`, `train` and `test` from a reference set, and return its target."""
    about = reference_json("datasets")[name]
    types = dict.fromkeys(about["categorical"], "VARCHAR") | dict.fromkeys(
        about["numeric"], "DOUBLE"
    )
    types[about["target"]] = "VARCHAR" if about["classes"] else "DOUBLE"
    path = str(REFERENCE / "data" / f"{name}.csv")
    con.execute(f"CREATE OR REPLACE TABLE data AS FROM read_csv(?, types = {types})", [path])
    con.execute("CREATE OR REPLACE TABLE train AS FROM data WHERE rowid % 3 <> 0")
    con.execute("CREATE OR REPLACE TABLE test AS FROM data WHERE rowid % 3 = 0")
    return about["target"]


def scalar(con, query):
    return con.execute(query).fetchall()[0][0]


def shape(model):
    """What makes two trees the same tree: each node's predicate and prediction."""
    nodes = model.nodes()
    rounded = [round(p, 9) if isinstance(p, float) else p for p in nodes["prediction"]]
    return list(zip(nodes["predicate"], rounded, strict=True))
