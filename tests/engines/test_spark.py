"""What is Spark's own: data frames, plans, caches, executors and Connect."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import pytest

from sqltree import CART, SqltreeError
from sqltree.engines import connect
from sqltree.prepare.layout import Rows, packed_layout
from sqltree.trees.growth import lookups
from sqltree.trees.growth.counts import NodeRange
from sqltree.trees.growth.packed_counts import by_look_up
from tests.support import ROOT

pytestmark = pytest.mark.xdist_group("spark")


def test_a_data_frame_brings_its_session_and_keeps_its_cache(spark):
    frame = spark.con.range(100).selectExpr("id % 10 AS x", "id % 10 > 3 AS y").cache()
    frame.count()
    model = CART().fit(frame, "y")
    scored = model.predict(frame)
    assert list(scored["prediction"]) == list(scored["y"])
    assert frame.storageLevel.useMemory
    frame.unpersist(blocking=True)
    with pytest.raises(SqltreeError, match="a SELECT or a Spark DataFrame"):
        model.predict(scored, con=spark.con)
    with pytest.raises(SqltreeError, match="not DataFrame"):
        model.predict("t", con=frame)


def test_plans_and_caches_do_not_grow_and_only_aggregates_come_back(spark):
    context, kept = spark.con.sparkContext._jsc, []
    frame = spark.con.range(700).selectExpr("id % 7 AS x", "POWER(9, id % 7) + 0.5 AS y")
    model = CART(prune=False, task="regression").fit(
        frame, "y", plans=True, on_query=lambda _: kept.append(len(context.getPersistentRDDs()))
    )
    plans = [
        len(query.plan.splitlines()) for query in model.queries if "send each" in query.purpose
    ]
    assert len(plans) >= 5
    assert max(plans) <= plans[0] + 1
    assert max(kept) <= 3
    assert max(q.rows for q in model.queries if not q.sql.startswith("CACHE")) < 20


@pytest.mark.parametrize("n_words", [1, 4, 16, 40])
def test_java_can_compile_the_counting_of_any_width(spark, n_words):
    layout = packed_layout([63] * 10 * n_words)
    numbers = ["id / 2 AS weight", "id / 2 AS share", *(f"id AS {word}" for word in layout.words)]
    frame = spark.con.range(9).selectExpr("INT(id) AS node", "SMALLINT(id) AS target", *numbers)
    with connect(spark.con) as engine:
        table = engine.stabilise(source := engine.open(frame), source.columns).relation
        engine.expect_packed_rows()
        engine._set(
            {"spark.sql.codegen.wholeStage": True, "spark.sql.codegen.factoryMode": "FALLBACK"}
        )
        rows = Rows(table, layout, (1.0, 1.0), weighted=True, shared=True)
        rows = lookups.routed(rows, [], padded=True)
        scan = by_look_up(rows, NodeRange(0, 1, 9, True), engine.pack_bits)
        [(code,)] = engine.execute(f"EXPLAIN CODEGEN {engine.translate(scan.query)}")
    assert 500 < max(map(int, re.findall(r"maxMethodCodeSize:(\d+)", code))) < 8000


def test_ctrl_c_cancels_the_job(spark):
    tracker = spark.con.sparkContext.statusTracker()

    def busy():
        """Whether a job has been running for longer than a small statement's would."""
        before = set(tracker.getActiveJobsIds())
        time.sleep(0.5)
        return before & set(tracker.getActiveJobsIds())

    def press():
        while not busy():
            pass
        os.kill(os.getpid(), signal.SIGINT)

    endless = spark.con.range(10**15).where("HASH(id) = 1 AND id % 1000 = 1")
    spark.con.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        CART().fit(endless.selectExpr("id AS x", "id > 5 AS y"), "y")
    for _ in range(600):
        if not tracker.getActiveJobsIds():
            break
        time.sleep(0.05)
    assert not tracker.getActiveJobsIds()


def test_separate_executors_through_classic_and_connect(spark_installed, tmp_path):
    # A process has one Spark context, so this one gets its own.
    command = [sys.executable, "-m", "tests.engines.on_a_cluster", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-5000:]
